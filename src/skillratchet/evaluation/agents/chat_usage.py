"""The tokens that a chat endpoint bills for one reply, and their cost."""

from typing import Any, NamedTuple

from skillratchet.contracts.evaluation import EndpointAgent
from skillratchet.evaluation.agents.interface import usage
from skillratchet.importers.interface import dig

_CACHED = (
    ("prompt_tokens_details", "cached_tokens"),
    ("prompt_cache_hit_tokens",),
    ("cache_read_input_tokens",),
)
_REASONING = (("completion_tokens_details", "reasoning_tokens"), ("reasoning_tokens",))


class Tokens(NamedTuple):
    """Each is None if the endpoint does not say."""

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


def spent_by(agent: EndpointAgent, reported: object) -> dict[str, Any]:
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
