"""Conversations of several turns. tests/clients has those with the real coding clients."""

import json
import sys
from contextlib import closing

import pytest

from skillratchet.agents.conversation import converse
from skillratchet.agents.interface import Agent, AgentOutput, AgentTask
from skillratchet.agents.kinds import AGENTS
from skillratchet.agents.process import Processes
from skillratchet.contracts.evaluation import AgentFile
from tests.nights import completion, endpoint
from tests.support import write

PROGRAM = """
import json, sys, time
from pathlib import Path

def answer(request):
    with open("requests", "a") as stream:
        print(json.dumps(request), file=stream)
    text = request["input"]
    if text == "break":
        raise RuntimeError("Broken")
    time.sleep(2 if text == "slow" else 0)
    calls = [{"name": "Echo", "input": text}]
    return {"output": text.upper(), "tokens": 10, "cost": 0.5, "tool_calls": calls,
            "observations": [text + "!"], "skills_used": ["helper", text]}

if __name__ == "__main__":
    print(json.dumps(answer(json.load(sys.stdin))))
"""
OWN = {
    "command": {"command": [sys.executable, "agent.py"]},
    "python": {"callable": "agent.py:answer"},
}
own_agents = pytest.mark.parametrize("kind", OWN)


@pytest.fixture
def talk(tmp_path):
    write(tmp_path / "agent.py", PROGRAM)
    skill = write(tmp_path / "task/skills/helper/SKILL.md", "Rules").parent

    def talk(agent, first, *turns, timeout_s=60):
        if isinstance(agent, dict):
            agent = AGENTS.create(AgentFile.model_validate({"agent": agent}).agent)
        with closing(Processes()) as processes, closing(agent):
            task = AgentTask(
                request={"case_id": "a", "input": first, "skill_dir": str(skill)},
                folder=tmp_path / "task",
                base=tmp_path,
                timeout_s=timeout_s,
                processes=processes,
            )
            return converse(agent, task, turns)

    return talk


def requests_in(tmp_path):
    return list(map(json.loads, (tmp_path / "task/requests").read_text().splitlines()))


def said(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]


@own_agents
def test_a_program_is_called_once_a_turn_with_the_whole_conversation(talk, tmp_path, kind):
    output = talk({"kind": kind, **OWN[kind]}, "a", "b", "c")
    assert [(each["input"], each["messages"]) for each in requests_in(tmp_path)] == [
        ("a", said("a")),
        ("b", said("a", "A", "b")),
        ("c", said("a", "A", "b", "B", "c")),
    ]
    assert (output.text, output.tokens, output.cost) == ("C", 30, 1.5)
    assert output.skills_used == ["helper", "a", "b", "c"]
    assert [message.text for message in output.transcript.messages] == ["A", "b", "B", "c", "C"]
    assert [call.result for call in output.transcript.calls] == ["a!", "b!", "c!"]


@own_agents
def test_one_turn_has_no_messages(talk, tmp_path, kind):
    output = talk({"kind": kind, **OWN[kind]}, "a")
    assert [list(each) for each in requests_in(tmp_path)] == [["case_id", "input", "skill_dir"]]
    assert output.trajectory is None


@own_agents
def test_a_crash_ends_the_conversation_and_earlier_turns_are_charged(talk, tmp_path, kind):
    output = talk({"kind": kind, **OWN[kind]}, "a", "break", "c")
    assert ("Broken" in output.error, output.cost, len(requests_in(tmp_path))) == (True, 0.5, 2)


@own_agents
def test_the_turns_share_one_time_out(talk, kind):
    output = talk({"kind": kind, **OWN[kind]}, "slow", "slow", "c", timeout_s=3.8)
    assert (output.timed_out, output.error, output.tokens) == (True, None, 10)


def test_an_endpoint_is_sent_the_history(talk, tmp_path):
    write(tmp_path / "task/a.txt", "Attached")
    with endpoint(lambda request: completion(f"Reply {len(requests)}")) as (url, requests):
        output = talk({"kind": "openai", "model": "m", "base_url": url}, "a", "b")
    first = 'a\n\n<file name="a.txt">\nAttached\n</file>'
    system = {"role": "system", "content": "Rules"}
    assert [each["messages"] for each in requests] == [
        [system, *said(first)],
        [system, *said(first, "Reply 1", "b")],
    ]
    assert (output.text, output.tokens) == ("Reply 2", 20)


class Scripted(Agent):
    """As a plug-in's agent, it defines only `run`."""

    def run(self, task):
        return AgentOutput(**self.settings[len(task.messages) // 2])


@pytest.mark.parametrize(
    ("turns", "expected"),
    [
        ([{}, {}], {"tool_calls": None, "skills_used": None, "tokens": None, "cost": None}),
        ([{"tool_calls": 2}, {"tool_calls": ["Read"]}], {"tool_calls": 3}),
        ([{"tool_calls": "Read"}, {"tool_calls": []}], {"tool_calls": ["Read"]}),
        ([{"selected_skill": "a"}, {"skills_used": []}], {"skills_used": ["a"]}),
        ([{"truncated": True}, {"text": "b"}], {"truncated": True, "text": "b"}),
        ([{"refused": "No"}, {"text": "b"}], {"refused": "No", "text": ""}),
        ([{"model": "a"}, {"model": "b"}], {"model": "b", "models": ["a", "b"]}),
        ([{"tokens": 1, "cost": 1}, {"tokens": 2, "timed_out": True}], {"tokens": 3, "cost": None}),
        ([{}, {"error": "Busy", "outage": True, "retry_after_s": 5}], {"retry_after_s": 5}),
    ],
)
def test_how_outputs_are_joined(talk, turns, expected):
    assert expected.items() <= talk(Scripted(turns), "a", "b").model_dump().items()
