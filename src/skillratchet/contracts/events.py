"""Everything that a ledger line can record. A `Hash` names a stored object."""

from typing import Annotated, ClassVar, Literal

from pydantic import Field

from skillratchet.base.model import Hash, Model, Notice, optional
from skillratchet.contracts.decision import Decision, Origin, Outcome
from skillratchet.contracts.pool import EditId, Estimate, PartKind, RoundKind, Worth
from skillratchet.contracts.runs import Source

CandidateId = Annotated[str, Field(pattern=r"^c[0-9]{4,}$")]
Stage = Literal["validation", "screen", "futility"]
"""Where a candidate was decided: on all validation cases, on train cases, or part of the way."""
FROM_COMMAND, FROM_MODEL = "command", "model"
"""The `source` of a proposer command's edits, and of a model's."""


class Version(Model):
    """One state of the skill."""

    fingerprint: Hash
    manifest: Hash
    bytes: int


class DiffSummary(Model):
    changed_files: int
    added_lines: int
    deleted_lines: int
    total_line_changes: int
    changed_bytes: int
    binary_bytes: int
    paths: list[str]


class Submission(Model):
    """Evidence: a report, or a run for each side. A baseline's run is `parent`."""

    origin: Origin
    report: Hash | None = None
    parent: Hash | None = None
    candidate: Hash | None = None
    sources: list[Source] = Field([], description="The files it came from. None if measured.")
    same_results: str | None = Field(None, description="Why results seen before were let in.")
    notes: list[Notice] = Field([], description="What was noticed while reading the files.")
    independent: Literal[True] | None = optional(
        None, "The user declared that the test has no families."
    )

    @property
    def objects(self) -> list[str]:
        return [name for name in (self.report, self.parent, self.candidate) if name]


class Spend(Model):
    """Agent calls and their cost, not counting a parent's run that was counted before."""

    calls: int = 0
    cost: float = 0


class Carried(Model):
    """An earlier experiment's best, which has passed no final test."""

    candidate_id: CandidateId
    version: Version
    edits: int = Field(description="How many accepted edits it has over the baseline.")


class Predecessor(Model):
    experiment: Hash
    head: Hash
    name: str
    candidates: int = Field(description="Candidates staged by all earlier experiments.")
    rejections: list[Hash]
    sources: list[str] = Field([], description="The candidate files that they gave a verdict on.")
    accepted: int | None = optional(None, "By all earlier ones.")
    outcomes: list[Outcome] | None = optional(None, "Of their final tests, oldest first.")
    carried: Carried | None = optional(None, "The first best.")
    shown: Hash | None = optional(None, "The validation cases that they showed, as hashes.")
    rejected_edits: list[Hash] | None = optional(None, "Those that their pools rejected.")


class Rejection(Model):
    """A rejected idea, as a successor inherits it."""

    candidate_id: str
    hypothesis: str
    parent_fingerprint: Hash
    candidate: Version
    signature: Hash
    patch: Hash
    decision: Decision


class RejectedEdit(Model):
    """An edit that a pool rejected, as a successor inherits it."""

    edit_id: EditId
    hypothesis: str
    signature: Hash
    patch: Hash
    reason: str


class Noise(Model):
    """How far two runs of one skill differ."""

    flip_rate: float = Field(description="Share of pairs whose verdicts differ.")
    cases: int
    trials: int
    units: int
    spread: float = Field(description="Standard deviation of the gap between two runs.")
    gap: float | None = Field(None, description="The gap that was seen.")
    drift: bool = Field(False, description="That gap is too wide for chance (p <= 0.01).")


class StoredSetting(Model):
    """What is installed around every version. Paths start at the top of its project."""

    files: Version
    place: str = Field(description="The skill's folder.")
    plugin: str | None = optional(None, "The folder of the plug-in that it is a part of.")


class FrozenHarness(Model):
    """What the objective's `evaluation` pointed at when the experiment began."""

    objective_file: str = Field(description="From the workspace.")
    cases: Hash
    files: dict[str, Hash]
    graders: list[str] | None = optional(None, "The judges and programs that cases' checks call.")
    no_test_cases: bool | None = optional()
    drawn_test: bool | None = optional(
        None, "Whether a manifest alone chose the test cases, or their families."
    )
    credentials: dict[str, str] | None = optional(
        None, "Where the skill's credential files are, from the objective's folder."
    )
    weak_cases: list[str] | None = optional(None, "Those that a decoy passed, which are never run.")
    withheld: list[str] | None = optional(None, "Patterns for the skill's files that hold answers.")
    answers_in: list[str] | None = optional(
        None, "From the workspace: the skill's folder, and any earlier workspace or cases."
    )
    setting: StoredSetting | None = optional(None, "Its plug-in, neighbours and linked files.")


class Event(Model):
    kind: ClassVar[str]


class Versioned(Event):
    """An event that rules made or allowed. An audit replays it under the same rules."""

    rules: int = Field(1, description="Their version. Where it is absent, it is 1.")


class Initialized(Versioned):
    kind = "initialized"

    nonce: str
    objective: Hash
    baseline: Version
    folder: str = Field(description="The name of the skill's folder.")
    evidence: Submission | None
    metrics: dict[str, float]
    valid_pairs: int
    registry: Hash
    leak_index: Hash
    custody: str | None = Field(description="From the workspace, if not the default place.")
    reuse_test: str | None = None
    predecessor: Predecessor | None = None
    harness: FrozenHarness | None = None
    notes: list[Notice] = Field([], description="What was noticed about the cases.")

    @property
    def credential_files(self) -> list[str]:
        """Their paths in the skill."""
        return list((self.harness and self.harness.credentials) or ())


class Staged(Versioned):
    kind = "candidate_staged"

    candidate_id: CandidateId
    parent: Version
    candidate: Version
    hypothesis: str
    diff: DiffSummary
    signature: Hash
    repairs: list[str] = []
    protects: list[str] = []
    rollback_if: str | None = None
    new_evidence: str | None = None
    retest_of: str | None = None
    base: Hash | None = Field(None, description="The fingerprint that the edit was made on.")
    source: str | None = Field(None, description="Where `run` got it from.")
    same_as: CandidateId | None = optional(
        None, "The first candidate with these bytes and this parent. They share results."
    )
    edits: list[EditId] | None = optional(None, "The pool's edits that it bundles.")

    @property
    def measured_as(self) -> str:
        """The candidate whose name this one's calls go under."""
        return self.same_as or self.candidate_id

    @property
    def sizes(self) -> tuple[int, int]:
        """The parent's and the candidate's packages, in bytes."""
        return self.parent.bytes, self.candidate.bytes


class Judged(Versioned):
    stage: Stage = "validation"
    candidate_id: CandidateId
    evidence: Submission
    decision: Decision
    spend: Spend


class Accepted(Judged):
    kind = "candidate_accepted"


class Rejected(Judged):
    kind = "candidate_rejected"


class Nominated(Versioned):
    """With a single holdout: a draft becomes the best version, for the final test to prove."""

    kind = "candidate_nominated"

    candidate_id: CandidateId
    expected_gain: float = Field(description="Over its parent, from all that the night had seen.")
    spread: float = Field(description="The standard deviation of that.")


class Measured(Versioned):
    """A look at a candidate's validation results, with no decision."""

    kind = "candidate_measured"

    candidate_id: CandidateId


class CasesShown(Event):
    """A look at validation cases' texts and results. It is recorded before they are shown."""

    kind = "cases_shown"

    command: str
    cases: list[str]
    fingerprint: Hash | None = Field(description="Of the version whose results were shown.")


class Withdrawn(Event):
    kind = "candidate_withdrawn"

    candidate_id: CandidateId
    reason: str | None


class AttemptRefused(Versioned):
    """Validation evidence with too many gaps. The candidate stays staged."""

    kind = "attempt_refused"

    candidate_id: CandidateId
    evidence: Submission
    gaps: int
    candidate_alone: bool = Field(False, description="The agent worked for the parent meanwhile.")


class ProposalRefused(Event):
    kind = "proposal_refused"

    source: str
    hypothesis: str
    code: str
    message: str
    failed_rules: list[str] | None = optional()
    """The package checks that it failed, if that is why."""


class EditPooled(Versioned):
    """An edit that passed its checks alone. It is tested on train cases, among the others."""

    kind = "edit_pooled"

    edit_id: EditId
    hypothesis: str
    base: Version
    on: list[EditId] = Field(description="The pool's edits that `base` has.")
    edited: Version
    diff: DiffSummary
    signature: Hash
    repairs: list[str]
    sits_out: list[str] = Field(description="The train cases that it was written from.")
    in_sample: bool = Field(description="There were too few others for it to sit those out.")
    source: str | None
    races: Literal[True] | None = optional(None, "It is a rewrite, which is run whole and alone.")


class EditClosed(Versioned):
    edit_id: EditId
    cause: Literal["loses", "breaks_agent", "fails_gate", "fails_screen", "unpromising", "stale"]
    reason: str
    estimate: Estimate | None


class EditRejected(EditClosed):
    """It is remembered, as a rejected candidate is."""

    kind = "edit_rejected"


class EditShelved(EditClosed):
    """It gave up its place, with no verdict."""

    kind = "edit_shelved"


class RoundPlanned(Versioned):
    """Recorded before its calls are made, so that a killed night makes the same ones."""

    kind = "round_planned"

    number: int
    tests: RoundKind
    size: int = Field(description="The most pairs that it could have.")
    plan: Hash

    @property
    def purpose(self) -> str:
        return f"{self.tests} {self.number}"


class RoundFitted(Versioned):
    kind = "round_fitted"

    number: int
    results: Hash
    fit: Hash | None = Field(description="Null for a round that ran the whole draft.")


class Placing(Model):
    """What became of one rewrite in a race."""

    edit_id: EditId
    fate: Literal["won", "rejected", "shelved"]
    estimate: Estimate = Field(description="Against the version that it challenged.")
    reason: str


class RaceRun(Versioned):
    """Rewrites ran on train cases. A winner is what the draft and later edits are built on."""

    kind = "race_run"

    number: int
    challenged: Version
    on: list[EditId] = Field(description="The edits that `challenged` has over the best.")
    expected_gain: float = Field(description="What the pool's edits among those were put at.")
    results: Hash
    placings: list[Placing]
    lead: Estimate | None = Field(description="Of the latest winner, against the best version.")
    variance: float = Field(description="Of the difference between two results on one case.")
    scale: float


class DraftChosen(Versioned):
    kind = "draft_chosen"

    edits: list[EditId] = Field(description="The pool's, without those that a race's winner has.")
    version: Version


class AblationBegun(Event):
    """Recorded before its calls are made."""

    kind = "ablation_begun"

    number: int
    version: Version
    by: PartKind
    parts: Hash
    cut_of: int | None = optional(
        None, "The ablation that found these parts spare. Here they come and go as one."
    )

    @property
    def purpose(self) -> str:
        return f"ablation {self.number}"


class Ablated(Versioned):
    kind = "ablated"

    number: int
    at_once: int = Field(description="How many of the parts one pair tested.")
    looks: int = Field(description="How many sizes it could have stopped at.")
    results: Hash
    worths: list[Worth]


class SearchStopped(Event):
    """A stop that the state alone does not show, such as a proposer's giving up."""

    kind = "search_stopped"

    rule: str
    message: str


class CallsCharged(Event):
    """The harness's calls since the last such event, and the journal that lists them."""

    kind = "calls_charged"

    calls: int
    cost: float
    journal_bytes: int
    journal_sha256: Hash
    journal_file: int | None = optional(None, "The number of the file that it goes on in, from 2.")
    cases: list[Hash] | None = optional(None, "The texts of cases that no earlier charge kept.")


class Ruled(Event):
    """A person's ruling on two outputs that judges disagreed on."""

    kind = "dispute_ruled"

    dispute: str
    winner: Literal["a", "b", "tie"]
    reason: str | None


class TransferRecorded(Versioned):
    kind = "transfer_recorded"

    version: Version
    agent: str
    evidence: Submission
    decision: Decision
    outcome: Outcome
    sealed: bool | None = optional(None, "Whether it ran the final test's cases, as a part of it.")


class NoiseRecorded(Versioned):
    kind = "noise_recorded"

    evidence: Submission | None
    noise: Noise


class Standing(Model):
    """Where one field trial, task or review stands for one version."""

    version: Version
    subject: str
    name: str = Field(description="A later subject of this name replaces this one.")
    outcome: str
    met: bool = Field(description="Whether it meets the objective's `requires`.")
    exposed: list[str] = []
    message: str


class Assured(Versioned):
    """A step of release evidence. `step` holds its inputs, from which `standing` is computed."""

    requirement: ClassVar[str] = "field"

    step: Hash
    files: list[Hash]
    standing: Standing


class FieldFrozen(Assured):
    kind = "field_frozen"


class FieldApproved(Assured):
    kind = "field_approved"


class FieldReported(Assured):
    kind = "field_reported"


class FieldEvidenceKept(Assured):
    kind = "field_evidence_kept"


class FieldClosedOut(Assured):
    kind = "field_closed_out"


class FieldRemediated(Assured):
    kind = "field_remediation_frozen"


class CriteriaVerified(Assured):
    kind, requirement = "criteria_verified", "verify"


class ReviewFrozen(Assured):
    kind, requirement = "review_frozen", "review"


class ReviewAdded(Assured):
    kind, requirement = "review_added", "review"


class FindingResolved(Assured):
    kind, requirement = "finding_resolved", "review"


class QuestionLogged(Event):
    """A question from `verify`, in full, as it stands after this event."""

    kind = "question_logged"

    id: str
    state: Literal["open", "answered", "implemented"]
    task: str
    criterion: str
    question: str
    answer: str | None = None
    by_person: bool = Field(False, description="If false, a later verdict was the answer.")
    implemented_at: str | None = None


class TestEvent(Versioned):
    candidate_id: CandidateId
    evidence: Submission
    test_set: Hash
    reuse_test: str | None = Field(description="Why a spent test set was used again.")


class TestOpened(TestEvent):
    """Pins the best: the harness is about to start, or the evidence has gaps to fill."""

    kind = "final_test_opened"

    gaps: int
    trials: int | None = optional(None, "Of each case, if that is more than `evaluation.trials`.")
    also_agents: list[str] | None = optional(None, "Those that were to take the test too.")


class TestJudged(TestEvent):
    decision: Decision
    outcome: Outcome
    candidates_tried: int
    stop_reason: str
    output: str = Field(description="The export's place, from the workspace.")


class Finalized(TestJudged):
    kind = "finalized"


class TestFailed(TestJudged):
    kind = "final_test_failed"


EVENTS: dict[str, type[Event]] = {
    event.kind: event
    for event in list(globals().values())
    if isinstance(event, type) and issubclass(event, Event) and hasattr(event, "kind")
}
"""Each event above that has a `kind`, by that kind."""
