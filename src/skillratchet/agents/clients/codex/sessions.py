"""Parsing the events of `codex exec --json`, and Codex's session files."""

import re
import shlex
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from pathlib import Path
from urllib.parse import unquote

from pydantic.alias_generators import to_snake

from skillratchet.agents.clients import client_events
from skillratchet.agents.clients.client_events import (
    ClientToolCall,
    Event,
    Events,
    Fields,
    events_in,
    text_in,
)
from skillratchet.agents.clients.invocations import invocations
from skillratchet.agents.mcp.servers import mcp_tool_name
from skillratchet.agents.transcript import Message, Step
from skillratchet.base.json_text import dig, text_of
from skillratchet.base.model_output import object_in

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

_CALLS = ("function_call", "custom_tool_call")
_TOOL_ITEMS = ("CommandExecution", "FileChange", "McpToolCall", "WebSearch", "ImageView")
_NAMED_SKILL = re.compile(r"<skill>\n<name>.*</name>\n<path>(.*)</path>")
_DENIED = re.compile(
    r"Read-only file system|Operation not permitted|patch rejected|reject command|Rejected\("
    r"|^bwrap: ",
    re.MULTILINE,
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
        command = text_of(item.get("command"))
        if _WRAPPED.match(command):
            with suppress(ValueError, IndexError):
                command = shlex.split(command)[2]
        call.input, call.programs = {"command": command}, invocations(command, folder)[0]
    elif name == "mcp_tool_call":
        call.name = mcp_tool_name(text_of(item.get("server")), text_of(item.get("tool")))
        call.input = item.get("arguments")
        call.result = text_in(dig(item, "result", "content")) or call.result
    return call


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
        return client_events.outage(f"codex is at a usage limit: {said}", _lifts_at(said))
    known = f"{said} {code}"
    if code not in _BUSY and client_events.is_refusal(known, status):
        return {"refused": said}
    if not status and _LASTING.search(known):
        return client_events.lasting(f"codex failed: {said}")
    if not status and _TRANSIENT.search(known):
        return client_events.outage(f"codex's provider is busy or down: {said}")
    return client_events.by_status("codex", said, status)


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
    said = f"it ran out of time after retrying: {retries[-1]}"
    if "status 401" in said and events[-1].get("type") == "error":
        return client_events.by_status("codex", said, 401)
    return client_events.outage(f"codex's provider is busy or down: {said}")


@dataclass
class Session:
    """What all the threads did, in the order of time, from the session file that each has.

    Those hold what the printed events leave out: the model, subagents' work and tokens, the skills
    that the prompt named, and the calls that the sandbox denied.
    """

    steps: list[Step] = field(default_factory=list)
    invoked: list[str] = field(default_factory=list)
    """The skills that the prompt loaded, as with `$name`."""
    model: str | None = None
    models: list[str] = field(default_factory=list)
    tokens: dict[object, int] = field(default_factory=dict)
    """By response."""
    error_code: str = ""
    subagents_failures: list[Fields] = field(default_factory=list)
    waiting_since: float | None = None
    """Since when a thread has been waiting for its model."""


def session_in(sessions: Path, folder: Path, since: float | None) -> Session:
    """What the files in `sessions` tell, leaving out any lines from before the time `since`."""
    files = (path for path in sessions.rglob("*.jsonl") if path.is_file())
    threads = [events_in(path.read_text("utf-8", "replace")) for path in files]
    threads = [lines for lines in threads if lines]
    session, seen, timed = Session(), set[str](), list[tuple[str, Step]]()
    for lines in sorted(threads, key=lambda lines: text_of(lines[0].get("timestamp"))):
        by_subagent = bool(dig(lines[0], "payload", "parent_thread_id"))
        # A forked thread starts with a copy of its parent's lines.
        own = [line for line in lines if _id_of(line) not in seen]
        seen.update(filter(None, map(_id_of, own)))
        if since:
            own = [line for line in own if _time_of(line) >= since]
        _note_models_and_endings(session, own, by_subagent)
        for when, step in _steps(own, folder):
            step.by_subagent = by_subagent
            timed.append((when, step))
    session.waiting_since = min(filter(None, map(_waiting_since, threads)), default=None)
    session.steps = [step for _, step in sorted(timed, key=lambda pair: pair[0])]
    return session


def _time_of(line: Event) -> float:
    return datetime.fromisoformat(text_of(line.get("timestamp"))).timestamp()


def _id_of(line: Event) -> str:
    payload = line.get("payload")
    return text_of(dig(payload, "item", "id") or dig(payload, "call_id") or dig(payload, "id"))


def _note_models_and_endings(session: Session, lines: Events, by_subagent: bool) -> None:
    for line in lines:
        payload = line.get("payload") or {}
        if line.get("type") == "token_usage_record":
            session.tokens[payload.get("response_id")] = dig(payload, "usage", "total_tokens") or 0
        if line.get("type") in ("turn_context", "token_usage_record") and payload.get("model"):
            session.models.append(payload["model"])
            session.model = session.model if by_subagent else payload["model"]
        named = _NAMED_SKILL.match(text_in(payload.get("content")))
        if named and payload.get("role") == "user":
            session.invoked.append(Path(named[1]).parent.name)
        if payload.get("type") == "task_complete":
            code = text_of(dig(payload, "error", "codex_error_info"))
            if not by_subagent:
                session.error_code = code
            elif said := text_of(dig(payload, "error", "message")):
                session.subagents_failures.append(failure_of(said, code))


def _waiting_since(lines: Events) -> float | None:
    """A thread whose turn goes on, with no tool at work, is waiting for its model."""
    is_in_a_turn, running = False, set[object]()
    for line in lines:
        kind, call_id = text_of(dig(line, "payload", "type")), dig(line, "payload", "call_id")
        if kind in ("task_started", "task_complete", "turn_aborted"):
            is_in_a_turn, running = kind == "task_started", set()
        elif kind in _CALLS:
            running.add(call_id)
        elif kind.endswith("call_output"):
            running.discard(call_id)
    return _time_of(lines[-1]) if is_in_a_turn and not running else None


def _steps(lines: Events, folder: Path) -> list[tuple[str, Step]]:
    """A call stands for itself unless items tell what it did, as none does when it is denied."""
    steps, waiting = list[tuple[str, Step]](), dict[object, tuple[str, ClientToolCall, int]]()
    for line in lines:
        payload, when = line.get("payload") or {}, text_of(line.get("timestamp"))
        kind, call_id = text_of(payload.get("type")), payload.get("call_id")
        if kind == "item_completed" and (step := _step_of(payload.get("item") or {}, folder)):
            steps.append((when, step))
        elif kind in _CALLS:
            waiting[call_id] = (when, _call_in(payload, folder), len(steps))
        elif kind.endswith("call_output") and call_id in waiting:
            when, call, start = waiting.pop(call_id)
            items = [step for _, step in steps[start:] if isinstance(step, ClientToolCall)]
            call.result = text_in(payload.get("output"))
            for item in items:  # the model's code may pass on less than a command printed
                item.shown = call.result
            shown = any(_DENIED.search(item.result or "") for item in items)
            call.denied = call.failed = bool(_DENIED.search(call.result)) and not shown
            if call.denied or not items:
                steps.append((when, call))
    return [*steps, *((when, call) for when, call, _ in waiting.values())]


def _call_in(payload: Event, folder: Path) -> ClientToolCall:
    name, given = text_of(payload.get("name")), payload.get("input")
    arguments = object_in(text_of(payload.get("arguments")))
    if name == "exec_command":
        return call_of({"type": "command_execution", "command": arguments.get("cmd")}, folder)
    if name == "apply_patch":
        return ClientToolCall(name="file_change", input={"patch": given})
    return ClientToolCall(name=name, input=arguments if given is None else given)


def _step_of(item: Event, folder: Path) -> Step | None:
    """Tool items are put in the form that Codex prints them in."""
    kind = text_of(item.get("type"))
    if kind == "AgentMessage":
        return Message(text=text) if (text := text_in(item.get("content"))) else None
    if kind not in _TOOL_ITEMS:
        return None
    printed = {**item, "type": to_snake(kind)}
    if kind == "CommandExecution":
        printed["command"] = shlex.join(item.get("command") or [])
        folder = Path(unquote(text_of(item.get("cwd")).removeprefix("file://")) or folder)
    elif kind == "FileChange":
        changes = [{"path": path, **change} for path, change in (item.get("changes") or {}).items()]
        said = item.get("stderr") or item.get("stdout")
        printed = {"type": "file_change", "changes": changes, "result": said}
    call = call_of({**printed, "status": item.get("status")}, folder)
    call.denied |= call.failed and bool(_DENIED.search(call.result or ""))
    return call
