"""An OpenAI-compatible chat endpoint, which gets the skill as its system message."""

import email.utils
import json
import os
import queue
import threading
import time
from typing import TYPE_CHECKING, Any

from skillratchet.contracts.errors import clip
from skillratchet.contracts.evaluation import EndpointAgent
from skillratchet.evaluation.agents.interface import Agent, AgentOutput, AgentTask, usage
from skillratchet.formats.text import as_text
from skillratchet.importers.interface import dig, text_of
from skillratchet.skill.paths import is_allowed
from skillratchet.skill.tree import ENTRY_POINT

if TYPE_CHECKING:
    import openai

_PASSING = (408, 409, 425, 429)
_GRACE_S = 2


class ChatEndpoint(Agent):
    settings: EndpointAgent
    has_tools = False

    def __init__(self, settings: EndpointAgent) -> None:
        self.settings = settings
        self._client: openai.OpenAI | None = None
        self._connecting = threading.Lock()

    def run(self, task: AgentTask) -> AgentOutput:
        """The client's time-out is for each read, so a reply that trickles needs a deadline too."""
        client = self._connected()
        if client is None:
            return AgentOutput(error=f"{self.settings.api_key_env} is not set", retry=False)
        outputs = queue.SimpleQueue[AgentOutput]()
        arguments = client, self.settings, _messages(self.settings, task), task.timeout_s
        threading.Thread(target=lambda: outputs.put(_request(*arguments)), daemon=True).start()
        try:
            return outputs.get(timeout=task.timeout_s + _GRACE_S)
        except queue.Empty:
            return AgentOutput(error=f"no whole reply came within {task.timeout_s:g} s")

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


def _request(
    client: "openai.OpenAI", agent: EndpointAgent, messages: Any, timeout_s: float
) -> AgentOutput:
    import openai

    options = {"temperature": agent.temperature, "max_tokens": agent.max_tokens}
    try:
        response = client.chat.completions.with_raw_response.create(
            model=agent.model,
            messages=messages,
            extra_body={**{k: v for k, v in options.items() if v is not None}, **agent.settings},
            timeout=timeout_s,
        )
    except openai.APIStatusError as error:
        body = error.response.text.replace(os.environ.get(agent.api_key_env) or "\0", "[secret]")
        return AgentOutput(
            error=f"HTTP {error.status_code}: {clip(body, 300)}",
            retry=error.status_code >= 500 or error.status_code in _PASSING,
            retry_after_s=_seconds(error.response.headers.get("retry-after", "")),
        )
    except Exception as error:  # the connection, or the client itself
        return AgentOutput(error=f"{error} {error.__cause__ or ''}".strip())
    return _output(agent, response.text)


def _messages(agent: EndpointAgent, task: AgentTask) -> Any:
    """An endpoint has no file tools, so the skill and the case's files go into the messages."""
    skill = task.skill_dir
    texts = {
        path: text
        for path in sorted(task.folder.rglob("*"))
        if path.is_file() and (text := as_text(path.read_bytes())) is not None
    }
    system, user = list[str](), [task.prompt]
    for path, text in texts.items():
        if skill is None or not path.is_relative_to(skill):
            user.append(
                f'<file name="{path.relative_to(task.folder).as_posix()}">\n{text}\n</file>'
            )
        elif (name := path.relative_to(skill).as_posix()) == ENTRY_POINT:
            system.insert(0, text)
        elif is_allowed(name, agent.include):
            system.append(f'<file name="{name}">\n{text}\n</file>')
    parts = (("system", system), ("user", user))
    return [{"role": role, "content": "\n\n".join(part)} for role, part in parts if part]


def _output(agent: EndpointAgent, body: str) -> AgentOutput:
    try:
        document = json.loads(body)
        message = document["choices"][0]["message"]
        content = message.get("content") or message.get("refusal") or ""
        if not isinstance(content, str) or "content" not in message:
            raise TypeError
    except (ValueError, LookupError, TypeError, AttributeError):
        return AgentOutput(error=f"the reply is not a chat completion: {clip(body, 200)!r}")
    used = usage(
        **{k: dig(document, "usage", f"{k}_tokens") for k in ("prompt", "completion", "total")}
    )
    prices = {"prompt": agent.input_price, "completion": agent.output_price}
    priced = [
        used[k] * price / 1e6 for k, price in prices.items() if price is not None and k in used
    ]
    return AgentOutput(
        text=content,
        model=text_of(document.get("model")) or None,
        **usage(
            tokens=used.get("total"), cost=sum(priced) if priced else dig(document, "usage", "cost")
        ),
    )


def _seconds(retry_after: str) -> float | None:
    """The header holds seconds or a date."""
    try:
        return usage(wait=float(retry_after)).get("wait")
    except ValueError:
        date = email.utils.parsedate_tz(retry_after)
        return max(0.0, email.utils.mktime_tz(date) - time.time()) if date else None
