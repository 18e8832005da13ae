"""What `review` reads, stores and returns."""

from typing import Literal

from pydantic import Field

from skillratchet.base.model import Hash, Model, Text, Written
from skillratchet.contracts.events import Version
from skillratchet.contracts.outputs import Output, WorkspaceOutput

Lens = Literal[
    "domain",
    "instruction",
    "information",
    "tools",
    "architecture",
    "security",
    "reliability",
    "human_factors",
    "statistics",
    "portability",
    "adversarial",
    "maintenance",
]
Severity = Literal["blocker", "optimization", "preference"]
Author = Literal["person", "model"]


class Examples(Written):
    """One request of each kind. They must not be held-out cases."""

    positive: Text
    negative: Text
    overlap: Text
    missing_context: Text
    pressure: Text


class Context(Written):
    """What every reviewer is told, besides the designs."""

    outcome: Text
    non_goals: Text
    examples: Examples
    baseline_behavior: Text
    clients_and_tools: Text
    side_effects: Text = Field(description="With permissions, and what a failure costs.")
    criteria: list[Text] = Field(min_length=1)
    evidence: Text
    uncertainties: Text = Field(description="With the dates of sources.")


class ReviewBrief(Context):
    lenses: list[Lens] = Field([], description="Those that the package implies are added.")
    needs_person: list[Lens] = []


class Seat(Model):
    """A lens, and why it is there."""

    lens: Lens
    reason: str
    needs_person: bool


class ReviewRound(Model):
    packet: Hash
    context: Hash
    designs: dict[str, Version] = Field(description="By label. This is what the packet hides.")
    seats: list[Seat]
    touched: list[Lens] = Field(description="By the edits since the round before.")
    changed_paths: list[str]


class Upheld(Written):
    invariant: Text
    evidence: Text


class Finding(Upheld):
    severity: Severity
    consequence: Text
    change: Text
    design: Text | None = Field(None, description="Its label. Default: all of them.")
    redefines: Literal["consent", "domain_fact"] | None = None


class Analysis(Written):
    findings: list[Finding] = []
    upheld: list[Upheld] = Field([], description="What was examined, and holds.")


class ReviewSubmission(Analysis):
    packet: Text
    lens: Lens
    reviewer: Text
    author: Author


class Adding(Model):
    submission: ReviewSubmission


class Resolution(Model):
    finding: str
    accepted: bool
    by: str
    author: Author
    reason: str | None
    evidence: str | None


class FindingRecord(Model):
    id: str
    lens: Lens
    reviewer: str
    author: Author
    finding: Finding
    resolution: Resolution | None
    blocking: bool


class ReviewRecord(Model):
    lens: Lens
    reviewer: str
    author: Author
    packet: str
    upheld: list[Upheld]
    not_counted: str | None


class LensRecord(Seat):
    state: Literal["open", "awaiting_person", "blocked", "closed"]
    label: Literal["none", "model review", "person's review"]
    carried: bool = Field(
        description="Reviewed on earlier bytes, and untouched by the edits since."
    )


class ReviewResult(WorkspaceOutput):
    packet: str
    round: int
    skill_fingerprint: str
    outcome: Literal["passed", "blocked", "incomplete"]
    passed: bool
    lenses: list[LensRecord]
    findings: list[FindingRecord]
    reviews: list[ReviewRecord]
    calls: int = Field(0, description="By this command.")
    output: str | None = None
    next_step: str


class LensEntry(Model):
    lens: Lens
    title: str
    questions: list[str]
    implied_by: str | None


class LensesResult(Output):
    lenses: list[LensEntry]
