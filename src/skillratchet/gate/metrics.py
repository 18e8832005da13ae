"""Metrics from counts and trials, as exact fractions: 7/20 - 6/20 is 0.05."""

import operator
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal
from fractions import Fraction
from typing import Literal, NamedTuple

from skillratchet.base.errors import Refusal
from skillratchet.contracts.objective import PASS_RATE, REGRESSION_RATE, HardConstraint, Operator
from skillratchet.contracts.runs import PairedOutcomes, Trial

SCALE = 10**12
"""Measured values are taken to 12 decimal places, and summed as whole numbers."""

PASSED = "passed"
PACKAGE_BYTES = "package_bytes"
Metrics = dict[str, Fraction]
Aggregate = Literal["mean", "median", "total"]
_AGGREGATES: tuple[Aggregate, ...] = ("mean", "median", "total")
_USUAL = {
    "tokens": "median_tokens",
    "duration_ms": "median_duration_ms",
    "cost": "total_cost",
    "collision": "collision_rate",
}
OPERATORS = {
    "<": (operator.lt, "below"),
    "<=": (operator.le, "at most"),
    "==": (operator.eq, "exactly"),
    "!=": (operator.ne, "other than"),
    ">=": (operator.ge, "at least"),
    ">": (operator.gt, "above"),
}


class MetricSpec(NamedTuple):
    column: str
    aggregate: Aggregate


def exact(number: float) -> Fraction:
    """The decimal that was written, not the binary fraction nearest to it."""
    return Fraction(str(number))


def holds(observed: Fraction, op: Operator, limit: Fraction) -> bool:
    return bool(OPERATORS[op][0](observed, limit))


def bound_of(rule: HardConstraint, parent: Metrics) -> Fraction:
    return exact(rule.value) + (parent[rule.metric] if rule.relative_to else 0)


def scaled(trial: Trial, column: str) -> int | None:
    if column == PASSED:
        return None if trial.passed is None else trial.passed * SCALE
    value = trial.values.get(column)
    if value is None:
        return None
    return int(value) * SCALE if value == int(value) else round(Decimal(str(value)) * SCALE)


def column_values(trials: Iterable[Trial], column: str) -> list[int]:
    return [value for trial in trials if (value := scaled(trial, column)) is not None]


def columns_of(cases: Iterable[Sequence[Trial]]) -> set[str]:
    return {name for trials in cases for trial in trials for name in trial.values}


def spec_for(metric: str, columns: Collection[str]) -> MetricSpec | None:
    """How a metric's name is computed from these columns, if it can be."""
    if metric == PASS_RATE:
        return MetricSpec(PASSED, "mean")
    if metric in columns:
        return MetricSpec(metric, "mean")
    for aggregate in _AGGREGATES:
        if (column := metric.removeprefix(f"{aggregate}_")) in columns:
            return MetricSpec(column, aggregate)
    if (column := metric.removesuffix("_rate")) in columns:
        return MetricSpec(column, "mean")
    return None


def from_trials(cases: Sequence[Sequence[Trial]], also: Iterable[str] = ()) -> Metrics:
    """One side's usual metrics, and any of `also` that its columns allow. Means are per case."""
    columns = columns_of(cases)
    names = [PASS_RATE, *(_USUAL.get(column, column) for column in sorted(columns)), *also]
    metrics = {}
    for name in dict.fromkeys(names):
        if spec := spec_for(name, columns):
            values = [v for trials in cases if (v := column_values(trials, spec.column))]
            if values:
                metrics[name] = _aggregate(values, spec.aggregate) / SCALE
    return metrics


def _aggregate(cases: list[list[int]], aggregate: Aggregate) -> Fraction:
    if aggregate == "total":
        return Fraction(sum(map(sum, cases)))
    if aggregate == "median":
        ordered = sorted(value for values in cases for value in values)
        return Fraction(ordered[len(ordered) // 2] + ordered[(len(ordered) - 1) // 2], 2)
    sums: dict[int, int] = defaultdict(int)
    for values in cases:
        sums[len(values)] += sum(values)
    return sum((Fraction(total, n) for n, total in sums.items()), Fraction()) / len(cases)


def from_counts(outcomes: PairedOutcomes) -> tuple[Metrics, Metrics]:
    """The parent's and the candidate's."""
    kept, total = outcomes.preserved_successes, outcomes.total
    return (
        {PASS_RATE: Fraction(kept + outcomes.regressions, total), REGRESSION_RATE: Fraction()},
        {
            PASS_RATE: Fraction(kept + outcomes.repairs, total),
            REGRESSION_RATE: Fraction(outcomes.regressions, total),
        },
    )


def as_floats(metrics: Metrics) -> dict[str, float]:
    return {name: float(value) for name, value in sorted(metrics.items())}


def format_number(value: float | Fraction, *, signed: bool = False) -> str:
    """A number for a message."""
    sign = "+" if signed else ""
    number = float(value)
    return f"{number:{sign},.0f}" if abs(number) >= 1000 else f"{number:{sign}.4g}"


def dollars(cost: float) -> str:
    """Such as $0.31. Under a cent it has two significant digits, so that it is never $0.00."""
    if 0 < cost < 0.01:
        return f"${Decimal(f'{cost:.2g}'):f}"
    return f"${cost:,.2f}"


def check_rates(stated: Metrics, place: str) -> None:
    for name in (PASS_RATE, REGRESSION_RATE):
        if not 0 <= stated.get(name, 0) <= 1:
            raise Refusal(
                "invalid_report",
                f"{place} gives {name} as {format_number(stated[name])}. A rate lies between 0 "
                "and 1.",
            )
