"""One side's per-case results. These are dataclasses because a run can have millions of rows."""

from dataclasses import dataclass, field
from functools import cache
from typing import Literal

from pydantic import TypeAdapter

from skillratchet.contracts.canonical import canonical
from skillratchet.contracts.model import Model

Split = Literal["train", "validation", "test"]
SPLITS: tuple[Split, ...] = ("train", "validation", "test")


@dataclass(frozen=True, slots=True)
class Trial:
    """One attempt at one case. `passed` is None for an infrastructure failure."""

    passed: bool | None
    error: str | None = None
    values: dict[str, float] = field(default_factory=dict)
    output: str | None = None


@dataclass(frozen=True, slots=True)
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
        return canonical(run_adapter().dump_python(self, mode="json", exclude_defaults=True))

    @staticmethod
    def from_bytes(data: bytes) -> "Run":
        return run_adapter().validate_json(data)


@cache
def run_adapter() -> TypeAdapter[Run]:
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
