"""The contract of `Agent`, for every built-in kind and the example plug-in's.

The coding clients are the real ones, with a scripted model.
"""

import fcntl
import json
import re
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from skillratchet.agents.kinds import AGENTS
from skillratchet.contracts.evaluation import AgentFile
from skillratchet.skill.tree import File
from skillratchet.trials.jobs import Job, Worker
from tests.clients.mock_api import TOKENS, Fail, Say, Shell
from tests.clients.offline import CLIENTS, offline
from tests.clock import SETTLE_S
from tests.nights import completion, endpoint
from tests.support import lone_skill, write

STAND_IN = """
import json, os, subprocess, sys, time
from pathlib import Path

def act(text, skill_dir):
    if text == "break":
        raise RuntimeError("Please log in")
    if text.startswith("hang"):
        subprocess.Popen(["flock", text.split()[1], "sleep", "60"])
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
    elif sys.argv[1:] == ["plain"]:
        print(act(sys.stdin.read(), os.environ["SKILL_DIR"]))
    else:
        print(json.dumps(answer(json.load(sys.stdin))))
"""
ANY_COMMAND = {
    "claude": "--allowedTools=Bash",
    "gemini": "--yolo",
    "opencode": "--auto",
    "copilot": "--allow-all",
}
KINDS = [*AGENTS.built_in, "shell"]


def respond(request):
    system, user = (message["content"] for message in request["messages"])
    text, _, attached = user.partition("\n\n")
    if text.startswith("hang"):
        return None
    seen = [text, system, attached.split("\n")[1], ["data/a.txt", "SKILL.md"]]
    return (500, {}, "Please log in") if text == "break" else completion(json.dumps(seen))


def act_through_a_client(request):
    text = re.search(r"<<(.*?)>>", request.text.partition("The input is ")[2])[1]
    if text == "break":
        return Fail(400, {"type": "invalid_request_error", "message": "Please log in"})
    if text.startswith("hang"):
        return Shell(f"flock {text.split()[1]} sleep 60")
    if not request.results:
        look = (
            "echo @; cat .*/skills/helper/SKILL.md; echo @; cat data/a.txt; echo @; find . -type f"
        )
        return Shell(f"{look}; echo @; touch left-behind")
    _, skill, attached, files, _ = map(str.strip, request.results[0].split("@"))
    return Say(json.dumps([text, skill, attached, files.split()]))


@pytest.fixture
def ask(tmp_path, monkeypatch, example_plugin):
    monkeypatch.setenv("HOME", str(tmp_path))
    for name in ("CLAUDE_CONFIG_DIR", "CODEX_HOME"):
        monkeypatch.delenv(name, raising=False)
    write(tmp_path / "stand_in.py", STAND_IN)

    def call(kind, text, timeout_s=60, prints=None):
        settings = {
            "python": {"callable": "stand_in.py:answer"},
            "openai": {"model": "m", "base_url": url},
            "shell": {"script": f"'{sys.executable}' '{tmp_path}/stand_in.py' plain"},
        }.get(kind, {"command": [sys.executable, "stand_in.py"]})
        if prints:
            monkeypatch.setenv("STAND_IN_PRINTS", prints)
        elif kind in CLIENTS:
            if not (tmp_path / "offline").exists():
                stack.enter_context(offline(tmp_path / "offline", act_through_a_client))
            shell = ANY_COMMAND.get(kind, f"--add-dir={tmp_path}")
            settings, text = {"args": [shell]}, f"The input is <<{text}>>"
        agent = AgentFile.model_validate({"agent": {"kind": kind, **settings}}).agent
        request, skill = {"case_id": "a", "trial": 1, "input": text}, {"SKILL.md": File(b"Rules")}
        files = {"data/a.txt": File(b"Attached")}
        job = Job(
            agent=agent,
            request=request,
            timeout_s=timeout_s,
            base=tmp_path,
            target=lone_skill("helper", skill),
            files=files,
        )
        return worker.perform(job)

    with endpoint(respond) as (url, _), ExitStack() as stack, closing(Worker()) as worker:
        yield call


@pytest.mark.parametrize("kind", KINDS)
def test_each_call_gets_the_input_and_fresh_copies(ask, kind):
    for text in ("--help $(caf\u00e9) `x`", "again"):
        reply = ask(kind, text)
        tokens = 2 * TOKENS if kind in CLIENTS else None if kind == "shell" else 10
        assert (reply.error, reply.tokens) == (None, tokens)
        *echoed, files = json.loads(reply.text)
        assert echoed == [text, "Rules", "Attached"]
        assert sorted(Path(name).name for name in files) == ["SKILL.md", "a.txt"]


@pytest.mark.parametrize("kind", KINDS)
def test_a_breakdown_is_an_error_with_its_cause(ask, kind):
    assert "Please log in" in ask(kind, "break").error
    assert ask(kind, "fine").error is None


def is_held(lock):
    with lock.open() as stream:
        try:
            fcntl.flock(stream, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            return True
    return False


@pytest.mark.parametrize("kind", KINDS)
def test_a_time_out_ends_the_whole_process_group(ask, kind, tmp_path, clock):
    lock = tmp_path / "lock"
    clock.run_out_when(lambda: lock.exists() and is_held(lock), SETTLE_S if kind in CLIENTS else 0)
    # An endpoint's deadline is its socket's, which no clock of ours moves.
    reply = ask(kind, f"hang {lock}", timeout_s=1 if kind == "openai" else 60)
    assert (reply.timed_out, bool(reply.error)) == (True, kind == "openai")
    if kind != "openai":
        deadline = time.monotonic() + 20
        while is_held(lock) and time.monotonic() < deadline:
            time.sleep(0.02)
        assert not is_held(lock)
    assert ask(kind, "fine").error is None


def lines(*events):
    return "\n".join(map(json.dumps, events))


# These are cut from what the real clients printed, down to what a stand-in must print.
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
    "item": {
        "type": "command_execution",
        "command": "/bin/bash -c 'cat .agents/skills/helper/SKILL.md'",
        "aggregated_output": "Rules",
    },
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
        ("claude", "Not JSON", {"error": "claude printed no result"}),
        (
            "codex",
            lines({"type": "error"}, READ_SKILL, SAID, {"type": "turn.completed"}),
            {"text": "Hi", "selected_skill": "helper"},
        ),
        (
            "codex",
            lines(SAID, {"type": "turn.failed", "error": {"message": "no model"}}),
            {"error": "codex failed: no model"},
        ),
        ("codex", lines(SAID), {"error": "codex printed no result"}),
    ],
)
def test_what_programs_print(ask, kind, printed, expected):
    assert {"error": None, **expected}.items() <= ask(
        kind, "x", prints=printed
    ).model_dump().items()
