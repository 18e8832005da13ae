"""Values that the evidence lacks, or has only on a trial that broke.

Unknown is not zero: a blank never helps a candidate. A violation that was seen always counts.
"""

from collections.abc import Mapping
from dataclasses import replace

from skillratchet.contracts.errors import Refusal, count, join_truncated
from skillratchet.contracts.model import Notice
from skillratchet.contracts.objective import HardConstraint, Objective
from skillratchet.rules import metrics
from skillratchet.rules.evidence import Evidence
from skillratchet.rules.metrics import PASSED, Metrics, bound_of, holds
from skillratchet.rules.pairing import PairedCase, without_gaps
from skillratchet.rules.thresholds import Thresholds, sign_of

_COSTS = ("tokens", "cost", "duration_ms")
"""A call that runs out of time may report none of these, so a few blanks are put up with."""


def _column(metric: str, columns: set[str]) -> str | None:
    spec = metrics.spec_for(metric, columns)
    return spec.column if spec and spec.column != PASSED else None


def _allows_none(rule: HardConstraint) -> bool:
    """Whether a single violation breaks the rule, whatever the other trials show."""
    return not rule.relative_to and rule.value == 0 and rule.op in ("<=", "==")


def check(thresholds: Thresholds, evidence: Evidence, columns: set[str]) -> list[Notice]:
    """Refuses blanks that leave a check unknown, and warns of the rest."""
    rules, objective = thresholds.rules, thresholds.objective
    cases = without_gaps(evidence.pairing.cases) if evidence.pairing else []
    if rules.unknown_is_not_zero:
        columns = columns | metrics.columns_of(evidence.candidate_trials)
    compared, notices = objective.compared_metrics, []
    for metric in objective.metrics:
        if (column := _column(metric, columns)) is None:
            continue
        both = metric in compared or not rules.unknown_is_not_zero
        trials = {c.id: [*c.parent, *c.candidate] if both else c.candidate for c in cases}
        blank = {name: sum(column not in t.values for t in seen) for name, seen in trials.items()}
        if not (lacking := [name for name, number in blank.items() if number]):
            continue
        problem = (
            f"`{column}` is empty for {count(len(lacking), 'case')} ({join_truncated(lacking)})"
        )
        if metric == objective.primary_metric:
            raise _refusal(metric, f"{problem}, and it is the primary metric")
        limits = [rule for rule in objective.hard_constraints if rule.metric == metric]
        allowed = rules.blank_cost_share * sum(case.paired for case in cases)
        too_many = (limits and column not in _COSTS) or sum(blank.values()) > allowed
        if not rules.unknown_is_not_zero:
            message = f"{problem}; {metric} leaves them out."
        elif too_many and not any(_allows_none(r) and _violated(evidence, column) for r in limits):
            raise _refusal(metric, f"{problem}, so the check on {metric} cannot be made")
        else:
            message = f"{problem}. A blank counts against the candidate."
        notices.append(Notice(code="incomplete_metric", message=message))
    return notices


def _refusal(metric: str, problem: str) -> Refusal:
    message = f"{problem}. A blank is not a zero: fill it in, or mark those trials as errors."
    return Refusal("missing_metric", message, metric=metric)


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


def _violated(evidence: Evidence, column: str) -> bool:
    return any(t.values.get(column, 0) > 0 for case in evidence.candidate_trials for t in case)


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
    """The candidate's metrics that hold on the valid pairs, but break a hard constraint on all
    that it was seen to do: with an error, with no parent's trial, or in a refused attempt."""
    broken = {}
    for rule in thresholds.objective.hard_constraints:
        limit, trials = bound_of(rule, parent), evidence.candidate_trials
        if not thresholds.rules.unknown_is_not_zero or not holds(
            found[rule.metric], rule.op, limit
        ):
            continue
        for seen in (trials, *evidence.earlier * _allows_none(rule)):
            if column := _column(rule.metric, metrics.columns_of(seen)):
                value = metrics.from_trials(seen, [rule.metric])[rule.metric]
                # The time or cost of a call that broke off says nothing of a usual one.
                is_typical = column in _COSTS and not rule.metric.startswith("total_")
                if not is_typical and not holds(value, rule.op, limit):
                    broken[rule.metric] = value
    return broken
