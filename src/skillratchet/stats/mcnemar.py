"""McNemar's test and Tango's score interval, for one binary trial per case."""

import math
from statistics import NormalDist

from skillratchet.contracts.decision import TwoSided
from skillratchet.stats.binomial import at_least
from skillratchet.stats.tails import Tail, normal_above, settle


def mcnemar(wins: int, losses: int) -> Tail:
    """The tail for at least this many wins among the discordant pairs."""
    discordant = wins + losses
    above, at_or_above = at_least([wins + 1, wins], discordant, 0.5)
    z = (wins - losses) / math.sqrt(discordant) if discordant else 0.0
    return Tail(float(above), float(at_or_above), z)


def two_sided(wins: int, losses: int) -> TwoSided:
    tail = mcnemar(max(wins, losses), min(wins, losses))
    return TwoSided(
        exact=settle(2 * tail.at_or_above),
        mid_p=settle(tail.above + tail.at_or_above),
        asymptotic=settle(2 * normal_above(tail.z)),
    )


def tango_interval(wins: int, losses: int, pairs: int, level: float = 0.95) -> tuple[float, float]:
    """The differences (wins - losses) / pairs that the score test does not reject."""
    z = NormalDist().inv_cdf((1 + level) / 2)
    return _lower_limit(wins, losses, pairs, z), -_lower_limit(losses, wins, pairs, z)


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
