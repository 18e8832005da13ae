"""Measuring noise never ends a search."""

from skillratchet.base import version
from tests.nights import results


def test_a_search_that_rules_2_stopped_for_noise_goes_on(lab, monkeypatch):
    with monkeypatch.context() as released:
        released.setattr(version, "RULES_VERSION", 2)
        lab.init()
        assert lab.do("plan", "--flip-rate", 0.4)["experiment_status"] == "stopped"
    assert lab.attempt()["accepted"]
    assert lab.do("audit")["intact"]


def test_it_leaves_room_under_the_objectives_cap_to_decide_an_edit(make_world):
    """The noise, a decision and the final test take 100 calls each."""
    world = make_world(objective={"max_calls": 299}).begin()
    error = world.do("evaluate", "--aa", status=4)["error"]
    assert (error["code"], world.calls()) == ("budget_exhausted", [])
    world.offer("first", "topic2 topic3")
    assert results(world.run()) == [("accepted", "validation")]


def test_it_runs_under_a_cap_with_room(make_world):
    world = make_world(objective={"max_calls": 300}).begin()
    assert world.do("evaluate", "--aa")["plan"]["experiment_status"] == "optimizing"


def test_it_stops_short_of_a_cap_on_cost_that_it_could_not_foresee(make_world):
    world = make_world(objective={"max_cost": 2.5}).begin()
    world.set(reply={"cost": 0.01})
    assert world.do("evaluate", "--aa", status=4)["error"]["code"] == "budget_exhausted"
    assert (len(world.calls()) <= 50, world.state()["status"]) == (True, "optimizing")
