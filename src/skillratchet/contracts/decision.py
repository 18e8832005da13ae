"""What the gate concludes from evidence."""

from typing import Literal

from pydantic import Field

from skillratchet.base.model import Model, Notice, optional
from skillratchet.contracts.objective import Operator, TestName, Unit
from skillratchet.contracts.runs import PairedOutcomes

Origin = Literal["measured", "imported", "declared"]
Outcome = Literal["passed", "harm", "inconclusive"]
Method = Literal["mcnemar", "sign_flip", "within_case_permutation", "bootstrap", "none"]
CheckKind = Literal[
    "validity", "constraint", "primary", "uncertainty", "tie_breaker", "protected", "cost", "early"
]


class TwoSided(Model):
    """McNemar's two-sided p-values, which treat every case as independent."""

    exact: float
    mid_p: float
    asymptotic: float


class Bounds(Model):
    """One-sided limits of the difference, at the test's own level. Each holds by itself."""

    confidence: float = Field(description="One minus the test's `alpha`.")
    at_least: float
    at_most: float


class Statistics(Model):
    metric: str
    difference: float = Field(description="Candidate minus parent.")
    interval: tuple[float, float] | None = Field(
        description="95%, two-sided; null where none holds. Rules 2 could move a limit to zero."
    )
    bounds: Bounds | None = optional(None, "From rules 3, if there is a test and an interval.")
    test: TestName
    method: Method
    p_value: float | None = Field(description="One-sided, in the objective's direction.")
    p_worse: float | None = optional(None, "The same, the other way.")
    draws: int | None = Field(None, description="Random draws, where the p-value is sampled.")
    cases: int
    unit: Unit
    units: int
    two_sided: TwoSided | None = None


class Check(Model):
    name: str
    kind: CheckKind
    passed: bool
    decisive: bool = Field(True, description="False on the way in that was not taken.")
    observed: float | None
    op: Operator
    limit: float
    margin: float | None = Field(description="Room to spare; negative is the shortfall.")
    message: str
    parent: float | None = optional(None, "For a limit that it missed.")


class FamilyOutcome(Model):
    family: str
    cases: int
    repairs: int
    regressions: int
    preserved_successes: int
    unresolved_failures: int
    gain: float = Field(description="The sum of its cases' gains.")


class Decision(Model):
    accepted: bool
    route: Literal["gain", "tie_breaker"] | None
    reasons: list[str]
    retry: list[str] = Field(description="What would justify another try.")
    cases_needed: int | None = Field(description="To show a gain of this size 80% of the time.")
    checks: list[Check]
    gain: float = Field(description="The primary metric's change, positive when better.")
    paired_outcomes: PairedOutcomes
    valid_pairs: int
    charged_pairs: int = Field(description="Incomplete pairs, counted against the candidate.")
    statistics: Statistics
    parent_metrics: dict[str, float]
    candidate_metrics: dict[str, float]
    families: list[FamilyOutcome] = Field(description="Families in which something changed.")
    evidence: Origin
    warnings: list[Notice]
