"""An OpenAI-compatible chat endpoint, which gets the skill as its system message."""

import math
import os
import queue
import re
import threading
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skillratchet.agents.endpoint_replies import (
    Tokens,
    read_reply,
    usage_in,
    wants_max_completion_tokens,
)
from skillratchet.agents.interface import Agent, AgentOutput, AgentTask
from skillratchet.base.text import as_text
from skillratchet.contracts.evaluation import EndpointAgent
from skillratchet.skill.secrets import REDACTED
from skillratchet.skill.tree import ENTRY_POINT, is_allowed

if TYPE_CHECKING:
    import openai


# Detection of a prompt that an endpoint cut to fit its context, and answered all the same.
#
# Only the count of prompt tokens shows it, and tokenizers differ too much to judge by that alone.
# So a suspect prompt is sent again with more text. If the count does not grow, the endpoint is
# cutting.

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
    """What is known of one endpoint."""

    _whole: set[tuple[int, float]] = field(default_factory=set)
    """The size and the count of each suspect prompt that was read whole."""

    def is_suspect(self, messages: Messages, read: float) -> bool:
        """If the count is low for the text, or is a usual size of context or half of one."""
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
    return [
        {**message, "content": _PADDING * (1 if position else 8) + message["content"]}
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


# An OpenAI-compatible chat endpoint, which gets the skill as its system message.

_GRACE_S = 2
_CONNECT_S = 5
_Reply = tuple[AgentOutput, float]
"""With the tokens of the prompt that the endpoint says it read, or 0."""


class ChatEndpoint(Agent):
    settings: EndpointAgent
    has_tools = False

    def __init__(self, settings: EndpointAgent) -> None:
        self.settings = settings
        self._client: openai.OpenAI | None = None
        self._connecting = threading.Lock()
        self._was_reached = False
        self._cut_prompts = CutPrompts()
        options = {"temperature", "max_tokens", "max_completion_tokens"}
        self._fields = settings.model_dump(include=options, exclude_none=True) | settings.settings

    def run(self, task: AgentTask) -> AgentOutput:
        client = self._connected()
        if client is None:
            return AgentOutput(error=f"{self.settings.api_key_env} is not set", retry=False)
        messages = _messages(self.settings, task)
        output, read = self._ask_in_time(client, messages, task.timeout_s)
        if not self._cut_prompts.is_suspect(messages, read):
            return output
        probe, read_padded = self._ask_in_time(client, padded(messages), task.timeout_s)
        is_cut = self._cut_prompts.learn(messages, read, read_padded)
        return with_probe(output, probe, read if is_cut else None, is_trial=bool(task.skill_dir))

    def reports_cost(self) -> bool:
        return self.settings.input_price is not None or self.settings.output_price is not None

    def close(self) -> None:
        if self._client:
            self._client.close()

    def _connected(self) -> "openai.OpenAI | None":
        """None if it needs a key and has none."""
        import openai

        base_url = self.settings.base_url or os.environ.get("OPENAI_BASE_URL")
        key = os.environ.get(self.settings.api_key_env) or ("none" if base_url else None)
        with self._connecting:
            if key and self._client is None:
                # The scheduler does the retrying, so that every attempt is counted and recorded.
                self._client = openai.OpenAI(base_url=base_url, api_key=key, max_retries=0)
        return self._client

    def _ask_in_time(self, client: "openai.OpenAI", messages: Messages, timeout_s: float) -> _Reply:
        """The client's time-out is for each read, so a reply that trickles needs a deadline too."""
        replies, arguments = queue.SimpleQueue[_Reply](), (client, messages, timeout_s)
        threading.Thread(target=lambda: replies.put(self._ask(*arguments)), daemon=True).start()
        try:
            return replies.get(timeout=timeout_s + _GRACE_S)
        except queue.Empty:
            return _too_slow(timeout_s), 0

    def _ask(self, client: "openai.OpenAI", messages: Any, timeout_s: float) -> _Reply:
        import openai

        fields = self._fields
        try:
            response = client.chat.completions.with_raw_response.create(
                model=self.settings.model,
                messages=messages,
                extra_body=fields,
                timeout=openai.Timeout(timeout_s, connect=min(timeout_s, _CONNECT_S)),
            ).http_response
        except openai.APIStatusError as error:
            response = error.response
        except Exception as error:  # the connection, or the client itself
            if type(error.__cause__).__name__ == "ReadTimeout":
                return _too_slow(timeout_s), 0
            # An address that was never reached is likelier wrong than down.
            is_down = isinstance(error, openai.APIConnectionError) and self._was_reached
            cause = f"{client.base_url.netloc.decode()}: {error} {error.__cause__ or ''}".strip()
            return AgentOutput(error=cause, outage=is_down, crashed=False), 0
        self._was_reached = True
        status, body = response.status_code, response.text
        if "max_tokens" in fields and wants_max_completion_tokens(status, body):
            renamed = {"max_completion_tokens": fields["max_tokens"], **fields}
            self._fields = {name: value for name, value in renamed.items() if name != "max_tokens"}
            return self._ask(client, messages, timeout_s)
        if status >= 300:
            body = body.replace(os.environ.get(self.settings.api_key_env) or "\0", REDACTED)
        output = read_reply(self.settings, status, response.headers, body)
        return output, Tokens.of(usage_in(body)).prompt or 0


def _too_slow(timeout_s: float) -> AgentOutput:
    """The model may be rambling or its server dead, so other calls must tell, as for a crash."""
    error = f"no whole reply came within {timeout_s:g} s"
    return AgentOutput(error=error, timed_out=True, crashed=True)


def _messages(agent: EndpointAgent, task: AgentTask) -> Messages:
    """An endpoint has no file tools, so the skill and the case's files go into the messages.

    It cannot choose among skills, so it is shown no other. With no skill, the request is all.
    """
    system, user = list[str](), [task.prompt]
    if skill := task.skill_dir:
        for name, text in _texts(skill, []):
            if name == ENTRY_POINT:
                system.insert(0, text)
            elif is_allowed(name, agent.include):
                system.append(_tagged(name, text))
        skills = [skill, *(found.parent for found in skill.parent.glob(f"*/{ENTRY_POINT}"))]
        user += [_tagged(name, text) for name, text in _texts(task.folder, skills)]
    parts = (("system", system), ("user", user))
    return [{"role": role, "content": "\n\n".join(part)} for role, part in parts if part]


def _texts(folder: Path, left_out: list[Path]) -> Iterator[tuple[str, str]]:
    for path in sorted(folder.rglob("*")):
        is_wanted = path.is_file() and not any(map(path.is_relative_to, left_out))
        if is_wanted and (text := as_text(path.read_bytes())) is not None:
            yield path.relative_to(folder).as_posix(), text


def _tagged(name: str, text: str) -> str:
    return f'<file name="{name}">\n{text}\n</file>'
