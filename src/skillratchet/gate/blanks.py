"""Values that the evidence lacks, or has only on a trial that broke.

Unknown is not zero: a blank never helps a candidate. A violation that was seen always counts.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import NamedTuple

from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import count, join_truncated
from skillratchet.contracts.objective import HardConstraint, Objective
from skillratchet.gate import metrics
from skillratchet.gate.evidence import Evidence
from skillratchet.gate.metrics import PASSED, Metrics, bound_of, holds
from skillratchet.gate.pairing import PairedCase, without_gaps
from skillratchet.gate.thresholds import Thresholds, sign_of

_COSTS = ("tokens", "cost", "duration_ms")
"""A call that runs out of time may report none of these, so a few blanks are put up with."""


class Blanks(NamedTuple):
    """The cases that lack the column behind a metric."""

    metric: str
    column: str
    case_ids: list[str]


def tolerated(thresholds: Thresholds, evidence: Evidence, columns: set[str]) -> list[Blanks]:
    """Refuses blanks that leave a check unknown, and returns the rest."""
    rules, objective = thresholds.rules, thresholds.objective
    cases = without_gaps(evidence.cases)
    if rules.unknown_is_not_zero:
        columns = columns | metrics.columns_of(evidence.candidate_trials)
    compared, found = objective.compared_metrics, []
    for metric in objective.metrics:
        if (column := _column(metric, columns)) is None:
            continue
        both = metric in compared or not rules.unknown_is_not_zero
        trials = {c.id: [*c.parent, *c.candidate] if both else c.candidate for c in cases}
        blank = {name: sum(column not in t.values for t in seen) for name, seen in trials.items()}
        if not (lacking := [name for name, number in blank.items() if number]):
            continue
        blanks = Blanks(metric, column, lacking)
        if metric == objective.primary_metric:
            raise _refusal(blanks, "and it is the primary metric")
        limits = [rule for rule in objective.hard_constraints if rule.metric == metric]
        allowed = rules.blank_cost_share * sum(case.paired for case in cases)
        too_many = (limits and column not in _COSTS) or sum(blank.values()) > allowed
        is_lost_anyway = any(map(_allows_none, limits)) and _violated(evidence, column)
        if rules.unknown_is_not_zero and too_many and not is_lost_anyway:
            raise _refusal(blanks, f"so the check on {metric} cannot be made")
        found.append(blanks)
    return found


def _refusal(blanks: Blanks, consequence: str) -> Refusal:
    return Refusal(
        "missing_metric",
        f"`{blanks.column}` is empty for {count(len(blanks.case_ids), 'case')} "
        f"({join_truncated(blanks.case_ids)}), {consequence}. A blank is not a zero: fill it in, "
        "or mark those trials as errors.",
        metric=blanks.metric,
    )


def refuse_skipped_violations(objective: Objective, seen: Mapping[str, str]) -> None:
    """`seen` gives a place for each column that is above zero on a row that was left out."""
    for rule in objective.hard_constraints:
        column = _column(rule.metric, set(seen))
        if column and column not in _COSTS and (rule.op[0] == "<" or _allows_none(rule)):
            raise Refusal(
                "invalid_report",
                f"{seen[column]}: it is marked as skipped, but its `{column}` is above zero, and "
                "the objective limits that. Give it a verdict or mark it as an error, so that it "
                "counts.",
            )


def charged(thresholds: Thresholds, cases: list[PairedCase], columns: set[str]) -> list[PairedCase]:
    """A blank takes the worst value seen for the candidate, and the best for the parent."""
    objective = thresholds.objective
    if not thresholds.rules.unknown_is_not_zero:
        return cases
    signs = {
        column: 1 if rule.op[0] == ">" else -1
        for rule in objective.hard_constraints
        if (column := _column(rule.metric, columns)) in _COSTS
    }
    directions = {rule.metric: rule.direction for rule in objective.secondary_metrics}
    if tie := objective.tie_breaker:
        directions[tie.metric] = tie.direction
    for metric, direction in directions.items():
        if column := _column(metric, columns):
            signs[column] = sign_of(direction)
    trials = [trial for case in cases for trial in (*case.parent, *case.candidate)]
    best, worst = {}, {}
    for column, sign in signs.items():
        if len(seen := [t.values[column] for t in trials if column in t.values]) < len(trials):
            worst[column], best[column] = (min(seen), max(seen))[::sign]
    if not best:
        return cases
    return [
        replace(
            case,
            parent=[replace(t, values=best | t.values) for t in case.parent],
            candidate=[replace(t, values=worst | t.values) for t in case.candidate],
        )
        for case in cases
    ]


def seen_violations(
    thresholds: Thresholds, evidence: Evidence, parent: Metrics, found: Metrics
) -> Metrics:
    """The candidate's metrics that break a hard constraint, though they hold on the valid pairs.

    They count all that the candidate was seen to do: in a trial with an error, in one with no
    parent's trial beside it, or in a refused attempt.
    """
    if not thresholds.rules.unknown_is_not_zero:
        return {}
    broken = {}
    for rule in thresholds.objective.hard_constraints:
        limit = bound_of(rule, parent)
        if not holds(found[rule.metric], rule.op, limit):
            continue
        earlier = evidence.earlier if _allows_none(rule) else []
        for seen in (evidence.candidate_trials, *earlier):
            if column := _column(rule.metric, metrics.columns_of(seen)):
                value = metrics.from_trials(seen, [rule.metric])[rule.metric]
                # The time or cost of a call that broke off says nothing of a usual one.
                is_typical = column in _COSTS and not rule.metric.startswith("total_")
                if not is_typical and not holds(value, rule.op, limit):
                    broken[rule.metric] = value
    return broken


def _column(metric: str, columns: set[str]) -> str | None:
    spec = metrics.spec_for(metric, columns)
    return spec.column if spec and spec.column != PASSED else None


def _allows_none(rule: HardConstraint) -> bool:
    """Whether a single violation breaks the rule, whatever the other trials show."""
    return not rule.relative_to and rule.value == 0 and rule.op in ("<=", "==")


def _violated(evidence: Evidence, column: str) -> bool:
    return any(t.values.get(column, 0) > 0 for case in evidence.candidate_trials for t in case)
