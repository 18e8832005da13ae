"""The size and significance of a paired difference, and what a reader should know of it."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction

from skillratchet.base.model import Notice
from skillratchet.contracts.decision import Bounds, FamilyOutcome, Method, Statistics, TwoSided
from skillratchet.contracts.objective import PASS_RATE, TestName, Unit
from skillratchet.contracts.runs import PairedOutcomes
from skillratchet.gate.metrics import SCALE, column_values
from skillratchet.gate.pairing import PairedCase, count_outcomes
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
        """As rules 2 recorded it: it crosses zero unless the test has shown a direction."""
        low, high = interval
        if self.harm is None:
            return low, high
        rise, fall = (tail.p_value(test) or 0 for tail in (self.tail, self.harm)[:: self.sign])
        shown, as_seen = (
            min(alpha, round(1 - confidence, 12)),
            self.interval_as_seen or self.interval,
        )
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
    return [
        FamilyOutcome(
            family=family,
            cases=len(members),
            gain=round(math.fsum(case_gain(case, column, sign) for case in members), 12),
            **count_outcomes(members).model_dump(),
        )
        for family, members in sorted(families.items())
    ]


def effect_notices(
    effect: Effect, families: list[FamilyOutcome], sign: int, test: TestName, alpha: float
) -> list[Notice]:
    """What a reader should know before trusting this effect."""
    notices = []
    total = sign * float(effect.difference) * effect.cases
    top = max(families, key=lambda family: family.gain, default=None)
    if top and top.cases > 1 and top.gain > total / 2 > 0 and top.cases < effect.cases:
        elsewhere = (total - top.gain) / (effect.cases - top.cases)
        if elsewhere < total / effect.cases / 2:
            share = "all" if top.gain >= total - 1e-9 else f"{top.gain / total:.0%}"
            notices.append(
                Notice(
                    code="gain_in_one_family",
                    message=f"The gain rests on one family: {top.family} gives {share} of it, "
                    f"with {top.cases} of {effect.cases} cases.",
                )
            )
    grouped = effect.unit == "family" and effect.units < effect.cases
    largest = max(families, key=lambda family: family.cases, default=None)
    if grouped and largest and largest.cases > effect.cases * max(1 / 4, 3 / effect.units):
        message = (
            f"Family {largest.family} has {largest.cases:,} of the {effect.cases:,} cases and is "
            "one unit, so the estimate says little of other families. Add cases from those."
        )
        notices.append(Notice(code="dominant_family", message=message))
    if not effect.has_interval:
        message = f"No interval for {effect.metric} can be trusted with so few independent cases."
        notices.append(Notice(code="no_interval", message=message))
    if grouped and not can_be_significant(effect.units, test, alpha):
        notices.append(Notice(code="too_few_families", message=too_few_families(effect.units)))
    if effect.method == "within_case_permutation":
        notices.append(
            Notice(
                code="unequal_trials",
                message="The sides ran different numbers of trials, so the p-value speaks of "
                "these cases only. Read the interval for cases like them.",
            )
        )
    return notices


def can_be_significant(units: int, test: TestName, alpha: float) -> bool:
    """Whether this many units, all improving, would pass the test."""
    p_value = mcnemar(units, 0).p_value(test)
    return p_value is None or p_value <= alpha


def too_few_families(units: int) -> str:
    return (
        f"Families are the independent units, and {units} can never give a significant result. "
        "A family is a group of paraphrases of one task; topics belong in `tags`."
    )
