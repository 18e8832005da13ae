"""Denials of what a trial is promised. They are faults of the set-up, and are never graded."""

from collections.abc import Sequence

from skillratchet.agents.clients.client import ClientCall
from skillratchet.agents.clients.client_events import ClientToolCall, Fields
from skillratchet.agents.clients.invocations import may_run, scripts_of
from skillratchet.base.json_text import dig, text_of
from skillratchet.base.phrases import clip


def script_denial(
    client: str, call: ClientCall, calls: Sequence[ClientToolCall], flag: str
) -> Fields | None:
    """`flag` is the one that allows any command."""
    if not any(each.denied for each in calls):
        return None
    for script in (script for folder in call.script_folders for script in scripts_of(folder)):
        attempts = [each for each in calls if any(may_run(p, script) for p in each.programs)]
        if denial := last_denial(client, "run the skill's script", flag, attempts):
            return denial
    return None


def last_denial(
    client: str, action: str, flag: str, attempts: Sequence[ClientToolCall]
) -> Fields | None:
    """None if the same thing was then allowed in another form."""
    if not attempts or not attempts[-1].denied:
        return None
    given = attempts[-1].input
    asked = text_of(dig(given, "command") or dig(given, "file_path"))
    return {
        "error": f"{client} was not allowed to {action}: {clip(asked, 200)}. Set "
        f"`evaluation.sandbox: bubblewrap`, or put `{flag}` in the agent's `args`. "
        "Either changes the objective, so it needs a successor (`init --from`)"
    }
