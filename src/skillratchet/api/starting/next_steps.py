"""The commands that `start` prints, and the script that has a client propose edits."""

import os
import shlex
from dataclasses import dataclass
from pathlib import Path

from skillratchet.api.setups import Setup
from skillratchet.api.starting.places import Places
from skillratchet.contracts.evaluation import ClientAgent, EndpointAgent
from skillratchet.contracts.starts import NightCost
from skillratchet.formats.shell import Word, command, given, typed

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
            flags = ["--proposer-command", typed("sh", places.proposer)]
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
    client = map(quoted, settings.command) if settings.command else [settings.kind]
    return " ".join([*client, shlex.join(flags)]) + "\n"


@dataclass(frozen=True, kw_only=True)
class Steps:
    """What `start` was given, from which its commands are made."""

    skill: Path
    case_file: Path | None
    """None for the skill's own cases."""
    triggers: bool
    setup: Setup
    places: Places
    yes: bool

    def first(self, proposer: Proposing | None, night: NightCost, *, has_train: bool) -> str:
        """A night if something can propose edits, and else the baseline's results to edit from."""
        where: list[Word] = ["--workspace", self.places.workspace, "--jobs", night.jobs]
        if proposer is None:
            return command("evaluate", *where, *["--split", "train"] * has_train)
        return command("run", *where, *proposer.flags, "--max-calls", night.calls)

    def check(self) -> str:
        """Given the workspace, `check` leaves its sealed cases alone and records its look."""
        workspace = self.places.workspace
        against: list[Word] = ["--against", workspace / "snapshots" / "baseline"]
        flags = [*self._agent_flags(), *self._case_flags(), *against, "--workspace", workspace]
        return command("check", self.skill, *flags)

    def grow(self, size: int) -> list[str]:
        """`cases grow`, which hides sealed cases, and the `start` that carries on."""
        setup, workspace, grown = self.setup, self.places.workspace, self.places.grown_cases
        models = (each.name for each in (setup.agent, setup.judge) if each and each.is_a_model)
        grow: list[Word] = ["--to", size, "--writer", next(models, "AGENT"), "--output", grown]
        grow += [*self._case_flags(), "--workspace", workspace]
        grow += ["--grader", setup.grader] if setup.grader else []
        # An endpoint has no choice of skill, so it could not run a case that must not trigger one.
        grow += ["--near-misses", 0] if isinstance(setup.agent.settings, EndpointAgent) else []
        again = [*self._agent_flags(), "--triggers" if self.triggers else "--cases", grown]
        return [
            command("cases", "grow", self.skill, *grow),
            command("start", self.skill, *again, "--from", workspace, *["--yes"] * self.yes),
        ]

    def _case_flags(self) -> list[Word]:
        return ["--cases", self.case_file] if self.case_file else []

    def _agent_flags(self) -> list[Word]:
        setup = self.setup
        flags: dict[str, Word | None] = {
            "--agent": setup.agent.name,
            "--judge": setup.judge.name if setup.judge else None,
            "--grader": setup.grader,
            "--siblings": setup.siblings,
            "--timeout": f"{setup.timeout:g}" if setup.timeout else None,
        }
        return [*given(flags), *["--sandbox"] * setup.sandbox]
