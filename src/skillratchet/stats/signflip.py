"""The sign-flip test: under the null, each unit's difference is as likely to be negative."""

import math
from collections import Counter
from collections.abc import Sequence

import numpy as np

from skillratchet.stats.binomial import pmf
from skillratchet.stats.mcnemar import mcnemar
from skillratchet.stats.sampling import Stream, coarsen, sampled_tail
from skillratchet.stats.tails import ResamplingLimits, Tail


def sign_flip(differences: Sequence[int], limits: ResamplingLimits) -> Tail:
    """The tail of the sum of whole-number differences. With equal sizes it is McNemar's."""
    divisor = math.gcd(*differences) or 1
    values = sorted(value // divisor for value in differences if value)
    sizes = Counter(map(abs, values))
    if len(sizes) <= 1:
        return mcnemar(values.count(1), values.count(-1))
    z = sum(values) / math.sqrt(sum(value * value for value in values))
    span = sum(map(abs, values))
    if span <= limits.convolved_span and span * len(values) <= limits.convolved_work:
        return _convolved(sizes, _positive_part(values), z)
    if len(values) <= limits.enumerated_units:
        return _enumerated(coarsen(values, 56), z)
    values = coarsen(values, 30)
    weights = np.abs(np.array(values, dtype=float))
    stream = Stream(values)
    return sampled_tail(
        lambda n: stream.bits(n, len(values)) @ weights,
        len(values),
        _positive_part(values),
        z,
        limits,
    )


def _positive_part(values: list[int]) -> int:
    """The sum of the positive differences, which orders arrangements as the whole sum does."""
    return sum(value for value in values if value > 0)


def _convolved(sizes: Counter[int], observed: int, z: float) -> Tail:
    distribution = np.ones(1)
    for size, units in sorted(sizes.items()):
        wider = np.zeros(len(distribution) + size * units)
        for positives, weight in zip(*pmf(units, 0.5, spreads=38), strict=True):
            wider[positives * size : positives * size + len(distribution)] += weight * distribution
        distribution = wider
    return Tail(float(distribution[observed + 1 :].sum()), float(distribution[observed:].sum()), z)


def _enumerated(values: list[int], z: float) -> Tail:
    """Count every arrangement, by matching the subset sums of one half against the other's."""
    halves = []
    for half in (values[0::2], values[1::2]):
        sums = np.zeros(1, dtype=np.int64)
        for value in half:
            sums = np.concatenate([sums, sums + abs(value)])
        halves.append(np.sort(sums))
    left, right = halves
    needed = _positive_part(values) - left
    total = len(left) * len(right)
    above = total - int(np.searchsorted(right, needed, side="right").sum())
    at_or_above = total - int(np.searchsorted(right, needed, side="left").sum())
    return Tail(above / total, at_or_above / total, z)
