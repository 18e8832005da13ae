"""The chance that a sum of unit differences, partly seen, ends above a bar."""

import math
from collections.abc import Sequence

from skillratchet.stats.mcnemar import normal_above, round_p


def chance_of_reaching(
    seen: Sequence[float],
    *,
    units: int,
    step: float,
    prior_units: float,
    floor: float,
    z: float,
    base: float = 0,
    unseen_scale: float = 1,
) -> float:
    """The chance that the sum over all `units` exceeds `floor`, and `base` + `z` null deviations.

    The prior is `prior_units` units, of which half a unit is at `step`, half at minus `step` and
    the rest at zero. With 1.5 that is Jeffreys' prior for pass/fail pairs. The predictive
    distribution is taken as normal, and the chance is 1 if `step` is 0. An unseen unit is expected
    to differ by `unseen_scale` times as much as a seen one.
    """
    rest, weight = units - len(seen), len(seen) + prior_units
    total, squares = math.fsum(seen), math.fsum(value * value for value in seen)
    mean, mean_square = total / weight, (squares + step * step) / weight
    variance = rest * (mean_square - mean * mean) * (1 + rest * unseen_scale**2 / (weight + 1))
    if variance <= 0:
        return 1.0
    bar = max(floor, base + z * math.sqrt(squares + rest * mean_square))
    return round_p(normal_above((bar - total - rest * unseen_scale * mean) / math.sqrt(variance)))
