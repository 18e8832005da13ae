"""Parsing the events of `claude -p --output-format stream-json`, and its debug log.

The log holds what the events leave out: when each request was sent and began to be answered, also
in a skill that runs forked, and the model that the session started with.
"""

import re
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from pathlib import Path

from skillratchet.agents.clients import client_events
from skillratchet.agents.clients.client import ClientCall
from skillratchet.agents.clients.client_events import (
    ClientToolCall,
    Event,
    Events,
    Fields,
    text_in,
    unique,
)
from skillratchet.agents.clients.invocations import invocations
from skillratchet.agents.interface import usage
from skillratchet.agents.transcript import Message, Step
from skillratchet.base.json_text import dig, text_of

_DETAILS = re.compile(r"error type (\w+)(?:, HTTP (\d{3}))?")
_PREFIX = "Agent terminated early due to an API error: "
_STATUS = re.compile(r"API Error: (?:Repeated |Request rejected \()?(\d{3})\b")
# Of a forked skill it gives only the message that a user would see.
_KINDS = {
    "authentication_failed": r"Invalid API key|Not logged in|Failed to authenticate|/login",
    "billing_error": r"Credit balance is too low",
    "model_not_found": r"issue with the selected model",
    "rate_limit": r"You(.ve| have) (hit|reached) your|You.re out of|limiting requests|\(429\)",
    "invalid_request": r"safeguards|Usage Policy|output token maximum|context window",
    "server_error": r"Request timed out|^API Error: ",
}

_SENT, _STARTED, _FAILED = "[API:timing] dispatching", "[API:timing] first byte", "API error ("
_MARK = re.compile(
    rf"^(\S+Z) \[\w+\] ({'|'.join(map(re.escape, (_SENT, _STARTED, _FAILED)))})", re.MULTILINE
)
_STALLED = re.compile(r"^\S+Z \[ERROR\] Streaming idle timeout", re.MULTILINE)
_MODEL = re.compile(r"^\S+Z \[DEBUG\] \[auto-mode\] .* model=(\S+)", re.MULTILINE)

_OUT_OF_ROOM = ("error_max_turns", "error_max_budget_usd")
_NO_MODEL = "<synthetic>"
_TOKENS = ("inputTokens", "outputTokens", "cacheReadInputTokens", "cacheCreationInputTokens")
_SPENDING_LIMIT = re.compile(r"regain access on (\d{4}-\d\d-\d\d at \d\d:\d\d) UTC")
_LASTING = {
    "billing_error": "claude's account cannot pay",
    "model_not_found": "claude cannot use the model",
}
_NOT_STARTED = ("failed", "needs-auth")
_PROVIDER_FAULTS = (*_LASTING, "authentication_failed", "server_error", "rate_limit")
BLOCKED_COMMAND = "Shell command permission check failed"
"""How a skill fails to load when a command in its own text is not allowed."""
_BLOCKED_BY_A_HOOK = "PreToolUse:"
"""It is listed as a denial, but is the plug-in at work, and no permission would change it."""


def result_of(events: Events) -> Event | None:
    """A subagent that ends late adds a turn, and with it a later result."""
    return next((e for e in reversed(events) if e.get("type", "result") == "result"), None)


def without_earlier_usage(events: Events, earlier: Events) -> Events:
    """A resumed session's result counts the turns before it too. This one counts its own."""
    result, before = result_of(events), result_of(earlier)
    if not result or not before:
        return events
    by_model = {}
    for model, used in (result.get("modelUsage") or {}).items():
        counts = {
            k: (dig(used, k) or 0) - (dig(before, "modelUsage", model, k) or 0) for k in _TOKENS
        }
        if any(counts.values()):
            by_model[model] = counts
    own = {**result, "modelUsage": by_model}
    if result.get("total_cost_usd"):
        own["total_cost_usd"] -= before.get("total_cost_usd") or 0
    return [own if event is result else event for event in events]


def steps_of(events: Events, folder: Path, skills: Mapping[str, str]) -> list[Step]:
    """`skills` gives the folder's name for each name that an installed skill answers to."""
    steps, calls = list[Step](), dict[object, ClientToolCall]()
    for event, block in _blocks(events):
        by_subagent, kind = bool(event.get("parent_tool_use_id")), block.get("type")
        if kind == "text" and _is_from_a_model(event):
            steps.append(Message(text=text_of(block.get("text")), by_subagent=by_subagent))
        elif kind == "tool_use":
            name = text_of(block.get("name"))
            call = ClientToolCall(name=name, input=block.get("input"), by_subagent=by_subagent)
            steps.append(call)
            calls[block.get("id", len(steps))] = call
        elif kind == "tool_result" and (asked := calls.get(block.get("tool_use_id"))):
            asked.result, asked.failed = text_in(block.get("content")), bool(block.get("is_error"))
            asked.denied = asked.failed and BLOCKED_COMMAND in asked.result
    listed = [denial for event in events for denial in event.get("permission_denials") or []]
    for denial in (*listed, *_system(events, "permission_denied")):
        if denied := calls.get(denial.get("tool_use_id")):
            denied.denied = not (denied.result or "").startswith(_BLOCKED_BY_A_HOOK)
    here = folder
    for call in calls.values():
        here = _interpret(call, here, skills)
    return steps


def _interpret(call: ClientToolCall, here: Path, skills: Mapping[str, str]) -> Path:
    """Notes what the call loads or runs. Gives the shell's folder, which lasts between calls."""
    if call.name == "Skill":
        name = text_of(dig(call.input, "skill")).strip().removeprefix("/")
        call.skill = skills.get(name, name)
    elif call.name == "Read":
        call.file = here / text_of(dig(call.input, "file_path"))
    elif call.name == "Bash":
        call.programs, after = invocations(text_of(dig(call.input, "command")), here)
        return here if call.denied or call.by_subagent else after
    return here


def _blocks(events: Events) -> Iterator[tuple[Event, Event]]:
    for event in events:
        content = dig(event, "message", "content")
        if isinstance(content, list):
            yield from ((event, block) for block in content if isinstance(block, dict))


def _is_from_a_model(event: Event) -> bool:
    return event.get("type") == "assistant" and dig(event, "message", "model") != _NO_MODEL


def _system(events: Events, subtype: str) -> Events:
    return [event for event in events if event.get("subtype") == subtype]


def models_and_usage(events: Events, log: str) -> Fields:
    result = result_of(events) or {}
    spending = result.get("modelUsage") or {}
    replies = [event.get("message") or {} for event in events if _is_from_a_model(event)]
    counts = [dig(used, key) for used in spending.values() for key in _TOKENS]
    if not any(counts):
        # A run that was cut short has only its replies to go by. Each block repeats its reply's.
        parts = [result] if result else list({reply.get("id"): reply for reply in replies}.values())
        usages = (part.get("usage") or {} for part in parts)
        counts = [n for used in usages for key, n in used.items() if key.endswith("_tokens")]
    models = unique([*(reply.get("model") for reply in replies), *spending])
    return {
        "model": _main_model(events, log) or (models[0] if len(models) == 1 else None),
        "models": models or None,
        **usage(tokens=sum(filter(None, counts)) or None, cost=result.get("total_cost_usd")),
    }


def _main_model(events: Events, log: str) -> str | None:
    """The session's own, unless another answered in place of the one that was asked for.

    A skill that the prompt names may ask for a model, and the events then name only that one.
    """
    asked = next((text_of(event.get("model")) for event in _system(events, "init")), "")
    logged = _MODEL.search(log)
    own = logged[1] if logged and not _is_same_model(logged[1], asked) else asked
    return _substitute(events, asked) or own or None


def _substitute(events: Events, asked: str) -> str | None:
    """A model that took the task over. Subagents and helpers come and go."""
    main = [event for event in events if not event.get("parent_tool_use_id")]
    answered = unique(dig(event, "message", "model") for event in main if _is_from_a_model(event))
    for switch in reversed(main):
        fallback = text_of(switch.get("fallback_model"))
        if fallback and any(_is_same_model(fallback, model) for model in answered):
            return fallback
    return answered[0] if answered and not _is_same_model(asked, answered[0]) else None


def _is_same_model(one: str, other: str) -> bool:
    """A name may gain a date, a region or a context size on its way to the provider and back."""
    one, other = (name.partition("[")[0] for name in (one, other))
    return one in other or other in one


def setup_failure(events: Events) -> Fields | None:
    """It works on without an MCP server or a plug-in, and says so only in its first event."""
    for start in _system(events, "init")[:1]:
        faults = [
            f"the MCP server {dig(server, 'name')} ({status})"
            for server in start.get("mcp_servers") or []
            if (status := dig(server, "status")) in _NOT_STARTED
        ]
        for key, part in (("mcp_server_errors", "an MCP server"), ("plugin_errors", "a plug-in")):
            faults += [f"{part} ({dig(error, 'message')})" for error in start.get(key) or []]
        if faults:
            return client_events.broken_setup(f"claude could not start {', '.join(faults)}")
    return None


def ending_of(events: Events) -> Fields | None:
    if (result := result_of(events)) is None:
        return None
    subtype, said = result.get("subtype", "success"), text_of(result.get("result"))
    if subtype in _OUT_OF_ROOM:
        return {"timed_out": True}
    if subtype != "success":
        return {"error": f"claude reported {subtype}: {said or text_of(result.get('errors'))}"}
    if result.get("api_error") == "max_output_tokens":
        main = (e for e in events if _is_from_a_model(e) and not e.get("parent_tool_use_id"))
        texts = unique(text_in(dig(event, "message", "content")) for event in main)
        return {"text": texts[-1] if texts else "", "truncated": True}
    if result.get("is_error"):
        kind = next((e.get("error") for e in events[::-1] if e.get("type") == "assistant"), None)
        if result.get("stop_reason") == "refusal":
            return {"refused": said}
        return _failure(events, said, kind, result.get("api_error_status"))
    return {"text": said, "truncated": result.get("stop_reason") == "max_tokens"}


def _failure(events: Events, said: str, kind: str | None, status: int | None) -> Fields:
    """`kind` is Claude Code's own name for it."""
    at_a_limit = f"claude is at a usage limit: {said}"
    if limit := _SPENDING_LIMIT.search(said):
        lifts = datetime.strptime(limit[1], "%Y-%m-%d at %H:%M").replace(tzinfo=UTC)
        return client_events.outage(at_a_limit, lifts.timestamp())
    limits = [event["rate_limit_info"] for event in events if "rate_limit_info" in event]
    rejected = [each for each in limits if dig(each, "status") == "rejected"]
    if kind == "rate_limit" and rejected:
        return client_events.outage(at_a_limit, rejected[-1].get("resetsAt"))
    if kind == "authentication_failed" and not client_events.is_down(status):
        return client_events.rejected_key("claude", f": {said}")
    if kind in _LASTING and not client_events.is_down(status):
        return client_events.lasting(f"{_LASTING[kind]}: {said}")
    if not status and kind in ("server_error", "rate_limit"):
        return client_events.outage(f"claude's provider is busy or down: {said}")
    if client_events.is_refusal(said, status):
        return {"refused": said}
    return client_events.by_status("claude", said, status)


def failure_before_timeout(events: Events) -> Fields | None:
    """The failure that it was waiting out, if there was one."""
    retries = [e for e in events if e.get("subtype") == "api_retry" or e.get("subagent_retry")]
    if not retries:
        return None
    retry = retries[-1].get("subagent_retry") or retries[-1]
    cause = text_of(retry.get("error") or retry.get("error_category"))
    said = f"it ran out of time after retrying ({cause})"
    if (status := retry.get("error_status")) == 401 and retries[-1] is events[-1]:
        return client_events.by_status("claude", said, status)
    return client_events.outage(f"claude's provider is busy or down: {said}")


def silence(call: ClientCall, events: Events, log: str) -> Fields | None:
    """The outage, if it ran out of time because its provider went silent."""
    if _STALLED.search(log):
        return client_events.outage("claude ran out of time after its provider broke off a reply")
    marks = _MARK.findall(log)
    has_started = any(mark == _STARTED for _, mark in marks)
    was_answered = bool(call.previous) or has_started or any(map(_is_from_a_model, events))
    return client_events.silence("claude", call.task.timeout_s, was_answered, _waiting_since(marks))


def _waiting_since(marks: list[tuple[str, str]]) -> float | None:
    """None if every request's reply has begun. Subagents may have several open at once."""
    unanswered = sum(1 if mark == _SENT else -1 for _, mark in marks)
    if not marks or (unanswered <= 0 and marks[-1][1] != _FAILED):
        return None
    answered = max((n for n, (_, mark) in enumerate(marks) if mark == _STARTED), default=-1)
    when, _ = marks[min(answered + 1, len(marks) - 1)]
    return datetime.fromisoformat(when).timestamp()


def subagents_failure(events: Events) -> Fields | None:
    """The provider's fault that ended a subagent or a fork. The main thread goes on regardless.

    Only the client's own notice of a failure counts, and never what a tool or a model said.
    """
    subagents = {e.get("task_id") for e in events if e.get("task_type") == "local_agent"}
    failures = []
    for notice in _system(events, "task_notification"):
        if notice.get("status") != "failed" or notice.get("task_id") not in subagents:
            continue
        if details := _DETAILS.match(text_of(dig(notice, "failure", "details"))):
            said = text_of(dig(notice, "failure", "message"))
            kind: str | None = details[1]
            status = int(details[2]) if details[2] else None
        else:
            said = _forks_result(events, notice) or text_of(notice.get("summary"))
            said = said.removeprefix(_PREFIX)
            kind = next((kind for kind, words in _KINDS.items() if re.search(words, said)), None)
            status = int(found[1]) if (found := _STATUS.match(said)) else None
        if status or kind in _PROVIDER_FAULTS:
            failures.append(_failure(events, said, kind, status))
    return client_events.gravest(failures)


def _forks_result(events: Events, notice: Event) -> str:
    """A fork that the prompt itself started gives the whole call's result."""
    if not notice.get("tool_use_id"):
        return next((text_of(e.get("result")) for e in events if "local_command" in e), "")
    results = (event.get("tool_use_result") for event in events)
    own = (result for result in results if dig(result, "agentId") == notice["task_id"])
    return text_of(dig(next(own, None), "result"))
