"""`holdout: single`: a night readies its draft, and the sealed cases are the one proof of it."""

import json

import pytest

from tests.pools import AUTO, adding, offer_topics, pool_world, rewriting, text_of, topics
from tests.support import cli_text, codes, reseal

pytestmark = pytest.mark.slow

SINGLE = AUTO | {"holdout": "single"}
GOOD = {"rewrites": [rewriting(*range(2, 14))]}


def cases(train=5, test=1):
    return [row for row in topics(train, test) if row["split"] != "validation"]


@pytest.fixture
def world(make_world):
    return pool_world(make_world, SINGLE, rows=cases())


def calls_for(world, purpose):
    return [call for call in world.journal() if call["purpose"].startswith(purpose)]


def said(world, command, *more):
    return " ".join(cli_text("--format", "text", *world.args(command, *more))[1].split())


def test_a_night_ends_measured_and_ready_and_the_test_proves_it(world):
    night = world.night(GOOD)
    draft = night["draft"]
    assert [c["status"] for c in night["candidates"]] == ["nominated"]
    assert (night["accepted_candidates"], night["best_candidate_id"]) == (0, "c0001")
    assert (draft["measured_on"], draft["cases"], draft["likely"]) == ("train", 20, True)
    assert draft["interval"][0] < 0.6 < draft["interval"][1]
    assert "finalize" in night["next_steps"][0]["commands"][0]
    assert "Likely, but not proven: on 20 unseen train cases" in said(world, "status")
    shipping = world.do("finalize", "--dry-run")["shipping"]
    assert (shipping["chance"] > 0.9, shipping["cases"], shipping["trials"]) == (True, 20, 5)
    verdict = world.do("finalize", "--output", world.path())
    assert (verdict["passed"], verdict["valid_pairs"], verdict["statistics"]["units"]) == (
        True,
        100,
        20,
    )
    assert (world.do("audit")["intact"], world.do("status")["draft"]) == (True, None)


def test_the_cases_that_measure_the_draft_are_used_for_nothing_else(world):
    world.night(GOOD, {"edits": [adding("Know topic15.")]})
    world.do("evaluate")
    world.do("diagnose")
    unseen = {call["case_id"] for call in calls_for(world, "draft")}
    others = {
        call["case_id"] for call in world.journal() if not call["purpose"].startswith("draft")
    }
    assert (len(unseen), len(others), unseen & others) == (20, 80, set())
    world.do("report", "--output", page := world.root / "report.html")
    shown = json.dumps([world.briefings(), world.do("show")]) + page.read_text()
    inputs = [row["input"] for row in cases() if row["id"] in unseen]
    assert not any(text in shown for text in inputs)


def test_edits_that_are_learnt_by_heart_are_neither_likely_nor_ready(world):
    world.begin()
    searched = {case["id"] for case in world.do("diagnose")["diagnosis"]["failures"]}
    words = [row["input"].split()[1] + "!" for row in cases() if row["id"] in searched]
    night = world.night({"rewrites": [{**rewriting(), "text": " ".join(words)}]})
    assert (night["draft"]["estimated_gain"], night["draft"]["likely"]) == (0, False)
    assert (night["best_candidate_id"], "No evidence yet" in said(world, "status")) == (None, True)
    error = world.do("finalize", "--output", world.path(), status=2)["error"]
    assert "no fair chance" in error["message"]


def test_with_few_train_cases_a_draft_has_no_figure_but_can_be_proven(make_world):
    world = pool_world(make_world, SINGLE, rows=cases(train=1))
    draft = world.night(GOOD)["draft"]
    assert (draft["estimated_gain"], draft["interval"], draft["likely"]) == (None, None, False)
    assert "No evidence yet" in said(world, "status")
    assert world.do("finalize", "--output", world.path())["passed"]


@pytest.mark.parametrize(("cap", "trials"), [(40, 1), (130, 3), (5000, 5)])
def test_the_trials_fit_the_cap(world, cap, trials):
    world.night(GOOD)
    assert world.do("finalize", "--dry-run", "--max-calls", cap)["shipping"]["trials"] == trials
    verdict = world.do("finalize", "--output", world.path(), "--max-calls", cap)
    assert (verdict["valid_pairs"], len(calls_for(world, "final test"))) == (
        20 * trials,
        40 * trials,
    )


def test_a_test_that_has_begun_keeps_its_trials(world):
    world.night(GOOD)
    world.set(dies_after=len(world.calls()) + 30)
    world.do("finalize", "--output", world.path(), "--max-calls", 100, "--jobs", 1, status=4)
    world.set()
    assert world.do("finalize", "--output", world.path())["valid_pairs"] == 40
    assert world.do("audit")["intact"]


def test_the_objectives_cap_holds_the_search_the_measurement_and_the_proof(make_world):
    world = pool_world(make_world, SINGLE | {"max_calls": 400}, rows=cases())
    edits = [{"edits": [adding(f"Know topic{n}.")]} for n in range(14, 20)]
    night = world.night(GOOD, *edits)
    assert (night["stop_reason"], night["draft"]["measured_on"]) == ("max_calls", "train")
    assert world.do("finalize", "--output", world.path())["valid_pairs"] == 40
    assert len(world.calls()) <= 400


def test_a_later_night_builds_on_the_version_that_is_ready(world):
    world.night(GOOD)
    first = world.do("finalize", "--dry-run")["shipping"]["gain"]
    night = world.night({"rewrites": [rewriting(*range(2, 20))]})
    assert (night["best_candidate_id"], "topic19" in text_of(world, "best")) == ("c0002", True)
    assert world.do("finalize", "--dry-run")["shipping"]["gain"] > first
    assert world.do("audit")["intact"]


@pytest.mark.parametrize(("most", "fate"), [(400, "rejected"), (100, "in_draft")])
def test_a_draft_that_misses_a_limit_does_not_spend_the_test(make_world, most, fate):
    """The baseline is over 100 too, so there the rewrite is not to blame."""
    limit = {"hard_constraints": [{"metric": "median_tokens", "op": "<", "value": most}]}
    world = pool_world(make_world, SINGLE | limit, rows=cases())
    [rewrite] = GOOD["rewrites"]
    padding = "Padding. " * (most // 9 if fate == "rejected" else 0)
    night = world.night({"rewrites": [{**rewrite, "text": rewrite["text"] + padding}]})
    assert (night["best_candidate_id"], night["edits"][0]["state"]) == (None, fate)
    assert world.do("audit")["intact"]


@pytest.mark.parametrize("strategy", ["pool", "one_at_a_time"])
def test_the_other_strategies_reach_the_test_too(make_world, strategy):
    world = pool_world(make_world, SINGLE | {"search": {"strategy": strategy}}, rows=cases())
    offer_topics(world, *range(2, 8))
    world.run()
    assert world.do("finalize", "--output", world.path())["passed"]
    assert world.do("audit")["intact"]


def test_an_edit_by_hand_meets_the_gate_but_proves_nothing_yet(world):
    world.begin().stage("Know topic2 and topic3.")
    decision = world.do("decide", "--candidate-id", "c0001")
    assert (decision["accepted"], decision["valid_pairs"]) == (True, 100)
    assert "decided_on_train_cases" in codes(decision)
    assert "says little of other cases" in decision["summary"]
    assert "decided_on_train_cases" in [each["code"] for each in world.do("audit")["disclosures"]]


def test_a_nomination_is_forged_in_vain_where_there_is_a_gate(make_world):
    world = pool_world(make_world, AUTO)
    world.night(GOOD)

    def forge(lines):
        line = next(x for x in lines if x["event"] == "candidate_accepted")
        data = {"rules": 3, "candidate_id": "c0001", "expected_gain": 0.5, "spread": 0.1}
        line |= {"event": "candidate_nominated", "data": data}

    reseal(world.ledger, forge)
    assert "must pass the gate" in world.do("audit", status=3)["findings"][0]["message"]


@pytest.mark.parametrize(
    ("holdout", "given", "advice"),
    [("single", topics(), "some cases are train"), ("double", cases(), "holdout: single")],
    ids=["single", "double"],
)
def test_splits_that_do_not_fit_the_holdout_are_refused(make_world, holdout, given, advice):
    world = pool_world(make_world, {"holdout": holdout}, rows=given)
    assert advice in world.do("init", *world.start, status=2)["error"]["message"]
