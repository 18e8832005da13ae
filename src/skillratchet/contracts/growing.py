"""What `cases grow` returns."""

from typing import Literal

from pydantic import Field

from skillratchet.contracts.model import Model
from skillratchet.contracts.outputs import Output

DropReason = Literal[
    "malformed",
    "unsafe",
    "too_large",
    "duplicate",
    "near_duplicate",
    "copies_skill",
    "empty_answer_passes",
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
