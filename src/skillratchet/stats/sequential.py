"""Permutation tests that stay exact when they are looked at more than once.

A block is one case's trials in one round, as many on each side. If the sides do not differ, any
half of a block's values could have been the candidate's.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from skillratchet.stats.binomial import Floats, Ints
from skillratchet.stats.permutation import within_case
from skillratchet.stats.tails import ResamplingLimits

Block = tuple[Sequence[int], Sequence[int]]
"""The parent's values and the candidate's, as whole numbers."""
_ODDS_RATIOS = np.array([5.0, 50.0])
"""What `e_value` bets on, in equal shares: a moderate change in the odds, and a drastic one."""


@dataclass(frozen=True)
class Look:
    direction: int
    """1 or -1 if the candidate's sum has crossed the upper or the lower boundary, and else 0."""
    p_value: float
    """Two-sided. Crossing at an earlier look counts as more extreme."""
    z: float


def one_look(blocks: Sequence[Block], alpha: float, limits: ResamplingLimits) -> Look:
    """The plain test, for blocks of one size. It samples what is too large to count."""
    way = 1 if sum(sum(candidate) - sum(parent) for parent, candidate in blocks) > 0 else -1
    tail = within_case(blocks if way > 0 else [(c, p) for p, c in blocks], limits)
    p_value = min(1.0, 2 * tail.at_or_above)
    return Look(way if p_value <= alpha + 1e-12 else 0, p_value, way * tail.z)


def group_sequential(rounds: Sequence[Sequence[Block]], spent: Sequence[float]) -> Look:
    """The first look that crosses a boundary, or else the last.

    `spent` is the two-sided error that may be used up by the end of each round. Each boundary
    comes from the exact distribution of the sums that crossed no earlier one, as in Mehta, Patel,
    Senchaudhuri and Tsiatis (1994). A block's size may depend on earlier blocks' pooled values,
    but not on which side gave them.
    """
    shifted = [[_from_zero(block) for block in blocks] for blocks in rounds]
    step = math.gcd(*(v for blocks in shifted for pool, _ in blocks for v in pool)) or 1
    alive, look = np.ones(1), Look(0, 1.0, 0.0)
    observed, total, variance, used = 0, 0, 0.0, 0.0
    for blocks, allowed in zip(shifted, spent, strict=False):
        for pool, taken in blocks:
            pool = tuple(value // step for value in pool)
            sums, chances = _half_sums(pool)
            alive = _convolved(alive, sums, chances)
            observed, total = observed + taken // step, total + sum(pool)
            variance += float(chances @ (sums - sum(pool) / 2) ** 2)
        # The distribution is symmetric, so the lower tail speaks for both.
        tails, low = 2 * np.cumsum(alive), min(observed, total - observed)
        z = (observed - total / 2) / math.sqrt(variance) if variance else 0.0
        p_value = min(1.0, used + float(tails[low]))
        crossing = int(np.searchsorted(tails, allowed - used + 1e-12, side="right"))
        if low < crossing:
            return Look(1 if z > 0 else -1, p_value, z)
        if crossing:
            used += float(tails[crossing - 1])
            alive[:crossing] = alive[total - crossing + 1 :] = 0
        look = Look(0, p_value, z)
    return look


def second_level(p_value: float, first_level: float, error: float) -> float:
    """The level for a test on fresh data, after a first test passed at `first_level`.

    It is Fisher's product rule: both pass if their p-values multiply to at most c. By chance that
    happens c + c ln(first_level / c) of the time, which is solved here for `error`. At 1, the first
    test is enough.
    """
    if error >= first_level:
        return 1.0
    low, high = 0.0, error
    for _ in range(60):
        c = (low + high) / 2
        low, high = (c, high) if c * (1 + math.log(first_level / c)) <= error else (low, c)
    return low / p_value if p_value > low else 1.0


def e_value(blocks: Sequence[Block], direction: int) -> float:
    """The evidence that one case moved this way. By chance it ever reaches x at most 1 time in x.

    It is a product of likelihood ratios given each block's pooled values, so that bound holds
    however the blocks were sized or stopped (Ville's inequality).
    """
    logs = np.zeros(len(_ODDS_RATIOS))
    for pool, taken in map(_from_zero, blocks):
        if pool[-1]:
            excess = (taken - sum(pool) / 2) / pool[-1]
            logs += direction * excess * np.log(_ODDS_RATIOS) - _log_mean_odds(pool)
    return float(np.mean(np.exp(np.minimum(logs, 700))))


@lru_cache(maxsize=4096)
def _log_mean_odds(pool: tuple[int, ...]) -> Floats:
    """The mean, over every half of the pool, of each odds ratio to the power of its excess.

    A half and the rest have opposite excesses, so a bet on a fall has the same mean.
    """
    half, mean = len(pool) // 2, sum(pool) / len(pool)
    sums = np.zeros((half + 1, len(_ODDS_RATIOS)))
    sums[0] = 1
    for value in pool:
        sums[1:] += sums[:-1] * _ODDS_RATIOS ** ((value - mean) / pool[-1])
    means: Floats = sums[half] / float(math.comb(len(pool), half))
    return np.log(means)


def _from_zero(block: Block) -> tuple[tuple[int, ...], int]:
    """Its pooled values in order, less the lowest, and the candidate's sum of them."""
    parent, candidate = block
    lowest = min(*parent, *candidate)
    pool = tuple(sorted(value - lowest for value in (*parent, *candidate)))
    return pool, sum(candidate) - lowest * len(candidate)


@lru_cache(maxsize=4096)
def _half_sums(pool: tuple[int, ...]) -> tuple[Ints, Floats]:
    """Each sum that half of these values can have, and its chance."""
    half, total = len(pool) // 2, sum(pool)
    ways = np.zeros((half + 1, total + 1))
    ways[0, 0] = 1
    for value in pool:
        ways[1:, value:] += ways[:-1, : total + 1 - value].copy()
    sums = np.flatnonzero(ways[half])
    return sums, ways[half, sums] / ways[half].sum()


def _convolved(distribution: Floats, sums: Ints, chances: Floats) -> Floats:
    wider = np.zeros(len(distribution) + sums[0] + sums[-1])
    for shift, chance in zip(sums, chances, strict=True):
        wider[shift : shift + len(distribution)] += chance * distribution
    return wider
