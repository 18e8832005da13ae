"""The `openai` agent: a chat endpoint, which gets the skill as its system message."""

import email.utils
import json
import math
import os
import queue
import re
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skillratchet.agents.interface import Agent, AgentOutput, AgentTask, usage
from skillratchet.base.json_text import dig, text_of
from skillratchet.base.phrases import clip
from skillratchet.contracts.evaluation import EndpointAgent
from skillratchet.skill.legacy_text import as_text
from skillratchet.skill.redaction import without_secrets
from skillratchet.skill.secrets import REDACTED
from skillratchet.skill.target import is_instructions
from skillratchet.skill.tree import ENTRY_POINT, is_allowed

if TYPE_CHECKING:
    import openai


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

_GRACE_S = 2
_CONNECT_S = 5
_Reply = tuple[AgentOutput, float]
"""An output, and how many tokens of the prompt the endpoint says it read, or 0."""


class ChatEndpoint(Agent):
    settings: EndpointAgent
    has_tools = False

    def __init__(self, settings: EndpointAgent) -> None:
        self.settings = settings
        self._client: openai.OpenAI | None = None
        self._connecting = threading.Lock()
        self._was_reached = False
        self._read_whole: set[tuple[int, float]] = set()
        """The size and the token count of each suspect prompt that proved not to be cut."""
        options = {"temperature", "max_tokens", "max_completion_tokens"}
        self._fields = settings.model_dump(include=options, exclude_none=True) | settings.settings

    def run(self, task: AgentTask) -> AgentOutput:
        client = self._connected()
        if client is None:
            return AgentOutput(error=f"{self.settings.api_key_env} is not set", retry=False)
        messages = _messages(self.settings, task)
        output, read = self._ask_in_time(client, messages, task.timeout_s)
        size = _size(messages)
        if not _is_suspect(messages, size, read, self._read_whole.copy()):
            return output
        probe, read_padded = self._ask_in_time(client, _padded(messages), task.timeout_s)
        is_cut = _was_cut(size, read, read_padded)
        if read_padded and not is_cut:
            self._read_whole.add((size, read))
        return _with_probe(output, probe, read if is_cut else None, is_trial=bool(task.skill_dir))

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
        # A reasoning model turns `max_tokens` down.
        complaint = _complaint(body) if status == 400 and "max_tokens" in fields else ""
        if "max_completion_tokens" in complaint and "support" in complaint:
            renamed = {"max_completion_tokens": fields["max_tokens"], **fields}
            self._fields = {name: value for name, value in renamed.items() if name != "max_tokens"}
            return self._ask(client, messages, timeout_s)
        if status >= 300:
            body = body.replace(os.environ.get(self.settings.api_key_env) or "\0", REDACTED)
        read, _, _ = _billed(dig(_parsed(body), "usage"))
        return read_reply(self.settings, status, response.headers, body), read or 0


def _too_slow(timeout_s: float) -> AgentOutput:
    """The model may be rambling or its server dead, so other calls must tell, as for a crash."""
    error = f"no whole reply came within {timeout_s:g} s"
    return AgentOutput(error=error, timed_out=True, crashed=True)


def _messages(agent: EndpointAgent, task: AgentTask) -> Messages:
    """An endpoint has no file tools, so the skill and the case's files go into the messages.

    It cannot choose among skills, so it is shown no other. It gets a file of instructions, and the
    documents outside the skill that the skill names. With no skill, the request is all.
    """
    first, *later = task.messages
    system, user = list[str](), [first["content"]]
    if skill := task.skill_dir:
        for name, text in _texts(skill, []):
            if name == ENTRY_POINT:
                system.insert(0, text)
            elif is_allowed(name, agent.include):
                system.append(_tagged(name, text))
        skills = [skill, *(found.parent for found in skill.parent.glob(f"*/{ENTRY_POINT}"))]
        for name in task.installation.beside_the_skills:
            skills.append(place := task.folder / name)
            is_named = is_instructions(name) or any(place.name in text for text in system)
            if is_named and name.endswith(".md"):
                system.append(_tagged(name, as_text(place.read_bytes()) or ""))
        user += [_tagged(name, text) for name, text in _texts(task.folder, skills)]
    parts = (("system", system), ("user", user))
    return [{"role": role, "content": "\n\n".join(part)} for role, part in parts if part] + later


def _texts(folder: Path, left_out: list[Path]) -> Iterator[tuple[str, str]]:
    for path in sorted(folder.rglob("*")):
        is_wanted = path.is_file() and not any(map(path.is_relative_to, left_out))
        if is_wanted and (text := as_text(path.read_bytes())) is not None:
            yield path.relative_to(folder).as_posix(), text


def _tagged(name: str, text: str) -> str:
    return f'<file name="{name}">\n{text}\n</file>'


# Parsing of a chat endpoint's reply: its answer, refusal or outage, and its tokens and cost.


def _billed(reported: object) -> tuple[float | None, float, float | None]:
    """The tokens of the prompt, of its cached part and of the output. None if one is not given.

    OpenAI counts reasoning in `completion_tokens`. Gemini and xAI add it to the total.
    """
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
    return prompt, cached, output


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


def _tokens_and_cost(agent: EndpointAgent, reported: object) -> dict[str, Any]:
    """An output's `tokens` and `cost`. With no prices, the cost is the endpoint's own, if any."""
    prompt, cached, output = _billed(reported)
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
        error = "the provider broke off its reply (finish_reason: error)"
        return {"error": error, "crashed": False}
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
        with suppress(KeyError, ValueError):
            return float(usage(wait=float(headers[name]))["wait"] / per_second)
    with suppress(ValueError):
        date = email.utils.parsedate_to_datetime(headers.get("retry-after", ""))
        return max(0.0, date.timestamp() - time.time())
    return None


def _parsed(body: str) -> Any:
    try:
        return json.loads(body)
    except (ValueError, RecursionError):
        return None


def _excerpt(body: str) -> str:
    """Secrets go first, because half of one is no longer recognised."""
    return clip(" ".join(without_secrets(body).split()), 300)


# Detection of a prompt that an endpoint cut to fit its context, and answered all the same.
#
# Only the count of prompt tokens shows it, and tokenizers differ too much to judge by that alone.
# So a suspect prompt is sent again with more text. If the count does not grow, the endpoint is
# cutting.


def _is_suspect(messages: Messages, size: int, read: float, whole: set[tuple[int, float]]) -> bool:
    """Whether the count is low for the text, or is a usual size of context or half of one."""
    if read < 1 or size < 2 * read or (size, read) in whole:
        return False
    if read < _SMALLEST_CONTEXT:
        if size < _LONG_BYTES or len(messages) == 1:
            return False
    elif abs(read - 2 ** round(math.log2(read))) <= _SLACK_TOKENS:
        return True
    usual = max((1.2 * size / read for size, read in whole), default=0)
    return size / read > max(_SPARSE_BYTES, usual)


def _was_cut(size: int, read: float, read_padded: float) -> bool:
    """A padded prompt that is cut, or got no count, says nothing of the prompt itself."""
    growth = read_padded - read
    is_full = abs(growth) <= _SLACK_TOKENS and read >= _SMALLEST_CONTEXT
    lost_the_front = 0 < growth <= _PADDING_TOKENS and size / read > 2 * _SPARSE_BYTES
    return is_full or lost_the_front


def _padded(messages: Messages) -> Messages:
    """The first message gains the most, and at its front, so that no cache holds the prompt."""
    paddings = {len(messages) - 1: _PADDING, 0: _PADDING * 8}
    return [
        {**message, "content": paddings.get(position, "") + message["content"]}
        for position, message in enumerate(messages)
    ]


def _with_probe(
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
