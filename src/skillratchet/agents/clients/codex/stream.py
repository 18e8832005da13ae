"""Parsing of the events of `codex exec --json`."""

import re
import shlex
from datetime import datetime, timedelta
from pathlib import Path

from skillratchet.agents.clients import provider_failures
from skillratchet.agents.clients.events import (
    ClientToolCall,
    Event,
    Events,
    Fields,
)
from skillratchet.agents.clients.invocations import invocations
from skillratchet.agents.transcript import Message, Step
from skillratchet.base.json_text import dig, text_of

_NOT_TOOLS = ("agent_message", "reasoning", "error")
_WRAPPED = re.compile(r"\S*sh -l?c ")
_STATUS = re.compile(r"(?:unexpected status|last status:) (\d{3})\b")
_LIFTS = re.compile(r"try again at (?:(\w{3} \d+)\w\w(, \d{4}) )?(\d+:\d\d [AP]M)", re.IGNORECASE)
_LASTING = re.compile(
    r"Missing environment variable|Quota exceeded|model_not_found|\bunauthorized\b"
    r"|token could not be refreshed|(log|sign) ?in again",
    re.IGNORECASE,
)
_BUSY = ("rate_limit_exceeded", "server_overloaded", "internal_server_error")
_TRANSIENT = re.compile(
    r"high demand|at capacity|overloaded|server_error|rate.limit|connection.failed"
    r"|stream.disconnected|timed out",
    re.IGNORECASE,
)


def steps_of(events: Events, folder: Path) -> list[Step]:
    steps = list[Step]()
    for item in _items(events):
        if item.get("type") == "agent_message" and item.get("text"):
            steps.append(Message(text=text_of(item["text"])))
        elif item.get("type") not in _NOT_TOOLS:
            steps.append(call_of(item, folder))
    return steps


def call_of(item: Event, folder: Path) -> ClientToolCall:
    name, status = text_of(item.get("type")), item.get("status")
    outcome = ("id", "type", "status", "result", "error")
    call = ClientToolCall(
        name=name,
        input={key: value for key, value in item.items() if key not in outcome},
        result=text_of(item.get("aggregated_output") or item.get("error") or item.get("result")),
        failed=status == "failed",
        denied=status == "declined",
    )
    if name == "command_execution":
        command = _unwrapped(text_of(item.get("command")))
        call.input, call.programs = {"command": command}, invocations(command, folder)[0]
    return call


def _unwrapped(command: str) -> str:
    try:
        return shlex.split(command)[2] if _WRAPPED.match(command) else command
    except (ValueError, IndexError):
        return command


def _items(events: Events) -> Events:
    items = (event.get("item") for event in events if event.get("type") == "item.completed")
    return [item for item in items if isinstance(item, dict)]


def tokens_in(events: Events) -> float:
    """In a resumed thread, this counts the earlier turns too."""
    turns = [event for event in events if event.get("type") == "turn.completed"]
    counts = [dig(turn, "usage", f"{way}_tokens") for turn in turns for way in ("input", "output")]
    return float(sum(filter(None, counts)))


def thread_id(events: Events) -> str:
    return next((text_of(event["thread_id"]) for event in events if "thread_id" in event), "")


def ending_of(events: Events, code: str = "") -> Fields | None:
    """`code` is Codex's own name for what went wrong, which only its session files give."""
    latest = {event.get("type"): event for event in events}
    completed = latest.get("turn.completed")
    messages = [item.get("text") for item in _items(events) if item.get("type") == "agent_message"]
    text = text_of(messages[-1]) if messages else ""
    if failed := latest.get("turn.failed") or (None if completed else latest.get("error")):
        said = text_of(dig(failed, "error", "message") or failed.get("message"))
        ending = failure_of(said, code)
        return {**ending, "text": text} if ending.get("truncated") else ending
    return {"text": text} if completed else None


def failure_of(said: str, code: str) -> Fields:
    if said.endswith("reason: max_output_tokens"):
        return {"truncated": True}
    status = int(found[1]) if (found := _STATUS.search(said)) else None
    if "usage limit" in said and status not in (401, 403):
        return provider_failures.outage(f"codex is at a usage limit: {said}", _lifts_at(said))
    known = f"{said} {code}"
    if code not in _BUSY and provider_failures.is_refusal(known, status):
        return {"refused": said}
    if not status and _LASTING.search(known):
        return provider_failures.lasting(f"codex failed: {said}")
    if not status and _TRANSIENT.search(known):
        return provider_failures.outage(f"codex's provider is busy or down: {said}")
    return provider_failures.by_status("codex", said, status)


def _lifts_at(said: str) -> float | None:
    """Codex gives the local time without its seconds, and the date unless that is today's."""
    if not (found := _LIFTS.search(said)):
        return None
    day = found[1] + found[2] if found[1] else f"{datetime.now():%b %d, %Y}"
    lifts = datetime.strptime(f"{day} {found[3]}", "%b %d, %Y %I:%M %p")
    return (lifts + timedelta(minutes=1)).timestamp()


def failure_before_timeout(events: Events) -> Fields | None:
    """The failure that it was waiting out, if there was one."""
    notices = (text_of(event.get("message")) for event in events if event.get("type") == "error")
    if not (retries := [notice for notice in notices if notice.startswith("Reconnecting")]):
        return None
    said = f"it ran out of time after failure_before_timeout: {retries[-1]}"
    if "status 401" in said and events[-1].get("type") == "error":
        return provider_failures.by_status("codex", said, 401)
    return provider_failures.outage(f"codex's provider is busy or down: {said}")
