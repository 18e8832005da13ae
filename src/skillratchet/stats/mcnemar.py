"""McNemar's test and Tango's score interval, for one binary trial per case."""

import math
from statistics import NormalDist

from skillratchet.contracts.decision import TwoSided
from skillratchet.stats.tails import Tail, normal_above, round_p

TARGET_POWER = 0.8
_COUNTED = 2000
"""Up to this many discordant pairs, counting is quicker than loading SciPy."""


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


def cases_to_confirm(cases: int, z: float, alpha: float) -> int:
    """About how many cases would show, 80% of the time, a gain that `cases` gave this z for."""
    normal = NormalDist()
    needed = cases * ((normal.inv_cdf(1 - alpha) + normal.inv_cdf(TARGET_POWER)) / z) ** 2
    needed = max(needed, cases * 1.25, cases + 1)
    step = 10 ** max(0, int(math.log10(needed)) - 1)
    return int(math.ceil(needed / step) * step)
