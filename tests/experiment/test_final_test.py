import json
import shutil

import pytest

from tests.support import GAIN, HARM, NOISE, codes, refused, tree, write


def finalize(lab, *evidence, status=0):
    return lab.do("finalize", "--output", lab.path(), *evidence, status=status)


def case_file(lab, name, prefix, **fields):
    cases = [{"id": f"{prefix}{n:03d}", "input": f"{prefix} {n}", **fields} for n in range(100)]
    return write(lab.root / name, "\n".join(map(json.dumps, cases)))


def test_a_pass_exports_the_best_and_closes_the_experiment(improved):
    improved.attempt(NOISE)
    output, report = improved.path(), improved.final_report()
    result = improved.do("finalize", "--output", output, *report)
    assert (result["event"], result["passed"], result["output"]) == ("finalized", True, str(output))
    assert (result["candidates_tried"], result["stop_reason"]) == (2, "stopped_by_user")
    assert tree(output) == tree(improved.workspace / "snapshots/best")
    assert (output / "SKILL.md").stat().st_mode & 0o200
    for place in (output, improved.path()):
        improved.refused("test_already_used", "finalize", "--output", place, *report)
    improved.refused("experiment_not_open", "stage", *improved.stage_flags())


@pytest.mark.parametrize(
    ("counts", "outcome"),
    [(NOISE, "inconclusive"), ((4, 6, 45, 45), "inconclusive"), (HARM, "harm")],
)
def test_a_failure_is_final(improved, counts, outcome):
    output = improved.path()
    result = improved.do(
        "finalize", "--output", output, *improved.final_report(counts), "--exit-code", status=3
    )
    assert (result["event"], result["outcome"], result["output"]) == (
        "final_test_failed",
        outcome,
        None,
    )
    assert outcome in improved.refused(
        "test_already_used", "finalize", "--output", output, *improved.final_report()
    )
    assert not output.exists()
    assert improved.state()["status"] == "test_failed"
    assert "Follow rule" in (improved.edit(files={"x": ""}) / "SKILL.md").read_text()


def test_mistakes_cost_nothing(improved):
    unread = "--report", improved.root / "absent.json"
    for code, output in (
        ("output_exists", improved.skill),
        ("unsafe_output", improved.workspace / "out"),
        ("unsafe_output", improved.skill / "out"),
        ("unsafe_output", improved.root),
        ("unsafe_output", improved.baseline_report() / "out"),
    ):
        improved.refused(code, "finalize", "--output", output, *unread)
    for code, evidence in (
        ("usage_error", ()),
        ("file_not_found", unread),
        ("wrong_report_split", improved.final_report(split="validation")),
        ("test_validation_leakage", improved.final_report(corpus_fingerprint="corpus")),
        ("evaluation_identity_mismatch", improved.final_report(model_fingerprint="other")),
        ("parent_fingerprint_mismatch", improved.final_report(parent_fingerprint="0" * 64)),
        ("insufficient_pairs", improved.final_report((3, 0, 3, 3))),
    ):
        improved.refused(code, "finalize", "--output", improved.path(), *evidence)
    assert not (improved.root / "test-custody.jsonl").exists()
    assert finalize(improved, *improved.final_report())["passed"]


def test_nothing_to_test_and_missing_evidence(lab):
    assert codes(lab.init(requires=["transfer"])) == ["required_evidence_unavailable"]
    lab.refused("no_candidate_change", "finalize", "--output", lab.path(), *lab.final_report())
    lab.attempt()
    assert "transfer" in lab.refused(
        "required_evidence_missing", "finalize", "--output", lab.path(), *lab.final_report()
    )


def test_the_final_test_has_its_own_thresholds(lab):
    final = {"alpha": 0.2, "min_delta": 0, "minimum_valid_pairs": 5}
    lab.init(final_test=final, statistics={"alpha_scope": "experiment"}, max_candidates=50)
    lab.attempt()
    assert finalize(lab, *lab.final_report((2, 0, 2, 2)))["passed"]


def test_init_and_dry_run_give_the_power(lab):
    case_file(lab, "test.jsonl", "t")
    power = lab.init_with_results(final_test={"cases": "test.jsonl"})["final_test_power"]
    assert (power["cases"], power["sealed"]) == (100, True)
    assert 0.6 < power["power"] < 0.7
    lab.attempt_with_results()
    before = tree(lab.root)
    assert lab.do("finalize", "--dry-run")["final_test_power"] == power
    assert tree(lab.root) == before


def test_a_sealed_set_must_be_taken_whole(lab):
    case_file(lab, "test.jsonl", "t", tags=["safety"])
    baseline = lab.results(extra=lambda side, n: {"tags": "safety" * (n == 0)})[1]
    protected = {"groups": [{"tag": "safety", "max_regressions": 1}]}
    lab.init(
        "--baseline-results", baseline, final_test={"cases": "test.jsonl"}, protected=protected
    )
    lab.stage()
    lab.refused(
        "test_validation_leakage", "decide", "--candidate-id", "c0001", *lab.results(prefix="t")
    )
    lab.do("decide", "--candidate-id", "c0001", *lab.results())
    for code, evidence in (
        ("test_validation_leakage", lab.results()),
        ("evaluation_identity_mismatch", lab.results(prefix="other")),
        ("evaluation_identity_mismatch", lab.results((20, 0, 48, 30), "t")),
    ):
        lab.refused(code, "finalize", "--output", lab.path(), *evidence)
    result = finalize(lab, *lab.results(prefix="t"))
    assert (result["outcome"], len(result["reasons"])) == ("harm", 1)
    assert "tag safety" in result["reasons"][0]
    assert lab.do("audit")["intact"]


def test_a_sealed_corpus_fingerprint(lab):
    lab.refused(
        "test_validation_leakage",
        "init",
        *lab.init_flags(final_test={"corpus_fingerprint": "corpus"}),
    )
    lab.init(final_test={"corpus_fingerprint": "held-out"})
    lab.attempt()
    lab.refused(
        "evaluation_identity_mismatch",
        "finalize",
        "--output",
        lab.path(),
        *lab.final_report(corpus_fingerprint="easier"),
    )
    assert finalize(lab, *lab.final_report())["passed"]


@pytest.mark.parametrize(
    "test_case",
    [
        {"id": "v001", "input": "Anything"},
        {"id": "x", "input": "question  2"},
    ],
    ids=["id", "input"],
)
def test_init_refuses_a_validation_case_that_is_in_test(lab, test_case):
    write(lab.root / "test.jsonl", json.dumps(test_case))
    baseline = lab.results(
        extra=lambda side, n: {"input": f"question {n}" * (n != 1), "family": f"f{n}"}
    )[1]
    lab.refused(
        "test_validation_leakage",
        "init",
        *lab.init_flags("--baseline-results", baseline, final_test={"cases": "test.jsonl"}),
    )


def test_a_family_that_straddles_splits_is_disclosed(lab):
    write(lab.root / "test.jsonl", json.dumps({"id": "x", "input": "New", "family": "F3"}))
    baseline = lab.results(extra=lambda side, n: {"family": f"f{n}"})[1]
    started = lab.init("--baseline-results", baseline, final_test={"cases": "test.jsonl"})
    assert "splits_related" in codes(started)
    assert lab.do("audit")["disclosures"][0]["code"] == "splits_related"


def test_gaps_pin_the_test_and_may_only_be_filled(lab):
    def evidence(counts, broken):
        return lab.results(
            counts, "t", lambda side, n: {"duration_ms": 1, "error": "503" * ((side, n) == broken)}
        )

    lab.init_with_results()
    lab.attempt_with_results()
    assert finalize(lab, *evidence(NOISE, (1, 99)), status=2)["error"]["details"]["cases"] == [
        "t099"
    ]
    assert (lab.state()["status"], lab.state()["final_test"]) == ("stopped", "opened")
    lab.refused("experiment_not_open", "stage", *lab.stage_flags())
    for rerolled in (evidence(GAIN, None), evidence((9, 5, 45, 40), None), lab.results(NOISE, "u")):
        lab.refused("test_already_used", "finalize", "--output", lab.path(), *rerolled)
    assert finalize(lab, *evidence(NOISE, None))["outcome"] == "inconclusive"
    assert lab.do("audit")["intact"]


def test_filling_gaps_may_add_a_column_but_change_no_number(lab):
    def evidence(broken=None, **values):
        return lab.results(GAIN, "t", lambda side, n: {"error": "503" * (n == broken), **values})

    lab.init_with_results()
    lab.attempt_with_results()
    finalize(lab, *evidence(99, duration_ms=1), status=2)
    lab.refused("test_already_used", "finalize", "--output", lab.path(), *evidence(duration_ms=2))
    assert finalize(lab, *evidence(duration_ms=1, cached="false"))["passed"]


def test_gaps_in_a_summary_may_only_be_filled(improved):
    finalize(improved, *improved.final_report((20, 2, 48, 28), infrastructure_failures=2), status=2)
    improved.refused(
        "test_already_used",
        "finalize",
        "--output",
        improved.path(),
        *improved.final_report((22, 0, 48, 30)),
    )
    assert finalize(improved, *improved.final_report())["passed"]


def test_a_lost_export_is_completed_not_decided_again(improved):
    output = improved.path()
    first = improved.do("finalize", "--output", output, *improved.final_report())
    shutil.rmtree(output)
    again = improved.do("finalize", "--output", output, *improved.final_report(HARM))
    assert (again["passed"], again["head"], codes(again)) == (
        True,
        first["head"],
        ["finalize_resumed"],
    )
    assert (output / "SKILL.md").exists()


def test_a_spent_set_is_refused_to_the_next_experiment(lab):
    other = lab.neighbour()
    for each in (lab, other):
        each.init_with_results()
        each.attempt_with_results()
    finalize(lab, *lab.results(NOISE, "t"))
    overlapping = other.results((20, 2, 48, 10), "t")
    assert "80 of these" in other.refused(
        "test_already_used", "finalize", "--output", lab.path(), *overlapping
    )
    assert codes(finalize(other, *overlapping, "--reuse-test", "No others yet")) == ["test_reused"]
    assert other.do("ledger")["entries"][-1]["data"]["reuse_test"] == "No others yet"
    assert "t000" not in (lab.root / "test-custody.jsonl").read_text()
    case_file(lab, "test.jsonl", "t")
    lab.neighbour("ws3").refused(
        "test_already_used", "init", *lab.init_flags(final_test={"cases": "test.jsonl"})
    )


def test_a_copy_of_the_workspace_gets_no_second_test(improved):
    copy = improved.clone("copy")
    finalize(improved, *improved.final_report(NOISE))
    copy.refused("test_already_used", "finalize", "--output", copy.path(), *copy.final_report())


def test_custody_can_live_elsewhere(lab):
    custody = lab.root / "team" / "custody.jsonl"
    far = lab.neighbour("elsewhere/ws")
    for each in (lab, far):
        each.init("--baseline-report", lab.baseline_report(), "--custody", custody)
        each.attempt()
    finalize(lab, *lab.final_report())
    refused("test_already_used", *far.args("finalize", "--output", lab.path(), *far.final_report()))


def test_a_successor_inherits_rejections_the_count_and_an_unspent_test(lab):
    case_file(lab, "test.jsonl", "t")
    lab.init_with_results(final_test={"cases": "test.jsonl"})
    lab.attempt_with_results(NOISE, "Always apologise to the customer twice.")
    best = lab.attempt_with_results()["best_fingerprint"]
    (lab.root / "test.jsonl").unlink()
    new = lab.neighbour()
    new.refused(
        "test_validation_leakage",
        "init",
        "--from",
        lab.workspace,
        "--baseline-results",
        lab.results(prefix="t")[1],
    )
    started = new.do(
        "init", "--from", lab.workspace, "--baseline-results", lab.results(prefix="w")[1]
    )
    shutil.rmtree(lab.workspace)
    assert (started["best_fingerprint"], started["inherited_rejections"]) == (best, 1)
    assert "c0001" in new.refused(
        "already_rejected", "stage", *new.stage_flags("always apologise to the customer twice")
    )
    assert "apologise" in new.do("ledger", "--candidate-id", "c0001")["entries"][0]["patch"]
    assert new.decide(new.stage(), *new.results(prefix="w"))["best_candidate_id"] == "c0003"
    new.refused(
        "test_validation_leakage", "finalize", "--output", new.path(), *new.results(prefix="v")
    )
    new.refused(
        "evaluation_identity_mismatch", "finalize", "--output", new.path(), *new.results(prefix="u")
    )
    assert finalize(new, *new.results(prefix="t"))["candidates_tried"] == 3
    assert new.do("audit")["intact"]


def test_a_successor_remembers_a_spent_test_without_the_custody_file(improved):
    finalize(improved, *improved.final_report(NOISE))
    (improved.root / "test-custody.jsonl").unlink()
    new = improved.neighbour()
    new.do("init", "--from", improved.workspace, *improved.init_flags(min_delta=0.01))
    new.attempt()
    new.refused("test_already_used", "finalize", "--output", new.path(), *new.final_report())
    assert finalize(new, *new.final_report(corpus_fingerprint="fresh"))["passed"]


def test_one_file_for_both_sides_spends_nothing(lab):
    lab.init_with_results()
    lab.attempt_with_results()
    flags = lab.results(prefix="t")
    lab.refused("usage_error", "finalize", "--output", lab.path(), *flags[:3], flags[1])
    assert finalize(lab, *flags)["passed"]
