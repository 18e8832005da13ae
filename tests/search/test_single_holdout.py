"""`holdout: single`: a night readies its draft, and the sealed cases are the one proof of it."""

import json

import pytest

from skillratchet import Options
from skillratchet.experiment.final_test import proof_trials
from skillratchet.search.evaluator import open_evaluator
from skillratchet.workspace.handle import Workspace
from tests.pools import AUTO, adding, offer_topics, pool_world, rewriting, text_of, topics
from tests.support import cli_text, codes, reseal, write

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
    assert "not ready" in error["message"]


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


def test_a_judges_calls_count_towards_the_proofs_share(make_world):
    judge = {"kind": "judge", "judge": {"kind": "python", "callable": "judge.py:judge"}}
    terms = {"grader": {**judge, "rubric": ["Is right"]}}
    world = pool_world(make_world, SINGLE | {"max_calls": 800}, rows=cases(train=2), **terms)
    write(world.root / "judge.py", "def judge(request): return ''")
    world.begin()
    with open_evaluator(Workspace(world.workspace), Options()) as evaluator:
        evaluator.hold_back_the_final_test()
        assert evaluator.budget.held_calls == 20 * 8
        assert proof_trials(evaluator.workspace) == evaluator.proof_trials() == 1


def test_a_draft_that_quotes_the_unseen_cases_has_no_figure(world):
    train = (row for row in cases() if row["split"] == "train")
    world.offer("paste", " ".join(f"{row['input']}!" for row in train))
    draft = world.run()["draft"]
    assert (draft["estimated_gain"], draft["likely"]) == (None, False)


def test_a_small_edit_is_not_blamed_for_the_leaders_fault(make_world):
    limit = {"hard_constraints": [{"metric": "median_tokens", "op": "<", "value": 400}]}
    world = pool_world(make_world, SINGLE | limit, rows=cases())
    [rewrite] = GOOD["rewrites"]
    padded = {**rewrite, "text": rewrite["text"] + "Padding. " * 45 + "\n"}
    night = world.night({"rewrites": [padded]}, {"edits": [adding("Know topic15 and topic16.")]})
    assert [edit["state"] == "rejected" for edit in night["edits"]] == [True, False]
    assert world.do("audit")["intact"]


def test_a_floor_on_a_groups_pass_rate_is_left_to_the_test(make_world):
    groups = [{"tag": f"topic{n}", "min_pass_rate": 0.5} for n in range(14, 20)]
    world = pool_world(make_world, SINGLE | {"protected": {"groups": groups}}, rows=cases())
    assert world.night(GOOD)["best_candidate_id"] == "c0001"


def test_a_small_cap_does_not_stall_a_race(make_world):
    world = pool_world(make_world, SINGLE, rows=cases(train=2))
    rivals = {"rewrites": [rewriting(2), rewriting(*range(2, 14)), rewriting(3)]}
    world.night(rivals, flags=("--max-calls", 42))
    nights = [world.night(flags=("--max-calls", 42)) for _ in range(4)]
    assert (nights[0]["calls"] > 0, nights[-1]["best_candidate_id"]) == (True, "c0001")


def test_no_report_says_that_a_nominee_passed_a_gate(world):
    def first_screen(workspace):
        cli_text("report", "--workspace", workspace, "--output", path := world.root / "r.md")
        return path.read_text().partition("###")[0]

    world.night(GOOD)
    assert "c0001 is ready for the final test" in first_screen(world.workspace)
    cli_text("init", "--from", world.workspace, "--workspace", later := world.root / "later")
    world.do("checkout", "best", "--output", copy := world.path())
    write(copy / "SKILL.md", (copy / "SKILL.md").read_text() + "Know topic15 and topic16.\n")
    world.do("stage", "--candidate-root", copy, "--hypothesis", "More")
    assert world.do("decide", "--candidate-id", "c0002")["accepted"]
    for screen in map(first_screen, (world.workspace, later)):
        assert ("passed the gate" in screen, "with no gate" in screen) == (False, True)


def test_ablate_leaves_the_unseen_cases_alone(world):
    world.begin().do("ablate", "--max-calls", 400)
    unseen = Workspace(world.workspace).registry.unseen
    assert {call["case_id"] for call in world.journal()}.isdisjoint(unseen)
