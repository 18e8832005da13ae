"""The interval for a mean difference over repeats, scores or families."""

import math
from collections.abc import Sequence
from statistics import NormalDist

import numpy as np
from scipy.special import stdtrit

from skillratchet.stats.sampling import Stream

_BLOCK_CELLS = 2 * 10**6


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


def sign_flip_interval(
    sums: Sequence[float], sizes: Sequence[int], level: float, draws: int
) -> tuple[float, float]:
    """The mean differences per case that the sign-flip test does not reject.

    These are quantiles of the means of random subsets of the units (Hartigan, 1969). Half of the
    subsets lack any one unit, so the interval holds even if that unit has most of the cases. With
    too few units to reach `level`, the limits are infinite.
    """
    units = sorted(zip(sums, sizes, strict=True))
    mirrored = sorted((-total, size) for total, size in units)
    if units < mirrored:  # so that swapping the sides gives exactly the mirror image
        low, high = sign_flip_interval([-total for total in sums], sizes, level, draws)
        return -high, -low
    table, count = np.array(units, dtype=float), len(units)
    if 2**count <= 2 * (draws + 1):
        halves = ((np.arange(2 ** (count - 1))[:, None] >> np.arange(count)) & 1) @ table
    else:
        stream, batch = Stream(count), max(1, _BLOCK_CELLS // count)
        rows = (min(batch, draws - start) for start in range(0, draws, batch))
        halves = np.concatenate([stream.bits(n, count) @ table for n in rows])
    subsets = np.concatenate([halves, table.sum(axis=0) - halves])
    filled = subsets[subsets[:, 1] > 0]
    means = np.sort(filled[:, 0] / filled[:, 1])
    # An empty subset is a tie with the observed signs, which counts against either limit.
    left_out = math.floor(len(subsets) * (1 - level) / 2 + 1e-9) - (len(subsets) - len(filled))
    if left_out < 0:
        return -math.inf, math.inf
    return float(means[left_out]), float(means[-1 - left_out])
