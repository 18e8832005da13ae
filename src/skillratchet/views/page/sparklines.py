"""Each edit's effect over its rounds, as a small line. All share one scale, and end together."""

from collections.abc import Sequence
from typing import NamedTuple

from skillratchet.contracts.live import EditTrend


class Sparkline(NamedTuple):
    """In a box of 100 by 100, in which up is for the better."""

    points: str
    end: float
    """The height of the last point."""
    zero: float


def sparklines(trends: Sequence[EditTrend]) -> list[Sparkline]:
    everything = [0, *(gain for trend in trends for gain in trend.gains)]
    low, high = min(everything), max(everything)
    step = 100 / max([1, *(len(trend.gains) - 1 for trend in trends)])

    def height(gain: float) -> float:
        return round(100 * (high - gain) / (high - low), 1) if high > low else 50

    def points(gains: list[float]) -> str:
        places = ((100 - step * age, height(gain)) for age, gain in enumerate(reversed(gains)))
        return " ".join(f"{x:.1f},{y}" for x, y in places)

    return [Sparkline(points(each.gains), height(each.gains[-1]), height(0)) for each in trends]
