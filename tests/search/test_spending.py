"""What earlier validations save: the order of the cases, and the pooled parent."""

import json
from collections import Counter

import pytest

from benchmarks.search import ours
from benchmarks.search.worlds import Setting, World
from skillratchet.agents.interface import AgentOutput
from skillratchet.base.canonical import canonical, sha256
from tests.nights import cases, idea, results
from tests.support import codes, reseal, write

pytestmark = pytest.mark.slow

POOLED = {"statistics": {"pool_parent": True}}
DUDS = [idea(f"Follow rule {n}.") for n in range(5)]


def validation_calls(world, name):
    calls = [call for call in world.journal() if call["purpose"] == f"{name} validation"]
    return calls, sorted(Counter(call["skill_fingerprint"] for call in calls).values())


def test_the_cases_that_the_parent_fails_go_first(world):
    night = world.night(idea("Know topic2, topic3 and topic4."), idea("Know topic5 and topic6."))
    assert results(night) == [("accepted", "validation")] * 2
    topics = [int(call["case_id"].split("-")[1]) for call in validation_calls(world, "c0002")[0]]
    assert (set(topics[80:]), len(topics)) == ({0, 1}, 100)
    assert topics[:50] != sorted(topics[:50])


def test_a_pooled_parent_runs_each_case_three_times_at_most(make_world):
    world = make_world(objective={**POOLED, "min_delta": 0})
    night = world.night(
        *DUDS, idea("Know topic2 and topic3."), idea("Know topic4 and topic5."), flags=("--jobs", 1)
    )
    assert [status for status, _ in results(night)] == ["rejected"] * 5 + ["accepted"] * 2
    by_baseline = [
        call["case_id"]
        for call in world.journal()
        if call["purpose"].endswith("validation")
        and call["skill_fingerprint"] == night["baseline_fingerprint"]
    ]
    assert max(Counter(by_baseline).values()) == 3
    assert len(validation_calls(world, "c0006")[0]) < 100
    # The run that promoted c0006 is not reused as its run as a parent.
    assert validation_calls(world, "c0007")[1] == [50, 50]
    accepted = [e["data"]["decision"] for e in world.do("ledger", "--event", "accepted")["entries"]]
    assert [(d["statistics"]["method"], d["gain"]) for d in accepted] == [
        ("sign_flip", 0.2),
        ("mcnemar", 0.2),
    ]
    assert world.do("finalize", "--output", world.path())["statistics"]["method"] == "mcnemar"
    assert "parent_pooled" in [item["code"] for item in world.do("audit")["disclosures"]]


def test_a_forged_reuse_is_caught(make_world):
    world = make_world(objective={**POOLED, "min_delta": 0})
    world.night(*DUDS, idea("Know topic2 and topic3."))
    fresh = {
        c["case_id"]
        for c in validation_calls(world, "c0006")[0]
        if c["skill_fingerprint"] == world.state()["baseline_fingerprint"]
    }

    def forge(lines):
        evidence = next(x for x in lines if x["event"] == "candidate_accepted")["data"]["evidence"]
        run = json.loads(
            (
                world.workspace / "objects" / evidence["parent"][:2] / evidence["parent"][2:]
            ).read_bytes()
        )
        next(c for c in run["cases"] if c["id"] not in fresh)["trials"]["1"]["values"]["x"] = 1.0
        name = evidence["parent"] = sha256(canonical(run))
        write(world.workspace / "objects" / name[:2] / name[2:], canonical(run))

    reseal(world.ledger, forge)
    assert "pool" in world.do("audit", status=3)["findings"][0]["message"]


def test_pooling_needs_a_harness(lab):
    assert "`evaluation`" in lab.refused("invalid_objective", "init", *lab.init_flags(**POOLED))


@pytest.mark.parametrize("holdout", ["single", "double"])
@pytest.mark.parametrize("strategy", ["auto", "one_at_a_time"])
def test_the_benchmark_drives_the_real_loop_within_its_budget(strategy, holdout):
    """Seed 0 is also audited."""
    world = World(Setting("tiny", cases=100, calls=700, helping=0.35, holdout=holdout), seed=0)
    night = ours.night(world, search={"strategy": strategy})
    assert night.proposed > 3
    assert 700 - 2 * 160 < night.calls <= 700


@pytest.mark.parametrize("lifetime", [False, True])
def test_a_call_that_is_cut_short_counts_by_its_tokens(make_world, monkeypatch, lifetime):
    def run(agent, task):
        if "Loop" in (task.skill_dir / "SKILL.md").read_text():
            return AgentOutput(timed_out=True, tokens=1000)
        return AgentOutput(text="about topic0", tokens=100, cost=0.01)

    monkeypatch.setattr("skillratchet.agents.python_callable.PythonFunction.run", run)
    world = make_world(rows=cases()[10:60], objective={"max_cost": 0.5} if lifetime else {})
    world.begin().stage("Loop.")
    flags = "--candidate-id", "c0001", *(() if lifetime else ("--max-cost", 0.5))
    for _ in range(1 + lifetime):
        world.do("evaluate", *flags, status=4)
    spent = sum(call["reply"]["tokens"] for call in world.journal()) * 0.01 / 100
    assert 0.35 < spent <= 0.5 + 0.1 * lifetime
    if not lifetime:
        assert codes(world.do("evaluate", *flags[:2])) == ["trials_timed_out", "cost_estimated"]
