"""The grader interface: what a grader is given, and what it gives back.

A grader sees the agent's answer, without its reasoning and before any secret is removed, and the
trial's folder as the agent left it. A grader that cannot decide gives an infrastructure failure,
never a verdict.
"""

from abc import abstractmethod
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Literal, Protocol

from skillratchet.agents.interface import AgentOutput
from skillratchet.agents.registry import Configurable
from skillratchet.base.model import Model, Number
from skillratchet.contracts.calls import Criterion, is_a_pass
from skillratchet.contracts.cases import Case
from skillratchet.contracts.evaluation import Settings
from skillratchet.skill.tree import File


@dataclass(frozen=True, kw_only=True)
class Work:
    """What an agent made of one trial of one case."""

    case: Case
    trial: int
    output: AgentOutput
    folder: Path
    """As the agent left it, with the case's `hidden_files` added."""
    case_files: Mapping[str, File] = field(default_factory=dict)
    """The case's `files` as the agent found them, and its `hidden_files`."""
    installed: Callable[[], Collection[str]] = tuple
    """Gives the places in `folder` where skills were put, which are not the agent's work."""
    as_released: bool = False
    """Whether its experiment keeps the grading of the release that began it."""


class Grade(Model):
    passed: bool
    score: Number | None = None
    """Partial credit. Without it, the score is 1 for a pass and 0 for a failure."""
    feedback: str = ""
    """Why, in a sentence or two. For a train case, a proposer is shown it."""
    criteria: list[Criterion] = []
    """If the grader looked at several things: the verdict on each."""
    undecided: bool = False
    """It fails because the work could not be examined, so `negate` does not make it a pass."""

    @staticmethod
    def of(criteria: list[Criterion]) -> "Grade":
        """Its score is the share that is met, whatever their weights."""
        met = sum(criterion.met for criterion in criteria)
        score = met / len(criteria) if criteria else None
        return Grade(passed=is_a_pass(criteria), score=score, criteria=criteria)


@dataclass(frozen=True, kw_only=True)
class GradingCall:
    """A grade that a model or a program must give. The runner makes, counts and keeps the call."""

    role: Literal["judge", "grader"]
    """A judge's call counts towards `max_calls`, and a grader program's does not."""
    agent: Settings
    request: Callable[[], dict[str, Any]]
    """Read the work in here. It is called only if the call is not in the journal already."""
    read: Callable[[str], Grade]
    """Gets the reply's text. Raises ValueError if it holds no verdict, and the call is retried."""
    reminder: str = ""
    """Goes before the request's `input` in a retry, since the same words may get the same reply."""
    in_folder: bool = False
    """Whether it runs in a copy of `work.folder`. Its request's `workdir` then names the copy."""
    restored: Mapping[str, File | None] = field(default_factory=dict)
    """What that copy has in the place of some of the agent's files. None is for nothing."""


class Grader(Configurable, Protocol):
    """One kind of grader. It runs in the command's own process, on one trial at a time."""

    reads_files: ClassVar[bool] = True
    """Whether it looks in `work.folder`. If not, a Dask worker need not send the folder back."""
    reads_rubric: ClassVar[bool] = True
    """Whether it grades a case's `rubric`. If not, a case whose rubric is a demand is refused."""
    needs_tools: ClassVar[bool] = False
    """Whether it looks at what only an agent with tools can do."""

    @abstractmethod
    def grade(self, work: Work) -> Grade | GradingCall:
        """An exception is an infrastructure failure."""

    def applies_to(self, case: Case) -> bool:
        """False if it has nothing to look at, so that the case's other checks grade it alone."""
        return True

    def check_case(self, case: Case) -> None:
        """Raises ValueError, with the cause, for a case that it could never grade."""
        return

    def agents(self) -> Sequence[Settings]:
        """The judges and programs that it calls. `init` freezes their scripts."""
        return ()

    def judge_calls(self) -> int:
        """The most calls to a judge that one trial can take."""
        return 0


class ExpectedAnswer(Grader):
    """The base of graders that compare an output with the case's `expected`, with no call."""

    reads_files = reads_rubric = False

    @abstractmethod
    def matches(self, case: Case, text: str) -> bool:
        """Raises ValueError if the case's `expected` is not of the kind that it needs."""

    def applies_to(self, case: Case) -> bool:
        return bool(case.expected.strip())

    def grade(self, work: Work) -> Grade:
        return Grade(passed=self.matches(work.case, work.output.text))

    def check_case(self, case: Case) -> None:
        if not self.applies_to(case):
            raise ValueError(f"it has no `expected`, which the {self.settings.kind} grader needs")
        self.matches(case, "{}")
