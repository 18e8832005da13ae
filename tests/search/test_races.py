"""`search.strategy: auto`: rewrites race, small edits are pooled, and both build the draft."""

import json

import pytest

from skillratchet.base.canonical import text_digest
from skillratchet.search.race import heats
from tests.nights import completion, endpoint
from tests.pools import AUTO, adding, fates, pool_world, rewriting, text_of, topics
from tests.support import SKILL, codes, reseal, write

pytestmark = pytest.mark.slow

GOOD, BETTER, BAD = rewriting(*range(2, 10)), rewriting(*range(2, 18)), rewriting(forgets=True)
RACE = {"rewrites": [BAD, GOOD, rewriting(2)]}


@pytest.fixture
def world(make_world):
    return pool_world(make_world, AUTO, rows=topics(train=4))


def races(world):
    return [entry["data"] for entry in world.do("ledger", "--event", "race_run")["entries"]]


def test_auto_is_the_default(make_world):
    world = make_world()
    document = json.loads(world.objective.read_text())
    del document["search"]
    write(world.objective, document)
    night = world.night({"add": "Know topic2 and topic3.\n", "hypothesis": "Topics"})
    assert (fates(night), night["accepted_candidates"]) == ({"Topics": "promoted"}, 1)


def test_the_best_rewrite_wins_and_the_next_is_built_on_it(world):
    night = world.night(RACE, {"rewrites": [BETTER]})
    assert [(edit["state"], edit["raced"]) for edit in night["edits"]] == [
        ("shelved", True),
        ("promoted", True),
        ("shelved", True),
        ("promoted", True),
    ]
    assert text_of(world, "best") == SKILL[: SKILL.index("---\n", 3) + 4] + BETTER["text"]
    first, second = races(world)
    assert [placing["fate"] for placing in first["placings"]] == ["shelved", "won", "shelved"]
    assert (first["on"], second["on"]) == ([], ["e0002"])
    assert "lost race 1 to e0002. After 8 trials" in night["edits"][0]["reason"]
    assert (night["accepted_candidates"], world.do("audit")["intact"]) == (1, True)


def test_the_proposer_sees_the_agent_the_totals_and_how_its_last_try_went(world):
    world.night(RACE)
    first, second = world.briefings()[:2]
    assert (first["agent"], first["wanted"], first["raced"]) == ("agent.py:answer", "rewrites", [])
    diagnosis = first["diagnosis"]
    assert sum(cause["cases"] for cause in diagnosis["causes"]) == 24 - diagnosis["passed"]
    assert diagnosis["causes"][0]["cause"].endswith("got no idea")
    assert GOOD["text"] in second["skill"]
    assert [(each["id"], each["won"]) for each in second["raced"]] == [
        ("e0003", False),
        ("e0002", True),
        ("e0001", False),
    ]
    assert all(each["cases"] >= 8 and each["failing"] for each in second["raced"])
    assert not any(word in json.dumps(second) for word in ("held", "final"))


def test_a_race_takes_cases_that_its_proposer_was_not_shown(world):
    world.night(RACE)
    shown = world.briefings()[0]["diagnosis"]
    baseline = world.state()["baseline_fingerprint"]
    raced = {
        call["case_id"]
        for call in world.journal()
        if call["purpose"] == "train" and call["skill_fingerprint"] != baseline
    }
    assert len(raced) >= 16
    assert raced.isdisjoint(each["id"] for each in shown["failures"] + shown["successes"])


def test_small_edits_are_pooled_on_the_winner(world):
    night = world.night(RACE, {"edits": [adding("Know topic12."), adding("Please forget topic3.")]})
    assert (fates(night)["Know topic12."], fates(night)["Please forget topic3."]) == (
        "promoted",
        "rejected",
    )
    assert text_of(world, "best").endswith(f"{GOOD['text']}Know topic12.\n")
    assert world.do("audit")["intact"]


def test_it_asks_for_small_edits_once_races_stop_paying(world):
    duds = [{"rewrites": [rewriting(forgets=True, note=n)]} for n in range(4)]
    night = world.night(*duds, {"edits": [adding("Know topic12.")]})
    assert [each["wanted"] for each in world.briefings()[:5]] == [*["rewrites"] * 4, "edits"]
    assert "Know topic12." in text_of(world, "draft")
    assert "in_draft" not in [edit["state"] for edit in night["edits"][:4]]


def test_it_is_never_asked_twice_with_no_new_result(world):
    world.night({"edits": [adding("Know topic12.")]}, {"edits": [adding("Know topic13.")]})
    [tested] = world.briefings()[1]["pool"]
    assert tested["pairs"] > 0


@pytest.mark.parametrize("key", ["edits", "rewrites"])
def test_an_empty_list_is_a_fair_answer(world, key):
    night = world.night({key: []})
    assert (night["stop_reason"], night["refused_proposals"]) == ("proposer_done", 0)
    assert night["experiment_status"] == "optimizing"


def test_the_whole_draft_keeps_to_the_edit_budget(make_world):
    world = pool_world(make_world, AUTO | {"edit_budget": {"max_added_lines": 3}})
    longer = {**GOOD, "op": "add", "text": "Know topic10.\nKnow topic11.\nKnow topic12.\n"}
    small = [adding(f"Know topic{n}.") for n in range(12, 18)]
    night = world.night({"rewrites": [GOOD]}, {"rewrites": [longer]}, {"edits": small})
    [refused] = world.do("ledger", "--event", "proposal_refused")["entries"]
    assert refused["data"]["code"] == "edit_budget_exceeded"
    first = world.do("ledger", "--event", "candidate_staged")["entries"][0]["data"]
    assert (first["diff"]["added_lines"], night["candidates"][0]["status"]) == (3, "accepted")


def test_a_rewrite_meets_the_checks_of_any_edit(world):
    broken = {**GOOD, "text": "---\nname: [\n---\nKnow topic2.\n"}
    elsewhere = {**GOOD, "path": "data.bin"}
    night = world.night({"rewrites": [broken, elsewhere, GOOD, GOOD]})
    refused = world.do("ledger", "--event", "proposal_refused")["entries"]
    assert [entry["data"]["code"] for entry in refused] == [
        "package_check_failed",
        "path_not_allowed",
        "invalid_proposal",
    ]
    assert "promoted" in fates(night).values()


def test_a_clear_loser_is_remembered(make_world):
    world = pool_world(make_world, AUTO, rows=topics(train=4))
    write(world.skill / "SKILL.md", SKILL + "Know " + " ".join(f"topic{n}" for n in range(16)))
    night = world.night({"rewrites": [BAD]}, {"rewrites": [BAD]})
    assert ([edit["state"] for edit in night["edits"]], night["draft"]) == (["rejected"], None)
    [refused] = world.do("ledger", "--event", "proposal_refused")["entries"]
    assert refused["data"]["code"] == "already_rejected"


def test_a_rewrite_that_breaks_the_agent_loses(world):
    crashing = {**BETTER, "hypothesis": "Crash", "text": BETTER["text"] + "CRASH\n"}
    night = world.night({"rewrites": [crashing, GOOD]})
    assert fates(night)[GOOD["hypothesis"]] == "promoted"
    assert ("CRASH" not in text_of(world, "best"), world.do("audit")["intact"]) == (True, True)


def test_a_winner_that_breaks_a_limit_loses_the_lead(make_world):
    limit = {"hard_constraints": [{"metric": "median_tokens", "op": "<", "value": 400}]}
    world = pool_world(make_world, AUTO | limit)
    night = world.night({"rewrites": [{**BETTER, "text": BETTER["text"] + "Padding. " * 60}]})
    assert (night["rejected_candidates"], night["draft"]) == (1, None)
    assert [edit["state"] for edit in night["edits"]] == ["rejected"]
    assert world.night({"rewrites": [GOOD]})["accepted_candidates"] == 1
    assert world.do("audit")["intact"]


def test_prepared_rewrites_race_together(world):
    head = SKILL[: SKILL.index("---\n", 3) + 4]
    for name, rewrite in (("a", BAD), ("b", BETTER), ("c", rewriting(2))):
        world.offer(name, "")
        write(world.root / "ideas" / name / "SKILL.md", head + rewrite["text"])
    night = world.run()
    assert fates(night) == {"a": "shelved", "b": "promoted", "c": "shelved"}
    assert len(races(world)) == 1


@pytest.mark.parametrize("heat", [1, 2])
def test_a_killed_race_makes_the_same_calls_and_none_twice(make_world, monkeypatch, heat):
    whole, killed = (pool_world(make_world, AUTO, rows=topics(train=4), name=name) for name in "ab")
    monkeypatch.setenv("WORLD", str(whole.root))
    monkeypatch.chdir(whole.root)
    whole.night(RACE, flags=("--jobs", 1))
    survivors, seen = heats.Race._survivors, []

    def dying(*arguments):
        if len(seen.append(1) or seen) == heat:
            raise KeyboardInterrupt
        return survivors(*arguments)

    monkeypatch.setenv("WORLD", str(killed.root))
    monkeypatch.chdir(killed.root)
    monkeypatch.setattr(heats.Race, "_survivors", dying)
    killed.night(RACE, flags=("--jobs", 1), status=130)
    killed.night(flags=("--jobs", 1))
    assert (killed.calls(), killed.do("audit")["intact"]) == (whole.calls(), True)


@pytest.mark.parametrize("cap", [30, 70, 150, 260])
def test_every_cap_is_kept(world, cap):
    night = world.night(RACE, {"rewrites": [BETTER]}, flags=("--max-calls", cap))
    assert night["calls"] == len(world.calls()) <= cap
    world.night({"rewrites": [BETTER]})
    keys = [entry["key"] for entry in world.journal()]
    assert (len(set(keys)), "topic9" in text_of(world, "best")) == (len(keys), True)


@pytest.mark.parametrize("field", ["fate", "effect"])
def test_a_forged_race_is_caught(world, field):
    world.night(RACE)

    def forge(lines):
        placing = next(x for x in lines if x["event"] == "race_run")["data"]["placings"][2]
        placing |= {"fate": "rejected"} if field == "fate" else {}
        placing["estimate"]["effect"] += 0.1 * (field == "effect")

    reseal(world.ledger, forge)
    assert field in world.do("audit", status=3)["findings"][0]["message"]


def test_a_model_is_asked_for_rewrites_and_then_shown_their_results(world):
    replies = iter([RACE, {"rewrites": []}])
    with endpoint(lambda request: completion(json.dumps(next(replies)))) as (url, requests):
        flags = "--proposer-model", "m", "--proposer-base-url", url
        night = world.do("run", *world.start, *flags)
    first, second = (request["messages"][-1]["content"] for request in requests)
    assert ('{"rewrites": [' in first, '"raced"' in first, '"raced"' in second) == (
        True,
        False,
        True,
    )
    assert (night["accepted_candidates"], codes(night)) == (1, [])


def test_a_report_shows_a_raced_night(world):
    world.night(RACE, flags=("--max-calls", 100))
    for name in ("report.html", "report.md"):
        world.do("report", "--output", path := world.root / name)
        assert "No evidence yet" in path.read_text()
    assert world.do("show", "e0001", "--split", "train")["cases"]


def test_an_edit_that_does_not_mend_its_own_case_makes_way(world):
    world.begin()
    failing = [case["id"] for case in world.do("diagnose")["diagnosis"]["failures"]]
    own = min(failing, key=text_digest)  # the first that a night looks at
    edits = [adding(f"Know topic{own.split('-')[1]}.", repairs=[own]), adding("Hm.", repairs=[own])]
    night = world.night({"edits": edits})
    mends, idle = night["edits"]
    assert (mends["pairs"] > 0, idle["state"], idle["pairs"]) == (True, "shelved", 0)
    assert "did not mend" in world.briefings()[1]["pool"][0]["reason"]
    assert world.do("audit")["intact"]


def test_a_short_skill_is_not_swamped_by_edits_in_doubt(world):
    answers = [
        {"edits": [adding(f"Matter {n}.{k} needs care. " * 5) for k in range(3)]} for n in range(9)
    ]
    world.night(*answers, flags=("--max-calls", 700))
    in_doubt = [
        sum(edit["state"] == "testing" for edit in each["pool"]) for each in world.briefings()
    ]
    assert (len(in_doubt) > 1, max(in_doubt) <= 4) == (True, True)
