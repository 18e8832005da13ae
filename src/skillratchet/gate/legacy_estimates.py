"""How rules 1 estimated an effect. Audits replay it, and nothing else uses it."""

import math
from dataclasses import replace
from fractions import Fraction

from skillratchet.contracts.objective import PASS_RATE, Unit
from skillratchet.gate.effect import Effect, effect_of_counts, sides_of
from skillratchet.gate.metrics import PASSED, SCALE
from skillratchet.gate.pairing import PairedCase, count_outcomes, units_of
from skillratchet.gate.versions import Rules


def effect_on_mean(
    rules: Rules, cases: list[PairedCase], column: str, sign: int, unit: Unit
) -> Effect:
    """`cases` have no gaps, and at least one has `column` on both sides."""
    measured = [(case, sides) for case in cases if all(sides := sides_of(case, column))]
    cases, values = [case for case, _ in measured], [sides for _, sides in measured]
    groups = units_of(rules, cases, unit)
    single = column == PASSED and all(len(p) == len(c) == 1 for p, c in values)
    counted = effect_of_counts(rules, count_outcomes(cases), sign) if single else None
    if counted and len(groups) == len(cases):
        return replace(counted, unit=unit)
    from skillratchet.stats.intervals import unit_interval
    from skillratchet.stats.permutation import sign_flip, within_case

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
