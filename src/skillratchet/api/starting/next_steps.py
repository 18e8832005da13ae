"""The commands that `start` prints. Each works when it is pasted into a POSIX shell."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from skillratchet.api.setups import Setup
from skillratchet.api.starting.places import Places
from skillratchet.contracts.evaluation import ClientAgent, EndpointAgent
from skillratchet.contracts.starts import NightCost

_PROGRAM = "optimize-skill"
_HEADLESS = {
    "claude": ["-p", "--no-session-persistence", "--permission-mode", "acceptEdits"],
    "codex": ["exec", "--skip-git-repo-check", "--sandbox", "workspace-write"],
}
_PROPOSER = """\
# For `optimize-skill run --proposer-command`: has a coding agent edit a copy of the skill.
task='The JSON below describes a skill in skill_dir, its results, and ideas already rejected.
Make one small edit there that mends a recurring failure, within edit_budget and allowed_paths.
If the JSON has only_frontmatter, change nothing but those fields of SKILL.md.
State a general rule, and do not paste in cases. Grant the skill no more tools.
End with one JSON object: {"hypothesis": "...", "repairs": [train ids], "protects": [train ids]}.'
{ echo "$task"; cat; } | """


@dataclass(frozen=True)
class Proposing:
    flags: list[str]
    """For `run`."""
    script: str | None = None
    """What they expect at `Places.proposer`."""


def proposing(setup: Setup, places: Places) -> Proposing | None:
    """By the agent's model, or else the judge's. None if neither can be asked for an edit."""
    for each in filter(None, (setup.agent, setup.judge)):
        settings = each.seen_from(places.folder)
        if isinstance(settings, ClientAgent):
            flags = ["--proposer-command", shlex.join(["sh", _word(places.proposer)])]
            return Proposing(flags, _PROPOSER + _client_line(settings, places.folder))
        if isinstance(settings, EndpointAgent) and each is setup.agent:
            return Proposing(["--proposer-model", settings.model])
        if isinstance(settings, EndpointAgent) and settings.api_key_env == "OPENAI_API_KEY":
            address = ["--proposer-base-url", settings.base_url] if settings.base_url else []
            return Proposing(["--proposer-model", settings.model, *address])
    return None


def _client_line(settings: ClientAgent, folder: Path) -> str:
    """The script runs in another folder, so it finds the client's own files from its place."""

    def quoted(word: str) -> str:
        is_beside = not os.path.isabs(word) and os.path.isfile(
            os.path.normpath(folder.resolve() / word)
        )
        return '"$(dirname "$0")"/' * is_beside + shlex.quote(word)

    model = ["--model", settings.model] if settings.model else []
    flags = [*_HEADLESS[settings.kind], *model, *settings.args, *["-"] * (settings.kind == "codex")]
    command = map(quoted, settings.command) if settings.command else [settings.kind]
    return " ".join([*command, shlex.join(flags)]) + "\n"


def next_step(places: Places, proposer: Proposing | None, night: NightCost) -> str:
    """A night if something can propose edits, and else the baseline's results to edit from."""
    where = ["--workspace", _word(places.workspace), "--jobs", str(night.jobs)]
    if proposer is None:
        return shlex.join([_PROGRAM, "evaluate", *where])
    return shlex.join([_PROGRAM, "run", *where, *proposer.flags, "--max-calls", str(night.calls)])


def grow_steps(
    skill: Path, seeds: Path | None, setup: Setup, places: Places, *, size: int, triggers: bool
) -> list[str]:
    """`cases grow`, and the `start` that carries on. `seeds` is set unless they are the skill's."""
    models = (each for each in (setup.agent, setup.judge) if each and each.is_a_model)
    writer, grown = next((each.name for each in models), "AGENT"), _word(places.grown_cases)
    grow = ["cases", "grow", _word(skill), "--to", str(size), "--writer", writer, "--output", grown]
    grow += ["--cases", _word(seeds)] if seeds else []
    grow += ["--grader", setup.grader] if setup.grader else []
    # An endpoint has no choice of skill, so it could not run a case that must not trigger one.
    grow += ["--near-misses", "0"] * isinstance(setup.agent.settings, EndpointAgent)
    flags = {
        "--agent": setup.agent.name,
        "--judge": setup.judge and setup.judge.name,
        "--grader": setup.grader,
        "--siblings": setup.siblings and _word(setup.siblings),
        "--timeout": setup.timeout and f"{setup.timeout:g}",
        "--triggers" if triggers else "--cases": grown,
        "--from": _word(places.workspace),
    }
    again = ["start", _word(skill), *(str(w) for pair in flags.items() if pair[1] for w in pair)]
    return [
        shlex.join([_PROGRAM, *words]) for words in (grow, again + ["--sandbox"] * setup.sandbox)
    ]


def _word(path: Path) -> str:
    """A name that starts with a dash or a tilde must not pass for a flag or a home folder."""
    return f"./{path}" if str(path).startswith(("-", "~")) else str(path)
