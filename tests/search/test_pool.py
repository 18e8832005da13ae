"""Nights with `search.strategy: pool`: what is promoted, rejected and kept as a draft."""

import json
import subprocess
import time

import jsonschema
import pytest

from tests.nights import cases
from tests.pools import POOL, command_line, fates, offer_topics, pool_world, text_of, topics
from tests.support import SKILL, cli, cli_text, codes, write

pytestmark = pytest.mark.slow


@pytest.fixture
def world(make_world):
    return pool_world(make_world)


def disclosed(world):
    audit = world.do("audit")
    assert audit["intact"], audit["findings"]
    return {each["code"]: each for each in audit["disclosures"]}


def test_small_edits_are_proven_together_and_a_harmful_one_is_remembered(world):
    offer_topics(world, 2, 3, 4)
    world.offer("harm", "Please forget topic0 and forget topic1.", "## Style\n")
    world.offer("idle", "Be kind.", "## Style\n")
    night = world.run()
    jsonschema.validate(night, cli("schema", "run-output")["schema"])
    assert fates(night) == {
        "harm": "rejected",
        **dict.fromkeys(["topic2", "topic3", "topic4"], "promoted"),
        "idle": "testing",
    }
    assert codes(night) == ["edits_not_tried"]
    [candidate], effects = night["candidates"], {e["hypothesis"]: e for e in night["edits"]}
    assert (candidate["status"], candidate["gain"], night["draft"]) == ("accepted", 0.15, None)
    assert effects["topic3"]["interval"][0] < 0.05 < effects["topic3"]["interval"][1]
    assert effects["topic3"]["effect"] == pytest.approx(0.05, abs=0.025)
    assert text_of(world, "draft") == text_of(world, "best") != SKILL
    in_rounds = {call["case_id"] for call in world.journal() if call["purpose"].startswith("pool")}
    assert {name.split("-")[0] for name in in_rounds} == {"train"}

    [entry] = world.do("ledger", "--event", "edit_rejected", "--search", "forget")["entries"]
    assert entry["data"]["estimate"]["effect"] < 0
    assert "+Please forget" in entry["patch"]
    again = world.stage_flags("Please forget topic0 and forget topic1.")
    assert "rejected as e0001" in world.refused("already_rejected", "stage", *again)
    assert disclosed(world)["edits_pooled"]["candidates"] == ["c0001"]
    assert world.do("finalize", "--output", world.path())["passed"]


def test_a_successor_remembers_what_the_pool_rejected(world):
    world.offer("harm", "Please forget topic0 and forget topic1.")
    assert fates(world.run()) == {"harm": "rejected"}
    later = world.neighbour()
    later.do("init", "--from", world.workspace, "--objective", world.objective)
    later.refused(
        "already_rejected", "stage", *later.stage_flags("Please forget topic0 and forget topic1.")
    )
    assert later.do("ledger", "--event", "edit_rejected")["entries"][0]["hypothesis"] == "harm"
    assert later.do("audit")["intact"]


def test_a_draft_that_is_too_small_to_prove_is_kept_and_grows_over_nights(world):
    offer_topics(world, 2)
    first = world.run()
    draft = first["draft"]
    assert (first["best_candidate_id"], fates(first)) == (None, {"topic2": "in_draft"})
    assert draft["interval"][0] < 0.05 < draft["interval"][1]
    assert (draft["measured_on"], draft["tries"], draft["cases_needed"] > 60) == (
        "validation",
        1,
        True,
    )
    assert world.do("diff", "draft")["to_fingerprint"] == draft["fingerprint"]
    assert ("topic2" in text_of(world, "draft"), text_of(world, "best")) == (True, SKILL)
    assert world.do("status")["draft"] == draft
    said = " ".join(cli_text(*world.args("status"), "--format", "text")[1].split())
    assert "No evidence yet: on 60 validation cases, the draft's 1 edit gained 5 points" in said
    assert world.run()["calls"] == 0

    offer_topics(world, 3)
    second = world.run()
    assert (fates(second), second["draft"]) == (
        dict.fromkeys(["topic2", "topic3"], "promoted"),
        None,
    )
    assert "draft_tried_again" in codes(second)
    assert disclosed(world)["draft_tried_again"]["candidates"] == ["c0002"]


def test_a_draft_with_no_chance_at_the_gate_has_no_figure(make_world):
    world = pool_world(make_world, {"min_delta": 0.3})
    offer_topics(world, 2, 3)
    night = world.run()
    draft = night["draft"]
    assert (night["candidates"], draft["measured_on"], draft["cases_needed"]) == ([], None, None)
    assert (draft["estimated_gain"], draft["interval"], draft["likely"]) == (None, None, False)
    assert not any("held" in call for call in world.calls())
    world.do("evaluate", "draft", "--split", "train")
    assert len(world.do("show", "draft", "--failures", "--split", "train")["cases"]) >= 32
    assert "draft_evaluated" not in disclosed(world)
    world.do("evaluate", "draft")
    assert "draft_evaluated" in disclosed(world)


def test_a_draft_that_someone_promotes_by_hand_takes_its_edits_along(world, monkeypatch):
    monkeypatch.setattr("skillratchet.search.pool.pacing.ANY_CHANCE", 2)  # the night never tries it
    offer_topics(world, 2, 3, 4)
    night = world.run()
    assert set(fates(night).values()) == {"in_draft"}
    world.do("checkout", "draft", "--output", folder := world.path())
    staged = world.do("stage", "--candidate-root", folder, "--hypothesis", "The draft")
    assert world.do("decide", "--candidate-id", staged["candidate_id"])["accepted"]
    assert set(fates(world.do("status")).values()) == {"promoted"}
    assert (world.run()["calls"], world.do("audit")["intact"]) == (0, True)


def test_edits_move_onto_a_best_that_someone_else_promotes_or_go_stale(world):
    offer_topics(world, 2, 3)
    write(world.root / "ideas/topic3/SKILL.md", SKILL.replace("one short", "a topic3"))
    world.run("--max-calls", 40)
    edit = world.edit(files={"SKILL.md": SKILL.replace("one short", "a topic8 topic9")})
    name = world.do("stage", "--candidate-root", edit, "--hypothesis", "Mine")["candidate_id"]
    assert world.do("decide", "--candidate-id", name)["accepted"]
    assert fates(world.run()) == {"topic2": "in_draft", "topic3": "shelved"}
    assert all(word in text_of(world, "draft") for word in ("topic2", "topic8"))
    assert world.do("audit")["intact"]


def test_of_rivals_only_the_better_is_kept(world):
    for name, text in {"one": "topic2", "three": "topic3, topic4 and topic5"}.items():
        world.offer(name, "")
        write(world.root / f"ideas/{name}/SKILL.md", SKILL.replace("one short", text))
    assert fates(world.run()) == {"one": "shelved", "three": "promoted"}


def test_a_bundle_that_breaks_a_limit_is_taken_apart(make_world):
    """No train case shows what the first edit breaks."""
    rows = [row for row in topics() if not row["id"].startswith("train-0-")]
    guard = {"protected": {"groups": [{"tag": "topic0", "max_regressions": 0}]}}
    world = pool_world(make_world, guard, rows)
    world.offer("a", "Know topic5, topic6, topic7 and topic8, but forget topic0.")
    world.offer("b", "Know topic2 and topic3.", "## Style\n")
    night = world.run()
    assert fates(night) == {"a": "rejected", "b": "promoted"}
    assert (night["candidates"][0]["status"], "Tried alone" in night["edits"][0]["reason"]) == (
        "rejected",
        True,
    )
    assert world.do("audit")["intact"]


def test_no_candidate_is_over_the_edit_budget(make_world):
    world = pool_world(make_world, {"edit_budget": {"max_added_lines": 2}})
    offer_topics(world, 2, 3, 4, 5)
    world.offer("long", "Know topic6.\nKnow topic7.\nKnow topic8.")
    night = world.run()
    assert (set(fates(night).values()), night["refused_proposals"]) == ({"promoted"}, 1)
    staged = world.do("ledger", "--event", "candidate_staged")["entries"]
    assert [entry["data"]["diff"]["added_lines"] for entry in staged] == [2, 2]


def test_an_edit_that_breaks_the_agent_is_found_and_the_others_go_on(world):
    offer_topics(world, 2, 3)
    world.offer("crash", "CRASH")
    night = world.run()
    assert fates(night) == {"crash": "rejected", "topic2": "promoted", "topic3": "promoted"}
    assert "worse" in night["edits"][0]["reason"]
    assert "trials_crashed" in [warning["code"] for warning in night["warnings"]]
    assert world.do("audit")["intact"]


def test_ruinous_edits_do_not_hide_the_good_ones(world):
    ruin = 'output = "no" if "RUIN" in skill else output\n    return {'
    write(path := world.root / "agent.py", path.read_text().replace("return {", ruin))
    for word in ("ash", "birch", "cedar", "elm", "fir", "oak", "yew"):
        world.offer(word, f"RUIN {word}")
    world.offer("good", "Know topic2, topic3, topic4, topic5, topic6 and topic7.")
    night = world.run("--max-calls", 2000)
    assert (fates(night)["good"], "RUIN" in text_of(world, "draft")) == ("promoted", False)


def test_an_agent_that_passes_nothing_rejects_nothing_and_can_be_mended(world):
    offer_topics(world, 2, 3)
    world.set(reply={"output": "Please log in"})
    assert world.run(status=4)["error"]["code"] == "no_signal"
    world.set()
    assert set(fates(world.run()).values()) == {"promoted"}
    assert world.do("audit")["intact"]


def test_a_killed_night_resumes_with_no_call_repeated_and_ends_the_same(make_world):
    nights = []
    for name in ("killed", "whole"):
        world = pool_world(lambda name=name, **settings: make_world(name, **settings))
        offer_topics(world, 2, 3)
        for calls in (40, 100) if name == "killed" else ():
            world.set(sleep=0.01)
            with subprocess.Popen(command_line(world), stderr=subprocess.DEVNULL) as run:
                while len(world.calls()) < calls and run.poll() is None:
                    time.sleep(0.01)
                run.kill()
        world.set()
        nights.append(world.run("--jobs", 3))
        keys = [entry["key"] for entry in world.journal()]
        assert len(set(keys)) == len(keys) >= len(world.calls()) - 2
        assert world.do("audit")["intact"]
    assert nights[0]["edits"] == nights[1]["edits"]


@pytest.mark.parametrize(
    ("objective", "flags"),
    [
        ({"max_calls": 420}, ()),
        ({"max_cost": 4.2}, ()),
        ({}, ("--max-calls", 300)),
        ({}, ("--max-cost", 3)),
    ],
)
def test_a_capped_night_keeps_enough_back_for_the_gate(make_world, objective, flags):
    world = pool_world(make_world, objective)
    world.set(reply={"cost": 0.01})
    offer_topics(world, 2, 3, 4)
    world.offer("idle", "Be kind.", "## Style\n")
    night = world.run(*flags)
    assert (night["accepted_candidates"], 250 < night["calls"] <= 300) == (1, True)
    assert world.do("finalize", "--output", world.path())["passed"]


def test_the_minutes_end_a_night(world):
    offer_topics(world, 2, 3)
    world.set(sleep=0.2)
    assert world.run("--max-minutes", 0.02)["stop_reason"] == "max_minutes"


def test_it_lowers_a_cost_too(make_world):
    world = pool_world(
        make_world, {"primary_metric": "mean_tokens", "direction": "minimize", "min_delta": 5}
    )
    world.offer("longer", "Take great care over every single word.")
    world.offer("shorter", "")
    write(
        world.root / "ideas/shorter/SKILL.md", SKILL.replace("Answer in one short paragraph.\n", "")
    )
    night = world.run()
    assert fates(night) == {"longer": "rejected", "shorter": "promoted"}
    assert [edit["effect"] for edit in night["edits"]] == pytest.approx([40, -31], rel=0.25)


def test_without_train_cases_edits_are_tried_one_at_a_time(make_world):
    world = make_world(rows=cases()[10:], objective=POOL)
    world.offer("a", "Know topic2 and topic3.")
    night = world.run()
    assert ("pool_not_used" in codes(night), night["accepted_candidates"], night["edits"]) == (
        True,
        1,
        [],
    )


def test_an_objective_that_names_no_strategy_keeps_the_released_one(make_world):
    world = make_world()
    world.offer("a", "Know topic2 and topic3.")
    night = world.run()
    assert (night["edits"], night["draft"], night["accepted_candidates"]) == ([], None, 1)
    assert "pool" not in json.dumps(world.journal())
