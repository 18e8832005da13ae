"""What `compare`, `plan` and `split` return."""

from typing import Literal

from pydantic import Field

from skillratchet.contracts.decision import FamilyOutcome, Statistics
from skillratchet.contracts.events import Noise
from skillratchet.contracts.model import Model
from skillratchet.contracts.outputs import Output, Status
from skillratchet.contracts.reports import PairedOutcomes
from skillratchet.contracts.runs import Source, Split


class CompareResult(Output):
    verdict: Literal["better", "worse", "inconclusive"]
    summary: str
    paired_outcomes: PairedOutcomes
    valid_pairs: int
    infrastructure_failures: int = Field(description="Pairs with an error on either side.")
    missing_pairs: int = Field(description="Pairs that only one side lists.")
    statistics: Statistics
    parent_metrics: dict[str, float]
    candidate_metrics: dict[str, float]
    repaired_cases: list[str]
    regressed_cases: list[str]
    incomplete_cases: list[str]
    parent_only_cases: list[str]
    candidate_only_cases: list[str]
    families: list[FamilyOutcome]
    parent: Source
    candidate: Source


class Sample(Model):
    """What it takes to reach 80% power for `gain`. Null means that no practical size does."""

    gain: float
    cases: int | None = Field(description="At the planned trials per case.")
    trials: int | None = Field(description="At the present number of cases.")


class ConstraintRisk(Model):
    constraint: str
    chance: float | None = Field(description="That a neutral edit breaks it; null if not modelled.")


class CandidateCost(Model):
    calls: int = Field(description="Both sides, on every case and trial.")
    tokens: float | None
    cost: float | None


class PlanResult(Output):
    noise: Noise
    flaky_cases: list[str]
    cases: int
    trials: int
    min_delta: float
    gain: float
    power: float = Field(description="That a true `gain` passes the gate.")
    false_promotion_rate: float = Field(description="That a neutral edit passes it.")
    detectable_gain: float | None = Field(description="The smallest that passes 80% of the time.")
    needed_for_gain: Sample
    needed_for_min_delta: Sample | None = Field(description="For the significance test alone.")
    constraint_risks: list[ConstraintRisk]
    candidate_cost: CandidateCost
    too_noisy: bool
    objective_file: str | None = None
    head: str | None = None
    experiment_status: Status | None = None


class SplitPart(Model):
    file: str
    cases: int
    families: int
    tags: dict[str, int]


class NearDuplicate(Model):
    ids: tuple[str, str]
    splits: tuple[Split, Split]
    similarity: float


class SplitResult(Output):
    manifest: str
    fingerprint: str
    splits: dict[Split, SplitPart]
    near_duplicate_count: int
    near_duplicates: list[NearDuplicate] = Field(description="The 100 closest pairs.")
