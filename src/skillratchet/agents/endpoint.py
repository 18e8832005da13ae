"""The `openai` agent: a chat endpoint, which gets the skill as its system message."""

import os
import queue
import threading
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from skillratchet.agents.endpoint_cuts import CutPrompts, Messages, padded, with_probe
from skillratchet.agents.endpoint_replies import (
    Tokens,
    read_reply,
    usage_in,
    wants_max_completion_tokens,
)
from skillratchet.agents.interface import Agent, AgentOutput, AgentTask
from skillratchet.contracts.evaluation import EndpointAgent
from skillratchet.skill.legacy_text import as_text
from skillratchet.skill.secrets import REDACTED
from skillratchet.skill.tree import ENTRY_POINT, is_allowed

if TYPE_CHECKING:
    import openai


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
    first, *later = task.messages
    system, user = list[str](), [first["content"]]
    if skill := task.skill_dir:
        for name, text in _texts(skill, []):
            if name == ENTRY_POINT:
                system.insert(0, text)
            elif is_allowed(name, agent.include):
                system.append(_tagged(name, text))
        skills = [skill, *(found.parent for found in skill.parent.glob(f"*/{ENTRY_POINT}"))]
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
