"""What `evaluate`, `diagnose`, `disputes`, `run`, `ablate` and `show` return."""

from typing import Any, Literal

from pydantic import Field

from skillratchet.base.model import Model, optional
from skillratchet.contracts.calls import ChangedFile, Criterion
from skillratchet.contracts.objective import PASS_RATE
from skillratchet.contracts.outputs import (
    NEXT_STEPS,
    CandidateSummary,
    NextStep,
    Status,
    WorkspaceOutput,
)
from skillratchet.contracts.pool import Cut, DraftSummary, EditSummary, PartKind, PartWorth
from skillratchet.contracts.runs import Split
from skillratchet.contracts.suites import CompareResult, PlanResult


class Metered(WorkspaceOutput):
    calls: int = Field(description="Model calls made by this command, retries included.")
    cost: float


class EvaluateResult(Metered):
    kind: Literal["single", "paired", "aa", "transfer", "final_test"]
    split: str
    cases: int
    metrics: dict[str, float] | None = None
    comparison: CompareResult | None = None
    plan: PlanResult | None = None
    disputes: int = 0
    files: list[str] = []
    next_step: str | None = Field(None, description="The command that shows why cases failed.")


class Example(Model):
    """A train case, and what the skill made of it."""

    id: str
    input: Any
    expected: Any
    output: str
    criteria: list[Criterion] | None = optional()
    feedback: str | None = optional(None, "The grader's reason, if it has no criteria.")
    files: list[ChangedFile] | None = optional()
    tool_calls: Any | None = optional()
    skills_used: list[str] | None = optional()
    resources_loaded: list[str] | None = optional()
    observations: Any | None = optional()
    trajectory: Any | None = optional()
    earlier_turns: list[Any] | None = optional(None, "What was said before `output`.")
    denials: list[Any] | None = optional()


class Contrast(Model):
    """Two groups of train cases, by id, whose difference may point at a cause."""

    name: str
    groups: dict[str, list[str]]


class Cause(Model):
    """One way of failing, such as a criterion that is not met or one answer given for another."""

    cause: str
    cases: int


class Diagnosis(Model):
    cases: int = Field(0, description="How many have a verdict, whether or not they are shown.")
    passed: int = 0
    score: float | None = Field(None, description="Their mean, such as the share of criteria met.")
    causes: list[Cause] = Field([], description="Of all the failures, commonest first.")
    failures: list[Example]
    successes: list[Example]
    unjudged: list[Example] = Field(
        [], description="With a pairwise grader, outputs have no verdict."
    )
    contrasts: list[Contrast]


class DiagnoseResult(Metered):
    fingerprint: str
    diagnosis: Diagnosis


class Dispute(Model):
    """Two outputs that the judges disagreed on. Which side is which is not shown."""

    id: str
    case_id: str
    input: str
    a: str
    b: str
    ruling: Literal["a", "b", "tie"] | None = None


class DisputesResult(WorkspaceOutput):
    disputes: list[Dispute]


class RunResult(Metered):
    stop_reason: str
    stop_message: str
    accepted_candidates: int = Field(description="By this command.")
    rejected_candidates: int = Field(description="By this command, at the screen too.")
    refused_proposals: int
    candidates: list[CandidateSummary]
    edits: list[EditSummary] = Field([], description="Those that were in the pool in this run.")
    draft: DraftSummary | None = None
    primary_metric: str = Field(PASS_RATE, description="What their effects are in.")
    baseline_fingerprint: str
    best_fingerprint: str
    best_candidate_id: str | None
    experiment_status: Status
    next_step: str
    next_steps: list[NextStep] = Field([], description=NEXT_STEPS)


class AblateResult(Metered):
    fingerprint: str
    by: PartKind
    primary_metric: str
    scope: Literal["these_cases"] = Field("these_cases", description="The train cases that ran.")
    cases: int
    pairs: int
    parts_at_once: int = Field(description="How many of the parts one pair tested.")
    parts: list[PartWorth]
    cuts: list[Cut] = Field([], description="Those that `--stage` ran against the whole skill.")
    candidate_id: str | None = Field(description="The shorter skill, if one was staged.")
    next_step: str | None


# Cases and their trials as a person reads them, and what `show` returns.


class ShownTrial(Model):
    """One attempt at a case, with its grade."""

    trial: int = Field(1, description="Its number within its run.")
    run: str = Field("", description="The run that it came from, such as `c0002 validation`.")
    arm: str | None = Field(None, description="Its side, in a run that had two.")
    passed: bool | None = Field(description="Null if it has no verdict. `error` then says why.")
    score: float | None = None
    output: str | None = Field(description="Null where imported results did not hold it.")
    earlier_turns: list[Any] | None = optional(
        None, "In a conversation: each message between the input and `output`."
    )
    criteria: list[Criterion] = Field([], description="A grader with one verdict gives one.")
    feedback: str = Field("", description="What the grader said beside its criteria.")
    files: list[ChangedFile] = []
    tool_calls: list[Any] = Field([], description="As the agent reported them.")
    tool_call_count: int | None = Field(None, description="Null if the agent does not say.")
    denials: list[Any] = Field([], description="The tool calls that were not allowed.")
    skills_used: list[str] | None = Field(None, description="Null if the agent does not say.")
    error: str | None = None
    timed_out: bool = False
    log: str = Field("", description="The end of the agent's standard error.")
    notes: list[str] = Field([], description="What else a reader must know, in sentences.")
    tokens: float | None = None
    cost: float | None = None
    duration_ms: float | None = None


class ShownCase(Model):
    id: str
    split: Split | None = None
    input: Any = Field(description="As the agent was given it. Null if its text is not at hand.")
    expected: Any = None
    rubric: list[str] = []
    trials: list[ShownTrial]
    hidden_passes: int = Field(0, description="Passing trials that `--failures` left out.")

    @property
    def passes(self) -> int:
        return self.hidden_passes + sum(bool(trial.passed) for trial in self.trials)

    @property
    def attempts(self) -> int:
        return self.hidden_passes + len(self.trials)


class ShowResult(WorkspaceOutput):
    version: str = Field(description="`baseline` or a candidate's id.")
    fingerprint: str
    split: Split | None = Field(description="Null if the cases that were named are of both.")
    summary: str
    cases: list[ShownCase] = Field(description="Those that fail most come first.")
    in_full: bool = Field(description="Whether cases were named, so a terminal shows more.")
    next_step: str | None = Field(description="If nothing has run, or no edit could pass the gate.")
    edit_steps: list[str] = Field(
        description="If the best version failed: the commands that copy it, and try your edit."
    )
