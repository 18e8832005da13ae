"""What `check` returns."""

from collections.abc import Mapping
from typing import Literal

from pydantic import Field

from skillratchet.base.model import Model
from skillratchet.contracts.nights import ShownCase
from skillratchet.contracts.outputs import Output

Verdict = Literal["better", "worse", "inconclusive", "no_worse"]
Scope = Literal["cases_like_these", "these_cases"]
FailOn = Literal["harm", "case-harm", "unproven"]
StopReason = Literal["clear", "futility", "trials_spent", "cap"]
SkipReason = Literal[
    "unchanged", "no_visible_change", "only_cases_changed", "removed", "no_cases", "faulty"
]
FaultReason = Literal["broken_package", "not_checked", "nothing_passed"]
UNCHECKED: tuple[SkipReason, ...] = ("no_cases", "faulty")
"""The reasons for which a skill that should have been run was not."""


class MovedCriterion(Model):
    text: str
    parent_met: int = Field(description="In how many of the case's trials.")
    candidate_met: int
    reason: str = Field(description="The grader's, from a trial that missed it on the worse side.")


class CheckedCase(Model):
    id: str
    task: str = Field(description="The start of its input, on one line.")
    trials: int = Field(description="On each side, rechecks included.")
    parent_passes: int
    candidate_passes: int
    parent_score: float = Field(description="The mean share of its criteria that were met.")
    candidate_score: float
    moved: Literal["up", "down"] | None
    clear: bool = Field(description="Whether the move is beyond chance, for this many cases.")
    criteria: list[MovedCriterion] = Field(description="Those that moved.")


class LeftOutCase(Model):
    id: str
    reason: str

    @staticmethod
    def each_of(obstacles: Mapping[str, str]) -> list["LeftOutCase"]:
        """From the words that follow each case's name."""
        return [LeftOutCase(id=name, reason=f"It {why}.") for name, why in obstacles.items()]


class SkillCheck(Model):
    path: str
    name: str
    against: str = Field(description="What the parent side was.")
    verdict: Verdict
    scope: Scope | None = Field(description="What the verdict is about. Null if inconclusive.")
    summary: str
    difference: float = Field(description="`candidate_score` less `parent_score`.")
    interval: tuple[float, float] = Field(description="95%, for these cases or else for `scope`.")
    p_value: float | None = Field(description="Two-sided, for these cases. Null if unsettled.")
    parent_score: float = Field(description="The share of criteria met, averaged over cases.")
    candidate_score: float
    repaired_cases: list[str]
    regressed_cases: list[str]
    harmed_cases: list[str] = Field(description="Those whose fall is clear, whatever the verdict.")
    cases: list[CheckedCase]
    left_out: list[LeftOutCase] = Field([], description="The cases that could not be run.")
    tuned_cases: list[str] = Field(
        [], description="Those that the change brought or quotes. They speak for no others."
    )
    model_labelled_cases: int
    grader: str
    stop_reason: StopReason
    calls: int
    reused_trials: int = Field(description="Of either side, from before a pause.")
    cache: str = Field(description="Whether it was run afresh, resumed or only shown.")
    failures: list[ShownCase] = Field([], description="With `--show-failures`.")


class SkippedSkill(Model):
    path: str
    reason: SkipReason


class Fault(Model):
    path: str
    reason: FaultReason


class CheckResult(Output):
    verdict: Verdict | None = Field(description="The worst of the skills'. Null if none was run.")
    passed: bool = Field(description="Under `--fail-on`. If false, the exit status is 3.")
    summary: str
    skills: list[SkillCheck]
    skipped: list[SkippedSkill]
    faults: list[Fault] = Field([], description="Each fails the check, and a warning says more.")
    calls: int = Field(description="Model calls made by this command, retries included.")
    cost: float
    comment: str | None = Field(None, description="The Markdown file that was written.")


class PlannedSkill(Model):
    path: str
    runnable: int = Field(0, description="How many of its cases would run.")
    cases: list[str] = Field([], description="Their ids.")
    left_out: list[LeftOutCase] = []
    planned_calls: int = 0
    most_calls: int = 0


class CheckPlan(Output):
    """What `check --dry-run` returns."""

    verdict: None = None
    passed: bool = Field(description="False for a fault that needs no call. The exit status is 3.")
    summary: str
    skills: list[PlannedSkill] = Field(description="Those that should be run, even if none can be.")
    skipped: list[SkippedSkill]
    faults: list[Fault]
    planned_calls: int = Field(description="The most that the rounds take.")
    most_calls: int = Field(description="With every confirmation and control, but with no retry.")
    calls: Literal[0] = 0
    cost: Literal[0] = 0
