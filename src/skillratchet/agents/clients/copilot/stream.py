"""Parsing the events that Copilot CLI prints, and the usage in its session files."""

import re
from collections.abc import Mapping
from pathlib import Path

from skillratchet.agents.clients import client_events
from skillratchet.agents.clients.client import ClientCall
from skillratchet.agents.clients.client_events import (
    ClientToolCall,
    Event,
    Events,
    Fields,
    events_at,
    time_in,
    unique,
)
from skillratchet.agents.clients.invocations import invocations
from skillratchet.agents.interface import usage
from skillratchet.agents.mcp.servers import mcp_tool_name
from skillratchet.agents.transcript import Message, Step
from skillratchet.base.json_text import dig, text_of

_NO_REPLY = "No response was returned"
_NO_CONNECTION = re.compile(r"Failed to fetch .*(network fetch failed|\b(429|5\d\d)\b).*")
_NO_LOGIN = re.compile(r"^.*(No authentication information|Authentication (token|failed)).*", re.M)
_NO_MODEL = re.compile(r"^.*(Model .* is not available|requires? an? (explicit )?model).*", re.M)
_STATUSES = {"authentication": 401, "authorization": 403, "quota": 402, "rate_limit": 429}
"""For an error that gives only its type."""
_NOT_STARTED = ("failed", "needs-auth")


def _data(events: Events, kind: str) -> Events:
    return [event.get("data") or {} for event in events if event.get("type") == kind]


def _main(events: Events) -> Events:
    return [event for event in events if not event.get("agentId")]


def session_id(events: Events) -> str:
    return next((text_of(e.get("sessionId")) for e in events if e.get("type") == "result"), "")


def replies_in(sessions: Path, since: float) -> Events:
    """The record of each reply since that time, with its tokens and the reason why it ended."""
    lines = (line for path in sessions.glob("*/events.jsonl") for line in events_at(path))
    records = (line for line in lines if line.get("type") == "session.usage_record")
    return [record for record in records if time_in(record.get("timestamp")) >= since]


def steps_of(events: Events, folder: Path, skills: Mapping[str, str]) -> list[Step]:
    """`skills` gives the folder's name for each name that an installed skill answers to."""
    steps, calls = list[Step](), dict[object, ClientToolCall]()
    for event in events:
        kind, data = event.get("type"), event.get("data") or {}
        by_subagent = bool(event.get("agentId"))
        if kind == "assistant.message" and data.get("content"):
            steps.append(Message(text=text_of(data["content"]), by_subagent=by_subagent))
        elif kind == "tool.execution_start":
            call = calls[data.get("toolCallId")] = _call_of(data, folder, skills)
            call.by_subagent = by_subagent
            steps.append(call)
        elif kind == "tool.execution_complete" and (asked := calls.get(data.get("toolCallId"))):
            asked.result = text_of(dig(data, "result", "content") or dig(data, "error", "message"))
            asked.failed = not data.get("success")
            asked.denied = dig(data, "error", "code") == "denied"
    return steps


def _call_of(data: Event, folder: Path, skills: Mapping[str, str]) -> ClientToolCall:
    call = ClientToolCall(name=text_of(data.get("toolName")), input=data.get("arguments"))
    if data.get("mcpServerName"):
        call.name = mcp_tool_name(data["mcpServerName"], text_of(data.get("mcpToolName")))
    elif call.name == "skill":
        name = text_of(dig(call.input, "skill"))
        call.skill = skills.get(name, name)
    elif call.name == "view":
        path = folder / text_of(dig(call.input, "path"))
        call.file = None if path.is_dir() else path
    elif call.name == "bash":
        call.programs, _ = invocations(text_of(dig(call.input, "command")), folder)
    return call


def models_and_usage(events: Events, replies: Events) -> Fields:
    used = [dig(reply, "data", "usage") for reply in replies]
    counts = [dig(each, key) or 0 for each in used for key in ("inputTokens", "outputTokens")]
    own = [start.get("model") for start in _data(_main(events), "model.call_start")]
    return {
        "model": own[-1] if own else None,
        "models": unique([*own, *(dig(each, "model") for each in used)]) or None,
        **usage(tokens=sum(counts) or None),
    }


def failed_servers(events: Events) -> list[str]:
    lists = (data.get("servers") or [] for data in _data(events, "session.mcp_servers_loaded"))
    servers = (server for listed in lists for server in listed)
    return [text_of(server.get("name")) for server in servers if server["status"] in _NOT_STARTED]


def startup_failure(stderr: str) -> Fields | None:
    if found := _NO_CONNECTION.search(stderr):  # it then blames the login too
        return client_events.provider_failure("copilot", found[0], None)
    if found := _NO_LOGIN.search(stderr):
        return client_events.rejected_key("copilot", f": {found[0]}")
    if found := _NO_MODEL.search(stderr):
        return client_events.lasting(f"copilot cannot use the model: {found[0]}")
    return None


def said_nothing(events: Events) -> bool:
    errors = _data(_main(events), "session.error")
    return bool(errors) and text_of(errors[-1].get("message")).startswith(_NO_REPLY)


def ending_of(events: Events, replies: Events) -> Fields | None:
    main = _main(events)
    if (errors := _data(main, "session.error")) and not said_nothing(events):
        return _failure(errors[-1], main)
    if not session_id(events):
        return None
    messages = _data(main, "assistant.message")
    last = messages[-1] if messages else {}
    used = (dig(reply, "data", "usage") for reply in replies)
    own = next((each for each in used if dig(each, "apiCallId") == last.get("apiCallId")), None)
    if dig(own, "contentFilterTriggered"):
        return {"refused": "The provider's filter blocked the reply."}
    return {"text": text_of(last.get("content")), "truncated": dig(own, "finishReason") == "length"}


def _failure(error: Event, thread: Events) -> Fields:
    """The error is reworded for people, so the provider's own words are added to it."""
    said = text_of(error.get("message"))
    status = error.get("statusCode") or _STATUSES.get(text_of(error.get("errorType")))
    if request := _failed_request(thread):
        words, status = text_of(request.get("errorMessage")), status or request.get("statusCode")
        said = said if words.strip('"') in said else f"{said} {words}"
    elif not status and not client_events.is_refusal(said, None):
        return {"error": f"copilot failed: {said}"}
    return client_events.provider_failure("copilot", said, status)


def _failed_request(thread: Events) -> Event | None:
    """The failure of the thread's last request, if that failed."""
    for event in reversed(thread):
        if event.get("type") == "model.call_failure":
            return event.get("data")
        if event.get("type") == "model.call_start":
            break
    return None


def _threads(events: Events) -> dict[str | None, Events]:
    """The events of each subagent, and under None those of the main thread."""
    threads: dict[str | None, Events] = {}
    for event in events:
        threads.setdefault(event.get("agentId"), []).append(event)
    return threads


def subagents_failure(events: Events) -> Fields | None:
    """The provider's fault that ended a subagent. The main thread goes on regardless."""
    requests = (_failed_request(thread) for agent, thread in _threads(events).items() if agent)
    return client_events.gravest(
        client_events.provider_failure(
            "copilot", text_of(r.get("errorMessage")), r.get("statusCode")
        )
        for r in requests
        if r
    )


def failure_before_timeout(call: ClientCall, events: Events) -> Fields | None:
    """The outage, if it ran out of time after a retry or because its provider went silent."""
    if failures := _data(events, "model.call_failure"):
        return client_events.out_of_time_after("copilot", text_of(failures[-1].get("errorMessage")))
    waiting = [
        time_in(thread[-1].get("timestamp"))
        for thread in _threads(events).values()
        if len(_data(thread, "model.call_start")) > len(_data(thread, "model.call_finished"))
    ]
    replies = (e for e in events if re.match(r"assistant\.(message|reas|tool)", e.get("type", "")))
    was_answered = bool(call.previous) or any(replies)
    return client_events.silence(
        "copilot", call.task.timeout_s, was_answered, min(waiting, default=None)
    )
