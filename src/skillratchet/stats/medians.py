"""The difference between two paired medians, with a bootstrap over the independent units."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np
from scipy.special import ndtr, ndtri, stdtr, stdtrit

from skillratchet.stats.binomial import Floats, Ints
from skillratchet.stats.sampling import Stream
from skillratchet.stats.tails import Tail

Weighted = list[tuple[int, Fraction]]
"""Distinct values in order, each with its weight."""
_BLOCK_CELLS = 2 * 10**6


def weighted(cases: Sequence[Sequence[int]]) -> Weighted:
    """Each case weighs 1, however many trials share that."""
    common = math.lcm(*{len(values) for values in cases})
    weights: Counter[int] = Counter()
    for values in cases:
        for value in values:
            weights[value] += common // len(values)
    return [(value, Fraction(weight, common)) for value, weight in sorted(weights.items())]


def median(cases: Sequence[Sequence[int]]) -> Fraction:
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
        """For a difference of this sign. A resample that shows no difference counts against it."""
        draws = len(self.differences)
        share = (int((sign * self.differences <= 0).sum()) + 1) / (draws + 2)
        p = float(stdtr(self.units - 1, ndtri(share) * math.sqrt((self.units - 1) / self.units)))
        return Tail(p, p, float(-ndtri(p)), draws)


def bootstrap(units: Sequence[tuple[Weighted, Weighted]], draws: int) -> Bootstrap:
    """Of the second side's median minus the first's. It takes two units or more."""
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
    def __init__(self, units: Sequence[Weighted]) -> None:
        rows = sorted((v, n, float(weight)) for n, unit in enumerate(units) for v, weight in unit)
        self._values = np.array([value for value, _, _ in rows], dtype=float)
        self._units = np.array([unit for _, unit, _ in rows])
        self._weights = np.array([weight for _, _, weight in rows])

    def medians(self, times: Ints) -> Floats:
        """`times` has a row for each resample, which says how often it drew each unit."""
        step, found = max(1, _BLOCK_CELLS // len(self._values)), []
        for start in range(0, len(times), step):
            reached = np.cumsum(times[start : start + step, self._units] * self._weights, axis=1)
            half = reached[:, -1:] / 2
            lower, upper = ((reached > half * (1 + e)).argmax(axis=1) for e in (-1e-10, 1e-10))
            found.append((self._values[lower] + self._values[upper]) / 2)
        return np.concatenate(found)
