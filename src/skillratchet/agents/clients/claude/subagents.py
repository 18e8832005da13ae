"""Failures of Claude Code's subagents and forked skills. Its main thread goes on regardless.

Only the client's own notice that a subagent failed counts, and never what a tool or a model said.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from skillratchet.agents.clients.events import (
    Event,
    Events,
)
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


class Failure(NamedTuple):
    said: str
    kind: str | None
    """Claude Code's own name for it."""
    status: int | None


def failed_subagents(events: Events) -> Iterator[Failure]:
    subagents = {e.get("task_id") for e in events if e.get("task_type") == "local_agent"}
    for event in events:
        is_failure = event.get("subtype") == "task_notification" and event.get("status") == "failed"
        if not is_failure or event.get("task_id") not in subagents:
            continue
        if details := _DETAILS.match(text_of(dig(event, "failure", "details"))):
            said = text_of(dig(event, "failure", "message"))
            yield Failure(said, details[1], int(details[2]) if details[2] else None)
        else:
            said = _forks_result(events, event) or text_of(event.get("summary"))
            yield _failure_from_message(said.removeprefix(_PREFIX))


def _forks_result(events: Events, notice: Event) -> str:
    """A fork that the prompt itself started gives the whole call's result."""
    if not notice.get("tool_use_id"):
        return next((text_of(e.get("result")) for e in events if "local_command" in e), "")
    results = (event.get("tool_use_result") for event in events)
    own = (result for result in results if dig(result, "agentId") == notice["task_id"])
    return text_of(dig(next(own, None), "result"))


def _failure_from_message(said: str) -> Failure:
    kind = next((kind for kind, words in _KINDS.items() if re.search(words, said)), None)
    return Failure(said, kind, int(found[1]) if (found := _STATUS.match(said)) else None)
