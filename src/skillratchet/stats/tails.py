"""One-sided tail probabilities, and the p-value that each named test takes from them."""

import math
from dataclasses import dataclass

from skillratchet.contracts.objective import TestName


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


def normal_above(z: float) -> float:
    return math.erfc(z / math.sqrt(2)) / 2


def round_p(p: float) -> float:
    """Round to 12 digits, so that a p-value equal to alpha compares alike on every machine."""
    return min(1.0, float(f"{p:.12g}"))
