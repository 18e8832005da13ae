"""The objective: everything that `init` freezes about how edits are judged."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from skillratchet.contracts.evaluation import Evaluation, PairwiseGrader
from skillratchet.contracts.model import (
    Amount,
    Count,
    Number,
    Positive,
    SchemaVersion,
    Share,
    Text,
    Written,
    is_none,
)

Direction = Literal["maximize", "minimize"]
Operator = Literal["<", "<=", "==", "!=", ">=", ">"]
TestName = Literal["mid_p", "exact", "asymptotic", "none"]
Unit = Literal["case", "family"]
Alpha = Annotated[float, Field(gt=0, lt=0.5)]

PASS_RATE = "task_success_rate"
REGRESSION_RATE = "regression_rate"
BYTES_PER_LINE = 200
MIN_DELTA = 0.03
ALLOWED_PATHS = ("**/*.md", "**/*.py", "**/*.sh", "**/*.js", "**/*.ts", "agents/*.yaml")
"""Instructions and scripts, wherever the skill keeps them. Data and assets stay closed."""
_COSTS = re.compile(
    r"((mean|median|total)_)?(tokens|duration_ms|cost|tool_calls|collision)"
    r"|collision_rate|regression_rate|package_bytes"
)


def _inside_the_skill(pattern: str) -> str:
    pattern = pattern.strip().replace("\\", "/").removeprefix("./")
    if pattern.startswith("/") or pattern[1:3] == ":/" or ".." in pattern.split("/"):
        raise ValueError(f"write {pattern!r} relative to the skill's root, without `..`")
    return pattern


PathPattern = Annotated[Text, AfterValidator(_inside_the_skill)]


class EditBudget(Written):
    """How much one candidate may change."""

    max_changed_files: Count = 5
    max_added_lines: Count = 100
    max_deleted_lines: Count = 100
    max_total_line_changes: Count = 150
    max_binary_bytes: Count = 0
    max_changed_bytes: Count | None = Field(None, description="Default: 200 per allowed line.")
    max_package_growth: Count | None = Field(None, description="Bytes over the baseline.")

    @property
    def changed_bytes_limit(self) -> int:
        """The limit under rules 1. Staging asks the rules that are in force."""
        if self.max_changed_bytes is None:
            return BYTES_PER_LINE * self.max_total_line_changes
        return self.max_changed_bytes


class HardConstraint(Written):
    """A bound on one of the candidate's metrics."""

    metric: Text
    op: Operator
    value: Number
    relative_to: Literal["parent"] | None = Field(
        None, description="Makes the bound the parent's value plus `value`.", exclude_if=is_none
    )


class SecondaryMetric(Written):
    """A cost that may worsen to parent x (1 + relative) + absolute."""

    metric: Text
    direction: Direction
    max_relative_regression: Amount = 0
    max_absolute_regression: Amount = 0


class StatisticsRule(Written):
    """The registered one-sided test."""

    test: TestName = "mid_p"
    alpha: Alpha = 0.05
    alpha_scope: Literal["candidate", "experiment"] = "candidate"
    unit: Unit | None = Field(None, description="Default: family, where cases declare one.")
    pool_parent: bool = Field(False, description="Reuse the parent's runs. Invalid under drift.")


class ProtectedGroup(Written):
    """Cases chosen by one of `tag`, `family` or `ids`, with a floor, a cap or both."""

    tag: Text | None = None
    family: Text | None = None
    ids: list[Text] = []
    min_pass_rate: Share | None = None
    max_regressions: Count | None = None

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if sum(map(bool, (self.tag, self.family, self.ids))) != 1:
            raise ValueError("give exactly one of `tag`, `family` and `ids`")
        if self.min_pass_rate is None and self.max_regressions is None:
            raise ValueError("give `min_pass_rate`, `max_regressions` or both")
        return self

    @property
    def label(self) -> str:
        if self.ids:
            return f"ids {', '.join(self.ids)}"
        return f"tag {self.tag}" if self.tag else f"family {self.family}"


class Protected(Written):
    """What a candidate must not break."""

    groups: list[ProtectedGroup] = []
    min_retention: Share | None = Field(None, description="Share of parent successes kept.")


class TieBreaker(Written):
    """Admits a candidate that is no worse on the primary metric and better on `metric`."""

    metric: Text
    direction: Direction = "minimize"
    min_relative_gain: Amount = 0
    min_absolute_gain: Amount = 0
    margin: Amount = Field(description="The largest loss in the primary metric to put up with.")


class FinalTest(Written):
    """The held-out set, and the thresholds that differ from validation's."""

    cases: Text | None = Field(None, description="A case file, from the objective's folder.")
    corpus_fingerprint: Text | None = Field(None, description="What the test report will state.")
    min_delta: Amount | None = None
    alpha: Alpha | None = None
    minimum_valid_pairs: Positive | None = None


class Search(Written):
    """How `run` looks for edits."""

    strategy: Text = "one_at_a_time"


class Objective(Written):
    """What counts as an improvement, and what an edit may touch."""

    schema_version: SchemaVersion = 1
    primary_metric: Text = PASS_RATE
    direction: Direction = Field("maximize", description="For a cost, the default is minimize.")
    min_delta: Amount = Field(MIN_DELTA, description="The gain must be strictly above this.")
    minimum_valid_pairs: Positive = 1
    plateau_limit: Positive = Field(3, description="Rejections in a row that end the search.")
    edit_budget: EditBudget = Field(default_factory=EditBudget)
    allowed_paths: list[PathPattern] = Field(list(ALLOWED_PATHS), min_length=1)
    forbidden_paths: list[PathPattern] = []
    hard_constraints: list[HardConstraint] = []
    secondary_metrics: list[SecondaryMetric] = []
    statistics: StatisticsRule = Field(default_factory=StatisticsRule)
    frozen_sections: list[Text] = Field([], description="Markdown headings, without the #.")
    only_frontmatter: list[Text] = Field(
        [],
        description="Fields of SKILL.md. If there are any, an edit may change nothing else.",
        exclude_if=lambda fields: not fields,
    )
    allow_wider_grants: bool = Field(
        False,
        description="Whether an edit may let the agent do more without asking.",
        exclude_if=lambda allowed: not allowed,
    )
    protected: Protected = Field(default_factory=Protected)
    tie_breaker: TieBreaker | None = None
    max_candidates: Positive | None = None
    max_calls: Positive | None = None
    max_cost: Amount | None = None
    max_family_share: Share | None = None
    max_growth_per_point: Amount | None = Field(None, description="Bytes per 0.01 of gain.")
    max_infrastructure_failures: Count = 0
    requires: list[Literal["field", "verify", "review", "transfer"]] = []
    final_test: FinalTest = Field(default_factory=FinalTest)
    evaluation: Evaluation | None = None
    # Left out at its default, so that an objective without it keeps its fingerprint.
    search: Search = Field(default_factory=Search, exclude_if=lambda search: search == Search())

    @model_validator(mode="before")
    @classmethod
    def _costs_should_fall(cls, written: Any) -> Any:
        is_cost = isinstance(written, dict) and _COSTS.fullmatch(str(written.get("primary_metric")))
        return {"direction": "minimize", **written} if is_cost else written

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if self.statistics.alpha_scope == "experiment" and self.max_candidates is None:
            raise ValueError("`alpha_scope: experiment` divides alpha by `max_candidates`: set it")
        agent = self.evaluation and self.evaluation.agent
        is_pairwise = self.evaluation and isinstance(self.evaluation.grader, PairwiseGrader)
        if self.statistics.pool_parent and (not agent or is_pairwise):
            raise ValueError(
                "`pool_parent` needs an `evaluation` with an `agent`, whose grader is not pairwise"
            )
        if any(r.relative_to and r.metric == REGRESSION_RATE for r in self.hard_constraints):
            raise ValueError(f"`{REGRESSION_RATE}` is against the parent already: no `relative_to`")
        if self.tie_breaker and self.tie_breaker.metric == self.primary_metric:
            raise ValueError("`tie_breaker.metric` must differ from `primary_metric`")
        return self

    @property
    def metrics(self) -> list[str]:
        """Every metric that a decision needs."""
        rules = [*self.hard_constraints, *self.secondary_metrics, self.tie_breaker]
        named = [getattr(rule, "metric", self.primary_metric) for rule in rules]
        return list(dict.fromkeys([self.primary_metric, *named]))

    @property
    def compared_metrics(self) -> set[str]:
        """Those that it needs for the parent too."""
        relative = (rule for rule in self.hard_constraints if rule.relative_to)
        rules = [*relative, *self.secondary_metrics, self.tie_breaker]
        return {self.primary_metric, *(getattr(r, "metric", self.primary_metric) for r in rules)}

    @property
    def absolute_constraints(self) -> list[HardConstraint]:
        """The hard constraints whose bounds are known before the parent has run."""
        return [rule for rule in self.hard_constraints if not rule.relative_to]
