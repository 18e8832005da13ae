"""Reading OpenCode's database of sessions.

It holds what the printed events leave out: the model, and subagents' work, tokens and errors.
"""

import json
import re
import sqlite3
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path

from skillratchet.agents.clients import client_events
from skillratchet.agents.clients.client import ClientCall
from skillratchet.agents.clients.client_events import ClientToolCall, Event, Events, Fields, unique
from skillratchet.agents.clients.invocations import invocations
from skillratchet.agents.interface import usage
from skillratchet.agents.transcript import Message, Step
from skillratchet.base.json_text import dig, text_of

_MESSAGES = """
SELECT message.id, message.data, message.session_id, session.parent_id, message.time_updated
FROM message JOIN session ON session.id = message.session_id
WHERE message.time_created >= ? ORDER BY message.time_created, message.id
"""
_PARTS = "SELECT message_id, data, time_updated FROM part ORDER BY id"
_DENIED = re.compile("The user (rejected permission|has specified a rule)")
_FAILED_REQUEST = re.compile(r'message="stream error" .* error\.error\S*?=(.*)')
_BROKEN_OFF = ("unknown", "other", "error")


@dataclass(kw_only=True)
class Reply:
    """One reply of a model, with the tool calls that it made."""

    info: Event
    parts: Events = field(default_factory=list)
    subagent: str | None = None
    """The id of its session, unless that is the main one."""
    changed_at: float = 0


def replies_in(database: Path, since: float) -> list[Reply]:
    if not database.is_file():
        return []
    try:
        with closing(sqlite3.connect(database)) as connection:
            messages = connection.execute(_MESSAGES, [1000 * since]).fetchall()
            parts = connection.execute(_PARTS).fetchall()
    except sqlite3.Error:  # it was stopped before it had made its tables
        return []
    replies = {
        key: Reply(info=json.loads(data), subagent=parent and session, changed_at=changed / 1000)
        for key, data, session, parent, changed in messages
    }
    for key, data, changed in parts:
        if reply := replies.get(key):
            reply.parts.append(json.loads(data))
            reply.changed_at = max(reply.changed_at, changed / 1000)
    return [reply for reply in replies.values() if reply.info.get("role") == "assistant"]


def steps_of(replies: Sequence[Reply], call: ClientCall) -> list[Step]:
    steps = list[Step]()
    for reply in (reply for reply in replies if not reply.info.get("summary")):
        for part in reply.parts:
            if part.get("type") == "text" and part.get("text"):
                steps.append(Message(text=text_of(part["text"]), by_subagent=bool(reply.subagent)))
            elif part.get("type") == "tool":
                steps.append(step := _call_of(part, call))
                step.by_subagent = bool(reply.subagent)
    return steps


def _call_of(part: Event, call: ClientCall) -> ClientToolCall:
    name, state = text_of(part.get("tool")), part.get("state") or {}
    step = ClientToolCall(
        name=client_events.common_tool_name(name, call.task.servers),
        input=state.get("input"),
        result=text_of(state.get("output") or state.get("error")),
        failed=state.get("status") == "error" or name == "invalid",
        denied=bool(_DENIED.match(text_of(state.get("error")))),
    )
    if name == "skill":
        asked = text_of(dig(step.input, "name"))
        step.skill = call.skills[asked].name if asked in call.skills else asked
    elif name == "read":
        path = call.folder / text_of(dig(step.input, "filePath"))
        step.file = None if path.is_dir() else path
    elif name == "bash":
        here = call.folder / text_of(dig(step.input, "workdir"))
        step.programs, _ = invocations(text_of(dig(step.input, "command")), here)
    return step


def models_and_usage(replies: Sequence[Reply]) -> Fields:
    ends = [part for reply in replies for part in reply.parts if part.get("type") == "step-finish"]
    kinds = (["input"], ["output"], ["reasoning"], ["cache", "read"], ["cache", "write"])
    tokens = sum(dig(end, "tokens", *kind) or 0 for end in ends for kind in kinds)
    own = [reply for reply in replies if not reply.subagent]
    return {
        "model": _model_of(own[-1]) if own else None,
        "models": unique(map(_model_of, replies)) or None,
        # It gives a cost of 0 for a model whose price it does not know.
        **usage(tokens=tokens or None, cost=sum(end.get("cost") or 0 for end in ends) or None),
    }


def _model_of(reply: Reply) -> str:
    return f"{reply.info.get('providerID')}/{reply.info.get('modelID')}"


def ending_of(replies: Sequence[Reply], events: Events) -> Fields | None:
    own = [reply for reply in replies if not reply.subagent]
    if own and (ending := _ending_of(own[-1])):
        return ending
    errors = [event["error"] for event in events if event.get("type") == "error"]
    return _failure(errors[-1]) if errors else None


def _ending_of(reply: Reply) -> Fields | None:
    finish = reply.info.get("finish")
    if finish == "content-filter":
        return {"refused": "The provider's filter blocked the reply."}
    if error := reply.info.get("error"):
        return _failure(error)
    if finish in _BROKEN_OFF:
        return client_events.provider_failure("opencode", "its reply broke off", None)
    if finish is None:
        return None
    texts = (text_of(part.get("text")) for part in reply.parts if part.get("type") == "text")
    return {"text": "\n".join(texts), "truncated": finish == "length"}


def _failure(error: Event) -> Fields:
    kind, status = error.get("name"), dig(error, "data", "statusCode")
    said = text_of(dig(error, "data", "message") or kind)
    if kind in ("ContextOverflowError", "ContentFilterError"):
        return {"refused": said}
    if kind == "ProviderAuthError":
        return client_events.rejected_key("opencode", f": {said}")
    if kind == "MessageAbortedError" or _DENIED.match(said) or dig(error, "data", "ref"):
        return {"error": f"opencode failed: {said}"}
    body = text_of(dig(error, "data", "responseBody"))
    return client_events.provider_failure("opencode", f"{said} {body}".strip(), status)


def subagents_failure(replies: Sequence[Reply]) -> Fields | None:
    """The provider's fault that ended a subagent. The main thread goes on regardless."""
    last = {reply.subagent: reply for reply in replies if reply.subagent}
    return client_events.gravest(filter(None, map(_ending_of, last.values())))


def failure_before_timeout(call: ClientCall, replies: Sequence[Reply], log: str) -> Fields | None:
    """The outage, if it ran out of time after a retry or because its provider went silent."""
    if failures := _FAILED_REQUEST.findall(log):
        return client_events.out_of_time_after("opencode", failures[-1].strip('"'))
    if any(reply.info.get("finish") in _BROKEN_OFF for reply in replies):
        return client_events.out_of_time_after("opencode", "a reply broke off")
    was_answered = bool(call.previous or steps_of(replies, call))
    waiting = min((reply.changed_at for reply in replies if _is_waiting(reply)), default=None)
    return client_events.silence("opencode", call.task.timeout_s, was_answered, waiting)


def _is_waiting(reply: Reply) -> bool:
    """Whether it is unfinished, with no tool at work."""
    states = [dig(part, "state", "status") for part in reply.parts]
    return not dig(reply.info, "time", "completed") and "running" not in states
