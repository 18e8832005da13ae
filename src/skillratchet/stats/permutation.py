"""The test for unequal trials: under the null, a case's trials could belong to either side."""

import math
from collections import defaultdict
from collections.abc import Sequence

import numpy as np

from skillratchet.stats.binomial import Floats
from skillratchet.stats.sampling import Stream, coarsen, sampled_tail
from skillratchet.stats.tails import ResamplingLimits, Tail

CaseValues = tuple[Sequence[int], Sequence[int]]
"""One case's values: the parent's trials, then the candidate's."""


def within_case(cases: Sequence[CaseValues], limits: ResamplingLimits) -> Tail:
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
        return _convolved(pools, takes, observed, z)
    return _sampled(pools, takes, observed, z, limits)


def _standardised(observed: int, pools: list[list[int]], takes: list[int]) -> float:
    mean = variance = 0.0
    for pool, take in zip(pools, takes, strict=True):
        size, total = len(pool), sum(pool)
        mean += take * total / size
        squares = (size * sum(value * value for value in pool) - total * total) / size
        variance += take * (size - take) * squares / (size * (size - 1))
    return (observed - mean) / math.sqrt(variance)


def _convolved(pools: list[list[int]], takes: list[int], observed: int, z: float) -> Tail:
    """With two distinct values in a case, the candidate's share of them is hypergeometric."""
    distribution = np.ones(1)
    for pool, take in zip(pools, takes, strict=True):
        step, lows = max(pool), pool.count(0)
        highs = len(pool) - lows
        wider = np.zeros(len(distribution) + step * min(take, highs))
        for taken in range(min(take, highs) + 1):
            ways = math.comb(highs, taken) * math.comb(lows, take - taken)
            chance = ways / math.comb(len(pool), take)
            wider[taken * step : taken * step + len(distribution)] += chance * distribution
        distribution = wider
    return Tail(float(distribution[observed + 1 :].sum()), float(distribution[observed:].sum()), z)


def _sampled(
    pools: list[list[int]], takes: list[int], observed: int, z: float, limits: ResamplingLimits
) -> Tail:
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
