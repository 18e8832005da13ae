"""The interval for a mean difference over repeats, scores or families."""

import math
from collections.abc import Sequence
from statistics import NormalDist

from scipy.special import stdtrit


def unit_interval(
    sums: Sequence[float], sizes: Sequence[int], span: float, level: float = 0.95
) -> tuple[float, float]:
    """A t interval for sum(sums) / sum(sizes), with each unit as one independent draw.

    A case's difference lies within plus or minus `span`. Units that all agree would give a t
    interval of no width, so each limit also allows for the share of contrary units that a sample
    of this size can miss. For pass/fail data that all agree, this gives Tango's limits.
    """
    units, cases = len(sums), sum(sizes)
    mean = math.fsum(sums) / cases
    if units < 2:
        return -span, span
    squares = math.fsum((s - mean * n) ** 2 for s, n in zip(sums, sizes, strict=True))
    half = float(stdtrit(units - 1, (1 + level) / 2)) * math.sqrt(squares * units / (units - 1))
    z = NormalDist().inv_cdf((1 + level) / 2)
    unseen = z * z / (units + z * z)
    low = mean - max(half / cases, unseen * (span + mean))
    high = mean + max(half / cases, unseen * (span - mean))
    return max(-span, low), min(span, high)
