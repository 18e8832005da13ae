"""The contract of `Strategy`, for every registered one and for the least that could be added."""

import pytest

from skillratchet.experiment import stage
from skillratchet.gate.stops import Stop
from skillratchet.search.candidates import attempt
from skillratchet.search.night import STRATEGIES, Strategy
from skillratchet.search.proposers.proposer import Edit
from tests.support import SKILL, tree

pytestmark = pytest.mark.slow


class Least(Strategy):
    def step(self):
        workspace = self.evaluator.workspace
        if waiting := [name for name, c in workspace.state.candidates.items() if c.undecided]:
            attempt(self.evaluator, waiting[0])
        elif isinstance(offer := self.proposer.propose(self.evaluator), Edit):
            stage.stage(workspace, offer.package, offer.proposal)
        else:
            return Stop("least_done", "There is nothing more to try.")
        return None


@pytest.fixture(params=[*STRATEGIES.built_in, "least"])
def world(request, make_world, monkeypatch):
    monkeypatch.setitem(STRATEGIES.built_in, "least", f"{__name__}:Least")
    world = make_world(objective={"search": {"strategy": request.param}})
    world.offer("a-harm", "Please forget topic0.", "## Style\n")
    world.offer("b-good", "Know topic2 and topic3.")
    world.strategy = request.param
    return world


def best(world):
    return (world.workspace / "snapshots/best/SKILL.md").read_text()


def test_it_keeps_a_gain_drops_harm_and_leaves_the_test_and_the_live_skill_alone(world):
    live, night = tree(world.skill), world.run()
    assert ("topic3" in best(world), "forget" in best(world)) == (True, False)
    assert (night["stop_reason"] == "least_done") == (world.strategy == "least")
    assert not any("final" in call for call in world.calls())
    assert night["calls"] == len(world.calls()) == world.state()["calls"]
    assert (tree(world.skill), world.do("audit")["intact"]) == (live, True)


def test_it_keeps_to_a_cap_and_resumes_with_no_call_repeated(world):
    spent = [world.run("--max-calls", 50)["calls"] for _ in range(12)]
    keys = [entry["key"] for entry in world.journal()]
    assert (max(spent), spent[-1], len(set(keys))) == (50, 0, len(keys))
    assert "topic3" in best(world)


def test_an_outage_rejects_nothing(world):
    world.set(dies_after=5)
    assert world.run(status=4)["error"]["code"] == "agent_unavailable"
    assert (world.state()["rejected_candidates"], best(world)) == (0, SKILL)
