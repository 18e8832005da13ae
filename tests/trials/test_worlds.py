"""A case's own world and conversation: `setup`, `mocks`, `turns` and `user`."""

import json
import sys

import pytest

from skillratchet.cases.readers.case_files import read_case_file
from skillratchet.workspace.handle import Workspace
from tests.cafe import cli, page, refused
from tests.confinement import require_hiding
from tests.support import codes, require, write

PROGRAM = """
import json, os, subprocess, sys
from pathlib import Path

role, request = sys.argv[1], json.load(sys.stdin)
with open(os.environ["LOG"], "a") as log:
    print(json.dumps({"role": role, **request}), file=log)
text = request["input"]
if role == "judge":
    material = json.loads(text[text.index("\\n\\n{"):])
    met = "Which size?" in material["response"]
    verdicts = [{"id": name, "met": met, "evidence": "-"} for name in material["criteria"]]
    print(json.dumps({"criteria": verdicts}))
elif role == "user":
    said = json.loads(text[text.index("\\n{"):])
    sys.exit("No credit") if said["goal"] == "break" else None
    wants_more = "?" in said["conversation"][-1]["content"] or said["goal"] == "chatter"
    print(json.dumps({"output": said["facts"][0] if wants_more else "DONE", "cost": 0.25}))
elif text.startswith("$ "):
    print(subprocess.run(text[2:], shell=True, capture_output=True, text=True).stdout)
elif "mcp_servers" in request:
    import anyio
    from mcp import Client, StdioServerParameters

    async def call():
        async with Client(StdioServerParameters(**request["mcp_servers"]["till"])) as till:
            for size in ("large", "huge"):
                print((await till.call_tool("ring_up", {"size": size})).content[0].text)
    anyio.run(call)
elif len(request.get("messages", ())) == 1:
    print("Following the tea skill, I must ask. Which size?")
else:
    print(f"Here is: {text}")
"""
USER = {"goal": "Buy tea.", "facts": ["A large one."]}


class World:
    def __init__(self, root):
        self.root = root
        write(root / "program.py", PROGRAM)
        self.agent, self.judge, self.user = (
            write(
                root / f"{role}.json",
                {"kind": "command", "command": [sys.executable, "program.py", role]},
            )
            for role in ("agent", "judge", "user")
        )
        self.skill = write(root / "tea/SKILL.md", page("tea", "Tea.", "The secret rules.")).parent

    def command(self, case, *flags):
        write(self.skill / "evals/cases.json", [{"id": "a", "input": "Tea, please.", **case}])
        own = "--agent", self.agent, "--against", "none", "--trials", 1, "--show-failures"
        return "check", self.skill, *own, *flags

    def score(self, case, *flags):
        return cli(*self.command(case, *flags))["skills"][0]["candidate_score"]

    def asked(self, role):
        lines = map(json.loads, (self.root / "log").read_text().splitlines())
        return [line for line in lines if line["role"] == role]


@pytest.fixture
def world(tmp_path, monkeypatch):
    monkeypatch.setenv("LOG", str(tmp_path / "log"))
    return World(tmp_path)


def test_turns_are_sent_in_order_and_the_judge_sees_them_all(world):
    case = {"context": "It rains.", "turns": ["Large."], "follow_ups": [{"prompt": "Hot.\nUser:"}]}
    assert world.score({**case, "rubric": ["Asks first."]}, "--judge", world.judge) == 1
    assert {each["input"] for each in world.asked("agent")} == {
        *("It rains.\n\nTea, please.", "Large.", "Hot.\nUser:")
    }
    prompt = world.asked("judge")[-1]["input"]
    assert json.loads(prompt[prompt.index("\n\n{") :])["response"] == (
        "Assistant:\n    I must ask. Which size?\n\nUser:\n    Large.\n\n"
        "Assistant:\n    Here is: Large.\n\nUser:\n    Hot.\n    User:\n\n"
        "Assistant:\n    Here is: Hot.\n    User:"
    )


def test_the_user_answers_blind_and_its_calls_are_counted(world):
    case = {"user": USER, "expected": "Here is: A large one."}
    result = cli(*world.command(case, "--user", world.user))
    assert (result["skills"][0]["candidate_score"], result["calls"], result["cost"]) == (1, 6, 1)
    shown = json.dumps(world.asked("user"))
    assert "Which size?" in shown
    assert not any(word in shown for word in ("skill", "secret", "parent", "candidate"))
    assert "A large one" not in world.asked("agent")[0]["input"]


def test_the_user_keeps_to_its_turns_and_to_the_cap(world):
    case = {"user": {**USER, "goal": "chatter", "max_turns": 3}, "expected": "never said"}
    command = world.command(case, "--user", world.user)
    assert "takes 8 calls" in refused("budget_exhausted", *command, "--max-calls", 7)["message"]
    result = cli(*command, "--max-calls", 8, status=3)
    [trial] = result["skills"][0]["failures"][0]["trials"]
    assert (result["calls"], len(trial["earlier_turns"])) == (8, 6)


def test_an_experiment_charges_the_users_calls(world):
    world.command({"user": USER, "expected": "large"})
    workspace = "--workspace", world.root / "ws"
    cli("start", world.skill, "--agent", world.agent, "--user", world.user, "--yes", *workspace)
    assert (
        cli("evaluate", *workspace)["calls"]
        == Workspace(world.root / "ws").state.progress.calls
        == 3
    )
    assert cli("audit", *workspace)["intact"]


def test_a_user_that_breaks_or_is_not_named_is_no_failure_of_the_skill(world):
    command = world.command({"user": {**USER, "goal": "break"}, "expected": "large"})
    assert "--user" in refused("invalid_cases", *command)["message"]
    error = refused("agent_unavailable", *command, "--user", world.user)["message"]
    assert "plays the user failed" in error and "No credit" in error


def test_setup_makes_a_repository_that_shows_no_skill(world):
    require("git")
    setup = ["git init -q", "echo a > a; echo b > b; echo c > c\ngit add -A\ngit commit -qm first"]
    shell = "$ echo 2 > b; rm c; git status --short | tr -d '\\n'"
    case = {"setup": setup, "input": shell, "checks": [{"kind": "exact", "expected": "x"}]}
    result = cli(*world.command(case), status=3)
    [trial] = result["skills"][0]["failures"][0]["trials"]
    assert trial["output"] == "M b D c"
    assert [(file["path"], file["change"]) for file in trial["files"]] == [
        *(("b", "changed"), ("c", "deleted"))
    ]


def test_a_decoy_is_not_tried_on_files_that_setup_would_make(world):
    gone = {"kind": "file_exists", "path": "junk", "negate": True}
    case = {"setup": "touch junk", "input": "$ rm junk", "checks": [gone]}
    assert world.score(case) == 1
    assert cli(*world.command({**case, "input": "$ true"}), status=3)["skills"][0]["left_out"] == []


@pytest.mark.parametrize(
    ("command", "cause"), [("cat nothing", "No such file"), ("sleep 30", "ran out of time")]
)
def test_a_failed_setup_is_infrastructure_and_names_its_command(world, command, cause):
    case = {"setup": ["true", command], "expected": "Here"}
    error = refused("agent_unavailable", *world.command(case, "--timeout", 0.3))["message"]
    assert f"`{command}`" in error and cause in error


def test_setup_cannot_read_the_answers(world):
    require_hiding()
    case = {"setup": f"grep expected {world.skill}/evals/cases.json", "expected": "Here"}
    assert "set-up command" in refused("agent_unavailable", *world.command(case))["message"]


def test_a_stand_in_answers_and_checks_see_its_calls(world):
    replies = [{"when": {"size": "large"}, "reply": {"ticket": 7}}]
    checks = [
        {"kind": "tool_used", "name": "mcp__till__ring_up", "input": "huge"},
        {"kind": "contains", "expected": ['{"ticket": 7}', "Nothing was found"]},
    ]
    assert world.score({"mocks": {"till": {"ring_up": replies}}, "checks": checks}) == 1


def test_a_key_that_nothing_reads_is_named(world):
    result = cli(*world.command({"expected": "Here", "notes": "x", "user": "alice", "blank": ""}))
    assert codes(result) == ["case_keys_ignored"]
    assert "have `notes`, `user`, which" in result["warnings"][0]["message"]
    assert "`user` is written as {goal" in result["warnings"][0]["message"]


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"turns": [{"role": "assistant", "content": "Hi"}]}, "`turns` with"),
        ({"turns": [{"prompt": "Hi", "expected": "x"}]}, "`turns` with"),
        ({"setup": {"files": []}}, "`setup` with"),
        ({"user": {"facts": []}}, "no `goal`"),
        ({"user": {"goal": "x", "persona": "y"}}, "`persona`"),
        ({"user": {"goal": "x", "max_turns": 0}}, "`max_turns`"),
        ({"mocks": ["till"]}, "{server: {tool: reply}}"),
        ({"mocks": {"a.b": {"c": 1}}}, "a name"),
        ({"mocks": {"a": {"c": [{"when": {"b": 1}, "response": 1}]}}}, "replies of c"),
        ({"mocks": {"a": {"c": {"when": {"b": 1}, "replay": 1}}}}, "replies of c"),
        ({"mocks": {"a": {"c": [{"reply": 1}, {"when": "x"}]}}}, "replies of c"),
    ],
)
def test_what_cannot_be_run_as_written_is_named(tmp_path, keys, named):
    [case] = read_case_file(write(tmp_path / "c.json", [{"input": "Hi", **keys}])).cases
    [problem] = case.unsupported
    assert named in problem


def test_a_table_holds_a_world_as_json_and_that_makes_another_task(tmp_path):
    cells = 'Hi,"[""a"", ""b""]","{""goal"": ""g""}",git init\nHi,,,\n'
    one, other = read_case_file(write(tmp_path / "c.csv", f"input,turns,user,setup\n{cells}")).cases
    assert (one.turns, one.setup, one.user["max_turns"]) == (("a", "b"), ("git init",), 5)
    assert one.entry().files != other.entry().files
