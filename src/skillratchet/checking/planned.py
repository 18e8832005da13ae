"""One skill's check as it is planned, before any call is made."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from skillratchet.base.model import Notice
from skillratchet.cases.answer_files import Files
from skillratchet.cases.decoys import Decoy, Screening, weak_sentence, weakness
from skillratchet.contracts.cases import Case
from skillratchet.trials.arms import Arm, TrialSpec
from skillratchet.trials.suite import EvalSuite
from skillratchet.workspace.handle import Workspace

PURPOSE = "check"


@dataclass(frozen=True, kw_only=True)
class PlannedCheck:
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
    left_out: dict[str, str]
    """Why each case is not run, by its id, in words that follow the name of the case."""
    unfair: dict[str, str]
    """The same, for those that a side with no skill cannot be asked."""
    tuned: set[str]
    """The ids of the cases that the change brought or quotes."""
    breakage: list[Notice]
    """The package checks that the change newly fails."""
    only_triggers: bool = False
    """Whether it is run only to see if a neighbour's new description takes its prompts."""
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
    def calls_per_row(self) -> int:
        """For one trial of one case on each of its arms, with the graders' calls."""
        return self.suite.calls_per_pair * len(self.arms) // 2

    def without_weak_cases(self, weak: Mapping[str, Decoy]) -> "PlannedCheck":
        if not weak:
            return self
        cases = {name: case for name, case in self.suite.cases.items() if name not in weak}
        message = f"{weak_sentence(weak)} Such cases are left out of the score."
        return replace(
            self,
            suite=replace(self.suite, cases=cases),
            left_out=self.left_out | {name: weakness(weak[name]) for name in sorted(weak)},
            tuned=self.tuned - weak.keys(),
            notices=[*self.notices, Notice(code="cases_left_out", message=message)],
        )

    def for_harm(self, screening: Screening) -> "PlannedCheck | None":
        """A second check, on the cases that a decoy passes but that may restrict something.

        A judge may be wrong that criteria restrict nothing, so its cases are all run.
        """
        cases = {
            case.id: case
            for case in self.cases
            if case.id in screening.guards
            or (case.id in screening.weak and self.suite.judge_calls(case))
        }
        suite = replace(self.suite, cases=cases)
        return replace(self, suite=suite, notices=[], is_for_harm=True) if cases else None

    def spec(self, side: int, case: Case, number: int) -> TrialSpec:
        arm = self.arms[side]
        return TrialSpec(suite=self.suite, purpose=PURPOSE, arm=arm, case=case, number=number)
