"""Nights on which the set-up is at fault, or one case is. No idea is rejected for either."""

import pytest

from tests.nights import AGENT, cases, idea, results
from tests.support import codes, write

pytestmark = pytest.mark.slow

GOOD = "Know topic2 and topic3."


def breaking(world, condition):
    raising = f"    if {condition}:\n        raise RuntimeError('Odd input')\n    topic = "
    write(world.root / "agent.py", AGENT.replace("    topic = ", raising))
    world.offer("a", GOOD)
    return world


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ({"output": "Python is missing"}, "nothing_passed"),
        ({"skills_used": []}, "skill_not_loaded"),
    ],
)
@pytest.mark.parametrize("jobs", [1, 4])
def test_a_night_with_no_signal_stops_early_and_recovers(world, fault, cause, jobs):
    world.set(reply=fault)
    world.offer("a", GOOD)
    write(world.root / "ideas/a.json", {"repairs": ["train-2-0", "train-3-0"]})
    error = world.run("--jobs", jobs, status=4)["error"]
    assert (error["code"], error["details"]["cause"]) == ("no_signal", cause)
    assert "in 40 trials" in error["message"]
    assert len(world.calls()) < 75
    assert [c["status"] for c in world.do("status")["candidates"]] == ["staged"]
    assert codes(world.do("evaluate", "--split", "train")) == [cause]
    world.set(reply={"skills_used": ["helper"]})
    assert results(world.run()) == [("accepted", "validation")]
    assert world.do("audit")["intact"]


def test_a_set_up_that_breaks_later_rejects_nothing(world):
    world.set(reply={"skills_used": ["helper"]})
    world.night(idea(GOOD))
    world.set(reply={"skills_used": [], "output": "no idea"})
    error = world.night(idea("Know topic4.", repairs=["train-4-0"]), status=4)["error"]
    assert (error["code"], error["details"]["cause"]) == ("no_signal", "skill_not_loaded")
    assert world.do("audit")["intact"]


def test_decide_runs_every_case_before_it_says_that_nothing_passes(world):
    world.begin().stage(GOOD)
    world.set(reply={"output": "no idea"})
    error = world.do("decide", "--candidate-id", "c0001", status=4)["error"]
    assert (error["code"], len(world.calls())) == ("no_signal", 100)
    assert "it said 'no idea'" in error["message"]


def test_a_baseline_that_fails_everything_can_still_be_improved(make_world):
    world = make_world(rows=cases()[20:60])
    world.offer("a", GOOD)
    assert results(world.run()) == [("accepted", "validation")]


@pytest.mark.parametrize("case", ["held-5-1", "final-5-1"])
@pytest.mark.parametrize("only", ["True", "'topic2' not in skill"], ids=["both", "parent"])
def test_one_case_that_crashes_the_agent_is_failed(world, case, only):
    breaking(world, f"request['case_id'] == '{case}' and {only}")
    night, final = world.run("--jobs", 2), world.do("finalize", "--output", world.path())
    assert (results(night), final["passed"]) == ([("accepted", "validation")], True)
    assert "trials_crashed" in codes(night if "held" in case else final)
    assert world.do("audit")["intact"]


def test_one_output_that_breaks_the_grader_is_failed(make_world):
    script = "read r; case $r in *-5-1*) exit 3;; *no?idea*) exit 1;; esac"
    grader = {"kind": "command", "command": ["sh", "-c", script], "verdict": "exit_status"}
    world = make_world(rows=cases()[15:40], grader=grader)
    world.offer("a", GOOD)
    night = world.run()
    assert (results(night), len(world.calls())) == ([("accepted", "validation")], 50 + 3)
    assert "2 trials" in night["warnings"][0]["message"]
    assert world.do("audit")["intact"]


def test_many_such_cases_are_an_outage(make_world):
    script = """read r; case $r in *topic[56]*) echo Hmm;; *) echo '{"passed": true}';; esac"""
    world = make_world(grader={"kind": "command", "command": ["sh", "-c", script]}, retries=0)
    world.offer("a", GOOD)
    for _ in range(2):
        assert world.run(status=4)["error"]["code"] == "agent_unavailable"
    assert sum("kept breaking" in call["reply"]["log"] for call in world.journal()) == 2 * 5


def test_a_reply_that_was_cut_off_is_not_scored_silently(world):
    world.set(reply={"truncated": True})
    world.offer("a", GOOD)
    [warning] = world.run()["warnings"]
    assert (warning["code"], "100 trials" in warning["message"]) == ("replies_truncated", True)
