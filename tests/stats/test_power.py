"""`plan`'s figures against the real gate, run on simulated results."""

import random
from functools import cache

import pytest

from skillratchet.contracts.objective import Objective
from skillratchet.contracts.runs import CaseResult, Run, Trial
from skillratchet.rules.evidence import evidence_of_pairing
from skillratchet.rules.feasibility import design_of
from skillratchet.rules.gate import decide
from skillratchet.rules.pairing import pair_runs
from skillratchet.rules.thresholds import validation_thresholds
from skillratchet.rules.versions import RULES_1
from skillratchet.stats import power
from tests.support import OBJECTIVE

DRAWS = 6000


def simulated(thresholds, cases, trials, size, flip_rate, gain):
    """The share of simulated experiments that the gate accepts."""
    generator = random.Random(7)

    @cache
    def accepted(units):
        sides = [
            Run(
                "table",
                [
                    CaseResult(
                        f"{u}-{n}",
                        {t: Trial(verdict) for t, verdict in enumerate(case[side])},
                        family=f"f{u}" if size > 1 else None,
                    )
                    for u, unit in enumerate(units)
                    for n, case in enumerate(unit)
                ],
            )
            for side in (0, 1)
        ]
        return decide(
            thresholds, evidence_of_pairing(pair_runs(*sides), "imported"), (0, 0)
        ).accepted

    def coins():
        return tuple(generator.random() < 0.5 for _ in range(trials))

    def unit():
        if generator.random() < gain:
            return (((False,) * trials, (True,) * trials),) * size
        flaky = [generator.random() < 2 * flip_rate / (1 - gain) for _ in range(size)]
        drawn = [(coins(), coins()) if coin else ((True,) * trials,) * 2 for coin in flaky]
        # Pairs that agree are alike to the gate, so making them equal lets the cache help.
        return tuple(case if case[0] != case[1] else ((True,) * trials,) * 2 for case in drawn)

    return (
        sum(accepted(tuple(sorted(unit() for _ in range(cases // size)))) for _ in range(DRAWS))
        / DRAWS
    )


@pytest.mark.parametrize(
    ("cases", "trials", "size", "flip_rate", "gain", "test", "cap"),
    [
        (40, 1, 1, 0.133, 0.1, "mid_p", 1),
        (200, 1, 1, 0.133, 0.1, "mid_p", 0.08),
        (80, 1, 1, 0.2, 0.15, "exact", 1),
        (60, 1, 1, 0.1, 0, "asymptotic", 1),
        (60, 1, 1, 0.1, 0.05, "none", 1),
        (30, 3, 1, 0.133, 0.15, "mid_p", 1),
        (15, 5, 1, 0.1, 0.3, "exact", 1),
        (45, 1, 3, 0.1, 0.25, "mid_p", 1),
    ],
)
def test_power_is_within_two_points_of_the_gate(cases, trials, size, flip_rate, gain, test, cap):
    constraint = {"metric": "regression_rate", "op": "<=", "value": cap}
    objective = {**OBJECTIVE, "statistics": {"test": test}, "hard_constraints": [constraint]}
    thresholds = validation_thresholds(RULES_1, Objective.model_validate(objective))
    predicted = power.power(design_of(thresholds, flip_rate, cases, trials, cases // size), gain)
    assert predicted == pytest.approx(
        simulated(thresholds, cases, trials, size, flip_rate, gain), abs=0.02
    )


def test_sizes_are_the_smallest_that_reach_the_target():
    design = power.Design(cases=80, flip_rate=0.133)
    cases, gain = power.cases_for(design, 0.1), power.detectable_gain(design)
    assert (
        power.power(power.Design(cases, 0.133), 0.1)
        >= 0.8
        > power.power(power.Design(cases - 1, 0.133), 0.1)
    )
    assert power.power(design, gain) >= 0.8 > power.power(design, gain - 0.001)
    assert power.detectable_gain(power.Design(cases=3, flip_rate=0.1)) is None


def test_regression_risk_is_a_binomial_tail():
    design = power.Design(cases=10, flip_rate=0.2, max_regression_rate=0)
    assert power.chance_of_regressions(design) == pytest.approx(1 - 0.9**10)
