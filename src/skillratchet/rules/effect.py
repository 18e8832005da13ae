"""The size and significance of a paired difference, by the method that fits the data."""

import math
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction

from skillratchet.contracts.decision import FamilyOutcome, Method, Statistics, TwoSided
from skillratchet.contracts.model import Notice
from skillratchet.contracts.objective import PASS_RATE, TestName, Unit
from skillratchet.contracts.reports import PairedOutcomes
from skillratchet.rules.metrics import PASSED, SCALE, column_values
from skillratchet.rules.pairing import PairedCase, count_outcomes
from skillratchet.rules.versions import Rules
from skillratchet.stats.mcnemar import mcnemar, tango_interval, two_sided
from skillratchet.stats.tails import Tail


@dataclass(frozen=True)
class Effect:
    """`difference` and `interval` are candidate minus parent; `tail` faces the good way."""

    metric: str
    difference: Fraction
    interval: Callable[[float], tuple[float, float]]
    tail: Tail
    method: Method
    cases: int
    unit: Unit
    units: int
    two_sided: TwoSided | None = None

    def statistics(self, test: TestName, confidence: float) -> Statistics:
        return Statistics(
            metric=self.metric,
            difference=float(self.difference),
            interval=self.interval(confidence),
            test=test,
            method="none" if test == "none" else self.method,
            p_value=self.tail.p_value(test),
            draws=self.tail.draws if test in ("mid_p", "exact") else None,
            cases=self.cases,
            unit=self.unit,
            units=self.units,
            two_sided=self.two_sided,
        )


def effect_of_counts(outcomes: PairedOutcomes, sign: int) -> Effect:
    wins, losses, pairs = outcomes.repairs, outcomes.regressions, outcomes.total
    return Effect(
        metric=PASS_RATE,
        difference=Fraction(wins - losses, pairs),
        interval=lambda level: tango_interval(wins, losses, pairs, level),
        tail=mcnemar(wins, losses) if sign > 0 else mcnemar(losses, wins),
        method="mcnemar",
        cases=pairs,
        unit="case",
        units=pairs,
        two_sided=two_sided(wins, losses),
    )


def unit_for(cases: Sequence[PairedCase], registered: Unit | None) -> Unit:
    return "family" if registered != "case" and any(case.family for case in cases) else "case"


def usable(cases: list[PairedCase], unit: Unit) -> list[PairedCase]:
    """A family's sides must be able to trade places, so its unpaired trials are left out."""
    if unit == "case" or len(units_of(cases, unit)) == len(cases):
        return cases
    return [
        replace(case, parent=case.parent[: case.paired], candidate=case.candidate[: case.paired])
        if len(case.parent) != len(case.candidate)
        else case
        for case in cases
    ]


def units_of(cases: Sequence[PairedCase], unit: Unit) -> list[list[int]]:
    """Positions of the cases in each unit. A case with no family is a unit by itself."""
    groups = defaultdict(list)
    for position, case in enumerate(cases):
        groups[case.family if unit == "family" and case.family else position].append(position)
    return list(groups.values())


def _sides(case: PairedCase, column: str) -> tuple[list[int], list[int]]:
    return column_values(case.parent, column), column_values(case.candidate, column)


def effect_of_cases(
    rules: Rules, cases: list[PairedCase], column: str, sign: int, unit: Unit
) -> Effect:
    """`cases` have no gaps, and at least one has `column` on both sides."""
    measured = [(case, sides) for case in cases if all(sides := _sides(case, column))]
    cases, values = [case for case, _ in measured], [sides for _, sides in measured]
    groups = units_of(cases, unit)
    single = column == PASSED and all(len(p) == len(c) == 1 for p, c in values)
    counted = effect_of_counts(count_outcomes(cases), sign) if single else None
    if counted and len(groups) == len(cases):
        return replace(counted, unit=unit)
    from skillratchet.stats.intervals import unit_interval
    from skillratchet.stats.permutation import within_case
    from skillratchet.stats.signflip import sign_flip

    common = math.lcm(*{len(side) for sides in values for side in sides})
    differences = [sum(c) * common // len(c) - sum(p) * common // len(p) for p, c in values]
    sums = [sum(differences[position] for position in group) for group in groups]
    unequal = (
        rules.permute_unequal_trials
        and len(groups) == len(cases)
        and any(len(p) != len(c) for p, c in values)
    )
    if unequal:
        tail = within_case(
            [([sign * v for v in p], [sign * v for v in c]) for p, c in values], rules.resampling
        )
    else:
        tail = sign_flip([sign * total for total in sums], rules.resampling)
    low = min(min(side) for sides in values for side in sides) / SCALE
    high = max(max(side) for sides in values for side in sides) / SCALE
    span = 1.0 if low >= 0 and high <= 1 else max(high, 0) - min(low, 0)
    totals, sizes = [s / (common * SCALE) for s in sums], [len(group) for group in groups]
    return Effect(
        metric=PASS_RATE if column == PASSED else column,
        difference=Fraction(sum(sums), common * SCALE * len(cases)),
        interval=lambda level: unit_interval(totals, sizes, span, level),
        tail=tail,
        method="within_case_permutation" if unequal else "sign_flip",
        cases=len(cases),
        unit=unit,
        units=len(groups),
        two_sided=counted.two_sided if counted else None,
    )


def case_gain(case: PairedCase, column: str, sign: int) -> float:
    parent, candidate = _sides(case, column)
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
    if effect.units < effect.cases and not can_be_significant(effect.units, test, alpha):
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
