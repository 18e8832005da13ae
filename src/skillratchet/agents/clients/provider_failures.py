"""Failures of a client's provider: whose fault each is, and whether waiting helps."""

import re
import time
from collections.abc import Iterable

from skillratchet.agents.clients.events import Fields

_REFUSED = re.compile(
    r"content.?(filter|policy)|invalid.prompt|_policy\b|prompt.is.too.long|context.(window|length)",
    re.IGNORECASE,
)
LONGEST_SILENCE = 0.5
"""The share of a call's time that it may spend on one request with no answer."""


def is_refusal(said: str, status: int | None) -> bool:
    """Words count only where the status does not already blame the provider or the account."""
    if is_down(status) or status in (401, 402, 403, 404):
        return False
    return status == 413 or bool(_REFUSED.search(said))


def is_down(status: int | None) -> bool:
    return status is not None and (status in (408, 409, 429) or status >= 500)


def outage(error: str, lifts_at: float | None = None) -> Fields:
    wait = None if lifts_at is None else max(0.0, lifts_at - time.time())
    return {"error": error, "outage": True, "retry_after_s": wait}


def lasting(error: str) -> Fields:
    """A failure that only the user can mend."""
    return {"error": error, "retry": False}


def rejected_key(client: str, detail: str) -> Fields:
    return lasting(f"{client}'s key or login was not accepted{detail}") | {"rejected_key": client}


def broken_setup(error: str) -> Fields:
    """The client lacked a part of its set-up, which may yet start on another try."""
    return {"error": error, "broken_setup": True}


def by_status(client: str, said: str, status: int | None) -> Fields:
    if status in (401, 403):
        return rejected_key(client, f" (HTTP {status}): {said}")
    if status in (402, 404):
        return lasting(f"{client} failed (HTTP {status}): {said}")
    if is_down(status):
        return outage(f"{client}'s provider is busy or down (HTTP {status}): {said}")
    return {"error": f"{client} failed: {said}"}


def silence(
    client: str, timeout_s: float, *, was_answered: bool, waiting_since: float | None
) -> Fields | None:
    """For a call that just ran out of time. None if that was the model's doing, or a tool's."""
    if not was_answered:
        return outage(f"{client} got no reply from its provider in {timeout_s:g} s")
    waited = 0 if waiting_since is None else time.time() - waiting_since
    if waited > LONGEST_SILENCE * timeout_s:
        return outage(f"{client} ran out of time after {waited:.0f} s with no reply to a request")
    return None


def gravest(endings: Iterable[Fields]) -> Fields | None:
    """The worst error among subagents' endings. A refusal or a cut is a part of the work."""
    errors = (ending for ending in endings if ending.get("error"))
    found = max(errors, key=_gravity, default=None)
    return found and {**found, "error": f"in a subagent, {found['error']}"}


def _gravity(ending: Fields) -> tuple[bool, bool, float]:
    return ending.get("retry") is False, "outage" in ending, ending.get("retry_after_s") or 0
