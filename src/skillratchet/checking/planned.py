"""Making one skill's calls, round by round, through the runner and the cache."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from skillratchet.base.model import Notice
from skillratchet.checking.design import CheckDesign
from skillratchet.checking.rounds import Pair
from skillratchet.contracts.calls import Listener
from skillratchet.contracts.cases import Case
from skillratchet.contracts.checks import LeftOutCase
from skillratchet.trials.answer_files import Files
from skillratchet.trials.arms import Arm, TrialPair, TrialSpec
from skillratchet.trials.budget import Cap, OutOfBudgetError
from skillratchet.trials.runner import Runner
from skillratchet.trials.suite import EvalSuite
from skillratchet.workspace.handle import Workspace

PURPOSE = "check"


@dataclass(frozen=True, kw_only=True)
class PlannedCheck:
    """All that is read of one skill before any call is made."""

    folder: Path
    against: str
    fingerprint: str
    """The candidate's, with its cases, as an experiment would name it."""
    suite: EvalSuite
    arms: list[Arm]
    experiments: list[Workspace]
    """Those whose cases it may show."""
    notices: list[Notice]
    answer_files: str
    """A hash of the skill's files that belong to its cases."""
    siblings: Mapping[str, Files]
    """Shared with the other skills' checks. `suite` gets them only while it is run."""
    left_out: list[LeftOutCase]
    tuned: set[str]
    """The ids of the cases that the change brought or quotes."""
    breakage: list[Notice]
    """The package checks that the change newly fails."""
    is_for_harm: bool = False
    """Whether it has the cases that the check before it left out, which may only show harm."""

    def with_siblings(self) -> "PlannedCheck":
        """A copy of either side, under its old name or its new one, is no sibling."""
        own = {arm.name for arm in self.arms}
        siblings = {name: files for name, files in self.siblings.items() if name not in own}
        return replace(self, suite=replace(self.suite, siblings=siblings))

    @property
    def name(self) -> str:
        return self.suite.skill_name

    @property
    def cases(self) -> list[Case]:
        return list(self.suite.cases.values())

    @property
    def calls_per_pair(self) -> int:
        return self.suite.calls_for(1)

    def spec(self, side: int, case: Case, number: int) -> TrialSpec:
        arm = self.arms[side]
        return TrialSpec(suite=self.suite, purpose=PURPOSE, arm=arm, case=case, number=number)


@dataclass
class CheckTrials(Listener):
    """Runs the trials that `take_sample` asks for, and tells their progress as one task."""

    check: PlannedCheck
    design: CheckDesign
    runner: Runner
    pairs: list[TrialPair] = field(default_factory=list)
    reused: int = 0
    """The trials that came from the cache."""
    cap: Cap | None = None

    def run(self, wanted: Mapping[int, range]) -> dict[int, list[Pair]] | None:
        check, cases = self.check, self.check.cases
        # The cases take turns, so that a slow hour falls on all of them.
        order = sorted((n - span.start, case, n) for case, span in wanted.items() for n in span)
        rows = [(cases[case], number) for _, case, number in order]
        keys = (check.spec(side, *row).key for row in rows for side in (0, 1))
        kept = sum(self.runner.cache.get(key) is not None for key in keys)
        try:
            runner = replace(self.runner, listener=self)
            pairs = runner.run_trials(check.suite, PURPOSE, check.arms, rows)
        except OutOfBudgetError as spent:
            self.cap = spent.cap
            return None
        self.pairs += pairs
        self.reused += kept
        blocks = defaultdict(list)
        for (_, case, _), pair in zip(order, pairs, strict=True):
            blocks[case].append((pair.trials[0], pair.trials[1]))
        return blocks

    def progress(self, label: str, done: int, total: int, calls: int, cost: float) -> None:
        done, total = len(self.pairs) + done, max(self.design.most_pairs, len(self.pairs) + total)
        self.runner.listener.progress(self.check.name, done, total, calls, cost)

    def note_spending(self, calls: int, cost: float) -> None:
        self.runner.listener.note_spending(calls, cost)

    def log(self, message: str) -> None:
        self.runner.listener.log(message)
