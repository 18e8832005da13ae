"""How much runs of one unchanged skill differ."""

import math
from collections import Counter

from skillratchet.base.errors import Refusal
from skillratchet.contracts.events import Noise
from skillratchet.contracts.objective import PASS_RATE, Unit
from skillratchet.contracts.runs import Run
from skillratchet.gate.effect import case_gain
from skillratchet.gate.estimating import effect_of_cases
from skillratchet.gate.metrics import PASSED, MetricSpec
from skillratchet.gate.pairing import (
    count_outcomes,
    count_units,
    pair_runs,
    unit_for,
    units_of,
    without_gaps,
)
from skillratchet.gate.versions import Rules
from skillratchet.stats.mcnemar import normal_above


def stated_noise(flip_rate: float, cases: int, trials: int, units: int) -> Noise:
    spread = math.sqrt(flip_rate / (cases * trials))
    return Noise(flip_rate=flip_rate, cases=cases, trials=trials, units=units, spread=spread)


def measured_noise(rules: Rules, first: Run, second: Run | None, unit: Unit | None) -> Noise:
    """From two runs, or from the repeated trials of one."""
    if second is None:
        return _within_run(rules, first, unit)
    cases = without_gaps(pair_runs(first, second).cases)
    if not cases:
        raise Refusal("insufficient_pairs", "The two runs have no case with a verdict in both.")
    outcomes, unit = count_outcomes(cases), unit_for(cases, unit)
    sums = [
        sum(case_gain(cases[n], PASSED, 1) for n in group) for group in units_of(rules, cases, unit)
    ]
    effect = effect_of_cases(rules, cases, PASS_RATE, MetricSpec(PASSED, "mean"), 1, unit)
    return Noise(
        flip_rate=(outcomes.repairs + outcomes.regressions) / outcomes.total,
        cases=len(cases),
        trials=Counter(case.paired for case in cases).most_common(1)[0][0],
        units=len(sums),
        spread=math.hypot(*sums) / len(cases),
        gap=float(effect.difference),
        drift=2 * normal_above(abs(effect.tail.z)) <= rules.drift_alpha,
    )


def _within_run(rules: Rules, run: Run, unit: Unit | None) -> Noise:
    flips = pairs = 0
    for case in run.cases:
        verdicts = Counter(trial.passed for trial in case.trials.values())
        flips += verdicts[True] * verdicts[False]
        pairs += math.comb(verdicts[True] + verdicts[False], 2)
    if not pairs:
        raise Refusal(
            "insufficient_pairs",
            "One run with one trial per case shows no noise. Give a second run of the same skill.",
        )
    trials = Counter(len(case.trials) for case in run.cases).most_common(1)[0][0]
    return stated_noise(flips / pairs, len(run.cases), trials, count_units(rules, run.cases, unit))


def flaky_cases(first: Run, second: Run | None) -> list[str]:
    """The cases that both passed and failed."""
    if second is None:
        trials = {case.id: list(case.trials.values()) for case in first.cases}
    else:
        trials = {case.id: case.parent + case.candidate for case in pair_runs(first, second).cases}
    return sorted(
        name for name, seen in trials.items() if {True, False} <= {t.passed for t in seen}
    )
