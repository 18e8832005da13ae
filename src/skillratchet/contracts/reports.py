"""Summary reports, as evaluators write them."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, model_validator

from skillratchet.contracts import limits
from skillratchet.contracts.model import Count, Number, SchemaVersion, Text, Written

Pairs = Annotated[Count, Field(le=limits.PAIRS)]
IDENTITY_KEYS = (
    "corpus_fingerprint",
    "rubric_fingerprint",
    "model_fingerprint",
    "harness_fingerprint",
    "pairing_fingerprint",
)
SIDES = ("parent", "candidate")


class Open(Written):
    model_config = ConfigDict(extra="allow")


class PairedOutcomes(Written):
    """One count per (case, trial) with a verdict on both sides."""

    model_config = ConfigDict(extra="ignore")

    repairs: Pairs
    regressions: Pairs
    preserved_successes: Pairs
    unresolved_failures: Pairs

    @property
    def total(self) -> int:
        return self.repairs + self.regressions + self.preserved_successes + self.unresolved_failures


def _id_as_text(value: object) -> object:
    return str(value) if type(value) is int else value


def _verdict(value: object) -> object:
    return bool(value) if type(value) in (int, float) and value in (0, 1) else value


class ObservedSide(Open):
    """One side of a pair. Any other number here is a metric, as a column would be."""

    passed: Annotated[bool | None, BeforeValidator(_verdict)]
    error: str | None = None


class ObservedPair(Open):
    """One case and trial. `parent_passed: true` is short for `parent: {passed: true}`."""

    case_id: Annotated[Text, BeforeValidator(_id_as_text)]
    trial: Count = 1
    family: str | None = None
    tags: list[str] = []
    parent: ObservedSide
    candidate: ObservedSide

    @model_validator(mode="before")
    @classmethod
    def _nest(cls, data: Any) -> Any:
        if not isinstance(data, dict):
            return data
        nested = dict(data)
        for side in SIDES:
            flat = {k[len(side) + 1 :]: v for k, v in data.items() if k.startswith(f"{side}_")}
            if side in data and not isinstance(data[side], dict):
                nested[side] = {**flat, "passed": data[side]}
            elif side not in data and flat:
                nested[side] = flat
        return nested


class Report(Open):
    schema_version: SchemaVersion
    split: Literal["train", "validation", "test", "field"]
    valid_pairs: Pairs
    infrastructure_failures: Pairs = 0
    corpus_fingerprint: Text
    rubric_fingerprint: Text
    model_fingerprint: Text
    harness_fingerprint: Text
    pairing_fingerprint: Text

    @property
    def identity(self) -> dict[str, str]:
        return {key: getattr(self, key) for key in IDENTITY_KEYS}


class BaselineReport(Report):
    """The baseline's totals on the validation set."""

    report_type: Literal["baseline"]
    skill_fingerprint: Text
    metrics: dict[str, Number]


class PairedReport(Report):
    """A candidate against its parent, on the same cases."""

    report_type: Literal["paired"]
    candidate_fingerprint: Text
    parent_fingerprint: Text
    candidate_metrics: dict[str, Number]
    parent_metrics: dict[str, Number]
    paired_outcomes: PairedOutcomes
    observations: list[ObservedPair] | None = None
