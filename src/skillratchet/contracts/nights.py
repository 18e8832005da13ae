"""What `evaluate`, `diagnose`, `disputes`, `run` and `ablate` return."""

from typing import Any, Literal

from pydantic import Field

from skillratchet.base.model import Model
from skillratchet.contracts.calls import ChangedFile, Criterion, Later
from skillratchet.contracts.objective import PASS_RATE
from skillratchet.contracts.outputs import (
    NEXT_STEPS,
    CandidateSummary,
    NextStep,
    Status,
    WorkspaceOutput,
)
from skillratchet.contracts.pool import Cut, DraftSummary, EditSummary, PartKind, PartWorth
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
    criteria: Later[list[Criterion]] = None
    feedback: Later[str] = Field(None, description="The grader's reason, if it has no criteria.")
    files: Later[list[ChangedFile]] = None
    tool_calls: Later[Any] = None
    skills_used: Later[list[str]] = None
    resources_loaded: Later[list[str]] = None
    observations: Later[Any] = None
    trajectory: Later[Any] = None
    denials: Later[list[Any]] = None


class Contrast(Model):
    """Two groups of train cases, by id, whose difference may point at a cause."""

    name: str
    groups: dict[str, list[str]]


class Diagnosis(Model):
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
