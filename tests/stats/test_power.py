"""`plan`'s figures. `benchmarks.power` holds them against the gate with many more draws."""

import math

import pytest

from benchmarks.power import SCENARIOS, predicted, simulated
from skillratchet.stats import power

DRAWS = 400


@pytest.mark.parametrize("scenario", SCENARIOS)
def test_power_is_within_three_standard_errors_of_the_gate(scenario):
    chance = predicted(scenario)
    error = math.sqrt(chance * (1 - chance) / DRAWS)
    assert simulated(scenario, DRAWS) == pytest.approx(chance, abs=3 * error)


def test_sizes_are_the_smallest_that_reach_the_target():
    design = power.PowerDesign(cases=80, flip_rate=0.133)
    cases, gain = power.cases_for(design, 0.1), power.detectable_gain(design)
    assert (
        power.power(power.PowerDesign(cases, 0.133), 0.1)
        >= 0.8
        > power.power(power.PowerDesign(cases - 1, 0.133), 0.1)
    )
    assert power.power(design, gain) >= 0.8 > power.power(design, gain - 0.001)
    assert power.detectable_gain(power.PowerDesign(cases=3, flip_rate=0.1)) is None


def test_regression_risk_is_a_binomial_tail():
    design = power.PowerDesign(cases=10, flip_rate=0.2, max_regression_rate=0)
    assert power.chance_of_regressions(design) == pytest.approx(1 - 0.9**10)
