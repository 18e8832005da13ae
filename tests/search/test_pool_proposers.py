"""Proposers that answer with several edits, and what the pool shows them."""

import json

import pytest

from skillratchet.search.proposers.model_proposer import SHORTEST, prompt_for
from tests.nights import cases, completion, endpoint
from tests.pools import POOL, SEVERAL, adding, fates, pool_world
from tests.support import codes, needs_git, write

pytestmark = pytest.mark.slow

PATCH = """\
--- a/SKILL.md
+++ b/SKILL.md
@@ -15,2 +15,3 @@
\x20
 Answer in one short paragraph.
+Know topic4."""


@pytest.fixture
def world(make_world):
    return pool_world(make_world)


@needs_git
def test_each_edit_of_an_answer_stands_or_falls_alone(world):
    inline = {"hypothesis": "Inline", "op": "add", "path": "SKILL.md", "text": "Know topic3."}
    deletion = {"op": "delete", "path": "SKILL.md", "text": "Answer in one short paragraph."}
    edits = [
        adding("Know topic2."),
        inline,
        {"hypothesis": "Patch", "patch": PATCH},
        {"hypothesis": "Shorter", "edits": [deletion]},
        {**inline, "hypothesis": "Script", "path": "scripts/tool.py"},
        adding("See [this](nowhere.md)."),
        adding("Know  topic2", hypothesis="Again"),
        {"hypothesis": "Empty"},
        "text",
    ]
    night = world.night({"edits": edits})
    promoted = {name for name, state in fates(night).items() if state == "promoted"}
    assert (promoted, len(night["edits"])) == ({"Know topic2.", "Inline", "Patch"}, 4)
    refused = world.do("ledger", "--event", "proposal_refused")["entries"]
    assert [entry["data"]["code"] for entry in refused] == [
        "path_not_allowed",
        "package_check_failed",
        *["invalid_proposal"] * 3,
    ]
    assert "command_proposer" in [each["code"] for each in world.do("audit")["disclosures"]]


def test_one_at_a_time_stages_each_edit_of_an_answer(make_world):
    world = make_world()
    write(world.root / "proposer.py", SEVERAL)
    night = world.night(
        {"edits": [adding("Know topic2 and topic3."), adding("Know topic4 and topic5.")]}
    )
    assert [c["status"] for c in night["candidates"]] == ["accepted", "withdrawn", "accepted"]


def test_learning_cases_by_heart_shows_no_gain(world):
    """It names three of its cases, and only quotes the fourth."""
    named = [f"train-{topic}-0" for topic in range(2, 5)]
    by_heart = " ".join(f"train{topic}word0!" for topic in range(2, 5)) + " TOPIC5 train5word0!"
    edits = [adding(by_heart, repairs=named), adding("Know topic9.", repairs=["train-9-0"])]
    night = world.night({"edits": edits})
    rote, real = night["edits"]
    assert (rote["state"] != "in_draft", rote["in_sample"], real["state"]) == (
        True,
        False,
        "in_draft",
    )
    assert abs(rote["effect"]) < 0.01
    pooled = world.do("ledger", "--event", "edit_pooled")["entries"][0]["data"]
    assert pooled["sits_out"] == [*named, "train-5-0"]


def test_with_few_cases_an_edit_is_tested_on_its_own_and_marked(make_world):
    world = pool_world(make_world, rows=cases())
    night = world.night({"edits": [adding("Know topic2.", repairs=["train-2-0"])]})
    assert [(edit["in_sample"], edit["state"]) for edit in night["edits"]] == [(True, "promoted")]


def test_a_proposer_sees_train_results_and_what_earlier_edits_measured(world):
    first = [
        adding("Know topic2, topic3 and topic4."),
        adding("Please forget topic0, forget topic1."),
    ]
    world.night({"edits": first}, {"done": True}, {"edits": [adding("Know topic5.")]})
    opening, *_, later = world.briefings()
    failures = opening["diagnosis"]["failures"]
    # The night opens by running 24 of the 40 train cases, and shows half of the 22 that fail.
    assert (opening["diagnosis"]["cases"], opening["diagnosis"]["passed"]) == (24, 2)
    assert (opening["pool"], len(failures), failures[0]["output"]) == ([], 11, "no idea")
    winner = later["pool"][0]
    assert (winner["applied"], winner["effect"] > 0.1, "topic3" in later["skill"]) == (True,) * 3
    assert "about 8 points worse" in later["rejected"][0]["reasons"][0]
    assert all(
        each["output"] for each in later["diagnosis"]["failures"] + later["diagnosis"]["successes"]
    )
    assert not any(word in json.dumps(world.briefings()) for word in ("held", "final"))

    many = {**later, "pool": [{**winner, "patch": "+x\n" * 2000}] * 90}
    del many["skill_dir"], many["skill"]
    for limit in (SHORTEST, 30_000):
        text = prompt_for(many, {"SKILL.md": later["skill"]}, 0, limit)
        assert (len(text) <= limit, "up to 6 small edits" in text, "topic3" in text) == (True,) * 3


def test_a_model_at_an_endpoint_needs_only_its_name(world, monkeypatch):
    replies = [{"edits": [adding("Know topic2."), adding("Know topic3.")]}]

    def respond(request):
        return completion(json.dumps(replies.pop() if replies else {"done": True}))

    monkeypatch.delenv("OPENAI_API_KEY", raising=False)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    flags = *world.start, "--proposer", "openai:big"
    assert "Set OPENAI_API_KEY" in world.do("run", *flags, status=4)["error"]["message"]
    with endpoint(respond) as (url, requests):
        monkeypatch.setenv("OPENAI_BASE_URL", url)
        night = world.do("run", *flags)
    assert (set(fates(night).values()), night["stop_reason"]) == ({"promoted"}, "proposer_done")
    assert (requests[0]["model"], night["calls"]) == ("big", len(world.calls()) + len(requests))


@pytest.mark.parametrize(
    "flags", [("--proposer", "nobody"), ("--proposer", "claude", "--proposer-model", "big")]
)
def test_a_proposer_that_makes_no_sense_is_refused_before_any_work(world, flags):
    assert "--proposer" in world.refused("usage_error", "run", *world.start, *flags)
    assert not world.workspace.exists()


def test_a_reason_to_stop_ends_the_experiment_only_after_the_gate(world):
    edits = [adding("Know topic2."), adding("Know topic3.")]
    night = world.night({"edits": edits}, {"done": True, "reason": "The grader is at fault."})
    assert (night["accepted_candidates"], night["experiment_status"]) == (1, "stopped")


def test_a_night_with_no_cap_ends_when_it_proves_nothing(make_world):
    world = make_world(rows=[r for r in cases() if r["id"].endswith(("-0", "-1"))], objective=POOL)
    write(world.root / "proposer.py", SEVERAL)
    steps = [{"edits": [adding(f"Rule {10 * n + k}.") for k in range(10)]} for n in range(40)]
    night = world.night(*steps)
    assert (night["stop_reason"], night["experiment_status"], codes(night)) == (
        "no_progress",
        "optimizing",
        [],
    )
    assert 500 < night["calls"] <= 600
