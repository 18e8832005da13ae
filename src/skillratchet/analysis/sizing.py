"""How a suite of a given size is split, what it can prove, and how many cases a gain needs.

Sizes count independent units: a family, or a case that has none. With no runs to measure, the noise
is taken to be `FLIP_RATE`, and the gate is that of an objective with every key at its default.
"""

import math

from skillratchet.contracts.objective import MIN_DELTA
from skillratchet.contracts.runs import Split
from skillratchet.stats import power
from skillratchet.stats.power import Design

FLIP_RATE = power.TYPICAL_FLIP_RATE
HELD_OUT_SHARE = 0.4
"""Of a suite that is split three ways, for validation and again for the final test."""
FEWEST_HELD_OUT = 8
"""The gate needs four repairs and no regression, so here an edit that mends half can pass."""
FEWEST_FOR_TRAIN = math.ceil(FEWEST_HELD_OUT * 3 / 2)
FEWEST_FOR_A_TEST = math.ceil(FEWEST_HELD_OUT / HELD_OUT_SHARE)


def ratios_for(units: int) -> dict[Split, float]:
    """Validation is served first, then the proposer's train cases, and then the final test."""
    if units >= FEWEST_FOR_A_TEST:
        return {"train": 0.2, "validation": HELD_OUT_SHARE, "test": HELD_OUT_SHARE}
    if units >= FEWEST_FOR_TRAIN:
        return {"train": 1 / 3, "validation": 2 / 3, "test": 0}
    return {"train": 0, "validation": 1, "test": 0}


def gate_design(cases: int, units: int | None = None) -> Design:
    """The default gate on this many validation or test cases, of one trial each."""
    return Design(cases, FLIP_RATE, family_size=cases / (units or cases), min_delta=MIN_DELTA)


def provable_gain(units: int) -> float | None:
    """The smallest true gain that passes validation 4 times in 5, once the suite is split."""
    validation = round(units * ratios_for(units)["validation"])
    return power.detectable_gain(gate_design(validation)) if validation else None


def units_needed(gain: float) -> int | None:
    """The size of a suite, split three ways, whose validation passes this gain 4 times in 5."""
    validation = power.cases_for(gate_design(1), gain) if gain > MIN_DELTA else None
    return validation and max(FEWEST_FOR_A_TEST, math.ceil(round(validation / HELD_OUT_SHARE, 9)))
