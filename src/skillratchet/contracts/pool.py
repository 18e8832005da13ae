"""What the pool and `ablate` store, and what commands say of them."""

from typing import Annotated, Literal

from pydantic import Field

from skillratchet.base.model import Hash, Model
from skillratchet.contracts.runs import Trial

EditId = Annotated[str, Field(pattern=r"^e[0-9]{4,}$")]
EditState = Literal["testing", "in_draft", "promoted", "rejected", "shelved"]
RoundKind = Literal["pool", "draft"]
"""A round tests mixes of edits, or else the whole draft against the best."""
ARMS = ("first", "second")
"""The labels of a pair's two calls."""


class PlannedPair(Model):
    """Two calls on one train case."""

    case_id: str
    trial: int
    weight: float = Field(description="How much less often than the mean this case is drawn.")
    sides: str = Field(
        description="For each edit: in the first call (1), the second (2), both (=) or neither (.)."
    )
    fingerprints: tuple[Hash, Hash]
    manifests: tuple[Hash, Hash]


class Plan(Model):
    edits: list[EditId]
    pairs: list[PlannedPair]


class RoundResults(Model):
    pairs: list[tuple[Trial, Trial]]


class Estimate(Model):
    """What one edit gains, in the primary metric's units. Positive is better."""

    pairs: int = Field(description="Those in which one call had the edit, and the other did not.")
    measured: float = Field(description="By the regression alone, which flatters the winners.")
    error: float = Field(description="The standard error of `measured`.")
    effect: float = Field(description="Shrunk towards what the pool's edits usually do.")
    spread: float = Field(description="The standard deviation of `effect`.")
    chance: float = Field(description="That it helps at all.")
    promise: float = Field(description="The gain to expect, if a loss would be found and dropped.")


class Fit(Model):
    estimates: dict[EditId, Estimate] = {}
    promise: float = Field(0, description="Of an edit that has not been proposed yet.")
    variance: float = Field(0, description="Of the difference between a pair's two results.")
    scale: float = Field(1, description="The size of a very large effect. For a rate it is 1.")


class EditSummary(Model):
    id: str
    hypothesis: str
    state: EditState
    effect: float | None = Field(
        description="What it probably adds to the primary metric, on train cases among other edits."
    )
    interval: tuple[float, float] | None = Field(description="95%, for this edit alone.")
    pairs: int
    in_sample: bool = Field(description="It was also tested on the cases it was written from.")
    reason: str | None = Field(description="Why it was rejected or shelved.")
    candidate_id: str | None = Field(description="The candidate that promoted it.")


class DraftSummary(Model):
    """The best version with the edits that are likely to help. It is not proven."""

    fingerprint: str
    edits: list[str]
    estimated_gain: float = Field(description="Over the best, corrected for having been selected.")
    interval: tuple[float, float] = Field(description="95%.")
    measured_on: Literal["train", "validation"] | None = Field(
        description="Where the draft itself was run. If null, its edits' effects were added up."
    )
    in_sample: bool = Field(description="An edit in it was tested on the cases it came from.")
    chance_of_passing: float = Field(description="In a fresh validation of the present size.")
    cases_needed: int | None = Field(
        description="Validation cases that would prove the estimate 4 times in 5. Null if it is "
        "not above `min_delta`."
    )
    tries: int = Field(description="How often a draft has gone to the gate against this best.")


PartKind = Literal["heading", "bullet", "file"]
PartVerdict = Literal["helps", "harms", "no_effect", "unclear"]


class Part(Model):
    """A piece of a skill that can be taken out alone."""

    path: str
    name: str = Field(description="The heading's text, the bullet's, or the file's path.")
    bytes: int
    lines: tuple[int, int] | None = Field(description="Its first and last. Null for a whole file.")


class Parts(Model):
    parts: list[Part]


class Worth(Model):
    effect: float = Field(description="What the part adds to the primary metric.")
    interval: tuple[float, float] | None = Field(
        description="Those of all the parts hold together, 95% of the time."
    )
    verdict: PartVerdict = Field(
        description="`no_effect`: the interval holds zero, and stays within `min_delta` of it."
    )


class PartWorth(Worth, Part):
    pass


class Cut(Worth):
    """Parts that were taken out all at once, and what they add together."""

    parts: list[str] = Field(description="Their names.")
    pairs: int
