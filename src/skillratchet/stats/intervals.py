"""Intervals for a paired difference of means or of medians.

Each takes units, which are cases or whole families, as its independent draws.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from skillratchet.stats.binomial import Floats, Ints
from skillratchet.stats.mcnemar import Tail, normal_quantile
from skillratchet.stats.sampling import Stream

_BLOCK_CELLS = 2 * 10**6

Weighted = list[tuple[int, Fraction]]
"""Distinct values in order, each with its weight."""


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
    z = normal_quantile((1 + level) / 2)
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


def weighted(cases: Sequence[Sequence[int]]) -> Weighted:
    """The values of all trials, weighted so that each case weighs 1 however many trials it has."""
    common = math.lcm(*{len(values) for values in cases})
    weights: Counter[int] = Counter()
    for values in cases:
        for value in values:
            weights[value] += common // len(values)
    return [(value, Fraction(weight, common)) for value, weight in sorted(weights.items())]


def median(cases: Sequence[Sequence[int]]) -> Fraction:
    """The median of all trials, weighted as in `weighted`."""
    half, reached, middle = Fraction(len(cases), 2), Fraction(), []
    for value, weight in weighted(cases):
        reached += weight
        if reached >= half:
            middle.append(value)
        if reached > half:
            break
    return Fraction(sum(middle), len(middle))


@dataclass(frozen=True)
class Bootstrap:
    """Resampled differences, in order.

    Percentiles are too narrow with few units, so they are widened as a t interval is wider than a
    normal one (Hesterberg's expanded percentile interval, 2015).
    """

    differences: Floats
    units: int

    def interval(self, level: float) -> tuple[float, float]:
        spread = stdtrit(self.units - 1, (1 + level) / 2) * math.sqrt(self.units / (self.units - 1))
        left_out = max(0, math.floor(ndtr(-spread) * (len(self.differences) + 1)) - 1)
        return float(self.differences[left_out]), float(self.differences[-1 - left_out])

    def tail(self, sign: int) -> Tail:
        """The tail for a difference of this sign. A resample of zero counts against it."""
        draws = len(self.differences)
        share = (int((sign * self.differences <= 0).sum()) + 1) / (draws + 2)
        p = float(stdtr(self.units - 1, ndtri(share) * math.sqrt((self.units - 1) / self.units)))
        return Tail(p, p, float(-ndtri(p)), draws)


def bootstrap(units: Sequence[tuple[Weighted, Weighted]], draws: int) -> Bootstrap:
    """Resample the second side's median minus the first's. It takes two units or more."""
    ordered, mirrored = sorted(units), sorted((other, one) for one, other in units)
    if ordered < mirrored:  # so that swapping the sides gives exactly the mirror image
        return Bootstrap(-bootstrap(mirrored, draws).differences[::-1], len(units))
    count, stream = len(units), Stream(len(units))
    sides = [_Side([unit[n] for unit in ordered]) for n in (0, 1)]
    batch, found = max(1, _BLOCK_CELLS // count // 10), []
    for start in range(0, draws, batch):
        rows = min(batch, draws - start)
        picks = stream.keys(rows, count) % count + count * np.arange(rows)[:, None]
        times = np.bincount(picks.ravel(), minlength=rows * count).reshape(rows, count)
        found.append(sides[1].medians(times) - sides[0].medians(times))
    return Bootstrap(np.sort(np.concatenate(found)), count)


class _Side:
    """One side's weighted values in order, from which each resample's median is read."""

    def __init__(self, units: Sequence[Weighted]) -> None:
        rows = sorted((v, n, float(weight)) for n, unit in enumerate(units) for v, weight in unit)
        self._values = np.array([value for value, _, _ in rows], dtype=float)
        self._units = np.array([unit for _, unit, _ in rows])
        self._weights = np.array([weight for _, _, weight in rows])

    def medians(self, times: Ints) -> Floats:
        """The median of each resample. Its row of `times` says how often it drew each unit."""
        step, found = max(1, _BLOCK_CELLS // len(self._values)), []
        for start in range(0, len(times), step):
            reached = np.cumsum(times[start : start + step, self._units] * self._weights, axis=1)
            half = reached[:, -1:] / 2
            lower, upper = ((reached > half * (1 + e)).argmax(axis=1) for e in (-1e-10, 1e-10))
            found.append((self._values[lower] + self._values[upper]) / 2)
        return np.concatenate(found)
