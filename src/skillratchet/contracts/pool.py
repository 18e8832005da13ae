"""What the pool, races and `ablate` store, and what commands say of them."""

from typing import Annotated, Literal

from pydantic import Field

from skillratchet.base.model import Hash, Model
from skillratchet.contracts.objective import Holdout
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


class RaceResult(Model):
    """One trial of a train case in a race."""

    edit_id: EditId | None = Field(description="Null for the version that the rewrites challenge.")
    case_id: str
    number: int
    trial: Trial


class RaceResults(Model):
    results: list[RaceResult]


class EditSummary(Model):
    id: str
    hypothesis: str
    state: EditState
    effect: float | None = Field(
        description="What it probably adds to the primary metric, on train cases among other edits."
    )
    interval: tuple[float, float] | None = Field(description="95%, for this edit alone.")
    pairs: int
    raced: bool = Field(False, description="It is a rewrite, so it was run whole and alone.")
    in_sample: bool = Field(description="It was also tested on the cases it was written from.")
    reason: str | None = Field(description="Why it was rejected or shelved.")
    candidate_id: str | None = Field(description="The candidate that promoted it.")


class DraftSummary(Model):
    """The best version with the edits that did well on train cases. It is not proven."""

    fingerprint: str
    edits: list[str]
    measured_on: Literal["train", "validation"] | None = Field(
        description="Where it was run whole, on cases that did not choose it. If this is null, "
        "there is no evidence yet, and so no gain or interval."
    )
    cases: int = Field(description="How many that run had.")
    estimated_gain: float | None = Field(description="Over the version before it, in that run.")
    interval: tuple[float, float] | None = Field(description="95%.")
    likely: bool = Field(description="Whether the whole interval lies above zero.")
    against: str = Field(description="The version before it: `baseline`, or a candidate's id.")
    missed_a_limit: bool = Field(description="On the unseen cases it did that, or did harm.")
    prepared: bool = Field(description="An edit's author may have read any case.")
    in_sample: bool = Field(description="An edit in it was tested on the cases it came from.")
    chance_of_passing: float = Field(
        description="In a fresh validation or, with a single holdout, in the final test. It rests "
        "on the search's results too, so it is a forecast and no evidence."
    )
    cases_needed: int | None = Field(
        description="The cases that would prove the measured gain 4 times in 5. Null if that is "
        "not above `min_delta`."
    )
    tries: int = Field(description="How often a draft has gone to the gate against this best.")
    holdout: Holdout = "double"
    candidate_id: str | None = Field(
        None, description="With a single holdout: its name, once it is ready for the final test."
    )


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
