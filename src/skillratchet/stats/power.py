"""The chance that the gate passes a true gain, and the sample that makes it likely.

The model: twice `flip_rate` of the cases are coin flips on both sides, which is what makes two
runs of one skill disagree on `flip_rate` of them. An edit with a true gain of g mends a share g
of the units (cases, or whole families), which always failed before. The rest never change.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from fractions import Fraction

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtr

from skillratchet.contracts.objective import TestName
from skillratchet.stats.binomial import Floats, Ints, at_least, pmf
from skillratchet.stats.mcnemar import TARGET_POWER

REFERENCE_GAIN = 0.10
TYPICAL_FLIP_RATE = 0.133
"""The mean over same-system run pairs on the Terminal-Bench leaderboard."""

_MOST_CASES = 10**7
_MOST_TRIALS = 50
_DRAWS = 20_000
_FREQUENCIES = 128


@dataclass(frozen=True)
class PowerDesign:
    cases: int
    flip_rate: float
    trials: int = 1
    family_size: float = 1
    test: TestName = "mid_p"
    alpha: float = 0.05
    min_delta: float = 0
    max_regression_rate: float = 1


def power(design: PowerDesign, gain: float) -> float:
    """The chance of a pass: exact for one trial of independent cases, and else simulated."""
    if design.trials == 1 and design.family_size == 1:
        return _exact_power(design, gain)
    return _sampled_power(design, gain)


def _share_of(pairs: int, share: float) -> int:
    return math.floor(Fraction(str(share)) * pairs)


def _exact_power(design: PowerDesign, gain: float) -> float:
    losing = min(design.flip_rate, 1 - gain) / 2
    changing = min(1.0, gain + 2 * losing)
    if changing == 0:
        return 0.0
    discordant, weights = pmf(design.cases, changing, spreads=7)
    fewest_wins = np.maximum.reduce(
        [
            _critical_wins(discordant, design.test, design.alpha),
            (discordant + _share_of(design.cases, design.min_delta)) // 2 + 1,
            discordant - _share_of(design.cases, design.max_regression_rate),
        ]
    )
    return min(1.0, float(weights @ at_least(fewest_wins, discordant, 1 - losing / changing)))


def _critical_wins(discordant: Ints, test: TestName, alpha: float) -> Ints:
    """For each count of discordant pairs, the fewest wins that are significant."""
    low, high = np.zeros_like(discordant), discordant + 1
    while test != "none" and (low < high).any():
        wins = (low + high) // 2
        if test == "asymptotic":
            p = ndtr((discordant - 2 * wins) / np.sqrt(np.maximum(discordant, 1)))
        else:
            p = at_least(wins, discordant, 0.5)
            p = p if test == "exact" else (p + at_least(wins + 1, discordant, 0.5)) / 2
        enough = (p <= alpha) | (low == high)
        low, high = np.where(enough, low, wins + 1), np.where(enough, wins, high)
    return low


def _sampled_power(design: PowerDesign, gain: float) -> float:
    """Draw how many units show each difference. The regression cap is taken as independent."""
    size, trials = max(1, round(design.family_size)), design.trials
    units = max(1, round(design.cases / design.family_size))
    flaky = min(1.0, 2 * design.flip_rate / (1 - gain)) if gain < 1 else 0.0
    top = size * trials
    chances = np.zeros(2 * top + 1)
    for coins, weight in zip(*pmf(size, flaky), strict=True):
        heads, spread = pmf(2 * int(coins) * trials, 0.5)
        chances[top - coins * trials + heads] += (1 - gain) * weight * spread
    chances[-1] += gain
    values = np.arange(-top, top + 1)[chances > 1e-9]
    chances = chances[chances > 1e-9]
    generator = np.random.default_rng(0)
    counts = generator.multinomial(units, chances / chances.sum(), size=_DRAWS)
    total = counts @ values
    passed = total > _share_of(units * top, design.min_delta)
    if design.test != "none":
        passed &= _significant(design, counts, values)
    return float(passed.mean()) * (1 - chance_of_regressions(design))


def _significant(design: PowerDesign, counts: Ints, values: Ints) -> NDArray[np.bool_]:
    """For each row of counts of units with each difference, whether the test passes."""
    total, spread = counts @ values, np.sqrt(np.maximum(counts @ values.astype(float) ** 2, 1))
    if design.test == "asymptotic":
        return np.asarray(ndtr(-total / spread) <= design.alpha)
    # Hoeffding's bound settles the large totals, so only the rest need their tail.
    significant = total >= spread * math.sqrt(-2 * math.log(design.alpha))
    close = (total > 0) & ~significant
    if close.any():
        mid_p, tie = _flip_tails(counts[close], values, total[close], float(spread[close].max()))
        significant[close] = mid_p + (design.test == "exact") * tie / 2 <= design.alpha + 1e-9
    return np.asarray(significant)


def _flip_tails(counts: Ints, values: Ints, total: Ints, spread: float) -> tuple[Floats, Floats]:
    """Sign-flip mid-p values and tie chances for many samples at once, by Fourier inversion."""
    period = 2 * math.ceil(6 * spread)
    angles = (2 * np.arange(min(period // 2, _FREQUENCIES)) + 1) * math.pi / period
    cosines, units = np.cos(np.outer(values, angles)), counts.astype(float)
    signs = 1 - 2 * ((units @ (cosines < 0)).astype(np.int64) & 1)
    transform = signs * np.exp(np.maximum(units @ np.log(np.abs(cosines) + 1e-300), -50))
    totals, position = np.unique(total, return_inverse=True)
    turns = np.outer(totals, angles)
    mid_p = 0.5 - (transform * (np.sin(turns) / np.tan(angles / 2))[position]).sum(axis=1) / period
    return mid_p, 2 * (transform * np.cos(turns)[position]).sum(axis=1) / period


def chance_of_regressions(design: PowerDesign) -> float:
    """The chance that noise alone takes the regression rate above the design's cap."""
    allowed = _share_of(design.cases * design.trials, design.max_regression_rate)
    coins, weights = pmf(design.cases, min(1.0, 2 * design.flip_rate), spreads=7)
    return min(1.0, float(weights @ at_least(allowed + 1, coins * design.trials, 0.25)))


def smallest(enough: Callable[[int], bool], most: int) -> int | None:
    """The smallest whole number up to `most` that is enough, taking more never to be worse."""
    low, high = 0, 1
    while not enough(high):
        if high == most:
            return None
        low, high = high, min(most, 2 * high)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if enough(middle) else (middle, high)
    return high


def detectable_gain(design: PowerDesign) -> float | None:
    """The smallest true gain, to a tenth of a point, that passes 80% of the time."""
    tenths = smallest(lambda n: power(design, n / 1000) >= TARGET_POWER, 1000)
    return None if tenths is None else tenths / 1000


def cases_for(design: PowerDesign, gain: float) -> int | None:
    """The fewest cases with which this gain passes 80% of the time."""
    return smallest(lambda n: power(replace(design, cases=n), gain) >= TARGET_POWER, _MOST_CASES)


def trials_for(design: PowerDesign, gain: float) -> int | None:
    """The fewest trials with which this gain passes 80% of the time."""
    return smallest(lambda n: power(replace(design, trials=n), gain) >= TARGET_POWER, _MOST_TRIALS)
