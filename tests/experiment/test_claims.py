"""What the final test is taken against, and what it must know of its cases."""

import json

import pytest

from tests.nights import cases
from tests.support import GAIN, HARM, IDENTITY, NOISE, OBJECTIVE, codes, tree, write


def finalize(lab, *more):
    return lab.do("finalize", "--output", lab.path(), *more)


def markdown(lab):
    assert lab.do("audit")["intact"]
    lab.do("report", "--output", output := lab.path(".md"))
    return output.read_text()


def in_families(side, n):
    return {"family": f"f{n // 2}"}


@pytest.fixture
def with_families(lab):
    lab.init("--baseline-results", lab.results(extra=in_families)[1])
    assert lab.attempt_with_results(extra=in_families)["accepted"]
    return lab


@pytest.mark.parametrize("form", ["no column", "NA", "a few rows", "totals"])
def test_a_test_without_families_is_refused_unspent(with_families, form):
    lab = with_families
    few = lab.results(prefix="t", extra=lambda side, n: {"family": "g"} if n < 3 else {})
    evidence = {
        "no column": lab.results(prefix="t"),
        "NA": lab.results(prefix="t", extra=lambda side, n: {"family": "NA"}),
        "a few rows": few,
        "totals": lab.final_report(),
    }[form]
    assert "--unit case" in lab.refused(
        "families_missing", "finalize", "--output", lab.path(), *evidence
    )
    assert lab.state()["final_test"] == "unspent"
    result = finalize(lab, *evidence, "--unit", "case")
    assert result["passed"]
    assert "declared_independent" in codes(result)
    assert "the user's word" in markdown(lab)


def test_a_test_with_some_families_blank_is_refused_unspent(with_families):
    lab = with_families
    most = lab.results(prefix="t", extra=lambda side, n: {"family": f"g{n // 2}" * (n >= 10)})
    message = lab.refused("families_missing", "finalize", "--output", lab.path(), *most)
    assert "blank for 10 test cases" in message
    assert lab.state()["final_test"] == "unspent"


def test_families_that_are_there_cannot_be_declared_away(with_families):
    lab = with_families
    evidence = lab.results(prefix="t", extra=lambda side, n: {"family": f"g{n // 2}"})
    lab.refused("objective_drift", "finalize", "--output", lab.path(), *evidence, "--unit", "case")
    assert finalize(lab, *evidence)["statistics"]["units"] == 50


def test_sealed_cases_without_families_are_refused_before_any_call(make_world):
    rows = [{**c, "family": c["id"][:-2]} if c["split"] == "validation" else c for c in cases()]
    world = make_world(rows=rows).begin()
    world.decide(world.stage("Know topic2 topic3 topic4 topic5 topic6 topic7."))
    made = len(world.calls())
    world.refused("families_missing", "finalize", "--output", world.path())
    assert (len(world.calls()), world.state()["final_test"]) == (made, "unspent")
    assert finalize(world, "--unit", "case")["passed"]
    assert "the user's word" in markdown(world)


def successor(old, name="ws2", *more):
    new = old.neighbour(name)
    evidence = "--baseline-results", old.results(prefix=name)[1]
    return new, new.do("init", "--from", old.workspace, *evidence, *more)


@pytest.mark.parametrize(
    ("counts", "start"), [(GAIN, "best"), (NOISE, "baseline"), (HARM, "baseline")]
)
def test_a_successor_starts_from_what_last_passed(improved, counts, start):
    finalize(improved, *improved.final_report(counts))
    new, started = successor(improved)
    expected = improved.state()[f"{start}_fingerprint"]
    assert started["baseline_fingerprint"] == started["best_fingerprint"] == expected
    assert ("back_to_baseline" in codes(started)) == (start == "baseline")
    text = markdown(new)
    assert "Earlier ones tried 1 candidate and accepted 1" in text
    assert ("by doing harm" in text) == (counts == HARM)


def test_an_unproven_best_goes_on_and_is_tested_against_what_it_replaces(improved):
    first = improved.state()
    second, _ = successor(improved)
    assert second.decide(second.stage(), *second.results(prefix="ws2"))["accepted"]
    third, started = successor(second, "ws3")
    assert "best_carried_over" in codes(started)
    assert started["baseline_fingerprint"] == first["baseline_fingerprint"]
    assert tree(third.workspace / "snapshots") == tree(second.workspace / "snapshots")
    assert "2 of 2 candidates passed the gate" in markdown(third)
    against_unproven = third.final_report(parent_fingerprint=first["best_fingerprint"])
    third.refused(
        "parent_fingerprint_mismatch", "finalize", "--output", third.path(), *against_unproven
    )
    assert finalize(third, *third.final_report())["best_candidate_id"] == "c0002"
    assert "baseline > c0002" in markdown(third)
    assert "includes 2 edits from earlier experiments" in markdown(third)
    assert "add up to" not in markdown(third)
    assert (third.state()["accepted_candidates"], third.state()["accepted_earlier"]) == (0, 2)


def test_a_failed_best_given_by_hand_is_still_tested_against_the_baseline(improved):
    finalize(improved, *improved.final_report(HARM))
    improved.do("checkout", "best", "--output", folder := improved.root / "copy" / "helper")
    _, started = successor(improved, "ws2", "--skill-root", folder)
    state = improved.state()
    assert [started[key] for key in ("baseline_fingerprint", "best_fingerprint")] == [
        state["baseline_fingerprint"],
        state["best_fingerprint"],
    ]


def test_a_night_in_a_successor_ships_the_gain_of_the_whole_line(make_world):
    world = make_world().begin()
    world.decide(world.stage("Know topic2 and topic3."))
    new = world.neighbour()
    new.do("init", "--from", world.workspace)
    new.offer("a", "Know topic4 and topic5.")
    assert new.do("run", "--candidates", new.root / "ideas")["accepted_candidates"] == 1
    assert finalize(new)["gain"] == 0.4
    assert new.do("audit")["intact"]
    assert (
        "own edits add up to +20.0 points. The final test measured +40.0 points, for the earlier"
    ) in markdown(new)


def test_the_helpers_contract_is_enough_to_finish(lab):
    terms = {
        k: v for k, v in OBJECTIVE.items() if k not in ("plateau_limit", "minimum_valid_pairs")
    }

    def without_failures(path):
        report = json.loads(path.read_text())
        del report["infrastructure_failures"]
        return write(path, report)

    baseline = without_failures(lab.baseline_report())
    lab.do(
        "init",
        "--skill-root",
        lab.skill,
        "--objective",
        write(lab.path(".json"), terms),
        "--baseline-report",
        baseline,
    )
    objective, staged = lab.do("status")["objective"], lab.stage()
    assert (objective["plateau_limit"], objective["minimum_valid_pairs"]) == (3, 1)
    lab.decide(staged, "--report", without_failures(lab.report(staged)[1]))
    own = {"pairing_fingerprint": "test pairs", "rubric_fingerprint": "test rubric"}
    other_model = lab.final_report(model_fingerprint="other", **own)
    lab.refused("evaluation_identity_mismatch", "finalize", "--output", lab.path(), *other_model)
    result = finalize(lab, *lab.final_report(**own))
    assert result["test_identity"] == {**IDENTITY, **own, "corpus_fingerprint": "held-out"}
    assert (result["schema_version"], result["passed"]) == (1, True)
    assert result["candidate_fingerprint"] == staged["candidate_fingerprint"]
    assert result["evaluated_at"] == lab.do("ledger")["entries"][-1]["time"]
    assert "its own rubric" in markdown(lab)
