"""Permutation tests of paired trials.

- `sign_flip` takes one difference for each unit. Under the null, each is as likely to be negative.
- `within_case` allows unequal trials. Under the null, a case's trials could belong to either side.
- `group_sequential` and `e_value` stay exact when the results are looked at more than once. Each
  of their blocks is one case's trials in one round, as many on each side.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from skillratchet.stats.binomial import Floats, Ints, pmf
from skillratchet.stats.mcnemar import ResamplingLimits, Tail, mcnemar
from skillratchet.stats.sampling import Stream, coarsen, sampled_tail

Block = tuple[Sequence[int], Sequence[int]]
"""One case's values as whole numbers: the parent's trials, then the candidate's."""
_ODDS_RATIOS = np.array([5.0, 50.0])
"""What `e_value` bets on, in equal shares: a moderate change in the odds, and a drastic one."""


@dataclass(frozen=True)
class Look:
    """The outcome of one look at the results so far."""

    direction: int
    """1 or -1 if the candidate's sum has crossed the upper or the lower boundary, and else 0."""
    p_value: float
    """Two-sided. Crossing at an earlier look counts as more extreme."""
    z: float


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
        return _sign_flip_tail(sizes, _positive_part(values), z)
    if len(values) <= limits.enumerated_units:
        return _enumerated(coarsen(values, 56), z)
    values = coarsen(values, 30)
    weights = np.abs(np.array(values, dtype=float))
    stream = Stream(values)

    def draw(draws: int) -> Floats:
        # Unlike `@`, this makes no copy of the bits as floats.
        return np.asarray(np.einsum("ij,j->i", stream.bits(draws, len(values)), weights))

    return sampled_tail(draw, len(values), _positive_part(values), z, limits)


def within_case(cases: Sequence[Block], limits: ResamplingLimits) -> Tail:
    """The tail of the sum, over cases, of the candidate's mean minus the parent's."""
    varied = sorted(
        (sorted(parent), sorted(candidate))
        for parent, candidate in cases
        if len({*parent, *candidate}) > 1
    )
    if not varied:
        return Tail(0.0, 1.0, 0.0)
    # Given a case's pooled values, its difference rises with the candidate's sum times this weight.
    common = math.lcm(*{len(p) * len(c) for p, c in varied})
    pools = []
    for parent, candidate in varied:
        weight = common * (len(parent) + len(candidate)) // (len(parent) * len(candidate))
        lowest = min(parent[0], candidate[0])
        pools.append([(value - lowest) * weight for value in (*candidate, *parent)])
    divisor = math.gcd(*(value for pool in pools for value in pool))
    flat = iter(coarsen([value // divisor for pool in pools for value in pool], 30))
    pools = [[next(flat) for _ in pool] for pool in pools]
    takes = [len(candidate) for _, candidate in varied]
    observed = sum(sum(pool[:take]) for pool, take in zip(pools, takes, strict=True))
    z = _standardised(observed, pools, takes)
    cells = sum(map(len, pools))
    if (
        all(len(set(pool)) <= 2 for pool in pools)
        and cells * sum(map(sum, pools)) <= limits.convolved_work
    ):
        return _hypergeometric_tail(pools, takes, observed, z)
    return _sampled(pools, takes, observed, z, limits)


def one_look(blocks: Sequence[Block], alpha: float, limits: ResamplingLimits) -> Look:
    """The two-sided test for a single look, with blocks of one size."""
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
            alive = _convolved(alive, sums, chances, sum(pool))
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


def _positive_part(values: list[int]) -> int:
    """The sum of the positive differences, which orders arrangements as the whole sum does."""
    return sum(value for value in values if value > 0)


def _sign_flip_tail(sizes: Counter[int], observed: int, z: float) -> Tail:
    """Among the units whose difference has one size, the number of positive ones is binomial."""
    distribution = np.ones(1)
    for size, units in sorted(sizes.items()):
        positives, chances = pmf(units, 0.5, spreads=38)
        distribution = _convolved(distribution, positives * size, chances, size * units)
    return _tail_of(distribution, observed, z)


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


def _standardised(observed: int, pools: list[list[int]], takes: list[int]) -> float:
    mean = variance = 0.0
    for pool, take in zip(pools, takes, strict=True):
        size, total = len(pool), sum(pool)
        mean += take * total / size
        squares = (size * sum(value * value for value in pool) - total * total) / size
        variance += take * (size - take) * squares / (size * (size - 1))
    return (observed - mean) / math.sqrt(variance)


def _hypergeometric_tail(pools: list[list[int]], takes: list[int], observed: int, z: float) -> Tail:
    """With two distinct values in a case, the candidate's share of them is hypergeometric."""
    distribution = np.ones(1)
    for pool, take in zip(pools, takes, strict=True):
        step, lows = max(pool), pool.count(0)
        highs, ways = len(pool) - lows, math.comb(len(pool), take)
        taken = range(min(take, highs) + 1)
        chances = [math.comb(highs, n) * math.comb(lows, take - n) / ways for n in taken]
        distribution = _convolved(
            distribution, [n * step for n in taken], chances, taken[-1] * step
        )
    return _tail_of(distribution, observed, z)


def _sampled(
    pools: list[list[int]], takes: list[int], observed: int, z: float, limits: ResamplingLimits
) -> Tail:
    """Estimate the tail by dealing each case's values to the two sides at random."""
    shapes: dict[tuple[int, int], list[list[int]]] = defaultdict(list)
    for pool, take in zip(pools, takes, strict=True):
        shapes[len(pool), take].append(pool)
    blocks = [(take, np.array(rows, dtype=float)) for (_, take), rows in sorted(shapes.items())]
    stream = Stream([pools, takes])

    def draw(draws: int) -> Floats:
        totals = np.zeros(draws)
        for take, block in blocks:
            order = np.argsort(stream.keys(draws, *block.shape), axis=2, kind="stable")
            totals += np.take_along_axis(block[None], order[:, :, :take], axis=2).sum(axis=(1, 2))
        return totals

    return sampled_tail(draw, 20 * sum(map(len, pools)), observed, z, limits)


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
    """A block's pooled values in order, less the lowest, and the candidate's sum of them."""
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


def _convolved(
    distribution: Floats, values: Iterable[int], chances: Iterable[float], top: int
) -> Floats:
    """The distribution of a sum after one more term, which has these values, from 0 to `top`."""
    wider = np.zeros(len(distribution) + top)
    for value, chance in zip(values, chances, strict=True):
        wider[value : value + len(distribution)] += chance * distribution
    return wider


def _tail_of(distribution: Floats, observed: int, z: float) -> Tail:
    return Tail(float(distribution[observed + 1 :].sum()), float(distribution[observed:].sum()), z)
