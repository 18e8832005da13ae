"""What an experiment's commands return. The command line prints these as JSON."""

from typing import Any, Literal

from pydantic import Field

from skillratchet.base.model import Model, Notice
from skillratchet.contracts.decision import Decision, Outcome
from skillratchet.contracts.events import DiffSummary
from skillratchet.contracts.objective import Objective
from skillratchet.contracts.pool import DraftSummary, EditSummary

Status = Literal["optimizing", "plateau", "stopped", "test_failed", "finalized"]
CandidateStatus = Literal["staged", "stale", "accepted", "nominated", "rejected", "withdrawn"]
NEXT_STEPS = "The first is the one to take, and the others are options."


class Output(Model):
    ok: Literal[True] = True
    event: str
    warnings: list[Notice] = []


class WorkspaceOutput(Output):
    head: str = Field(description="The hash of the ledger's last line.")


class NextStep(Model):
    """Something to do next."""

    purpose: str = Field(description="It holds none of the user's text. Backticks mark code.")
    commands: list[str] = Field(description="For a POSIX shell, in the same folder, in order.")


class CheckInWords(Model):
    passed: bool
    text: str


class InWords(Model):
    """A decision for people. Its wording may change; `reasons` and `checks` are for programs."""

    opening: str = Field("", description="For a final test, its outcome.")
    plain: str = Field(description="What happened to the cases, and why that decided it.")
    figures: str = Field(description="The scores, the interval and the p-value.")
    retry: list[str]
    unit: Literal["case", "trial"] = Field(description="What `paired_outcomes` counts.")
    checks: list[CheckInWords] = Field(
        description="Those that `figures` leaves out, such as limits."
    )


class FingerprintResult(Output):
    fingerprint: str
    files: int
    bytes: int


class SchemaResult(Output):
    names: list[str]
    name: str | None = None
    json_schema: dict[str, Any] | None = Field(None, serialization_alias="schema")


class TestPower(Model):
    """The chance that a true `gain` passes the final test."""

    power: float
    gain: float
    cases: int
    sealed: bool = Field(description="If false, `cases` is the size of the validation set.")
    flip_rate: float
    flip_rate_measured: bool


class ShippingChance(Model):
    """A forecast of the final test, for the gain in hand."""

    chance: float = Field(description="That the gain passes. Other limits are not foreseen.")
    gain: float = Field(description="Over the baseline, as the search so far has it.")
    metric: str
    cases: int
    trials: int = Field(description="Of each case, on each side.")


class InitResult(WorkspaceOutput):
    workspace: str
    baseline_fingerprint: str
    objective_fingerprint: str
    baseline_metrics: dict[str, float]
    identity: dict[str, str]
    final_test_power: TestPower | None
    inherited_candidates: int
    inherited_rejections: int
    best_fingerprint: str = Field("", description="The baseline's, unless a best was carried over.")
    next_steps: list[NextStep] = Field([], description=NEXT_STEPS)


class StageResult(WorkspaceOutput):
    candidate_id: str
    parent_fingerprint: str
    candidate_fingerprint: str
    diff: DiffSummary
    candidate_root: str = Field(description="The read-only copy to evaluate.")
    parent_root: str
    next_steps: list[NextStep] = Field([], description=NEXT_STEPS)


class DecideResult(Decision, WorkspaceOutput):
    candidate_id: str
    summary: str = Field("", description="How the metric moved, and the deciding reason.")
    in_words: InWords | None = None
    repaired_cases: list[str]
    regressed_cases: list[str]
    best_candidate_id: str | None
    best_fingerprint: str
    experiment_status: Status
    stop_reason: str | None
    next_steps: list[NextStep] = Field([], description=NEXT_STEPS)


class WithdrawResult(WorkspaceOutput):
    candidate_id: str
    experiment_status: Status


class Transfer(Model):
    """The final test under a further agent."""

    agent: str
    gain: float = Field(description="In the primary metric, signed so that more is better.")
    interval: tuple[float, float] | None = Field(description="95%, for the gain.")
    outcome: Outcome


class FinalizeResult(Decision, WorkspaceOutput):
    schema_version: Literal[1] = 1
    summary: str = Field("", description="The verdict, its size and the deciding reason.")
    in_words: InWords | None = None
    evaluated_at: str = Field("", description="When the verdict was recorded.")
    candidate_fingerprint: str = Field("", description="The same as `best_fingerprint`.")
    test_identity: dict[str, str] = Field({}, description="The fingerprints that are known.")
    passed: bool
    outcome: Outcome
    transfer: list[Transfer] = Field([], description="One for each `--also-agent`.")
    output: str | None = Field(description="The exported skill; null if the test failed.")
    candidates_tried: int = Field(description="Earlier experiments in this line included.")
    stop_reason: str
    best_candidate_id: str
    best_fingerprint: str
    baseline_fingerprint: str
    experiment_status: Status
    next_steps: list[NextStep] = Field([], description=NEXT_STEPS)


class FinalizePreview(WorkspaceOutput):
    best_candidate_id: str
    best_fingerprint: str
    baseline_fingerprint: str
    candidates_tried: int
    stop_reason: str
    final_test_power: TestPower | None
    shipping: ShippingChance | None = None
    next_steps: list[NextStep] = Field([], description=NEXT_STEPS)


class CandidateSummary(Model):
    candidate_id: str
    status: CandidateStatus
    hypothesis: str
    parent_fingerprint: str
    candidate_fingerprint: str
    gain: float | None
    change: str | None = Field(None, description="Candidate minus parent, with its unit.")
    p_value: float | None
    refused_attempts: int
    decided_at: Literal["validation", "screen", "futility"] | None
    result: str | None = Field(None, description="Why it was accepted, rejected or withdrawn.")


class StateSummary(Model):
    status: Status
    stop_reason: str | None
    stop_message: str | None
    baseline_fingerprint: str
    best_fingerprint: str
    best_candidate_id: str | None
    accepted_candidates: int
    rejected_candidates: int
    consecutive_rejections: int
    candidates_tried: int
    calls: int
    cost: float
    final_test: Literal["unspent", "opened", "passed", "harm", "inconclusive"]
    accepted_earlier: int = Field(0, description="By the experiments that this one succeeds.")


class StatusResult(WorkspaceOutput):
    objective: Objective
    objective_fingerprint: str
    identity: dict[str, str]
    state: StateSummary
    candidates: list[CandidateSummary]
    edits: list[EditSummary] = Field([], description="Every edit that has been in the pool.")
    draft: DraftSummary | None = None
    in_words: InWords | None = Field(
        None, description="The final test's verdict, or else that on the latest accepted candidate."
    )
    next_step: str
    next_steps: list[NextStep] = Field([], description=NEXT_STEPS)


class DiffResult(WorkspaceOutput):
    from_fingerprint: str
    to_fingerprint: str
    diff: DiffSummary
    patch: str
    output: str | None


class CheckoutResult(WorkspaceOutput):
    fingerprint: str
    output: str


class LedgerEntry(Model):
    seq: int | None = Field(description="Null for a rejection inherited from a predecessor.")
    time: str | None
    event: str
    candidate_id: str | None
    hypothesis: str | None
    summary: str
    figures: str = Field("", description="For a decision, the statistics that end `summary`.")
    patch: str | None = Field(None, description="For rejections.")
    repaired_families: list[str] = []
    regressed_families: list[str] = []
    data: dict[str, Any]


class LedgerResult(WorkspaceOutput):
    entries: list[LedgerEntry]
