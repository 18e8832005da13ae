"""The flags and paths in a next step: who makes its calls, and which files it names."""

import glob
import itertools
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from skillratchet.base.errors import Refusal
from skillratchet.base.shell_quoting import Word, given
from skillratchet.cases.flag_setup import FlagSetup
from skillratchet.contracts.clients import clients
from skillratchet.contracts.evaluation import (
    Agent,
    ClientAgent,
    EndpointAgent,
    JudgeGrader,
    PairwiseGrader,
)
from skillratchet.contracts.objective import Objective
from skillratchet.skill.target import entry_points
from skillratchet.skill.tree import ENTRY_POINT
from skillratchet.workspace import outputs
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.layout import named, successor_of

SANDBOX_FLAGS = {"answers": [], "bubblewrap": ["--sandbox"], "none": ["--no-sandbox"]}
_JOBS = 4
SKILL = Path("path/to/skill")
"""Stands for the user's own folder, where that cannot be found."""


def flag_for(agent: Agent | None) -> str | None:
    """An agent's name in a flag, such as `claude:opus`. Any agent but a model needs a file."""
    if not isinstance(agent, ClientAgent | EndpointAgent):
        return None
    return f"{agent.kind}:{agent.model}" if agent.model else agent.kind


def exact_flag_for(agent: Agent | None) -> str | None:
    """`flag_for`, unless that name would lose a setting. `start` sets `stop_after_turns`."""
    settings = agent.model_dump(exclude_defaults=True) if agent else {}
    return flag_for(agent) if settings.keys() <= {"kind", "model", "stop_after_turns"} else None


def agent_flags(setup: FlagSetup) -> list[Word]:
    flags: dict[str, Word | None] = {
        "--agent": setup.agent.name,
        "--judge": setup.judge.name if setup.judge else None,
        "--user": setup.user.name if setup.user else None,
        "--grader": setup.grader,
        "--siblings": setup.siblings,
        "--timeout": f"{setup.timeout:g}" if setup.timeout else None,
    }
    return [*given(flags), *SANDBOX_FLAGS[setup.sandbox]]


def judge_of(objective: Objective) -> Agent | None:
    grader = objective.evaluation.grader if objective.evaluation else None
    if isinstance(grader, PairwiseGrader):
        return grader.judges[0]
    return grader.judge if isinstance(grader, JudgeGrader) else None


def proposer_of(objective: Objective) -> str | None:
    """The agent's model, or else the judge's. `openai:MODEL` goes to the agent's endpoint."""
    agent = objective.evaluation.agent if objective.evaluation else None
    return flag_for(agent) or exact_flag_for(judge_of(objective))


def jobs_for(objective: Objective) -> list[Word]:
    """A model takes several calls at a time. A user's own agent may not."""
    evaluation = objective.evaluation
    return ["--jobs", _JOBS] if evaluation and flag_for(evaluation.agent) else []


@dataclass(frozen=True)
class StepPaths:
    """The files that an experiment has, and free names for new ones."""

    workspace: Workspace
    path: Path
    """The workspace as the user named it. Other paths are relative if this one is."""
    proposer: Sequence[Word] = ()
    """The flags that name the user's proposer, where they are known."""
    also_agents: Sequence[str] = ()

    @property
    def flag(self) -> list[Word]:
        return ["--workspace", self.path]

    def new(self, name: str) -> Path:
        """A free name in the current folder, or beside the workspace if none may be made here."""
        try:
            outputs.check_output(here := _free(Path(name)), folder=True)
        except Refusal:
            return self.beside(name)
        return here

    def beside(self, ending: str) -> Path:
        return _free(named(self.path).with_name(f"{named(self.path).name}.{ending}"))

    @cached_property
    def successor(self) -> Path:
        place = successor_of(self.path, is_first=not self.workspace.state.start.predecessor)
        while os.path.lexists(place):
            place = successor_of(place, is_first=False)
        return place

    @cached_property
    def objective(self) -> Path | None:
        """Where the objective's file was at `init`, if it has an `evaluation`."""
        harness = self.workspace.state.start.harness
        return self._as_typed(self.path.resolve() / harness.objective_file) if harness else None

    def from_the_objective(self, name: str) -> Path:
        return self._as_typed((self.objective or self.path).parent.resolve() / name)

    @cached_property
    def cases(self) -> Path | None:
        evaluation = self.workspace.objective.evaluation
        return self.from_the_objective(evaluation.cases) if evaluation else None

    @property
    def is_from_start(self) -> bool:
        """`start` names the objective after the workspace, and puts it beside that."""
        harness = self.workspace.state.start.harness
        name = f"../{self.path.resolve().name}.objective.yaml"
        return bool(harness and harness.objective_file == name)

    @cached_property
    def skill(self) -> Path:
        """The live skill. No workspace records its place, so it is known by its name and text."""
        state = self.workspace.state
        versions = (state.baseline, state.first_best, state.best)
        first = next(
            iter(entry_points(self.workspace.package(state.baseline).entries)), ENTRY_POINT
        )
        texts = {self.workspace.package(version).content(first) for version in versions}
        for folder in self._likely_folders(state.start.folder):
            with suppress(OSError):
                entry = folder if folder.name == first else folder / first
                is_named = folder.name == state.start.folder
                if is_named and os.path.isfile(entry) and entry.read_bytes() in texts:
                    return self._as_typed(folder)
        return SKILL

    def _likely_folders(self, name: str) -> Iterator[Path]:
        if self.cases:
            yield from (above := self.cases.absolute().parents)
            yield from (folder / name for folder in above)  # a file of instructions
        for home in (homes := (Path.cwd(), *self.path.resolve().parents[:2])):
            inside = ("", "skills", *(spec.skills_folder for spec in clients().values()))
            yield from (home / inner / name for inner in inside)
        for depth, home in itertools.product((1, 2), homes[::2]):
            yield from sorted(home.glob("*/" * depth + glob.escape(name)))

    def _as_typed(self, place: Path) -> Path:
        return Path(os.path.normpath(place) if self.path.is_absolute() else os.path.relpath(place))


def _free(place: Path) -> Path:
    numbered = (place.with_stem(f"{place.stem}-{n}") for n in itertools.count(2))
    return next(each for each in itertools.chain([place], numbered) if not os.path.lexists(each))
