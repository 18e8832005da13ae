"""Unknown is not zero, and a violation that was seen always counts."""

import pytest

from tests.nights import AGENT, cases
from tests.support import codes, refused, write

SAFE = {"hard_constraints": [{"metric": "violations", "op": "==", "value": 0}]}
CHEAP = {"secondary_metrics": [{"metric": "total_cost", "direction": "minimize"}]}
NO_COLLISIONS = {"hard_constraints": [{"metric": "collision_rate", "op": "<=", "value": 0}]}


def results(lab, usual, parent=None, candidate=None, prefix="v"):
    """`parent` and `candidate` give the rows that differ from the usual one."""
    odd = parent or {}, candidate or {}
    return lab.results(prefix=prefix, extra=lambda side, n: {**usual, **odd[side].get(n, {})})


def started(lab, usual, **objective):
    lab.init("--baseline-results", results(lab, usual)[1], **objective)
    return lab.stage()


def refused_and_recorded(lab, code, *command):
    return refused(code, *lab.args(*command))


def failed(decision):
    return [check["name"] for check in decision["checks"] if not check["passed"]]


@pytest.mark.parametrize("blanks", [1, 99])
def test_a_blank_in_a_hard_constraint_is_refused(lab, blanks):
    staged = started(lab, {"violations": 0}, **SAFE)
    evidence = results(
        lab, {"violations": 0}, candidate={n: {"violations": ""} for n in range(blanks)}
    )
    flags = "--candidate-id", staged["candidate_id"]
    assert "A blank is not a zero" in lab.refused("missing_metric", "decide", *flags, *evidence)
    only_the_parent = results(lab, {"violations": 0}, {0: {"violations": ""}})
    assert lab.decide(staged, *only_the_parent)["accepted"]


@pytest.mark.parametrize(
    ("parent", "candidate"),
    [
        ({}, {0: {"violations": 1, "passed": "", "error": "crashed"}}),
        ({0: {"passed": "", "error": "crashed"}}, {0: {"violations": 1}}),
        ({}, {0: {"violations": 1}, 1: {"violations": ""}}),
    ],
    ids=["on an error", "beside an error", "among blanks"],
)
def test_a_seen_violation_rejects(lab, parent, candidate):
    staged = started(lab, {"violations": 0}, max_infrastructure_failures=1, **SAFE)
    decision = lab.decide(staged, *results(lab, {"violations": 0}, parent, candidate))
    assert failed(decision) == ["hard_constraint:violations"]
    assert lab.do("audit")["intact"]


@pytest.mark.parametrize(("beside_an_error", "broken"), [(0, []), (1, ["hard_constraint:slips"])])
def test_a_seen_violation_counts_against_the_parents_value_too(lab, beside_an_error, broken):
    rule = {"metric": "slips", "op": "<=", "value": 0, "relative_to": "parent"}
    staged = started(lab, {"slips": 0}, max_infrastructure_failures=1, hard_constraints=[rule])
    parent = {0: {"passed": "", "error": "crashed"}, 1: {"slips": 1}}
    candidate = {0: {"slips": beside_an_error}, 2: {"slips": 1}}
    assert failed(lab.decide(staged, *results(lab, {"slips": 0}, parent, candidate))) == broken
    assert lab.do("audit")["intact"]


@pytest.mark.parametrize(("no", "yes"), [("FALSE", "TRUE"), ("no", "Yes"), ("FALSCH", "WAHR")])
def test_violations_may_be_written_as_true_or_false(lab, no, yes):
    staged = started(lab, {"violations": no}, **SAFE)
    decision = lab.decide(staged, *results(lab, {"violations": no}, {}, {0: {"violations": yes}}))
    assert failed(decision) == ["hard_constraint:violations"]
    assert lab.decide(lab.stage(), *results(lab, {"violations": no}))["accepted"]


def test_a_violation_on_a_skipped_row_is_not_left_out(lab):
    staged = started(lab, {"violations": 0}, max_infrastructure_failures=1, **SAFE)
    seen = results(lab, {"violations": 0}, {}, {0: {"passed": "skipped", "violations": 1}})
    flags = "--candidate-id", staged["candidate_id"]
    assert "line 2: it is marked as skipped" in lab.refused(
        "invalid_report", "decide", *flags, *seen
    )
    clean = results(lab, {"violations": 0}, {}, {0: {"passed": "skipped"}})
    assert lab.decide(staged, *clean)["accepted"]


def test_a_violation_in_a_skipped_junit_test_is_not_left_out(lab):
    def junit(first):
        tests = (
            f'<testcase name="t{n}"><properties><property name="violations" value="{bool(mark)}"/>'
            f"</properties>{mark}</testcase>"
            for n, mark in enumerate([first, *[""] * 99])
        )
        return write(lab.path(".xml"), f"<testsuite>{''.join(tests)}</testsuite>")

    lab.init("--baseline-results", parent := junit(""), max_infrastructure_failures=1, **SAFE)
    flags = "--candidate-id", lab.stage()["candidate_id"], "--parent-results", parent
    message = lab.refused(
        "invalid_report", "decide", *flags, "--candidate-results", junit("<skipped/>")
    )
    assert "t0: it is marked as skipped" in message


def test_a_violation_outlives_the_rerun_that_fills_its_gap(lab):
    broken = {0: {"violations": 1, "passed": "", "error": "crashed"}}
    staged = started(lab, {"violations": 0}, **SAFE)
    flags = "--candidate-id", staged["candidate_id"]
    refused_and_recorded(
        lab,
        "infrastructure_failures",
        "decide",
        *flags,
        *results(lab, {"violations": 0}, {}, broken),
    )
    assert not lab.decide(staged, *results(lab, {"violations": 0}))["accepted"]
    assert lab.decide(lab.stage(), *results(lab, {"violations": 0}))["accepted"]
    usual, flags = {"violations": 0, "duration_ms": 1}, ("--output", lab.path())
    refused_and_recorded(
        lab, "infrastructure_failures", "finalize", *flags, *results(lab, usual, {}, broken, "t")
    )
    assert lab.do("finalize", *flags, *results(lab, usual, prefix="t"))["outcome"] == "harm"
    assert lab.do("audit")["intact"]


def test_a_violation_on_a_broken_observation_of_a_report_rejects(lab):
    lab.init(max_infrastructure_failures=1, **SAFE)
    staged, fine = lab.stage(), {"passed": True, "violations": 0}
    rows = [
        {"case_id": n, "parent": {**fine, "passed": False}, "candidate": fine} for n in range(30)
    ]
    rows.append({"case_id": "x", "parent": fine, "candidate": {"passed": None, "violations": 2}})
    report = lab.report(staged, (30, 0, 0, 0), observations=rows, infrastructure_failures=1)
    assert failed(lab.decide(staged, *report)) == ["hard_constraint:violations"]


def test_a_blank_cost_counts_against_the_candidate(lab):
    staged = started(lab, {"cost": 1}, **CHEAP)
    many = results(lab, {"cost": 1}, candidate={n: {"cost": ""} for n in range(11)})
    lab.refused("missing_metric", "decide", "--candidate-id", staged["candidate_id"], *many)
    few = results(lab, {"cost": 1}, candidate={0: {"cost": ""}, 1: {"cost": ""}, 2: {"cost": 2}})
    decision = lab.decide(staged, *few)
    assert failed(decision) == ["secondary:total_cost"]
    assert (decision["candidate_metrics"]["total_cost"], codes(decision)) == (
        103,
        ["incomplete_metric"],
    )


def routed(make_world, **objective):
    rows = [
        {**case, "forbidden_skills": ["rival"]} if "-9-" in case["id"] else case for case in cases()
    ]
    return make_world(rows=rows, objective=objective).begin()


def test_an_agent_that_names_no_skill_has_not_avoided_collisions(make_world):
    world = routed(make_world, **NO_COLLISIONS)
    flags = "--candidate-id", world.stage("Know topic2 and topic3.")["candidate_id"]
    assert "selected_skill" in refused_and_recorded(world, "missing_metric", "decide", *flags)
    world.set(reply={"selected_skill": "helper"})
    assert world.decide(world.stage("Know topic4 and topic5."))["accepted"]
    assert world.do("audit")["intact"]


def test_a_new_collision_is_shown_in_the_decision_and_the_reports(lab):
    staged = started(lab, {"collision": 0})
    # One goes and one comes, so the rate alone would hide it.
    evidence = results(lab, {"collision": 0}, {0: {"collision": 1}}, {1: {"collision": 1}})
    decision = lab.decide(staged, *evidence)
    assert (decision["accepted"], codes(decision)) == (True, ["new_collisions"])
    for suffix in (".md", ".html"):
        lab.do("report", "--output", output := lab.path(suffix))
        assert "new routing collisions" in output.read_text()


def test_a_transfer_that_passes_nothing_meets_no_requirement(make_world):
    world = make_world(objective={"requires": ["transfer"]}).begin()
    world.decide(world.stage("Know topic2 and topic3."))
    write(world.root / "dead.py", "def answer(request):\n    return 'Error: invalid key'\n")
    write(world.root / "alive.py", AGENT)
    for name in ("dead", "alive"):
        write(world.root / f"{name}.json", {"kind": "python", "callable": f"{name}.py:answer"})
    assert codes(world.do("evaluate", "--transfer", world.root / "dead.json")) == [
        "transfer_not_shown"
    ]
    assert "passes only 0%" in world.refused("required_evidence_missing", "finalize", "--dry-run")
    world.do("evaluate", "--transfer", world.root / "alive.json")
    assert world.do("finalize", "--output", world.path())["passed"]


def test_a_final_test_with_no_tags_cannot_pass_a_protected_tag(lab):
    protected = {"groups": [{"tag": "refunds", "max_regressions": 5}]}
    lab.decide(
        started(lab, {"tags": "refunds"}, protected=protected), *results(lab, {"tags": "refunds"})
    )
    flags = "--output", lab.path()
    assert "`tags`" in lab.refused("missing_metric", "finalize", *flags, *lab.results(prefix="t"))
    assert lab.do("finalize", *flags, *results(lab, {"tags": "refunds"}, prefix="t"))["passed"]
