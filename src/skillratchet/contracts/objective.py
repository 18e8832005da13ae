"""The objective: everything that `init` freezes about how edits are judged."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from skillratchet.base.model import (
    Amount,
    Count,
    Number,
    Positive,
    SchemaVersion,
    Share,
    Text,
    Written,
    optional,
)
from skillratchet.contracts.evaluation import Evaluation, PairwiseGrader

Direction = Literal["maximize", "minimize"]
Operator = Literal["<", "<=", "==", "!=", ">=", ">"]
TestName = Literal["mid_p", "exact", "asymptotic", "none"]
Unit = Literal["case", "family"]
Holdout = Literal["single", "double"]
Alpha = Annotated[float, Field(gt=0, lt=0.5)]

PASS_RATE = "task_success_rate"
SCORE = "score"
REGRESSION_RATE = "regression_rate"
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

    max_changed_files: Count = Field(5, description="The files that one edit may change.")
    max_added_lines: Count = Field(100, description="The lines that it may add.")
    max_deleted_lines: Count = Field(100, description="The lines that it may delete.")
    max_total_line_changes: Count = Field(
        150, description="The lines that it may add and delete together."
    )
    max_binary_bytes: Count = Field(
        0, description="The total size of the binary files that it may change."
    )
    max_changed_bytes: Count | None = Field(
        None,
        description="The bytes of text that it may remove and add. If unset, it is 200 times "
        "`max_total_line_changes`.",
    )
    max_package_growth: Count | None = Field(
        None, description="The bytes that the whole experiment may add to the baseline."
    )


class HardConstraint(Written):
    """A bound on one of the candidate's metrics."""

    metric: Text = Field(description="The name of a metric.")
    op: Operator = Field(description="How the metric must compare with the bound.")
    value: Number = Field(description="The bound.")
    relative_to: Literal["parent"] | None = optional(
        None, "Makes the bound the parent's value plus `value`."
    )


class SecondaryMetric(Written):
    """A cost that may worsen to parent x (1 + relative) + absolute."""

    metric: Text = Field(description="The name of a metric.")
    direction: Direction = Field(description="Which way is better.")
    max_relative_regression: Amount = Field(
        0, description="How much it may worsen, as a share of the parent's value."
    )
    max_absolute_regression: Amount = Field(
        0, description="How much more it may worsen, in its own unit."
    )


class StatisticsRule(Written):
    """The registered one-sided test."""

    test: TestName = Field("mid_p", description="The significance test. `none` turns it off.")
    alpha: Alpha = Field(0.05, description="The one-sided level of the test.")
    alpha_scope: Literal["candidate", "experiment"] = Field(
        "candidate",
        description="With `experiment`, each candidate gets `alpha` divided by `max_candidates`.",
    )
    unit: Unit | None = Field(
        None,
        description="What counts as one piece of evidence. If unset, it is the family, where "
        "cases have one. `init --unit` also sets it.",
    )
    pool_parent: bool = Field(
        False,
        description="Reuse the parent's earlier runs. Use it only with a model that does not "
        "drift.",
    )


class ProtectedGroup(Written):
    """Cases chosen by one of `tag`, `family` or `ids`, with a floor, a cap or both."""

    tag: Text | None = Field(None, description="Protect the cases with this tag.")
    family: Text | None = Field(None, description="Or the cases of this family.")
    ids: list[Text] = Field([], description="Or the cases with these ids.")
    min_pass_rate: Share | None = Field(
        None, description="The lowest pass rate that the group may have."
    )
    max_regressions: Count | None = Field(
        None, description="The most regressions that the group may have."
    )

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

    groups: list[ProtectedGroup] = Field(
        [],
        description="Cases with limits of their own. Each group has one of `tag`, `family` and "
        "`ids`, and one or both limits. It needs per-case results.",
    )
    min_retention: Share | None = Field(
        None, description="The share of the parent's successes that an edit must keep."
    )


class TieBreaker(Written):
    """Admits a candidate that is no worse on the primary metric and better on `metric`."""

    metric: Text = Field(description="The metric that must improve.")
    direction: Direction = Field("minimize", description="Which way is better.")
    min_relative_gain: Amount = Field(
        0, description="The gain to exceed, as a share of the parent's value."
    )
    min_absolute_gain: Amount = Field(0, description="Added to that, in the metric's own unit.")
    margin: Amount = Field(description="The largest loss in the primary metric to put up with.")


class FinalTest(Written):
    """The held-out set, and the thresholds that differ from validation's."""

    cases: Text | None = Field(
        None, description="The file of test cases, from the objective's folder."
    )
    corpus_fingerprint: Text | None = Field(
        None, description="Or the fingerprint that the test's report will state."
    )
    min_delta: Amount | None = Field(
        None, description="In place of the objective's, for this test."
    )
    alpha: Alpha | None = Field(None, description="In place of `statistics.alpha`, for this test.")
    minimum_valid_pairs: Positive | None = Field(
        None, description="In place of the objective's, for this test."
    )


class Search(Written):
    """How `run` looks for edits."""

    strategy: Text = Field(
        "auto",
        description="How `run` looks for edits. `auto` races whole rewrites and pools small "
        "edits, `pool` pools them all, and `one_at_a_time` takes each to the gate alone.",
    )


class Objective(Written):
    """What counts as an improvement, and what an edit may touch."""

    schema_version: SchemaVersion = Field(1, description="The version of this format.")
    primary_metric: Text = Field(PASS_RATE, description="The metric that an edit must improve.")
    direction: Direction = Field(
        "maximize",
        description="Which way is better. The default is `minimize` for tokens, time, cost, tool "
        "calls, size, collisions and regressions.",
    )
    min_delta: Amount = Field(
        MIN_DELTA,
        description="The gain must be strictly above this, in the metric's unit. For a pass "
        "rate, 0.03 is 3 points.",
    )
    minimum_valid_pairs: Positive = Field(
        1, description="Results with fewer (case, trial) pairs than this are refused."
    )
    plateau_limit: Positive = Field(
        3,
        description="Stop when this many candidates in a row were rejected on validation, or "
        "were measured and then withdrawn.",
    )
    edit_budget: EditBudget = Field(default_factory=EditBudget)
    allowed_paths: list[PathPattern] = Field(
        list(ALLOWED_PATHS),
        min_length=1,
        description="Patterns for the files that an edit may touch.",
    )
    forbidden_paths: list[PathPattern] = Field(
        [], description="Patterns for files that it may not touch, even if they are allowed."
    )
    hard_constraints: list[HardConstraint] = Field(
        [], description="Bounds that the candidate's metrics must keep to."
    )
    secondary_metrics: list[SecondaryMetric] = Field(
        [], description="Costs that may worsen only so far beyond the parent's."
    )
    statistics: StatisticsRule = Field(default_factory=StatisticsRule)
    frozen_sections: list[Text] = Field(
        [],
        description="Markdown headings, without the #. Their text and subsections may not change.",
    )
    only_frontmatter: list[Text] = optional(
        [],
        "Fields of SKILL.md, such as `description`. If there are any, an edit may "
        "change nothing else.",
    )
    allow_wider_grants: bool = optional(
        False, "Whether an edit may let the agent use more tools without asking."
    )
    protected: Protected = Field(default_factory=Protected)
    tie_breaker: TieBreaker | None = Field(
        None,
        description="A second way to pass, for an edit that is no worse on the primary metric "
        "and better on another, such as size.",
    )
    max_candidates: Positive | None = Field(
        None, description="Stop when this many candidates were staged, and none is left to decide."
    )
    max_calls: Positive | None = Field(
        None, description="Stop when the experiment has spent this many calls."
    )
    max_cost: Amount | None = Field(None, description="Stop when it has spent this much `cost`.")
    max_family_share: Share | None = Field(
        None, description="Stop when one family gives more than this share of the accepted gain."
    )
    max_growth_per_point: Amount | None = Field(
        None,
        description="Stop when the skill has grown by more than this many bytes for each 0.01 of "
        "accepted gain.",
    )
    max_infrastructure_failures: Count = Field(
        0, description="How many pairs may lack a verdict. They count against the candidate."
    )
    requires: list[Literal["field", "verify", "review", "transfer"]] = Field(
        [],
        description="Further evidence that `finalize` needs, gathered on the best version's own "
        "bytes.",
    )
    final_test: FinalTest = Field(default_factory=FinalTest)
    evaluation: Evaluation | None = Field(
        None, description="The cases, the agent and the grader, if the tool is to run them."
    )
    holdout: Holdout = optional(
        "double",
        "With `double`, an edit passes validation and then the final test. With `single`, cases "
        "are train or test, and a night's draft goes straight to the final test.",
    )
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
        if self.holdout == "single" and not self.evaluation:
            raise ValueError("`holdout: single` needs an `evaluation`, for the tool to run")
        if any(r.relative_to and r.metric == REGRESSION_RATE for r in self.hard_constraints):
            raise ValueError(f"`{REGRESSION_RATE}` is against the parent already: no `relative_to`")
        if self.tie_breaker and self.tie_breaker.metric == self.primary_metric:
            raise ValueError("`tie_breaker.metric` must differ from `primary_metric`")
        return self

    def with_default_strategy(self, strategy: str) -> "Objective":
        """As a release with another default read it."""
        if "strategy" in self.search.model_fields_set:
            return self
        return self.model_copy(update={"search": Search(strategy=strategy)})

    @property
    def metrics(self) -> list[str]:
        """Every metric that a decision needs."""
        rules = [*self.hard_constraints, *self.secondary_metrics, self.tie_breaker]
        named = [getattr(rule, "metric", self.primary_metric) for rule in rules]
        return list(dict.fromkeys([self.primary_metric, *named]))

    @property
    def compared_metrics(self) -> set[str]:
        """The metrics that a decision needs for the parent too."""
        relative = (rule for rule in self.hard_constraints if rule.relative_to)
        rules = [*relative, *self.secondary_metrics, self.tie_breaker]
        return {self.primary_metric, *(getattr(r, "metric", self.primary_metric) for r in rules)}

    @property
    def absolute_constraints(self) -> list[HardConstraint]:
        """The hard constraints whose bounds are known before the parent has run."""
        return [rule for rule in self.hard_constraints if not rule.relative_to]
