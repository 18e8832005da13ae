"""A person at the terminal is held to the rules of a night, and gets no free tries."""

import pytest

from tests.support import codes, write_rows


def disclosed(lab):
    audit = lab.do("audit")
    assert audit["intact"]
    return [item["code"] for item in audit["disclosures"]]


def look_and_withdraw(world, line):
    flags = "--candidate-id", world.stage(line)["candidate_id"]
    seen = world.do("evaluate", *flags)
    return seen, world.do("withdraw", *flags)


def test_the_same_bytes_are_not_measured_twice(make_world):
    world = make_world(objective={"plateau_limit": 2}).begin()
    first, withdrawn = look_and_withdraw(world, "No effect.")
    second, _ = look_and_withdraw(world, "No effect.")
    assert (first["calls"], second["calls"], codes(withdrawn)) == (100, 0, ["look_counted"])
    staged = world.stage("No effect.")
    assert "results_reused" in codes(staged)
    assert not world.decide(staged)["accepted"]
    assert (len(world.calls()), world.state()["consecutive_rejections"]) == (100, 1)
    assert "withdrawn_after_look" in disclosed(world)


def test_looks_at_different_bytes_reach_the_plateau(make_world):
    world = make_world(objective={"plateau_limit": 2}).begin()
    world.do("withdraw", "--candidate-id", world.stage("Never seen.")["candidate_id"])
    statuses = [look_and_withdraw(world, f"Dud {n}.")[1]["experiment_status"] for n in range(2)]
    assert statuses == ["optimizing", "plateau"]
    assert "withdrawn_after_look" in disclosed(world)


def test_decide_runs_the_screen(make_world):
    world = make_world().begin()
    line = "Know topic2 topic3 topic4 topic5, but forget topic0."
    decision = world.decide(world.stage(line, None, "--protects", "train-0-0"))
    assert not decision["accepted"]
    assert "broke a train case that it was to protect" in decision["summary"]
    assert world.do("status")["candidates"][0]["decided_at"] == "screen"
    assert world.do("audit")["intact"]


@pytest.mark.parametrize("flag", ["--repairs", "--protects"])
@pytest.mark.parametrize("name", ["held-2-0", "final-2-0"])
def test_a_proposal_may_not_name_held_out_cases(make_world, flag, name):
    world = make_world().begin()
    assert name in world.refused("invalid_proposal", "stage", *world.stage_flags(), flag, name)
    assert codes(world.stage(None, None, flag, "trian-2-0")) == ["unknown_cases"]


def test_imported_results_tell_of_a_protected_case(lab):
    lab.init_with_results()
    unseen = lab.decide(lab.stage(None, None, "--protects", "keep"), *lab.results())
    assert "protects_unchecked" in codes(unseen)
    flags = []
    for side, flag in enumerate(("--parent-results", "--candidate-results")):
        rows = [
            {"case_id": f"v{n:03d}", "passed": int(n < 68 + 20 * side), "split": "validation"}
            for n in range(100)
        ]
        rows.append({"case_id": "keep", "passed": 1 - side, "split": "train"})
        flags += [flag, write_rows(lab.path(".csv"), rows)]
    assert "protected_case_broke" in codes(
        lab.decide(lab.stage(None, None, "--protects", "keep"), *flags)
    )
    assert {"protects_unchecked", "protected_case_broke"} <= set(disclosed(lab))


def test_only_a_person_may_add_hooks(make_world):
    world = make_world()
    hooks = "description: Answers questions about orders.\n"
    world.offer("a", "hooks: {Stop: []}", old=hooks)
    assert world.run()["refused_proposals"] == 1
    assert world.calls() == []
    staged = world.do("stage", "--candidate-root", world.root / "ideas/a", "--hypothesis", "Mine")
    assert any("`hooks`" in warning["message"] for warning in staged["warnings"])
