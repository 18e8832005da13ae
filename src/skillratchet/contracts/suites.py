"""What `compare`, `plan`, `split`, `cases grow` and `start` return."""

from typing import Literal

from pydantic import Field
from pydantic.json_schema import SkipJsonSchema

from skillratchet.base.model import Model
from skillratchet.contracts.decision import FamilyOutcome, Statistics
from skillratchet.contracts.events import Noise
from skillratchet.contracts.objective import Holdout
from skillratchet.contracts.outputs import Output, Status, WorkspaceOutput
from skillratchet.contracts.runs import PairedOutcomes, Source, Split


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


DropReason = Literal[
    "malformed",
    "unsafe",
    "too_large",
    "duplicate",
    "near_duplicate",
    "copies_skill",
    "empty_answer_passes",
    "weak",
    "unchecked",
    "extra_near_miss",
]
StopReason = Literal[
    "reached", "writer_stalled", "writer_unavailable", "max_calls", "max_cost", "max_minutes"
]


class DroppedCase(Model):
    reason: DropReason
    input: str = Field(description="Its start.")
    detail: str


class GrowResult(Output):
    output: str
    summary: str
    written: int = Field(description="The new cases in the file. Each is tagged `model-labelled`.")
    seeds: int
    cases: int = Field(description="The seeds and the new cases.")
    families: int = Field(description="The independent units among all of them.")
    variants: int = Field(description="New cases that add no family.")
    near_misses: int = Field(description="New cases that must not trigger the skill.")
    vetted: int = Field(description="New cases that a second model found sound.")
    tried: int = Field(description="With `--harder`: the new cases that were run. They are train.")
    failed: int = Field(description="Those of them that the skill failed.")
    model_labelled: int = Field(description="With any seeds that a model wrote earlier.")
    dropped: int = Field(description="The drafts that failed the vetting.")
    dropped_by_reason: dict[DropReason, int]
    dropped_cases: list[DroppedCase] = Field(description="The first 200.")
    target: int
    target_unit: Literal["cases", "families"] = Field(description="`cases` with `--to`.")
    shortfall: int = Field(description="In that unit.")
    stop_reason: StopReason
    gain: float
    flip_rate: float
    families_needed: int | None = Field(description="To prove `gain`. Null if no number does.")
    detectable_gain: float | None = Field(description="The smallest that this suite can prove.")
    can_prove: str
    files: list[str] = Field(description="What was written beside `output`.")
    calls: int
    cost: float
    next_step: str


class AddedCase(Model):
    id: str
    source: str = Field(description="The conversation's file.")
    input: str
    criteria: list[str]
    files: list[str]
    fails_today: bool | None = Field(description="In one trial. Null if it was not run.")
    reason: str | None = Field(description="Why it failed.")


class SkippedConversation(Model):
    source: str
    reason: str


class AddResult(Output):
    output: str | None = Field(description="The file that the cases were added to.")
    summary: str
    written: int = Field(description="The new cases. Each is tagged `model-labelled`.")
    cases: list[AddedCase]
    skipped: list[SkippedConversation] = Field(
        description="The first 200 that were damaged, were added before, or gave no case."
    )
    conversations: int = Field(description="How many were read.")
    calls: int
    cost: float
    next_step: str


class FirstTrial(Model):
    """The one trial that shows the agent, the skill and the grader working together."""

    case_id: str
    split: Split
    passed: bool
    reason: str | None = Field(description="Why it failed, if it is a train case.")
    loaded_skill: bool | None = Field(description="Null if the agent does not say.")
    seconds: float


class SuiteSize(Model):
    """A suite that would pass a true `gain` through its first test 4 times in 5."""

    cases: int = Field(description="In all, if each new case is an independent task.")
    gain: float


class SuitePower(Model):
    """The numbers behind `can_prove`."""

    flip_rate: float = Field(description="Assumed: the share of verdicts that a rerun changes.")
    validation_units: int = Field(description="Families, and cases that have none.")
    test_units: int
    test_trials: int = Field(description="Of each sealed case, if no cap allows fewer.")
    fewest_repairs: int | None = Field(
        description="Of units, with none broken, that pass the gate. Null if no count would."
    )
    detectable_gain: float | None = Field(
        description="Passes validation or, with a single holdout, the final test 4 times in 5."
    )
    gain: float = Field(description="The gain in hand, from `--from`, or else 10 points.")
    chance_of_shipping: float | None = Field(description="That a true `gain` passes every test.")
    model_labelled_cases: int
    more_cases: list[SuiteSize]


class NightCost(Model):
    """A night that tries about this many edits. The proposer's money and time are extra."""

    edits: int
    calls: int
    calls_per_edit: int
    cost: float | None = Field(description="At the probe's price. Null if it gave none.")
    minutes: float = Field(description="At the probe's pace, with `jobs` calls at a time.")
    jobs: int
    final_test_calls: int = Field(description="For `finalize`, afterwards.")


class StartResult(WorkspaceOutput):
    objective: str
    workspace: str
    case_file: str
    cases: int
    holdout: Holdout
    splits: dict[Split, int]
    probe: FirstTrial
    calls: int
    cost: float
    can_prove: str = Field(description="A line for each kind of claim, and one on more cases.")
    claims: SkipJsonSchema[dict[str, str]] = Field({}, exclude=True)
    """The lines of `can_prove` by their labels, for a view to lay out."""
    power: SuitePower
    night: NightCost
    check_step: str = Field(description="The command that checks the live skill against this.")
    grow_steps: list[str] = Field(
        description="If more cases would help: the commands that add them, and carry on."
    )
    next_step: str = Field(description="A command for a POSIX shell, in the same folder.")
