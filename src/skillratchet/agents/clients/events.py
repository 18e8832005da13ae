"""What the clients' parsers share: JSON events in, and the fields of an output out."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from skillratchet.agents.clients.invocations import Invocation
from skillratchet.agents.transcript import Step, ToolCall, Transcript
from skillratchet.base.model_output import json_values
from skillratchet.base.nested_text import map_strings
from skillratchet.base.shortening import shortened

Event = dict[str, Any]
Events = list[Event]
Fields = dict[str, Any]
"""Some of the fields of an `AgentOutput`."""
_LONGEST_RESULT = 4000


@dataclass(kw_only=True)
class ClientToolCall(ToolCall):
    """A tool call, with what the client's parser can tell of its meaning."""

    result: str | None = None
    shown: str | None = None
    """What the model was given, where that is not `result`."""
    skill: str | None = None
    """The skill that it asks for by name."""
    file: Path | None = None
    """The file that it asks to read."""
    programs: list[Invocation] = field(default_factory=list)


def events_in(printed: str) -> Events:
    listed = (value if isinstance(value, list) else [value] for value in json_values(printed))
    return [event for values in listed for event in values if isinstance(event, dict)]


def text_in(content: object) -> str:
    """The text of a string, or of a list of content blocks."""
    if isinstance(content, list):
        return "\n".join(str(b["text"]) for b in content if isinstance(b, dict) and "text" in b)
    return content if isinstance(content, str) else ""


def unique(names: Iterable[str | None]) -> list[str]:
    return list(dict.fromkeys(filter(None, names)))


def calls_in(steps: Iterable[Step]) -> list[ClientToolCall]:
    return [step for step in steps if isinstance(step, ClientToolCall)]


def work_fields(
    steps: Sequence[Step], folder: Path, skills: list[str], files: list[Path]
) -> Fields:
    """What an output says of the work. `skills` and `files` are those that reached the model."""
    kept = [
        replace(step, result=shortened(step.result or "", _LONGEST_RESULT))
        if isinstance(step, ToolCall)
        else step
        for step in steps
    ]
    fields = {
        "skills_used": skills,
        "selected_skill": next(iter(skills), None),
        "resources_loaded": unique(map(str, files)),
        **Transcript(kept).to_fields(),
    }
    # A trial's folder has a random name, which would make equal work look different.
    return dict(
        map_strings(fields, lambda t: t.replace(f"{folder}/", "").replace(str(folder), "."))
    )
