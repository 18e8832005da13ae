import json

import pytest

from skillratchet import Refusal
from skillratchet.contracts.evaluation import EndpointAgent
from skillratchet.search.proposers.edit_operations import apply_edits
from skillratchet.search.proposers.model_proposer import ModelProposer
from skillratchet.skill.diff import git_patch
from skillratchet.skill.tree import File, Package
from skillratchet.trials.call import fingerprint_of
from skillratchet.workspace.handle import Workspace
from tests.nights import AGENT, PROPOSER, cases, completion, endpoint, idea, results
from tests.support import SKILL, needs_git, tree, write


def test_nothing_held_out_reaches_a_proposer(make_world):
    rows = [
        {**row, "family": row["id"].replace("-", "family"), "tags": [row["id"][:4] + "tag"]}
        for row in cases()
    ]
    groups = [
        {"ids": [f"held-0-{n}" for n in range(5)], "max_regressions": 0},
        {"tag": "heldtag", "min_pass_rate": 0.9},
    ]
    world = make_world(rows=rows, objective={"protected": {"groups": groups}})
    harmful = idea("Know topic2 topic3 topic4, but forget topic0.")
    world.night(harmful, harmful, idea("Know topic5 and topic6."))
    briefing = world.briefings()[-1]
    assert {"skill_dir", "diagnosis", "rejected", "edit_budget", "allowed_paths"} <= briefing.keys()
    assert (len(briefing["diagnosis"]["failures"]), len(briefing["rejected"])) == (8, 3)
    assert "forget topic0" in briefing["rejected"][0]["patch"]
    assert "it harmed protected cases" in briefing["rejected"][0]["reasons"]
    told = json.dumps([{**each, "skill_dir": ""} for each in world.briefings()])
    assert ("held" in told, "final" in told, str(world.root) in briefing["skill_dir"]) == (
        False,
        False,
        False,
    )


def test_bad_proposals_are_logged_and_fed_back(world):
    before = tree(world.skill)
    night = world.night(
        idea("x", raw="I could not decide."),
        idea("x", repairs=["held-0-0"]),
        idea("x\n" * 50),
        idea("# x", path="scripts/tool.py"),
        {"hypothesis": "Nothing"},
        idea("x", exit=1),
    )
    told = [entry["code"] for entry in world.briefings()[-1]["rejected"]]
    assert told == [
        "invalid_proposal",
        "invalid_proposal",
        "edit_budget_exceeded",
        "path_not_allowed",
        "no_candidate_change",
        "agent_unavailable",
    ]
    assert (night["refused_proposals"], night["candidates"], night["stop_reason"]) == (
        6,
        [],
        "proposer_done",
    )
    assert tree(world.skill) == tree(world.workspace / "snapshots/best") == before
    assert world.do("audit")["intact"]


def test_a_proposer_that_only_fails_ends_the_run(world):
    assert world.night(*[{"hypothesis": "Nothing"}] * 20)["stop_reason"] == "proposals_refused"
    assert "proposer failed" in world.night(*[{"exit": 1}] * 20, status=4)["error"]["message"]
    assert "cannot be run" in json.dumps(
        world.do("run", "--proposer-command", "no-such-program", status=2)
    )


def test_done_with_a_reason_stops_the_experiment(world):
    assert world.night({"done": True})["experiment_status"] == "optimizing"
    night = world.night({"done": True, "reason": "The grader is wrong."})
    assert (night["experiment_status"], "The grader is wrong." in night["stop_message"]) == (
        "stopped",
        True,
    )


@needs_git
def test_patches_and_their_hypotheses(world):
    def patch(old, line, prefix=""):
        sides = (
            Package.of({"SKILL.md": File(text.encode())})
            for text in (SKILL, SKILL.replace(old, f"{old}{line}\n"))
        )
        return git_patch(*sides, prefix)

    ideas = world.root / "ideas"
    write(ideas / "a.patch", patch("## Safety\n", "Know topic2 and topic3."))
    write(ideas / "a.txt", "From the file beside it\r\n".encode("utf-16"))
    write(ideas / "b-named.diff", patch("address.\n", "Know topic4 and topic5.", "skills/helper"))
    write(ideas / "c.patch", "not a patch\n")
    (ideas / "d-empty").mkdir()
    night = world.run()
    assert [(c["hypothesis"], c["status"]) for c in night["candidates"]] == [
        ("From the file beside it", "accepted"),
        ("b-named", "accepted"),
    ]
    assert (night["refused_proposals"], world.run()["refused_proposals"]) == (2, 0)
    write(ideas / "c.patch", patch("# Helper\n", "Know topic6."))
    assert results(world.run()) == [("accepted", "validation")]


def test_a_model_proposes_edits(world):
    edit = {"op": "add", "path": "SKILL.md", "text": "Know topic2 and topic3.", "after": "## Style"}
    replies = [
        json.dumps({"hypothesis": "h", "edits": [{**edit, "after": "absent"}]}),
        "Sure!\n```json\n"
        + json.dumps({"hypothesis": "Two topics", "repairs": ["train-2-0"], "edits": [edit]})
        + "\n```",
        json.dumps({"done": True, "reason": "The rest is the data's fault."}),
    ]
    with endpoint(lambda request: completion(replies[len(requests) - 1])) as (url, requests):
        night = world.do("run", *world.start, "--proposer-model", "big", "--proposer-base-url", url)
    assert (results(night), night["calls"]) == (
        [("accepted", "validation")],
        len(world.calls()) + 3,
    )
    first, second, _ = (request["messages"][0]["content"] for request in requests)
    assert all(part in first for part in ("trainword0", "max_added_lines", "Never share"))
    assert ("occurs 0 times" in second, "heldword" in second) == (True, False)


def edited(*edits):
    package = apply_edits(
        Package.of({"a.md": File(b"one\r\ntwo\r\nthree\r\n")}),
        [{"path": "a.md", **e} for e in edits],
    )
    return {path: package.content(path) for path in package.entries}


def test_edit_operations_keep_line_endings():
    assert edited({"op": "add", "text": "x", "after": "on"}) == {
        "a.md": b"one\r\nx\r\ntwo\r\nthree\r\n"
    }
    assert edited(
        {"op": "delete", "text": "two"}, {"op": "replace", "text": "hre", "with": "re"}
    ) == {"a.md": b"one\r\ntree\r\n"}
    assert edited({"op": "move", "text": "one\ntwo", "to": "b.md"}) == {
        "a.md": b"three\r\n",
        "b.md": b"one\ntwo\n",
    }


@pytest.mark.parametrize(
    "edit",
    [
        {"op": "delete", "text": "t"},
        {"op": "rewrite", "text": "one"},
        {"op": "add"},
        {"op": "add", "text": "x", "path": "../b.md"},
        {"op": "move", "text": "one", "to": "/b.md"},
    ],
)
def test_malformed_operations(edit):
    with pytest.raises(Refusal) as caught:
        edited(edit)
    assert caught.value.code == "invalid_proposal"


def test_a_skills_own_evals_reach_neither_agent_nor_proposer(world):
    write(world.skill / "evals/cases.jsonl", (world.root / "cases.jsonl").read_text())
    check = '\nassert not Path(request["skill_dir"], "evals").exists()\n'
    write(world.root / "proposer.py", PROPOSER.replace("\nstep,", check + "step,"))
    write(
        world.root / "agent.py",
        AGENT.replace("\n    topic =", check.replace("\n", "\n    ") + "topic ="),
    )
    night = world.night(idea("Know topic2 and topic3."))
    assert (results(night), night["warnings"]) == ([("accepted", "validation")], [])
    assert (world.workspace / "snapshots/best/evals/cases.jsonl").exists()


def test_held_out_text_in_the_skill_or_a_refusal_reaches_no_proposer(make_world):
    question = "topic9 where is my parcel from last Tuesday"
    rows = [{**row, "input": question} if row["id"] == "held-9-0" else row for row in cases()]
    world = make_world(rows=rows)
    write(world.skill / "SKILL.md", f"{SKILL}Asked {question}, look it up.\n")
    seen = '\nrequest["seen"] = Path(request["skill_dir"], "SKILL.md").read_text()\n'
    write(world.root / "proposer.py", PROPOSER.replace("\nwith (home", f"{seen}with (home"))
    world.night(
        idea(question, path="references/notes.md"),
        idea("Know topic2 and topic3.", hypothesis="Mends held-2-0"),
    )
    told = json.dumps(world.briefings())
    assert [word in told for word in ("parcel", "validation", "[held-out text]")] == [0, 0, 1]
    best = (world.workspace / "snapshots/best/SKILL.md").read_text()
    assert best == f"{SKILL}Asked {question}, look it up.\nKnow topic2 and topic3.\n"


def test_what_a_command_says_it_spent_counts(world):
    steps = [{"hypothesis": "None", "cost": 1, "tokens": 9, "exit": n % 2} for n in range(9)]
    night = world.night(*steps, flags=("--max-cost", 3.5))
    assert (night["stop_reason"], night["cost"], len(world.briefings())) == ("max_cost", 3, 3)
    assert night["calls"] == len(world.calls()) + 3
    assert world.do("audit")["intact"]


def test_the_agents_own_model_has_its_prices_and_keeps_its_key(make_world):
    prices = {"input_price": 1e6, "output_price": 2e6, "cached_input_price": 1}
    with endpoint(lambda request: completion('{"done": true}')) as (url, _):
        world = make_world(agent={"kind": "openai", "model": "m", "base_url": url, **prices})
        night = world.do("run", *world.start, "--proposer-model", "m")
    assert night["cost"] == 11 * (7 + 2 * 3)
    workspace = Workspace(world.workspace)
    same, other, elsewhere = (
        ModelProposer.at_an_endpoint(model, base_url, workspace.objective)
        for model, base_url in (("m", f"{url}/"), ("big", None), ("m", f"{url}/other"))
    )
    assert same.agent.model_dump(include=set(prices)) == prices
    assert (other.agent.input_price, elsewhere.agent.input_price) == (None, None)
    assert [p.reports_cost() for p in (same, other, elsewhere)] == [True, False, False]
    unpriced = EndpointAgent(kind="openai", model="m", base_url=url)
    assert world.journal()[-1]["agent_fingerprint"] == fingerprint_of(unpriced)
