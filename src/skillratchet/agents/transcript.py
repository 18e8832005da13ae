"""A client's work as a list of steps, and the fields of an output that follow from them."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from skillratchet.base.model_output import json_values
from skillratchet.base.shell_syntax import Invocation
from skillratchet.base.shortening import shortened

Event = dict[str, Any]
Events = list[Event]
Fields = dict[str, Any]
"""Some of the fields of an `AgentOutput`."""
_LONGEST_RESULT = 4000


@dataclass(kw_only=True)
class Message:
    text: str
    by_subagent: bool = False


@dataclass(kw_only=True)
class ToolCall:
    name: str
    input: Any
    result: str | None = None
    shown: str | None = None
    """What the model was given, where that is not `result`."""
    failed: bool = False
    denied: bool = False
    by_subagent: bool = False
    skill: str | None = None
    """The skill that it asks for by name."""
    file: Path | None = None
    """The file that it asks to read."""
    programs: list[Invocation] = field(default_factory=list)


Step = Message | ToolCall


def events_in(printed: str) -> Events:
    listed = (value if isinstance(value, list) else [value] for value in json_values(printed))
    return [event for values in listed for event in values if isinstance(event, dict)]


def unique(names: Iterable[str | None]) -> list[str]:
    return list(dict.fromkeys(filter(None, names)))


def calls_in(steps: Iterable[Step]) -> list[ToolCall]:
    return [step for step in steps if isinstance(step, ToolCall)]


def record_of(steps: Sequence[Step], folder: Path, skills: list[str], files: list[Path]) -> Fields:
    """`skills` and `files` are those that reached the model."""
    calls = calls_in(steps)
    record = {
        "skills_used": skills,
        "selected_skill": next(iter(skills), None),
        "resources_loaded": unique(map(str, files)),
        "tool_calls": [_asked(call) for call in calls],
        "denials": [_asked(call) for call in calls if call.denied] or None,
        "observations": [_answered(call) for call in calls if call.result] or None,
        "trajectory": [_told(step) for step in steps] or None,
    }
    return {name: _relative(value, str(folder)) for name, value in record.items()}


def _asked(call: ToolCall) -> Event:
    return {"name": call.name, "input": call.input}


def _answered(call: ToolCall) -> Event:
    return {"name": call.name, "output": shortened(call.result or "", _LONGEST_RESULT)}


def _told(step: Step) -> Event:
    marks = {"subagent": step.by_subagent}
    if isinstance(step, Message):
        told: Event = {"role": "assistant", "text": step.text}
    else:
        told = {"role": "tool", **_asked(step), **_answered(step)}
        marks |= {"failed": step.failed, "denied": step.denied}
    return told | {name: True for name, holds in marks.items() if holds}


def _relative(value: Any, folder: str) -> Any:
    """A trial's folder has a random name, which would make equal work look different."""
    if isinstance(value, dict):
        return {key: _relative(item, folder) for key, item in value.items()}
    if isinstance(value, list):
        return [_relative(item, folder) for item in value]
    return value.replace(f"{folder}/", "").replace(folder, ".") if isinstance(value, str) else value


def text_in(content: object) -> str:
    """The text of a string, or of a list of content blocks."""
    if isinstance(content, list):
        return "\n".join(str(b["text"]) for b in content if isinstance(b, dict) and "text" in b)
    return content if isinstance(content, str) else ""
