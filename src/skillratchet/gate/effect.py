"""The size and significance of a paired difference, overall and by family."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction

from skillratchet.contracts.decision import Bounds, FamilyOutcome, Method, Statistics, TwoSided
from skillratchet.contracts.objective import PASS_RATE, TestName, Unit
from skillratchet.contracts.runs import PairedOutcomes
from skillratchet.gate.metrics import SCALE, column_values
from skillratchet.gate.pairing import PairedCase
from skillratchet.gate.versions import Rules
from skillratchet.stats.mcnemar import Tail, mcnemar, tango_interval, two_sided

Interval = Callable[[float], tuple[float, float]]
"""The limits at a level of confidence."""


@dataclass(frozen=True)
class Effect:
    """`difference` and `interval` are candidate minus parent; `tail` faces the good way."""

    metric: str
    difference: Fraction
    interval: Interval
    tail: Tail
    method: Method
    cases: int
    unit: Unit
    units: int
    two_sided: TwoSided | None = None
    sign: int = 1
    harm: Tail | None = None
    """The tail that faces the bad way. Rules 1 have none."""
    levels: tuple[Fraction, Fraction] | None = None
    """The parent's and the candidate's values, of which `difference` is the difference."""
    interval_as_seen: Interval | None = None
    """The interval if no unseen case moves further than a seen one did, as the test assumes."""
    has_interval: bool = True

    def statistics(self, rules: Rules, test: TestName, alpha: float) -> Statistics:
        interval, bounds = None, None
        if self.has_interval:
            interval = self.interval(rules.confidence)
        if interval and test != "none":
            if rules.clips_intervals:
                interval = self._clipped(interval, test, rules.confidence, alpha)
            if rules.states_bounds:
                bounds = self._bounds(test, alpha)
        return Statistics(
            metric=self.metric,
            difference=float(self.difference),
            interval=interval,
            bounds=bounds,
            test=test,
            method="none" if test == "none" else self.method,
            p_value=self.tail.p_value(test),
            p_worse=self.harm.p_value(test) if self.harm else None,
            draws=self.tail.draws if test in ("mid_p", "exact") else None,
            cases=self.cases,
            unit=self.unit,
            units=self.units,
            two_sided=self.two_sided,
        )

    def _bounds(self, test: TestName, alpha: float) -> Bounds:
        """The limits of an interval that leaves out `alpha` at each end.

        Where the test has shown a direction, the bound that faces zero shares its assumption.
        """
        level = 1 - 2 * alpha
        low, high = self.interval(level)
        if self.harm and self.interval_as_seen:
            rise, fall = (tail.p_value(test) or 0 for tail in (self.tail, self.harm)[:: self.sign])
            if rise <= alpha:
                low = self.interval_as_seen(level)[0]
            if fall <= alpha:
                high = self.interval_as_seen(level)[1]
        return Bounds(confidence=round(1 - alpha, 12), at_least=low, at_most=high)

    def _clipped(
        self, interval: tuple[float, float], test: TestName, confidence: float, alpha: float
    ) -> tuple[float, float]:
        """The interval as rules 2 recorded it: across zero, unless a direction was shown."""
        low, high = interval
        if self.harm is None:
            return low, high
        rise, fall = (tail.p_value(test) or 0 for tail in (self.tail, self.harm)[:: self.sign])
        shown = min(alpha, round(1 - confidence, 12))
        as_seen = self.interval_as_seen or self.interval
        if rise <= shown and self.difference > 0:
            return max(0.0, as_seen(confidence)[0]), high
        if fall <= shown and self.difference < 0:
            return low, min(0.0, as_seen(confidence)[1])
        return min(low, 0.0) if rise > alpha else low, max(high, 0.0) if fall > alpha else high

    def with_doubt(self, hopeful: "Effect") -> "Effect":
        """This effect has gaps counted against the candidate, and `hopeful` has them in its favour.

        A gain must hold in the first, harm must hold in the second, and the interval covers both.
        """

        def both(one: Interval, other: Interval) -> Interval:
            return lambda level: (min(found := (*one(level), *other(level))), max(found))

        return replace(
            self,
            harm=hopeful.harm,
            interval=both(self.interval, hopeful.interval),
            interval_as_seen=both(*(e.interval_as_seen or e.interval for e in (self, hopeful))),
        )


def effect_of_counts(rules: Rules, outcomes: PairedOutcomes, sign: int) -> Effect:
    wins, losses, pairs = outcomes.repairs, outcomes.regressions, outcomes.total
    good, bad = (wins, losses)[::sign]
    return Effect(
        metric=PASS_RATE,
        difference=Fraction(wins - losses, pairs),
        interval=lambda level: tango_interval(wins, losses, pairs, level),
        tail=mcnemar(good, bad),
        method="mcnemar",
        cases=pairs,
        unit="case",
        units=pairs,
        two_sided=two_sided(wins, losses),
        sign=sign,
        harm=mcnemar(bad, good) if rules.estimation else None,
    )


def sides_of(case: PairedCase, column: str) -> tuple[list[int], list[int]]:
    return column_values(case.parent, column), column_values(case.candidate, column)


def case_gain(case: PairedCase, column: str, sign: int) -> float:
    parent, candidate = sides_of(case, column)
    if not parent or not candidate:
        return 0.0
    gap = sum(candidate) * len(parent) - sum(parent) * len(candidate)
    return sign * gap / (len(parent) * len(candidate) * SCALE)


def family_outcomes(cases: list[PairedCase], column: str, sign: int) -> list[FamilyOutcome]:
    families = defaultdict(list)
    for case in cases:
        if case.family:
            families[case.family].append(case)
    return [_outcome(name, members, column, sign) for name, members in sorted(families.items())]


def _outcome(family: str, cases: list[PairedCase], column: str, sign: int) -> FamilyOutcome:
    verdicts = [(one.passed, other.passed) for case in cases for one, other in case.pairs()]
    return FamilyOutcome(
        family=family,
        cases=len(cases),
        gain=round(math.fsum([case_gain(case, column, sign) for case in cases]), 12),
        repairs=verdicts.count((False, True)),
        regressions=verdicts.count((True, False)),
        preserved_successes=verdicts.count((True, True)),
        unresolved_failures=verdicts.count((False, False)),
    )


def can_be_significant(units: int, test: TestName, alpha: float) -> bool:
    """Whether this many units, all improving, would pass the test."""
    p_value = mcnemar(units, 0).p_value(test)
    return p_value is None or p_value <= alpha
