"""Gemini CLI's requests to its provider, and how its turn ended.

Its events leave out each request's status and the reason why a reply ended. Its local telemetry has
those, for subagents and helpers too.
"""

import re
from collections.abc import Sequence
from itertools import takewhile

from skillratchet.agents.clients import client_events
from skillratchet.agents.clients.client import ClientCall
from skillratchet.agents.clients.client_events import Event, Events, Fields, time_in, unique
from skillratchet.agents.interface import usage
from skillratchet.agents.transcript import Message, Step
from skillratchet.base.json_text import dig, text_of
from skillratchet.base.model_output import json_in

_SENT, _ANSWERED, _FAILED = (f"gemini_cli.api_{end}" for end in ("request", "response", "error"))
_RECORD = re.compile(r"^\{$.*?^\}$", re.MULTILINE | re.DOTALL)
_BLOCKED = re.compile(r"\bblocked\b|exceeds the maximum number of tokens")
_SAID_NOTHING = re.compile("returned an empty response|returned reasoning thoughts")


def records_in(telemetry: str) -> Events:
    """Each request, reply and failure, in order."""
    texts = (text for text in _RECORD.findall(telemetry) if '"gemini_cli.api_' in text)
    records = (dig(json_in(text), "attributes") for text in texts)
    return [each for each in records if dig(each, "event.name") in (_SENT, _ANSWERED, _FAILED)]


def start_of(events: Events) -> Event:
    return next((event for event in events if event.get("type") == "init"), {})


def _result_of(events: Events) -> Event:
    return next((event for event in events if event.get("type") == "result"), {})


def _of_kind(records: Events, kind: str) -> Events:
    return [record for record in records if record["event.name"] == kind]


def _main(records: Events) -> Events:
    return [record for record in records if record.get("role") == "main"]


def models_and_usage(events: Events, records: Events) -> Fields:
    replies, asked = _of_kind(records, _ANSWERED), text_of(start_of(events).get("model"))
    counted = sum(reply.get("total_token_count") or 0 for reply in replies)
    own = [reply.get("model") for reply in _main(replies)]
    return {
        # With `auto` it chooses a model for each prompt, which is no change of the agent.
        "model": own[-1] if own and not asked.startswith("auto") else asked or None,
        "models": unique(reply.get("model") for reply in replies) or None,
        **usage(tokens=dig(_result_of(events), "stats", "total_tokens") or counted or None),
    }


def ending_of(events: Events, records: Events, steps: Sequence[Step]) -> Fields | None:
    if not (result := _result_of(events)):
        return None
    last = next(reversed(_main(records)), {})
    if said := text_of(dig(result, "error", "message")):
        if dig(result, "error", "type") == "FatalTurnLimitedError":
            return {"timed_out": True}
        if said.startswith("[API Error") and last.get("event.name") != _ANSWERED:
            return _failure(said, last.get("status_code"))
        return {"error": f"gemini failed: {said}"}
    if not last and not dig(result, "stats", "models"):
        return {
            "refused": "Gemini CLI sent no request, as when a prompt is too long for the model."
        }
    reasons = last.get("finish_reasons") or []
    if "content_filter" in reasons:
        return {"refused": "The provider's filter blocked the reply."}
    notices = [text_of(event.get("message")) for event in events if event.get("type") == "error"]
    notice = notices[-1] if notices else ""
    if notice.startswith("Loop detected"):
        return {"timed_out": True}
    if result.get("status") != "error":
        return {"text": _last_message(events, steps), "truncated": "length" in reasons}
    if "length" in reasons or _SAID_NOTHING.search(notice):
        return {"text": "", "truncated": "length" in reasons}
    if "error" in reasons:  # the model wrote a call that could not be parsed
        return {"error": f"gemini failed: {notice}"}
    return _failure(notice, None)


def _last_message(events: Events, steps: Sequence[Step]) -> str:
    own = [step for step in steps if not step.by_subagent]
    if own and isinstance(own[-1], Message):
        return own[-1].text
    later = takewhile(lambda event: event.get("type") != "tool_result", reversed(events))
    pieces = [text_of(event.get("content")) for event in later if event.get("role") == "assistant"]
    return "".join(reversed(pieces))


def _failure(said: str, status: object) -> Fields:
    status = status if isinstance(status, int) else None
    if status in (None, 400) and _BLOCKED.search(said):
        return {"refused": said}
    return client_events.provider_failure("gemini", said, status)


def _latest_by_prompt(records: Events) -> Events:
    return list({record.get("prompt_id"): record for record in records}.values())


def subagents_failure(records: Events) -> Fields | None:
    """The provider's fault that ended a subagent. The main thread goes on regardless."""
    latest = _latest_by_prompt([record for record in records if record.get("role") == "subagent"])
    failures = _of_kind(latest, _FAILED)
    return client_events.gravest(_failure(_words_of(f), f.get("status_code")) for f in failures)


def _words_of(failure: Event) -> str:
    return text_of(failure.get("error.message") or failure.get("error"))


def failure_before_timeout(call: ClientCall, events: Events, records: Events) -> Fields | None:
    """The outage, if it ran out of time after a retry or because its provider went silent."""
    if failures := _of_kind(records, _FAILED):
        return client_events.out_of_time_after("gemini", _words_of(failures[-1]))
    replies = [e for e in events if e.get("role") == "assistant" or e.get("type") == "tool_use"]
    was_answered = bool(call.previous or replies)
    sent = [time_in(r.get("event.timestamp")) for r in _of_kind(_latest_by_prompt(records), _SENT)]
    heard = time_in(replies[-1].get("timestamp")) if replies else 0
    waiting_since = max(min(sent), heard) if sent else None
    return client_events.silence("gemini", call.task.timeout_s, was_answered, waiting_since)
