"""Parsing of Codex's session files, of which each thread has one.

They hold what its printed events leave out: the model, subagents' work and tokens, the skills that
the prompt named, and the calls that its sandbox denied.
"""

import re
import shlex
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path
from urllib.parse import unquote

from pydantic.alias_generators import to_snake

from skillratchet.agents.clients.codex.stream import call_of, failure_of
from skillratchet.agents.clients.events import (
    ClientToolCall,
    Event,
    Events,
    Fields,
    events_in,
    text_in,
    unique,
)
from skillratchet.agents.interface import usage
from skillratchet.agents.transcript import Message, Step
from skillratchet.base.json_text import dig, text_of
from skillratchet.base.model_output import object_in

_CALLS = ("function_call", "custom_tool_call")
_TOOL_ITEMS = ("CommandExecution", "FileChange", "McpToolCall", "WebSearch", "ImageView")
_NAMED_SKILL = re.compile(r"<skill>\n<name>.*</name>\n<path>(.*)</path>")
_DENIED = re.compile(
    r"Read-only file system|Operation not permitted|patch rejected|reject command|Rejected\("
    r"|^bwrap: ",
    re.MULTILINE,
)


@dataclass
class Session:
    """What all the threads did, in the order of time."""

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

    @property
    def models_and_usage(self) -> Fields:
        used = usage(tokens=sum(self.tokens.values()) or None)
        return {"model": self.model, "models": unique(self.models) or None, **used}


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
