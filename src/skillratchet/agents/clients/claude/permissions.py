"""What Claude Code may do in a trial, and which of its denials are therefore our fault."""

import os
import shlex
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import product
from pathlib import Path

from skillratchet.agents.clients import provider_failures
from skillratchet.agents.clients.claude.stream import BLOCKED_COMMAND
from skillratchet.agents.clients.events import ClientToolCall, Fields
from skillratchet.agents.clients.script_use import INTERPRETERS, PYTHONS, may_run, scripts_of
from skillratchet.base.json_text import dig, text_of
from skillratchet.base.phrases import clip

_WRITERS = ("Write", "Edit", "NotebookEdit")


def allow_rules(skills: Iterable[Path], folder: Path) -> list[str]:
    """Lets it load any skill, and run these skills' scripts in the ways that models write that."""
    rules = (f"Bash({start}*)" for skill in skills for start in _script_commands(skill, folder))
    return ["Skill", "Bash(echo *)", *sorted(set(rules))]


def _script_commands(skill: Path, folder: Path) -> Iterator[str]:
    inside = skill.relative_to(folder)
    for script in scripts_of(skill):
        top, *below = script.relative_to(skill).parts
        start = f"{top}/" if below else top
        # The last two follow a `cd` to the skill's folder.
        places = (f"{skill}/", f"{inside}/", f"./{inside}/", "", "./")
        names = INTERPRETERS.get(script.suffix, ("bash", "sh", "python3", "python"))
        found = filter(None, map(shutil.which, names))
        for runner, quote, place in product(("", *names, *found), ("", '"', "'"), places):
            yield f"{runner} {quote}{place}{start}".lstrip()
        if top == "scripts" and len(below) == 1:  # after a `cd` to that folder
            yield from (f"{runner} {script.name}" for runner in names)
            yield f"./{script.name}"
        if below and script.suffix == ".py":
            yield from (f"{python} -m {top}." for python in PYTHONS)


def hooks(skills: Iterable[Path], folder: Path) -> Fields:
    """Rules match only the start of a command, so `hook` allows the other forms."""
    module = f"{__package__}.hook"
    command = shlex.join([sys.executable, "-P", "-m", module, *map(str, (folder, *skills))])
    return {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "command", "command": command}]}]}


def skill_denial(calls: Sequence[ClientToolCall], skills: Sequence[Path]) -> Fields | None:
    names = [skill.name for skill in skills]
    for call in calls:
        if call.denied and call.skill in names and BLOCKED_COMMAND not in (call.result or ""):
            return provider_failures.lasting(
                f"claude was not allowed to load the skill {call.skill}. "
                "Look for a rule against `Skill` in `args` or in managed settings"
            )
    return None


def write_denial(calls: Sequence[ClientToolCall], folder: Path) -> Fields | None:
    attempts = [call for call in calls if _writes_in(call, folder)]
    return _denial("write in its own folder", "Edit", attempts)


def script_denial(calls: Sequence[ClientToolCall], skills: Iterable[Path]) -> Fields | None:
    if not any(call.denied for call in calls):
        return None
    for script in (script for skill in skills for script in scripts_of(skill)):
        attempts = [call for call in calls if any(may_run(p, script) for p in call.programs)]
        if denial := _denial("run the skill's script", "Bash", attempts):
            return denial
    return None


def is_ruled_out(call: ClientToolCall) -> bool:
    """Whether a deny rule or `dontAsk` stopped it, and not the lack of someone to ask."""
    return call.denied and (call.result or "").startswith("Permission to use ")


def _denial(action: str, tool: str, attempts: Sequence[ClientToolCall]) -> Fields | None:
    """A denial of what a trial is promised, unless the same thing was allowed in another form."""
    if not attempts or not attempts[-1].denied:
        return None
    given = attempts[-1].input
    asked = text_of(dig(given, "command") or dig(given, "file_path"))
    return {
        "error": f"claude was not allowed to {action}: {clip(asked, 200)}. Set "
        f"`evaluation.sandbox: bubblewrap`, or put `--allowedTools={tool}` in the agent's `args`. "
        "Either changes the objective, so it needs a successor (`init --from`)"
    }


def _writes_in(call: ClientToolCall, folder: Path) -> bool:
    """Claude Code itself guards some hidden files and folders, such as `.claude` and `.git`."""
    named = text_of(dig(call.input, "file_path") or dig(call.input, "notebook_path"))
    place = Path(os.path.normpath(folder / named))
    return (
        call.name in _WRITERS
        and place.is_relative_to(folder)
        and not any(part.startswith(".") for part in place.relative_to(folder).parts)
    )
