"""Detection of a prompt that an endpoint cut to fit its context, and answered all the same.

Only the count of prompt tokens shows it, and tokenizers differ too much to judge by that alone. So
a suspect prompt is sent again with more text. If the count does not grow, the endpoint is cutting.
"""

import math
import re
from dataclasses import dataclass, field

from skillratchet.agents.interface import AgentOutput

Messages = list[dict[str, str]]
_SMALLEST_CONTEXT = 250
"""A lower count is a placeholder, unless a long system message was dropped whole."""
_LONG_BYTES = 16_000
_SPARSE_BYTES = 6
"""For each token. Prose has four or five, and Ollama keeps half of a context or less."""
_SLACK_TOKENS = 5
_PADDING = "Ignore this line: 1, 2, 3, 4, 5, 6, 7, 8.\n"
_PADDING_TOKENS = 40
"""More than any tokenizer makes of it once, and fewer than any makes of it eight times."""
_RUN = re.compile(r"(\s|\W)\1+")


@dataclass
class CutPrompts:
    """What is known of how one endpoint counts tokens and cuts prompts."""

    _whole: set[tuple[int, float]] = field(default_factory=set)
    """The size and the count of each suspect prompt that was read whole."""

    def is_suspect(self, messages: Messages, read: float) -> bool:
        """Whether the count is low for the text, or is a usual size of context or half of one."""
        size = _size(messages)
        if read < 1 or size < 2 * read or (size, read) in self._whole:
            return False
        if read < _SMALLEST_CONTEXT:
            if size < _LONG_BYTES or len(messages) == 1:
                return False
        elif abs(read - 2 ** round(math.log2(read))) <= _SLACK_TOKENS:
            return True
        usual = max((1.2 * size / read for size, read in self._whole.copy()), default=0)
        return size / read > max(_SPARSE_BYTES, usual)

    def learn(self, messages: Messages, read: float, read_padded: float) -> bool:
        """Whether the prompt was cut. A longer one that is cut says nothing of this one."""
        if not read_padded:
            return False
        growth, size = read_padded - read, _size(messages)
        is_full = abs(growth) <= _SLACK_TOKENS and read >= _SMALLEST_CONTEXT
        lost_the_front = 0 < growth <= _PADDING_TOKENS and size / read > 2 * _SPARSE_BYTES
        if not (is_cut := is_full or lost_the_front):
            self._whole.add((size, read))
        return is_cut


def padded(messages: Messages) -> Messages:
    """The first message gains the most, and at its front, so that no cache holds the prompt."""
    paddings = {len(messages) - 1: _PADDING, 0: _PADDING * 8}
    return [
        {**message, "content": paddings.get(position, "") + message["content"]}
        for position, message in enumerate(messages)
    ]


def with_probe(
    output: AgentOutput, probe: AgentOutput, cut_to: float | None, *, is_trial: bool
) -> AgentOutput:
    """The output of a suspect prompt, charged for both requests."""
    spent = {
        name: (getattr(output, name) or 0) + getattr(probe, name)
        for name in ("tokens", "cost")
        if getattr(probe, name) is not None
    }
    spent = output.model_dump(include={"tokens", "cost"}) | spent
    if cut_to is None:
        is_unknown = probe.error is not None and not probe.tokens
        facts = {"crashed": False, "timed_out": False} if is_unknown else {}
        return (probe if is_unknown else output).model_copy(update=spent | facts)
    cause = (
        f"the endpoint cut the prompt to {cut_to:,.0f} tokens, so the model saw only a part. "
        "Give it a longer context, as with OLLAMA_CONTEXT_LENGTH for Ollama's server"
    )
    if is_trial:
        return AgentOutput(error=cause, retry=False, broken_setup=True, **spent)
    return AgentOutput(refused=f"context_length_exceeded: {cause}", broken_setup=True, **spent)


def _size(messages: Messages) -> int:
    """In bytes. A run of spaces or dashes counts as one, since it takes few tokens."""
    texts = (_RUN.sub(r"\1", message["content"]) for message in messages)
    return sum(len(text.encode("utf-8", "replace")) for text in texts)
