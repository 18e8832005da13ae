"""The transcript of an agent's work: its messages, its tool calls and their results.

An output and the journal hold these as three JSON values: `tool_calls`, `observations` and
`trajectory`. A user's own agent may put anything there, such as a count, a bare name or another
framework's records. Only this module reads those shapes.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from textwrap import indent
from typing import Any

from skillratchet.base.json_text import dig, text_of


@dataclass(kw_only=True)
class Message:
    text: str
    role: str = "assistant"
    by_subagent: bool = False


@dataclass(kw_only=True)
class ToolCall:
    name: str
    input: Any = None
    result: Any = None
    """What the tool gave back, as text or other JSON. None if that is not known."""
    failed: bool = False
    denied: bool = False
    by_subagent: bool = False
    reported: Any = None
    """The call as the agent wrote it in `tool_calls`, which judges and people are shown."""
    reported_result: Any = None
    """The result with whatever the agent wrote beside it, such as `failed`."""


Step = Message | ToolCall


@dataclass(frozen=True)
class Transcript:
    steps: Sequence[Step] = ()
    """In order, without the user's first message."""
    unmatched_results: Sequence[Any] = ()
    """The tools' results, where there is not one for each call."""
    call_count: float | None = None
    """An agent may give a count and no calls. None if it gave neither a list nor a count."""
    lists_calls: bool = False
    """Whether the agent listed its calls, so that a tool which is not among them was not used."""

    @staticmethod
    def parse(tool_calls: Any, observations: Any = None, trajectory: Any = None) -> "Transcript":
        reported, results, entries = map(_as_list, (tool_calls, observations, trajectory))
        tool_entries = [entry for entry in entries if dig(entry, "role") == "tool"]
        is_in_step = len(tool_entries) == len(reported)
        if not results or (tool_entries and is_in_step):
            results = tool_entries
        calls = [ToolCall(name=tool_name(c), input=dig(c, "input"), reported=c) for c in reported]
        if len(results) == len(calls):
            for call, result in zip(calls, results, strict=True):
                call.result, call.reported_result = _read_result(result)
            results = []
        steps, waiting = list[Step](), iter(calls)
        for entry in entries:
            role, by_subagent = dig(entry, "role"), dig(entry, "subagent") is True
            if role in ("user", "assistant"):
                text = text_of(entry.get("text", entry.get("content")))
                steps.append(Message(text=text, role=role, by_subagent=by_subagent))
            elif role == "tool" and is_in_step:
                steps.append(call := next(waiting))
                call.failed, call.denied = entry.get("failed") is True, entry.get("denied") is True
                call.by_subagent = by_subagent
        count = len(tool_calls) if isinstance(tool_calls, list) else tool_calls
        return Transcript(
            steps=[*steps, *waiting],
            unmatched_results=results,
            call_count=count if isinstance(count, int | float) else None,
            lists_calls=tool_calls is not None and (isinstance(tool_calls, list) or not tool_calls),
        )

    @property
    def messages(self) -> list[Message]:
        return [step for step in self.steps if isinstance(step, Message)]

    @property
    def calls(self) -> list[ToolCall]:
        return [step for step in self.steps if isinstance(step, ToolCall)]

    @property
    def reported_calls(self) -> list[Any]:
        return [call.reported for call in self.calls]

    @property
    def used_tools(self) -> bool:
        return bool(self.calls or self.call_count)

    def to_fields(self) -> dict[str, Any]:
        """The fields of an `AgentOutput` that hold it."""
        calls = self.calls
        results = [{"name": call.name, "output": call.result} for call in calls if call.result]
        return {
            "tool_calls": [_request_of(call) for call in calls],
            "denials": [_request_of(call) for call in calls if call.denied] or None,
            "observations": results or None,
            "trajectory": [entry_for(step) for step in self.steps] or None,
        }


def tool_name(call: Any) -> str:
    """A reported call is its tool's name, or an object that has one, as in a chat completion."""
    if not isinstance(call, dict):
        return text_of(call)
    return text_of(call.get("name") or call.get("tool") or dig(call, "function", "name"))


def entry_for(step: Step) -> dict[str, Any]:
    """A step as an item of `trajectory`."""
    marks = {"subagent": step.by_subagent}
    if isinstance(step, Message):
        entry = {"role": step.role, "text": step.text}
    else:
        entry = {"role": "tool", **_request_of(step), "output": step.result or ""}
        marks |= {"failed": step.failed, "denied": step.denied}
    return entry | {name: True for name, holds in marks.items() if holds}


def dialogue_of(earlier_turns: Sequence[Any] | None, reply: str) -> str:
    """A conversation as text, without its first request. A single reply stays as it is."""
    if not earlier_turns:
        return reply
    parts = []
    for turn in (*earlier_turns, {"role": "assistant", "content": reply}):
        if isinstance(turn, dict):
            speaker = "User" if turn.get("role") == "user" else "Assistant"
            parts.append(f"{speaker}:\n{indent(text_of(turn.get('content')), '    ')}")
        else:  # the mark of turns that were too long to keep
            parts.append(text_of(turn))
    return "\n\n".join(parts)


def concatenated(values: Sequence[Any]) -> list[Any] | None:
    """One field of several turns as one list, with each item as it was reported."""
    if all(value is None for value in values):
        return None
    return [item for value in values for item in _as_list(value)]


def _request_of(call: ToolCall) -> dict[str, Any]:
    return {"name": call.name, "input": call.input}


def _as_list(value: Any) -> list[Any]:
    """One item may stand without a list. A count is no item."""
    if isinstance(value, list):
        return value
    return [value] if value and isinstance(value, dict | str) else []


def _read_result(entry: Any) -> tuple[Any, Any]:
    """What the tool gave back, and all of the entry that does not repeat its call."""
    if not isinstance(entry, dict) or not {"output", "content"} & entry.keys():
        return entry, entry
    result = entry.get("output", entry.get("content"))
    rest = {key: item for key, item in entry.items() if key not in ("role", "name", "input")}
    return result, result if len(rest) == 1 else rest
