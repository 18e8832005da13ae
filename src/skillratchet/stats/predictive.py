"""The chance that a sum of unit differences, partly seen, ends above a bar."""

import math
from collections.abc import Sequence

from skillratchet.stats.tails import normal_above, round_p

_PRIOR_UNITS = 1.5


def chance_of_reaching(
    seen: Sequence[float],
    units: int,
    step: float,
    floor: float,
    z: float,
    base: float = 0,
    room: float = 1,
) -> float:
    """That the whole sum exceeds both `floor` and `base` plus `z` null standard deviations.

    The prior is half a unit each at `step`, minus `step` and zero (Jeffreys', for pass/fail
    pairs), and the predictive distribution is taken as normal. The chance is 1 if `step` is 0.
    An unseen unit is expected to differ by `room` times as much as a seen one.
    """
    rest, weight = units - len(seen), len(seen) + _PRIOR_UNITS
    total, squares = math.fsum(seen), math.fsum(value * value for value in seen)
    mean, mean_square = total / weight, (squares + step * step) / weight
    variance = rest * (mean_square - mean * mean) * (1 + rest * room**2 / (weight + 1))
    if variance <= 0:
        return 1.0
    bar = max(floor, base + z * math.sqrt(squares + rest * mean_square))
    return round_p(normal_above((bar - total - rest * room * mean) / math.sqrt(variance)))
