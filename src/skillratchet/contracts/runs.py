"""An evaluator's results: one side's per-case runs, and summary reports as evaluators write them.

Runs are dataclasses, and not models, because one can have millions of rows. For the same reason
the rows are not frozen, which would triple the time to make one. Copy a row, and never change it.
"""

from dataclasses import dataclass, field
from functools import cache
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field, TypeAdapter, model_validator

from skillratchet.base import limits
from skillratchet.base.canonical import canonical
from skillratchet.base.model import Count, Model, Number, SchemaVersion, Text, Written

Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = ("train", "validation", "test")
Pairs = Annotated[Count, Field(le=limits.PAIRS)]
IDENTITY_KEYS = (
    "corpus_fingerprint",
    "rubric_fingerprint",
    "model_fingerprint",
    "harness_fingerprint",
    "pairing_fingerprint",
)
SIDES = ("parent", "candidate")


@dataclass(slots=True)
class Trial:
    """One attempt at one case. `passed` is None for an infrastructure failure."""

    passed: bool | None
    error: str | None = None
    values: dict[str, float] = field(default_factory=dict)
    output: str | None = None


@dataclass(slots=True)
class CaseResult:
    """A case and its trials by number. `input`, `expected` and `files` are digests, never text."""

    id: str
    trials: dict[int, Trial]
    input: str | None = None
    expected: str | None = None
    family: str | None = None
    tags: tuple[str, ...] = ()
    split: Split | None = None
    files: str | None = None


@dataclass(frozen=True, slots=True)
class Run:
    """Results, with whatever their file says about how they were made."""

    tool: str
    cases: list[CaseResult]
    model: str | None = None
    grader: str | None = None
    stamp: str | None = None
    skill_fingerprint: str | None = None

    def to_bytes(self) -> bytes:
        return canonical(_run_adapter().dump_python(self, mode="json", exclude_defaults=True))

    @staticmethod
    def from_bytes(data: bytes) -> "Run":
        return _run_adapter().validate_json(data)


@cache
def _run_adapter() -> TypeAdapter[Run]:
    return TypeAdapter(Run)


class Source(Model):
    """The file that evidence came from. `name` has no folder in it."""

    name: str
    sha256: str
    format: str
    arm: str | None = None


@dataclass(frozen=True, slots=True)
class Selection:
    """Which part of a result file to read, and how."""

    parent_arm: str | None = None
    candidate_arm: str | None = None
    scorer: str | None = None
    id_column: str | None = None
    pass_column: str | None = None
    arm_column: str | None = None
    pass_at: float | None = None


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
