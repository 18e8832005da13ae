"""McNemar's test and Tango's score interval, and the p-values that any test's tail gives."""

import math
from dataclasses import dataclass

from skillratchet.contracts.decision import TwoSided
from skillratchet.contracts.objective import TestName

TARGET_POWER = 0.8
_COUNTED = 2000
"""Up to this many discordant pairs, the tail is counted exactly. Ledgers record those p-values,
and the beta function, which larger counts need, can differ from them in the twelfth digit."""


@dataclass(frozen=True, kw_only=True)
class ResamplingLimits:
    """Where a sign-flip or permutation test stops counting exactly, and how it samples then."""

    convolved_span: int
    """The widest range of sums whose whole distribution is built."""
    convolved_work: int
    enumerated_units: int
    """Up to this many units, every arrangement of signs is counted."""
    sampled_work: int
    """Divided by the cost of one draw, this is the number of draws."""
    min_draws: int
    max_draws: int
    block_cells: int
    """How much is drawn at once, which fixes how the random stream is read."""


@dataclass(frozen=True)
class Tail:
    """Where the observed statistic falls in its null distribution."""

    above: float
    """P(T > observed)."""
    at_or_above: float
    z: float
    """The observed statistic over its null standard deviation."""
    draws: int | None = None
    """How many random draws estimated the tail, if it is not exact."""

    def p_value(self, test: TestName) -> float | None:
        """The one-sided p-value that the named test takes from this tail."""
        if test == "none":
            return None
        if test == "asymptotic":
            return round_p(normal_above(self.z))
        if test == "exact":
            return round_p(self.at_or_above)
        return round_p((self.above + self.at_or_above) / 2)

    def opposite(self) -> "Tail":
        """The other tail of the same distribution."""
        return Tail(max(0, 1 - self.at_or_above), max(0, 1 - self.above), -self.z, self.draws)

    def or_weaker(self, other: "Tail") -> "Tail":
        """A tail that is significant only if both are."""
        return Tail(
            max(self.above, other.above),
            max(self.at_or_above, other.at_or_above),
            min(self.z, other.z),
            self.draws or other.draws,
        )


def mcnemar(wins: int, losses: int) -> Tail:
    """The tail for at least this many wins among the discordant pairs."""
    discordant = wins + losses
    z = (wins - losses) / math.sqrt(discordant) if discordant else 0.0
    if discordant <= _COUNTED:
        ways, fewer_losses = 1, 0
        for lost in range(losses):
            ways, fewer_losses = ways * (discordant - lost) // (lost + 1), fewer_losses + ways
        return Tail(fewer_losses / 2**discordant, (fewer_losses + ways) / 2**discordant, z)
    from skillratchet.stats.binomial import at_least

    above, at_or_above = at_least([wins + 1, wins], discordant, 0.5)
    return Tail(float(above), float(at_or_above), z)


def two_sided(wins: int, losses: int) -> TwoSided:
    tail = mcnemar(max(wins, losses), min(wins, losses))
    return TwoSided(
        exact=round_p(2 * tail.at_or_above),
        mid_p=round_p(tail.above + tail.at_or_above),
        asymptotic=round_p(2 * normal_above(tail.z)),
    )


def tango_interval(wins: int, losses: int, pairs: int, level: float = 0.95) -> tuple[float, float]:
    """The differences (wins - losses) / pairs that the score test does not reject."""
    z = normal_quantile((1 + level) / 2)
    return _lower_limit(wins, losses, pairs, z), -_lower_limit(losses, wins, pairs, z)


def cases_to_confirm(cases: int, z: float, alpha: float) -> int:
    """About how many cases would show, 80% of the time, a gain that `cases` gave this z for."""
    needed = cases * ((normal_quantile(1 - alpha) + normal_quantile(TARGET_POWER)) / z) ** 2
    needed = max(needed, cases * 1.25, cases + 1)
    step = 10 ** max(0, int(math.log10(needed)) - 1)
    return int(math.ceil(needed / step) * step)


def normal_above(z: float) -> float:
    """P(Z > z) for a standard normal Z."""
    return math.erfc(z / math.sqrt(2)) / 2


def normal_quantile(p: float) -> float:
    from statistics import NormalDist

    return NormalDist().inv_cdf(p)


def round_p(p: float) -> float:
    """Round to 12 digits, so that a p-value equal to alpha compares alike on every machine."""
    return min(1.0, float(f"{p:.12g}"))


def _lower_limit(wins: int, losses: int, pairs: int, z: float) -> float:
    rejected, kept = -1.0, (wins - losses) / pairs
    for _ in range(60):
        delta = (rejected + kept) / 2
        # The loss rate that is most likely when the true difference is delta.
        linear = (2 * pairs - wins + losses) * delta - wins - losses
        root = math.sqrt(max(0.0, linear**2 + 8 * pairs * losses * delta * (1 - delta)))
        loss_rate = (root - linear) / (4 * pairs)
        variance = max(0.0, pairs * (2 * loss_rate + delta * (1 - delta)))
        if wins - losses - pairs * delta > z * math.sqrt(variance):
            rejected = delta
        else:
            kept = delta
    return kept
