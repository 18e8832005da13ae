"""What every client's events come to: a transcript, or a provider's failure."""

import re
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path
from typing import Any

from skillratchet.agents.clients.invocations import Invocation
from skillratchet.agents.mcp.servers import mcp_tool_name
from skillratchet.agents.transcript import Step, ToolCall, Transcript
from skillratchet.base.json_text import map_strings
from skillratchet.base.model_output import json_values
from skillratchet.base.shortening import shortened

Event = dict[str, Any]
Events = list[Event]
Fields = dict[str, Any]
"""Some of the fields of an `AgentOutput`."""
_LONGEST_RESULT = 4000

_REFUSED = re.compile(
    r"content.?(filter|policy)|invalid.prompt|_policy\b|prompt.is.too.long|context.(window|length)",
    re.IGNORECASE,
)
_BAD_KEY = re.compile(r"API.key.(not.valid|invalid|expired)", re.IGNORECASE)
_NO_MODEL = re.compile(r"model_not_(found|supported)|model is not supported", re.IGNORECASE)
_NO_CREDIT = re.compile(r"insufficient_quota|credit balance is too low", re.IGNORECASE)
_Reading = Callable[[], Fields | None]
LONGEST_SILENCE = 0.5
"""The share of a call's time that it may spend on one request with no answer."""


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


def time_in(stamp: object) -> float:
    """An event's ISO 8601 time, in seconds. A missing one is 0."""
    return datetime.fromisoformat(stamp).timestamp() if isinstance(stamp, str) else 0.0


def events_at(path: Path) -> Events:
    return events_in(log_at(path))


def log_at(path: Path) -> str:
    return path.read_text("utf-8", "replace") if path.is_file() else ""


def common_tool_name(name: str, servers: Iterable[str], prefix: str = "") -> str:
    """A client's `SERVER_TOOL` as `mcp__SERVER__TOOL`. Any other name stays as it is."""
    for server in sorted(servers, key=len, reverse=True):
        start = re.sub(r"[^\w-]", ".", f"{prefix}{server}_")
        if found := re.fullmatch(f"{start}(.+)", name):
            return mcp_tool_name(server, found[1])
    return name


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


# Failures of a client's provider: whose fault each is, and whether waiting helps.


def is_refusal(said: str, status: int | None) -> bool:
    """Words count only where the status does not already blame the provider or the account."""
    if is_down(status) or status in (401, 402, 403, 404):
        return False
    return status == 413 or bool(_REFUSED.search(said))


def is_down(status: int | None) -> bool:
    return status is not None and (status in (408, 409, 429) or status >= 500)


def outage(error: str, lifts_at: float | None = None) -> Fields:
    wait = None if lifts_at is None else max(0.0, lifts_at - time.time())
    return {"error": error, "outage": True, "retry_after_s": wait}


def lasting(error: str) -> Fields:
    """A failure that only the user can mend."""
    return {"error": error, "retry": False}


def rejected_key(client: str, detail: str) -> Fields:
    return lasting(f"{client}'s key or login was not accepted{detail}") | {"rejected_key": client}


def broken_setup(error: str) -> Fields:
    """The client lacked a part of its set-up, which may yet start on another try."""
    return {"error": error, "broken_setup": True}


def by_status(client: str, said: str, status: int | None) -> Fields:
    if status in (401, 403):
        return rejected_key(client, f" (HTTP {status}): {said}")
    if status in (402, 404):
        return lasting(f"{client} failed (HTTP {status}): {said}")
    if is_down(status):
        return outage(f"{client}'s provider is busy or down (HTTP {status}): {said}")
    return {"error": f"{client} failed: {said}"}


def provider_failure(client: str, said: str, status: int | None) -> Fields:
    """For a request that failed. With no status, the connection or the reply broke off."""
    if is_refusal(said, status):
        return {"refused": said}
    if status is None:
        return outage(f"{client}'s provider is busy or down: {said}")
    if status == 400 and _BAD_KEY.search(said):
        return rejected_key(client, f": {said}")
    if not is_down(status) and _NO_MODEL.search(said):
        return lasting(f"{client} cannot use the model: {said}")
    if _NO_CREDIT.search(said):
        return lasting(f"{client}'s account cannot pay: {said}")
    return by_status(client, said, status)


def out_of_time_after(client: str, failure: str) -> Fields:
    """For a call that ran out of time, of which it had spent some on retrying."""
    said = f"it ran out of time after retrying: {failure}"
    return outage(f"{client}'s provider is busy or down: {said}")


def turn_ending(
    own: _Reading, of_a_subagent: _Reading, before_timeout: _Reading, *, in_time: bool
) -> Fields | None:
    """The main thread's error counts first, then a subagent's, then any other ending."""
    if not in_time:
        return of_a_subagent() or before_timeout()
    ending = own()
    return ending if ending and ending.get("error") else of_a_subagent() or ending


def servers_not_started(client: str, servers: Iterable[str]) -> Fields | None:
    if names := ", ".join(unique(servers)):
        return broken_setup(f"{client} could not start the MCP server {names}")
    return None


def silence(
    client: str, timeout_s: float, was_answered: bool, waiting_since: float | None
) -> Fields | None:
    """For a call that just ran out of time. None if that was the model's doing, or a tool's."""
    if not was_answered:
        return outage(f"{client} got no reply from its provider in {timeout_s:g} s")
    waited = 0 if waiting_since is None else time.time() - waiting_since
    if waited > LONGEST_SILENCE * timeout_s:
        return outage(f"{client} ran out of time after {waited:.0f} s with no reply to a request")
    return None


def gravest(endings: Iterable[Fields]) -> Fields | None:
    """The worst error among subagents' endings. A refusal or a cut is a part of the work."""
    errors = (ending for ending in endings if ending.get("error"))
    found = max(errors, key=_gravity, default=None)
    return found and {**found, "error": f"in a subagent, {found['error']}"}


def _gravity(ending: Fields) -> tuple[bool, bool, float]:
    return ending.get("retry") is False, "outage" in ending, ending.get("retry_after_s") or 0
