"""The effect of an edit on one metric. The estimate, the test and the interval are all about it.

Whatever the trial counts, the independent unit is the case or its family. NumPy and SciPy load only
where counting repairs and regressions is not enough.
"""

import math
from collections import defaultdict
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import partial

from skillratchet.contracts.objective import Unit
from skillratchet.contracts.runs import PairedOutcomes
from skillratchet.gate.effect import Effect, effect_of_counts, sides_of
from skillratchet.gate.legacy_estimates import effect_on_mean
from skillratchet.gate.metrics import PASSED, SCALE, MetricSpec, column_values
from skillratchet.gate.pairing import (
    PairedCase,
    copies_of,
    count_outcomes,
    repeated_inputs,
    unit_names,
)
from skillratchet.gate.versions import Estimation, Rules
from skillratchet.stats.mcnemar import Tail, mcnemar, tango_interval

Sides = tuple[list[int], list[int]]
"""The parent's values and the candidate's, as whole numbers of 1 / `SCALE`."""


@dataclass(frozen=True)
class _Sample:
    """One entry for each distinct case, however many ids it has."""

    values: list[Sides]
    weights: list[Fraction | int]
    """What a case's mean is multiplied by: 1, or in a total its trials."""
    units: list[list[int]]
    """Positions of the cases in each unit."""
    ids: int

    @property
    def range(self) -> tuple[float, float]:
        flat = [value for sides in self.values for side in sides for value in side]
        return min(flat) / SCALE, max(flat) / SCALE


def effect_of_cases(
    rules: Rules, cases: list[PairedCase], metric: str, spec: MetricSpec, sign: int, unit: Unit
) -> Effect:
    """`cases` have no gaps, and at least one pair has the metric's column on both sides."""
    if rules.estimation is None:
        return effect_on_mean(rules, cases, spec.column, sign, unit)
    counted = None
    is_single = all(len(case.parent) == len(case.candidate) == 1 for case in cases)
    if spec.column == PASSED and is_single and not repeated_inputs(rules, cases):
        counted = effect_of_counts(rules, count_outcomes(cases), sign)
    if counted and unit == "case":
        return counted
    sample = _sample(rules, cases, spec, unit)
    if counted and len(sample.units) == len(cases):
        return replace(counted, unit=unit)
    estimate = _of_medians if spec.aggregate == "median" else partial(_of_means, rules, spec)
    effect = estimate(rules.estimation, sample, sign)
    return replace(
        effect, metric=metric, unit=unit, two_sided=counted.two_sided if counted else None
    )


def effect_of_totals(
    rules: Rules, outcomes: PairedOutcomes, units: int | None, sign: int
) -> Effect:
    """The effect on the pass rate, from counts alone.

    Where the pairs are known to come from fewer `units`, each unit's pairs may all agree. So the
    counts shrink to that many units, rounded towards a tie.
    """
    whole = effect_of_counts(rules, outcomes, sign)
    if rules.estimation is None or units is None or units >= outcomes.total:
        return whole
    way = 1 if outcomes.repairs >= outcomes.regressions else -1
    more, fewer = (
        n * Fraction(units, outcomes.total) for n in (outcomes.repairs, outcomes.regressions)[::way]
    )
    wins, losses = (math.floor(more), min(math.floor(more), math.ceil(fewer)))[::way]
    shrunk = PairedOutcomes(
        repairs=wins,
        regressions=losses,
        preserved_successes=units - wins - losses,
        unresolved_failures=0,
    )
    effect = effect_of_counts(rules, shrunk, sign)

    def interval(level: float) -> tuple[float, float]:
        limits = [*effect.interval(level), float(whole.difference)]
        return min(limits), max(limits)

    return replace(whole, interval=interval, tail=effect.tail, harm=effect.harm, units=units)


def _paired_values(case: PairedCase, column: str) -> Sides:
    """Totals compare only over the same trials."""
    whole = [values for pair in case.pairs() if len(values := column_values(pair, column)) == 2]
    return [parent for parent, _ in whole], [candidate for _, candidate in whole]


def _sample(rules: Rules, cases: list[PairedCase], spec: MetricSpec, unit: Unit) -> _Sample:
    is_total = spec.aggregate == "total"
    read = _paired_values if is_total else sides_of
    values = [read(case, spec.column) for case in cases]
    if not all(map(all, values)):
        cases = [case for case, sides in zip(cases, values, strict=True) if all(sides)]
        values = list(filter(all, values))
    names, copies = unit_names(rules, cases, unit), [1] * len(cases)
    if repeated_inputs(rules, cases):
        groups = copies_of(rules, cases)
        values = [_pooled([values[n] for n in group]) for group in groups]
        names, copies = [names[group[0]] for group in groups], list(map(len, groups))
    units = defaultdict(list)
    for position, name in enumerate(names):
        units[name].append(position)
    weights: list[Fraction | int] = [1] * len(values)
    if is_total:
        weights = [Fraction(len(sides[0]), n) for sides, n in zip(values, copies, strict=True)]
    return _Sample(values, weights, list(units.values()), len(cases))


def _pooled(copies: list[Sides]) -> Sides:
    return [v for parent, _ in copies for v in parent], [v for _, other in copies for v in other]


def _of_means(
    rules: Rules, spec: MetricSpec, constants: Estimation, sample: _Sample, sign: int
) -> Effect:
    """A total is the mean per case times the number of cases, so the two share their methods."""
    from skillratchet.stats.intervals import sign_flip_interval, unit_interval

    weighted = list(zip(sample.values, sample.weights, strict=True))
    common = math.lcm(*{len(v) * weight.denominator for pair, weight in weighted for v in pair})
    parent, candidate = (
        [
            sum(pair[side]) * weight.numerator * common // (len(pair[side]) * weight.denominator)
            for pair, weight in weighted
        ]
        for side in (0, 1)
    )
    moves, step = [c - p for p, c in zip(parent, candidate, strict=True)], common * SCALE
    sums = [sum(map(moves.__getitem__, unit)) for unit in sample.units]
    sizes, totals = [len(unit) for unit in sample.units], [total / step for total in sums]
    times = len(moves) if spec.aggregate == "total" else 1
    levels = [Fraction(sum(side) * times, step * len(moves)) for side in (parent, candidate)]
    low, high = sample.range
    is_bounded = low >= 0 and high <= 1
    span = float(max(sample.weights)) * (1.0 if is_bounded else max(high, 0) - min(low, 0))
    is_even, whole = len(set(sizes)) == 1, step * sizes[0]

    def interval(reach: float, level: float) -> tuple[float, float]:
        if spec.column == PASSED and is_even and set(sums) <= {-whole, 0, whole}:
            return tango_interval(sums.count(whole), sums.count(-whole), len(sums), level)
        limits = [*unit_interval(totals, sizes, reach, level), sum(moves) / (step * len(moves))]
        if not is_even:
            limits += sign_flip_interval(totals, sizes, level, constants.draws)
        return times * max(-span, min(limits)), times * min(span, max(limits))

    tail, harm = _sign_flip_tails(rules, sample, sums)[::sign]
    return Effect(
        metric=spec.column,
        difference=levels[1] - levels[0],
        interval=partial(interval, span),
        tail=tail,
        method="sign_flip",
        cases=sample.ids,
        unit="case",
        units=len(sums),
        sign=sign,
        harm=harm,
        levels=(levels[0], levels[1]),
        interval_as_seen=partial(interval, max(map(abs, moves)) / step),
        has_interval=is_bounded or len(sums) >= constants.min_units,
    )


def _sign_flip_tails(rules: Rules, sample: _Sample, sums: list[int]) -> tuple[Tail, Tail]:
    """For a rise and for a fall. One test gives both, so swapping the sides only swaps them.

    Where one side has more trials, noise alone gives many small moves one way and a few large ones
    the other, which can fool sign flips. The move must then also pass a permutation within cases.
    """
    from skillratchet.stats.permutation import sign_flip, within_case

    way = 1 if (sum(sums), sorted(sums)) >= (-sum(sums), sorted(-total for total in sums)) else -1
    seen = sign_flip([way * total for total in sums], rules.resampling)
    other = seen.opposite()
    if sum(sums) and any(len(parent) != len(candidate) for parent, candidate in sample.values):
        turned = sample.values if way > 0 else [(c, p) for p, c in sample.values]
        seen = seen.or_weaker(within_case(turned, rules.resampling))
    return (seen, other) if way > 0 else (other, seen)


def _of_medians(constants: Estimation, sample: _Sample, sign: int) -> Effect:
    from skillratchet.stats.intervals import bootstrap, median, weighted

    parent, candidate = ([pair[side] for pair in sample.values] for side in (0, 1))
    levels = median(parent) / SCALE, median(candidate) / SCALE
    units = [
        (weighted([parent[n] for n in unit]), weighted([candidate[n] for n in unit]))
        for unit in sample.units
    ]
    drawn = bootstrap(units, constants.draws) if len(units) > 1 else None
    has_interval, (low, high) = len(units) >= constants.min_units, sample.range

    def interval(level: float) -> tuple[float, float]:
        if drawn is None or not has_interval:
            return min(low, 0) - max(high, 0), max(high, 0) - min(low, 0)
        limits = [*(v / SCALE for v in drawn.interval(level)), float(levels[1] - levels[0])]
        return min(limits), max(limits)

    # A bootstrap is sure of any few units that agree. No paired test can beat all signs agreeing.
    best = mcnemar(sum(one != other for one, other in units), 0)
    tail, harm = (drawn.tail(v).or_weaker(best) if drawn else mcnemar(0, 0) for v in (sign, -sign))
    return Effect(
        metric="median",
        difference=levels[1] - levels[0],
        interval=interval,
        tail=tail,
        method="bootstrap",
        cases=sample.ids,
        unit="case",
        units=len(units),
        sign=sign,
        harm=harm,
        levels=levels,
        has_interval=has_interval,
    )
