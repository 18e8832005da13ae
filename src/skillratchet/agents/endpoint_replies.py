"""Parsing of a chat endpoint's reply: its answer, refusal or outage, and its tokens and cost."""

import email.utils
import json
import re
import time
from collections.abc import Mapping
from typing import Any, NamedTuple

from skillratchet.agents.interface import AgentOutput, usage
from skillratchet.base.json_text import dig, text_of
from skillratchet.base.phrases import clip
from skillratchet.contracts.evaluation import EndpointAgent
from skillratchet.skill.redaction import without_secrets

_CACHED = (
    ("prompt_tokens_details", "cached_tokens"),
    ("prompt_cache_hit_tokens",),
    ("cache_read_input_tokens",),
)
_REASONING = (("completion_tokens_details", "reasoning_tokens"), ("reasoning_tokens",))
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


class Tokens(NamedTuple):
    """The tokens that one reply is billed for. A count is None if the endpoint does not say."""

    prompt: float | None
    """With the cached ones."""
    cached: float
    output: float | None
    """With the reasoning."""

    @staticmethod
    def of(reported: object) -> "Tokens":
        """OpenAI counts reasoning in `completion_tokens`. Gemini and xAI add it to the total."""
        prompt = _count(reported, ("prompt_tokens",), ("input_tokens",))
        output = _count(reported, ("completion_tokens",), ("output_tokens",))
        cached, reasoning = _count(reported, *_CACHED) or 0, _count(reported, *_REASONING) or 0
        # A count that is larger than the one it should be a part of was left out of that.
        if prompt is not None and cached > prompt:
            prompt += cached
        if reasoning > (output or 0):
            output = (output or 0) + reasoning
        if (total := _count(reported, ("total_tokens",))) is not None:
            output = max(output or 0, total - (prompt or 0))
        return Tokens(prompt, cached, output)


def read_reply(
    agent: EndpointAgent, status: int, headers: Mapping[str, str], body: str
) -> AgentOutput:
    document = _parsed(body)
    spent = _tokens_and_cost(agent, dig(document, "usage"))
    if status >= 300:
        return AgentOutput(**_failure(status, body), **spent, retry_after_s=_stated_wait_s(headers))
    choices = dig(document, "choices")
    choice = choices[0] if isinstance(choices, list) and choices else None
    # A gateway that has already sent its 200 puts the provider's status into the body.
    if error := dig(document, "error") or dig(choice, "error"):
        code = dig(error, "code")
        status = code if isinstance(code, int) else status
        return AgentOutput(**_failure(status, text_of({"error": error})), **spent)
    garbled = f"the reply is not a chat completion: {_excerpt(body)!r}"
    answer = _answer(choice) or {"error": garbled, "crashed": False}
    return AgentOutput(model=text_of(dig(document, "model")) or None, **answer, **spent)


def usage_in(body: str) -> object:
    return dig(_parsed(body), "usage")


def wants_max_completion_tokens(status: int, body: str) -> bool:
    """Whether this is a reasoning model's refusal of `max_tokens`."""
    complaint = _complaint(body)
    return status == 400 and "max_completion_tokens" in complaint and "support" in complaint


def _tokens_and_cost(agent: EndpointAgent, reported: object) -> dict[str, Any]:
    """An output's `tokens` and `cost`. With no prices, the cost is the endpoint's own, if any."""
    prompt, cached, output = Tokens.of(reported)
    counts = [(prompt, agent.input_price), (output, agent.output_price)]
    if prompt is not None and agent.cached_input_price is not None:
        counts[:1] = [(prompt - cached, agent.input_price), (cached, agent.cached_input_price)]
    priced = [n * price / 1e6 for n, price in counts if n is not None and price is not None]
    tokens = None if prompt is None and output is None else (prompt or 0) + (output or 0)
    return usage(tokens=tokens, cost=sum(priced) if priced else dig(reported, "cost"))


def _count(reported: object, *paths: tuple[str, ...]) -> float | None:
    counts = (usage(tokens=dig(reported, *path)).get("tokens") for path in paths)
    return max((count for count in counts if count is not None), default=None)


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
    cause, complaint = f"HTTP {status}: {_excerpt(body)}", _complaint(body)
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
    return {
        "error": cause,
        "outage": is_outage,
        "retry": retry,
        "crashed": status in (400, 422),
        "rejected_key": "openai" if status == 401 else None,
        "unknown_model": status == 404,
    }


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


def _excerpt(body: str) -> str:
    """Secrets go first, because half of one is no longer recognised."""
    return clip(" ".join(without_secrets(body).split()), 300)
