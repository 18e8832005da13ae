"""The contract of `Agent`, for every built-in kind and the example plug-in's.

Claude Code and Codex are stand-ins that print what those clients document.
"""

import json
import os
import sys
import time
from contextlib import closing
from pathlib import Path

import pytest

from skillratchet.contracts.evaluation import AgentFile
from skillratchet.evaluation.agents import AGENTS
from skillratchet.evaluation.jobs import Job, Worker
from skillratchet.skill.tree import File
from tests.nights import completion, endpoint
from tests.support import write

STAND_IN = """
import json, os, subprocess, sys, time
from pathlib import Path

def act(text, skill_dir):
    if text == "break":
        raise RuntimeError("Please log in")
    if text.startswith("hang"):
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(60)"])
        Path(text.split()[1]).write_text(str(child.pid))
        time.sleep(60)
    seen = sorted(str(path) for path in Path().rglob("*") if path.is_file())
    skill = Path(skill_dir, "SKILL.md")
    reply = json.dumps([text, skill.read_text(), Path("data/a.txt").read_text(), seen])
    skill.write_text("scribbled on")
    Path("left-behind").touch()
    return reply

def answer(request):
    assert set(request) == {"case_id", "trial", "input", "skill_dir"}
    print("chatter")
    return {"output": act(request["input"], request["skill_dir"]), "tokens": 10}

if __name__ == "__main__":
    if "STAND_IN_PRINTS" in os.environ:
        print(os.environ["STAND_IN_PRINTS"])
    elif sys.argv[1:4] == ["-p", "--output-format", "json"]:
        text, usage = act(sys.stdin.read(), ".claude/skills/helper"), {"input_tokens": 4, "cache_read_input_tokens": 3, "output_tokens": 3}
        print(json.dumps({"type": "result", "subtype": "success", "is_error": False, "result": text, "usage": usage}))
    elif sys.argv[1:] == ["plain"]:
        print(act(sys.stdin.read(), os.environ["SKILL_DIR"]))
    elif sys.argv[1:3] == ["exec", "--json"]:
        for text in ("Looking.", act(sys.stdin.read(), ".agents/skills/helper")):
            print(json.dumps({"type": "item.completed", "item": {"type": "agent_message", "text": text}}))
        print(json.dumps({"type": "turn.completed", "usage": {"input_tokens": 7, "cached_input_tokens": 5, "output_tokens": 3}}))
    else:
        print(json.dumps(answer(json.load(sys.stdin))))
"""  # noqa: E501
KINDS = [*AGENTS.built_in, "shell"]


def respond(request):
    system, user = (message["content"] for message in request["messages"])
    text, _, attached = user.partition("\n\n")
    if text.startswith("hang"):
        return None
    seen = [text, system, attached.split("\n")[1], ["data/a.txt", "SKILL.md"]]
    return (500, {}, "Please log in") if text == "break" else completion(json.dumps(seen))


@pytest.fixture
def ask(tmp_path, monkeypatch, example_plugin):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME"):
        monkeypatch.delenv(name, raising=False)
    write(tmp_path / "stand_in.py", STAND_IN)

    def call(kind, text, timeout_s=30, routing=False):
        settings = {
            "python": {"callable": "stand_in.py:answer"},
            "openai": {"model": "m", "base_url": url},
            "shell": {"script": f"'{sys.executable}' '{tmp_path}/stand_in.py' plain"},
        }.get(kind, {"command": [sys.executable, "stand_in.py"]})
        agent = AgentFile.model_validate({"agent": {"kind": kind, **settings}}).agent
        request, skill = {"case_id": "a", "trial": 1, "input": text}, {"SKILL.md": File(b"Rules")}
        files = {"data/a.txt": File(b"Attached")}
        job = Job(
            agent=agent,
            request=request,
            timeout_s=timeout_s,
            base=tmp_path,
            skill=("helper", skill),
            files=files,
            routing=routing,
        )
        return worker.perform(job)

    with endpoint(respond) as (url, _), closing(Worker()) as worker:
        yield call


@pytest.mark.parametrize("kind", KINDS)
def test_each_call_gets_the_input_and_fresh_copies(ask, kind):
    for text in ("--help $(caf\u00e9) `x`", "again"):
        reply = ask(kind, text)
        assert (reply.error, reply.tokens) == (None, None if kind == "shell" else 10)
        *echoed, files = json.loads(reply.text)
        assert echoed == [text, "Rules", "Attached"]
        assert sorted(Path(name).name for name in files) == ["SKILL.md", "a.txt"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_breakdown_is_an_error_with_its_cause(ask, kind):
    assert "Please log in" in ask(kind, "break").error
    assert ask(kind, "fine").error is None


def is_alive(pid):
    status = Path(f"/proc/{pid}/stat")
    return status.exists() and status.read_text().split()[2] != "Z"


@pytest.mark.parametrize("kind", KINDS)
def test_a_time_out_ends_the_whole_process_group(ask, kind, tmp_path):
    reply = ask(kind, f"hang {tmp_path / 'pid'}", timeout_s=3)
    assert (reply.timed_out, bool(reply.error)) == (kind != "openai", kind == "openai")
    if kind != "openai":
        child, deadline = (tmp_path / "pid").read_text(), time.monotonic() + 20
        while is_alive(child) and time.monotonic() < deadline:
            time.sleep(0.02)
        assert not is_alive(child)
    assert ask(kind, "fine").error is None


def lines(*events):
    return "\n".join(map(json.dumps, events))


RESULT = {
    "type": "result",
    "subtype": "success",
    "is_error": False,
    "result": "Hi",
    "total_cost_usd": 0.5,
}
USED_SKILL = {
    "type": "assistant",
    "message": {"content": [{"type": "tool_use", "name": "Skill", "input": {"skill": "pdf"}}]},
}
READ_SKILL = {
    "type": "item.completed",
    "item": {"type": "command_execution", "command": "cat .agents/skills/pdf/SKILL.md"},
}
SAID = {"type": "item.completed", "item": {"type": "agent_message", "text": "Hi"}}


@pytest.mark.parametrize(
    ("kind", "printed", "expected"),
    [
        ("command", "plain text", {"text": "plain text"}),
        ("command", '{"answer": 1}', {"text": '{"answer": 1}'}),
        (
            "command",
            lines({"output": [1], "cost": -1, "selected_skill": "pdf"}),
            {"text": "[1]", "cost": None, "selected_skill": "pdf"},
        ),
        (
            "claude",
            lines(USED_SKILL, RESULT),
            {"text": "Hi", "cost": 0.5, "selected_skill": "pdf"},
        ),
        (
            "claude",
            lines({**RESULT, "subtype": "error_during_execution"}),
            {"error": "claude reported error_during_execution: Hi", "cost": 0.5},
        ),
        (
            "claude",
            lines({**RESULT, "result": ""}),
            {"error": "claude reported success: an empty result"},
        ),
        ("claude", lines({**RESULT, "is_error": True}), {"error": "claude reported success: Hi"}),
        ("claude", lines({**RESULT, "subtype": "error_max_turns"}), {"timed_out": True}),
        ("claude", "Not JSON", {"error": "claude printed no result"}),
        (
            "codex",
            lines({"type": "error"}, READ_SKILL, SAID, {"type": "turn.completed"}),
            {"text": "Hi", "selected_skill": "pdf"},
        ),
        (
            "codex",
            lines(SAID, {"type": "turn.failed", "error": {"message": "401"}}),
            {"error": "codex failed: 401"},
        ),
        ("codex", lines(SAID), {"error": "codex printed no result"}),
    ],
)
def test_what_programs_print(ask, monkeypatch, kind, printed, expected):
    monkeypatch.setenv("STAND_IN_PRINTS", printed)
    assert {"error": None, **expected}.items() <= ask(kind, "x", routing=True).model_dump().items()


@pytest.mark.parametrize(("kind", "folder"), [("claude", ".claude"), ("codex", ".agents")])
def test_a_personal_skill_of_the_same_name_is_noticed(ask, tmp_path, kind, folder):
    os.makedirs(tmp_path / folder / "skills/helper")
    reply = ask(kind, "x")
    assert ("would shadow" in reply.error, reply.retry) == (True, False)
