"""The commands that `show` and `start` offer."""

import itertools
from dataclasses import dataclass
from pathlib import Path

from skillratchet.base.shell_quoting import Word, command, given
from skillratchet.cases.flag_setup import FlagSetup
from skillratchet.contracts.evaluation import EndpointAgent
from skillratchet.contracts.suites import NightCost
from skillratchet.report.step_arguments import SANDBOX_FLAGS
from skillratchet.starting.destinations import Destinations


def edit_steps(workspace: Path) -> list[str]:
    """Copy the best version to a new folder beside the workspace, and try what it then holds."""
    named = workspace.resolve() if workspace.name in ("", "..") else workspace
    ideas = named.with_name(f"{named.name}.ideas")
    copies = (ideas / f"edit-{n}" for n in itertools.count(1))
    copy = next(place for place in copies if not place.exists())
    return [
        command("checkout", "best", "--workspace", workspace, "--output", copy),
        command("run", "--workspace", workspace, "--candidates", ideas),
    ]


@dataclass(frozen=True, kw_only=True)
class StartSteps:
    """The commands that `start` prints, made from what it was given."""

    skill: Path
    case_file: Path | None
    """None for the skill's own cases."""
    triggers: bool
    setup: FlagSetup
    places: Destinations
    yes: bool

    def first(self, night: NightCost, *, has_train: bool) -> str:
        """A night if something can propose edits, and else the baseline's results to edit from.

        With no train case, a proposer would be guessing.
        """
        where: list[Word] = ["--workspace", self.places.workspace, "--jobs", night.jobs]
        if not has_train or (proposer := self._proposer()) is None:
            return command("evaluate", *where, *(["--split", "train"] if has_train else []))
        return command("run", *where, "--proposer", proposer, "--max-calls", night.calls)

    def _proposer(self) -> str | None:
        """The agent's model, or else the judge's. `openai:MODEL` goes to the agent's endpoint."""
        agent, judge = self.setup.agent, self.setup.judge
        if isinstance(agent.settings, EndpointAgent):
            return f"openai:{agent.settings.model}"
        return next((each.name for each in (agent, judge) if each and each.is_a_model), None)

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
        yes = ["--yes"] if self.yes else []
        return [
            command("cases", "grow", self.skill, *grow),
            command("start", self.skill, *again, "--from", workspace, *yes),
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
        return [*given(flags), *SANDBOX_FLAGS[setup.sandbox]]
