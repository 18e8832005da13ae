"""skill-creator's folders and benchmarks, in the forms that models give them."""

import shutil

import pytest

from skillratchet.base.canonical import text_digest
from skillratchet.contracts.cases import files_digest
from skillratchet.contracts.runs import Selection
from skillratchet.importers.detection import read_results
from skillratchet.importers.skill_creator_gradings import is_rewording
from tests.support import Lab, cli, codes, refused, write

OLD, NEW = "old_skill", "with_skill"
ARMS = "--parent-arm", OLD, "--candidate-arm", NEW
WANTED = "The reply names the carrier (for example DHL)"


def graded(passed, text=WANTED, evidence=""):
    return {"expectations": [{"text": text, "passed": passed, "evidence": evidence}]}


def iteration(root, evals=3, name="eval-{}", run="", metadata=True, **about):
    for n in range(evals):
        folder = root / name.format(n)
        if metadata:
            write(folder / "eval_metadata.json", {"eval_id": n, "prompt": f"Order {n}", **about})
        for arm in (OLD, NEW):
            write(folder / arm / run / "grading.json", graded(arm == NEW, evidence=f"Line {n}"))
    return root


def cases_of(path, arm=NEW):
    return read_results(path, arm, Selection()).run.cases


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (WANTED, "Reply names the carrier."),
        ("The output contains a table", "Response includes table"),
        ("1. Dates are in ISO form", "dates should be in ISO form"),
        ("Doesn't invent a price", "Does not invent a price"),
        ("Lists the owners \u2014 one on each line", "Listed the owners"),
        ("Names the carrier, in full", "Names the carrier"),
        ("Is short, as required.", "Is short, throughout"),
        ("Correctly states the refund period in days", "States the refund period in days"),
    ],
)
def test_a_retyped_expectation_is_the_same(one, other):
    assert is_rewording((one, "Is short"), ("Is short", other))
    assert is_rewording((other,), (one,))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("The reply cites the refund policy", "The reply cites the shipping policy"),
        ("Is short (at most 100 words)", "Is short (at most 200 words)"),
        ("Gives the total price of the order as 12.50", "Gives the total price of the order"),
        ("Does not quote the full address of a buyer", "Does quote the full address of a buyer"),
        ("Names the carrier of the late parcel and date", "Names the carrier of the late parcel"),
        ("Puts the date before the price", "Puts the price before the date"),
        ("Word count is < 100", "Word count is > 100"),
        ("Gives the date, in French", "Gives the date"),
        ("Is polite", "Is polite to every angry buyer"),
    ],
)
def test_another_expectation_is_not(one, other):
    assert not is_rewording((one,), (other,))
    assert not is_rewording((one, one), (one,))


@pytest.mark.parametrize("arm", [OLD, NEW])
@pytest.mark.parametrize("same", [True, False])
def test_a_decision_takes_a_rewording_but_no_change(tmp_path, arm, same):
    lab, first = Lab(tmp_path), iteration(tmp_path / "1", 12, assertions=[WANTED])
    lab.init("--baseline-results", first, "--parent-arm", OLD)
    later = iteration(tmp_path / "2", 12, assertions=[WANTED])
    text = "Reply names the carrier" if same else "Reply names the price"
    write(later / "eval-4" / arm / "grading.json", graded(arm == NEW, text))
    staged, files = lab.stage(), ("--parent-results", later, "--candidate-results", later, *ARMS)
    if same:
        assert "expectations_reworded" in codes(lab.decide(staged, *files))
    else:
        lab.refused("evaluation_identity_mismatch", "decide", "--candidate-id", "c0001", *files)


def test_the_wording_that_a_workspace_froze_stays(tmp_path):
    root = iteration(tmp_path, 2, assertions=["Names the carrier"])
    write(root / "eval-1" / "eval_metadata.json", {"eval_id": 1})
    write(root / "eval-1" / NEW / "grading.json", graded(True, "Names the carrier"))
    for arm in (OLD, NEW):
        assert [case.expected for case in cases_of(root, arm)] == [text_digest(WANTED)] * 2


HALF = [{"text": "a", "passed": True}, {"text": "b", "passed": False}]
GRADINGS = [
    {"assertion_results": HALF},
    {"checks": HALF, "claims": [{"claim": "x", "status": "unverified"}]},
    {"expectations": ["a", "b"], "results": HALF},
    HALF,
    {"assertions": [{"assertion": "a", "result": "PASS"}, {"assertion": "b", "result": "FAIL"}]},
    {"expectations": [{"name": "a", "met": "yes"}, {"name": "b", "met": "no"}]},
    {"assertions": {"a": True, "b": False}},
    {"grades": {"a": {"pass": True}, "b": {"pass": False}}},
    {"form": HALF[:1], "content": HALF[1:], "summary": {"passed": 1, "total": 2}},
    {"summary": {"pass_rate": 0.5}},
]


@pytest.mark.parametrize("grading", GRADINGS)
def test_a_grading_is_read_whatever_its_keys(tmp_path, grading):
    write(tmp_path / "eval-0" / NEW / "grading.json", grading)
    trial = cases_of(tmp_path)[0].trials[1]
    assert (trial.passed, trial.values["score"]) == (False, 0.5)


def test_an_expectation_with_no_verdict_leaves_the_run_ungraded(tmp_path):
    write(tmp_path / "eval-0" / NEW / "grading.json", graded(None))
    assert cases_of(tmp_path)[0].trials[1].error == "not graded"


@pytest.mark.parametrize(
    ("grading", "cause"),
    [({"form": HALF, "content": HALF}, "'form', 'content'"), (graded("partly"), "'partly'")],
)
def test_an_unclear_grading_is_refused_for_its_own_arm_only(tmp_path, grading, cause):
    root = iteration(tmp_path)
    write(root / "eval-0" / NEW / "grading.json", grading)
    assert cause in refused("invalid_report", "compare", root, root, *ARMS)
    assert len(cases_of(root, OLD)) == 3


@pytest.mark.parametrize(("under", "run"), [("runs", "run-1"), ("", "run_1"), ("", "outputs")])
def test_other_places_for_a_grading(tmp_path, under, run):
    iteration(tmp_path / under, run=run)
    assert cli("compare", tmp_path, tmp_path, *ARMS)["paired_outcomes"]["repairs"] == 3


@pytest.mark.parametrize("metadata", [(True, True), (True, False), (False, True), (False, False)])
def test_a_copied_eval_counts_once(tmp_path, metadata):
    iteration(tmp_path, name="parcel-{}", metadata=metadata[0])
    iteration(tmp_path, run="run-1", metadata=metadata[1])
    result = cli("compare", tmp_path, tmp_path, *ARMS)
    assert (result["repaired_cases"], result["valid_pairs"]) == (["0", "1", "2"], 3)
    assert "copies_ignored" in codes(result)


def test_a_copy_may_add_runs_but_not_contradict_one(tmp_path):
    root = iteration(iteration(tmp_path, 1, name="parcel-{}"), 1, run="run-1")
    write(root / "eval-0" / NEW / "run-2" / "grading.json", graded(False))
    assert [trial.passed for trial in cases_of(root)[0].trials.values()] == [True, False]
    write(root / "eval-0" / NEW / "run-1" / "grading.json", graded(False))
    assert "eval-0 and parcel-0" in refused("invalid_report", "compare", root, root, *ARMS)


def test_equal_gradings_or_ids_alone_make_no_copy(tmp_path):
    root = iteration(tmp_path / "a", 1, metadata=False)
    shutil.copytree(root / "eval-0", root / "eval-1")
    assert len(cases_of(root)) == 2
    assert len(cases_of(iteration(tmp_path / "b", eval_id=0))) == 3


def test_attached_files_are_recorded(tmp_path):
    root = iteration(tmp_path, 1, files=["in/a.csv"])
    assert cases_of(root)[0].files == files_digest(["in/a.csv"])


def benchmark(evals_run, keys=("eval_id", "eval_name")):
    runs = [
        {"configuration": arm, **graded(arm == NEW), **{key: names[key] for key in keys}}
        for names in (
            {"eval_id": 1, "eval_name": "Late parcel"},
            {"eval_id": 2, "eval_name": "tax"},
        )
        for arm in (OLD, NEW)
    ]
    return {"metadata": {"evals_run": evals_run}, "runs": runs}


@pytest.mark.parametrize(
    ("document", "lost"),
    [
        (benchmark(["late-parcel", "tax"]), 0),
        (benchmark(["eval-1-late-parcel", "eval-2"]), 0),
        (benchmark([{"id": 1}, {"id": 2}]), 0),
        (benchmark(2), 0),
        (benchmark(["late-parcel", "tax"], ["eval_id"]), 0),
        (benchmark(["late-parcel", "tax"], ["eval_name"]), 0),
        (benchmark([1, 2, 3]), 1),
        (benchmark(["late-parcel", "tax", "refund"]), 1),
        (benchmark(["late-parcel", "tax", "refund"], ["eval_id"]), 1),
    ],
)
def test_evals_run_shows_only_evals_that_are_really_lost(tmp_path, document, lost):
    path = write(tmp_path / "benchmark.json", document)
    result = cli("compare", path, path, *ARMS)
    assert (result["valid_pairs"], result["infrastructure_failures"]) == (2, lost)


def test_a_benchmark_that_missed_a_gradings_keys_is_read_from_its_folder(tmp_path):
    empty = {"result": {"pass_rate": 0.0, "passed": 0, "total": 0}, "expectations": []}
    path = write(tmp_path / "b.json", {"runs": [{"eval_id": 0, "configuration": NEW, **empty}] * 2})
    assert cases_of(path)[0].trials[1].passed is None
    write(tmp_path / "eval-0" / NEW / "grading.json", {"checks": HALF[:1]})
    assert cases_of(path)[0].trials[1].passed
