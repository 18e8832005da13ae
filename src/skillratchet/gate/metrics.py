"""Metrics from counts and trials, as exact fractions: 7/20 - 6/20 is 0.05."""

import operator
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from decimal import Decimal
from fractions import Fraction
from itertools import chain
from typing import Literal, NamedTuple

from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import format_number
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
_OPERATORS = {
    "<": operator.lt,
    "<=": operator.le,
    "==": operator.eq,
    "!=": operator.ne,
    ">=": operator.ge,
    ">": operator.gt,
}


class MetricSpec(NamedTuple):
    column: str
    aggregate: Aggregate


def exact(number: float) -> Fraction:
    """The decimal that was written, not the binary fraction nearest to it."""
    return Fraction(str(number))


def holds(observed: Fraction | int, op: Operator, limit: Fraction | int) -> bool:
    return bool(_OPERATORS[op](observed, limit))


def bound_of(rule: HardConstraint, parent: Metrics) -> Fraction:
    return exact(rule.value) + (parent[rule.metric] if rule.relative_to else 0)


def column_values(trials: Iterable[Trial], column: str) -> list[int]:
    """The column's values as whole numbers of 1 / `SCALE`, without the blanks."""
    if column == PASSED:
        return [trial.passed * SCALE for trial in trials if trial.passed is not None]
    return [_scaled(value) for trial in trials if (value := trial.values.get(column)) is not None]


def _scaled(value: float) -> int:
    """The decimal that was written, as a whole number of 1 / `SCALE`."""
    if value == (whole := int(value)):
        return whole * SCALE
    # A decimal of up to 15 digits is the only such decimal that gives its float.
    if abs(value) < 1000 and (near := round(value * SCALE)) / SCALE == value:
        return near
    return round(Decimal(str(value)) * SCALE)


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
    specs = {name: spec_for(name, columns) for name in names}
    found = {name: _aggregate(cases, spec) for name, spec in specs.items() if spec}
    return {name: value / SCALE for name, value in found.items() if value is not None}


def _aggregate(cases: Sequence[Sequence[Trial]], spec: MetricSpec) -> Fraction | None:
    if not (values := column_values(chain.from_iterable(cases), spec.column)):
        return None
    if spec.aggregate == "total":
        return Fraction(sum(values))
    if spec.aggregate == "median":
        values.sort()
        return Fraction(values[len(values) // 2] + values[(len(values) - 1) // 2], 2)
    if len(values) == len(cases) * max(map(len, cases)):  # every case has equally many
        return Fraction(sum(values), len(values))
    by_case = [own for trials in cases if (own := column_values(trials, spec.column))]
    sums: dict[int, int] = defaultdict(int)
    for own in by_case:
        sums[len(own)] += sum(own)
    return sum((Fraction(total, n) for n, total in sums.items()), Fraction()) / len(by_case)


def from_counts(outcomes: PairedOutcomes) -> tuple[Metrics, Metrics]:
    """The parent's rates and the candidate's."""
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


def check_rates(stated: Metrics, place: str) -> None:
    for name in (PASS_RATE, REGRESSION_RATE):
        if not 0 <= stated.get(name, 0) <= 1:
            raise Refusal(
                "invalid_report",
                f"{place} gives {name} as {format_number(stated[name])}. A rate lies between 0 "
                "and 1.",
            )
