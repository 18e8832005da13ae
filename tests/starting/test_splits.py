"""How `start` divides cases, for every format, and what becomes of a suite too small for that."""

import json
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from skillratchet.cases import planner
from skillratchet.contracts.cases import Case
from skillratchet.starting.proposal import split_cases
from tests.starting.project import rows
from tests.support import codes, write, write_rows

PROPOSER = """
import json, pathlib, sys
skill = pathlib.Path(json.load(sys.stdin)["skill_dir"], "SKILL.md")
is_done = "topica" in skill.read_text()
skill.write_text(skill.read_text() + "Know topica and topicb.\\n")
print(json.dumps({"done": True} if is_done else {"hypothesis": "It lacks the topics"}))
"""


def splits_in(project, name="helper"):
    manifest = json.loads((project.root / f"workspaces/{name}.split.json").read_text())
    return {case["id"]: case["split"] for case in manifest["cases"]}


@given(st.lists(st.tuples(st.integers(1, 9), st.sampled_from([None] * 6 + ["train", "test"]))))
def test_families_stay_whole_and_named_splits_are_kept(families):
    cases = [Case("free", "free")] + [
        Case(f"{f}-{n}", f"{f} {n}", family=str(f), split=None if n else named)
        for f, (size, named) in enumerate(families)
        for n in range(size)
    ]
    placed = split_cases(cases, None)
    assert all(old.split in (None, new.split) for old, new in zip(cases, placed, strict=True))
    assert len({(case.family, case.split) for case in placed}) == len(families) + 1
    assert split_cases(cases[::-1], None) == placed[::-1]


def test_one_large_family_does_not_fill_a_split():
    cases = [Case(str(n), str(n), family="big" if n < 100 else None) for n in range(119)]
    units = {(case.family or case.id, case.split) for case in split_cases(cases, None)}
    assert [split for _, split in units].count("test") == 13


def provable_with(cases):
    return planner.provable_gain([Case(f"c{n}", f"task {n}") for n in range(cases)])


@pytest.mark.parametrize("gain", [0.3, 0.2, 0.1])
def test_the_size_that_is_promised_proves_its_gain(gain):
    assert provable_with(planner.units_needed(gain)) <= gain
    assert provable_with(planner.units_needed(gain) * 4 // 5) > gain


@pytest.mark.parametrize("form", ["skill-creator", "promptfoo", "csv"])
def test_attached_files_are_found_after_a_split(project, form):
    write(project.skill / "evals/files/a.dat", "attached")
    inputs, evals = [row["input"] for row in rows(20)], project.skill / "evals"
    wanted = {"type": "contains", "value": "attached"}
    if form == "skill-creator":
        case = {"files": ["evals/files/a.dat"], "assertions": [wanted]}
        listed = [{"id": n, "prompt": text, **case} for n, text in enumerate(inputs)]
        write(evals / "evals.json", {"skill_name": "helper", "evals": listed})
    elif form == "promptfoo":
        write(evals / "files/wanted.txt", "no idea")
        check = {"type": "contains", "value": "file://files/wanted.txt"}
        write(evals / "tests.json", [{"vars": {"q": text}, "assert": [check]} for text in inputs])
        write(evals / "promptfooconfig.yaml", "prompts: ['{{q}}']\ntests: file://tests.json\n")
    else:
        case = {"expected": "attached", "files": "files/a.dat"}
        write_rows(evals / "cases.csv", [{"input": text, **case} for text in inputs])
    started = project.start("--yes")
    assert (started["splits"]["test"], started["probe"]["passed"]) == (13, True)
    assert project.paste(started["next_step"])["metrics"]["task_success_rate"] == 1


def test_a_checks_script_is_found_beside_the_cases_and_frozen(project):
    code = "import json, sys; print(0 < len(json.load(sys.stdin)['output']) < 50)"
    script = write(project.skill / "evals/grade.py", code)
    check = {"kind": "command", "command": [sys.executable, "grade.py"]}
    started = project.with_cases(rows(2, checks=[check])).start("--yes")
    assert project.paste(started["next_step"])["metrics"]["task_success_rate"] == 1
    write(script, "print()")
    error = project.do("evaluate", "--workspace", started["workspace"], status=2)["error"]
    assert "grade.py" in error["message"]


@pytest.mark.parametrize("is_chosen", [False, True])
def test_only_a_test_that_was_drawn_may_lack_the_families_of_validation(project, is_chosen):
    cases = rows(32)
    for n, case in enumerate(cases[:16]):
        case |= {"family": f"f{n // 2}", "split": "validation"}
    for case in cases[-8:] * is_chosen:
        case["split"] = "test"
    project.with_cases(cases).start("--yes")
    assert project.attempt("# Helper", "# On topica and topicb")["accepted"]
    words = ["finalize", "--workspace", project.workspace, "--output", "out"]
    if is_chosen:
        assert project.do(*words, status=2)["error"]["code"] == "families_missing"
    assert project.do(*words, *["--unit", "case"] * is_chosen)["passed"]
    assert project.do("audit", "--workspace", project.workspace)["intact"]


def test_splits_that_all_cases_name_need_no_manifest(project):
    named = zip(rows(3), ["test", "validation", "test"], strict=True)
    started = project.with_cases([{**row, "split": split} for row, split in named]).start("-y")
    assert (started["splits"], project.calls) == (
        {"train": 0, "validation": 1, "test": 2},
        ["case-1"],
    )
    assert "manifest" not in (project.root / started["objective"]).read_text()


def test_a_case_that_is_added_later_is_refused_with_the_way_on(project):
    started = project.with_cases(rows(20)).start("--yes")
    before = splits_in(project)
    project.with_cases(rows(30))
    error = project.do("evaluate", "--workspace", started["workspace"], status=2)["error"]
    assert "start --from" in error["message"]
    project.start("--yes", "--from", started["workspace"])
    assert before.items() <= splits_in(project, "helper-2").items()


def test_a_case_that_the_predecessor_sealed_is_never_the_trial(project):
    started = project.with_cases(rows(20)).start("--yes")
    assert splits_in(project)["case-0"] == "test"
    project.with_cases([{**rows(1)[0], "split": "train"}, *rows(20)[1:]])
    again = project.start("--yes", "--from", started["workspace"])
    assert (codes(again), "case-0" in project.calls) == (["cases_unsealed"], False)


def test_a_successor_keeps_the_settings_and_claims_no_power_for_another_metric(project):
    first = project.with_cases(rows(6)).start("--yes")
    text = (project.root / first["objective"]).read_text().replace("task_success_rate", "cost")
    copy = write(project.root / "workspaces/copy.yaml", text + "frozen_sections: [Safety]\n")
    words = [
        "--from",
        first["workspace"],
        "--workspace",
        "workspaces/helper-2",
        "--objective",
        copy,
    ]
    project.do("init", *words)
    third = project.start("--yes", "--from", "workspaces/helper-2")
    kept = project.do("status", "--workspace", "workspaces/helper-3")["objective"]
    assert (kept["primary_metric"], kept["frozen_sections"]) == ("cost", ["Safety"])
    assert "only for a pass rate" in third["can_prove"]


@pytest.mark.parametrize("mended", [3, 4])
def test_the_fewest_repairs_that_it_states_are_the_gates(project, mended):
    cases = [{**row, "input": f"{n} topic{'ab'[n < mended]}"} for n, row in enumerate(rows(6))]
    started = project.with_cases(cases).start("--yes")
    assert started["power"]["fewest_repairs"] == 4
    assert project.attempt("# Helper", "# On topicb")["accepted"] == (mended == 4)


def test_six_cases_give_a_usable_workspace_and_a_path_to_a_final_test(project):
    started = project.with_cases(rows(6)).start("--yes")
    where = ["--workspace", started["workspace"]]
    assert started["splits"] == {"train": 0, "validation": 6, "test": 0}
    assert f"30 points with {(size := planner.units_needed(0.3))}" in started["can_prove"]
    assert f"cases grow skills/helper --to {size}" in started["grow_steps"][0]
    write(project.root / "propose.py", PROPOSER)
    night = project.do("run", *where, "--proposer-command", f"{sys.executable} propose.py")
    assert (night["accepted_candidates"], "no_train_cases" in codes(night)) == (1, True)
    error = project.do("finalize", *where, "--output", "out", status=2)["error"]
    assert "`diff`" in error["message"]
    assert error["message"] in night["next_step"]
    assert "no_test_cases" in codes(project.do("finalize", *where, "--dry-run"))
    assert project.do("audit", *where)["intact"]

    variant = {"id": "variant", "input": "Another topica", "expected": "known", "family": "f"}
    grown = [{**rows(1)[0], "family": "f"}, *rows(20)[1:], variant]
    write(project.root / "workspaces/helper.grown.json", grown)
    second = project.paste(started["grow_steps"][1])
    splits = splits_in(project, "helper-2")
    assert {splits[case["id"]] for case in [*rows(6), variant]} == {"train"}
    assert project.do("finalize", "--workspace", second["workspace"], "--output", "out")["passed"]
    assert "topica" in (project.root / "out/SKILL.md").read_text()

    again = ["--yes", "--cases", write(project.root / "same.json", grown), "--workspace"]
    assert "--from" in project.refused("test_already_used", *again, "workspaces/other")
    successor = "workspaces/third", "--from", second["workspace"]
    assert "no earlier experiment has used" in project.refused("invalid_cases", *again, *successor)
    write(project.root / "same.json", [*grown, *rows(32)[20:]])
    assert project.start(*again, *successor)["splits"] == {"train": 21, "validation": 0, "test": 12}


def test_a_second_try_at_one_baseline_is_counted(project):
    cases = rows(20)
    named = [{**row, "split": "train" if n < 8 else "test"} for n, row in enumerate(cases)]
    for row in named:
        row["input"] += "x" * (row["split"] == "test")  # a topic that the edit does not know
    again = ["--yes", "--cases", write(project.root / "first.json", named), "--workspace"]
    first = project.start(*again, "workspaces/first")
    assert project.attempt("# Helper", "# On topica and topicb", first["workspace"])["accepted"]
    assert not project.do("finalize", "--workspace", first["workspace"], "--output", "no")["passed"]

    grown = [{key: row[key] for key in row if key != "split"} for row in named] + rows(32)[20:]
    again[2] = write(project.root / "second.json", grown)
    second = project.start(*again, "workspaces/second", "--from", first["workspace"])["workspace"]
    assert project.attempt("# Helper", "# On topica, topicb", second)["accepted"]
    verdict = project.do("finalize", "--workspace", second, "--output", "out")
    assert (verdict["passed"], "tries_at_the_baseline" in codes(verdict)) == (True, True)
    disclosures = project.do("audit", "--workspace", second)["disclosures"]
    assert "tries_at_the_baseline" in [each["code"] for each in disclosures]


@pytest.mark.parametrize(
    ("size", "named", "holdout", "splits"),
    [
        (11, None, "double", [0, 11, 0]),
        (12, None, "single", [4, 0, 8]),
        (40, None, "single", [14, 0, 26]),
        (40, "test", "single", [14, 0, 26]),
        (40, "validation", "double", [8, 16, 16]),
    ],
)
def test_one_set_is_sealed_unless_a_case_names_validation(project, size, named, holdout, splits):
    first, *others = rows(size)
    started = project.with_cases([{**first, "split": named}, *others]).start("--yes")
    assert (started["holdout"], [*started["splits"].values()]) == (holdout, splits)
    assert (started["power"]["chance_of_shipping"] is None) == (size < 12)


def test_cases_with_several_criteria_are_scored_by_the_share_met(project):
    checks = [{"kind": "regex", "expected": "^known"}, {"kind": "regex", "expected": "^[a-z ]+$"}]
    started = project.with_cases(rows(40, checks=checks, expected=None)).start("--yes")
    objective = project.do("status", "--workspace", started["workspace"])["objective"]
    floor = {"metric": "task_success_rate", "op": ">=", "value": 0, "relative_to": "parent"}
    assert (objective["primary_metric"], objective["hard_constraints"]) == ("score", [floor])
    assert (started["power"]["test_trials"], started["night"]["final_test_calls"]) == (4, 208)
    assert project.attempt("# Helper", "# On topica")["accepted"]
    verdict = project.do("finalize", "--workspace", started["workspace"], "--output", "out")
    assert (verdict["passed"], verdict["statistics"]["metric"]) == (True, "score")
    assert (
        f"Fixed {verdict['paired_outcomes']['repairs']} trials and broke none" in verdict["summary"]
    )
