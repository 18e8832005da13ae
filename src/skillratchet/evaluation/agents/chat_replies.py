"""What a chat endpoint's HTTP reply means: an answer, a refusal, an outage or another error."""

import email.utils
import json
import re
import time
from collections.abc import Mapping
from typing import Any

from skillratchet.contracts.errors import clip
from skillratchet.contracts.evaluation import EndpointAgent
from skillratchet.evaluation.agents.chat_usage import spent_by
from skillratchet.evaluation.agents.interface import AgentOutput, usage
from skillratchet.evaluation.redaction import without_secrets
from skillratchet.importers.interface import dig, text_of

_BUSY = (408, 425, 429)
_NOT_IMPLEMENTED = (501, 505)
_TOO_LONG = re.compile(
    r"context[ _](?:length|size|window)|(?:prompt|input) is too long|request too large"
    r"|string_above_max_length|exceeds the maximum number of tokens",
    re.IGNORECASE,
)
_FILTERED = re.compile(
    r"content[ _](?:filter|policy|management policy)|invalid_prompt|\bflagged\b", re.IGNORECASE
)
_NO_CREDIT = "insufficient_quota"


def read_reply(
    agent: EndpointAgent, status: int, headers: Mapping[str, str], body: str
) -> AgentOutput:
    document = _parsed(body)
    spent = spent_by(agent, dig(document, "usage"))
    if status >= 300:
        return AgentOutput(**_failure(status, body), **spent, retry_after_s=_stated_wait_s(headers))
    choices = dig(document, "choices")
    choice = choices[0] if isinstance(choices, list) and choices else None
    # A gateway that has already sent its 200 puts the provider's status into the body.
    if error := dig(document, "error") or dig(choice, "error"):
        code = dig(error, "code")
        status = code if isinstance(code, int) else status
        return AgentOutput(**_failure(status, text_of({"error": error})), **spent)
    garbled = f"the reply is not a chat completion: {_shown(body)!r}"
    answer = _answer(choice) or {"error": garbled, "crashed": False}
    return AgentOutput(model=text_of(dig(document, "model")) or None, **answer, **spent)


def usage_in(body: str) -> object:
    return dig(_parsed(body), "usage")


def wants_max_completion_tokens(status: int, body: str) -> bool:
    """Whether this is a reasoning model's refusal of `max_tokens`."""
    complaint = _complaint(body)
    return status == 400 and "max_completion_tokens" in complaint and "support" in complaint


def _answer(choice: object) -> dict[str, Any] | None:
    reason, text = dig(choice, "finish_reason"), _text(dig(choice, "message"))
    if reason == "error":
        return {
            "error": "the provider broke off its reply (finish_reason: error)",
            "crashed": False,
        }
    if reason == "content_filter":
        return {"text": text or "", "refused": "content_filter: the provider withheld the reply"}
    if reason == "length" and not (text or "").strip():
        error = (
            "the reply reached its limit on tokens before any answer. Raise `max_tokens` or "
            "`max_completion_tokens`, which a model's reasoning uses up too"
        )
        return {"error": error, "retry": False, "crashed": True, "truncated": True}
    return None if text is None else {"text": text, "truncated": reason == "length"}


def _text(message: object) -> str | None:
    """None if it is no message. Of a list of parts, those that hold reasoning are left out."""
    if not isinstance(message, dict) or "content" not in message:
        return None
    content = message["content"] or message.get("refusal") or ""
    if not isinstance(content, list):
        return content if isinstance(content, str) else None
    parts = (
        part if isinstance(part, str) else dig(part, "text") or dig(part, "refusal")
        for part in content
        if dig(part, "type") not in ("thinking", "reasoning")
    )
    return "".join(part for part in parts if isinstance(part, str))


def _failure(status: int, body: str) -> dict[str, Any]:
    cause, complaint = f"HTTP {status}: {_shown(body)}", _complaint(body)
    if _NO_CREDIT in complaint:
        return {"error": cause, "retry": False}
    # A 429 says so when one request is larger than a whole minute's allowance.
    if status == 413 or (status in (400, 422, 429) and _TOO_LONG.search(complaint)):
        return {"refused": f"context_length_exceeded: {cause}"}
    if status in (400, 403, 422) and _FILTERED.search(complaint):
        return {"refused": f"content_filter: {cause}"}
    is_outage = status in _BUSY or (status >= 500 and status not in _NOT_IMPLEMENTED)
    retry = is_outage or status in (200, 409)
    # A provider may turn down what the model wrote, such as JSON that is not valid.
    return {"error": cause, "outage": is_outage, "retry": retry, "crashed": status in (400, 422)}


def _complaint(body: str) -> str:
    """An error's own words. The rest of its body may quote the request, and so say anything."""
    document = _parsed(body)
    document = document[0] if isinstance(document, list) and document else document
    error = dig(document, "error") or document or body
    if not isinstance(error, dict):
        return str(error)
    return " ".join(text_of(error.get(name)) for name in ("code", "type", "message"))


def _stated_wait_s(headers: Mapping[str, str]) -> float | None:
    """`Retry-After` holds seconds or a date."""
    for name, per_second in (("retry-after-ms", 1000), ("retry-after", 1)):
        try:
            return float(usage(wait=float(headers[name]))["wait"] / per_second)
        except (KeyError, ValueError):
            continue
    try:
        date = email.utils.parsedate_to_datetime(headers.get("retry-after", ""))
    except ValueError:
        return None
    return max(0.0, date.timestamp() - time.time())


def _parsed(body: str) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        return None


def _shown(body: str) -> str:
    """Secrets go first, because half of one is no longer recognised."""
    return clip(" ".join(without_secrets(body).split()), 300)
