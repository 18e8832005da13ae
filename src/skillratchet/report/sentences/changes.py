"""How a metric moved, in sentences: its change, interval and one-sided bound."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from skillratchet.contracts.decision import Statistics
from skillratchet.contracts.pool import Cut, Worth
from skillratchet.experiment.metric_text import amount, level, name_of, signed
from skillratchet.gate.thresholds import is_clipped


def bound_sentence(statistics: Statistics) -> str:
    """The one-sided bound on the side that faces zero. It is empty if there is none.

    A bound is approximate and a p-value is exact, so near zero the two can disagree.
    """
    bounds, p_values = statistics.bounds, (statistics.p_value, statistics.p_worse)
    if bounds is None:
        return ""
    if statistics.difference >= 0:
        side, bound, clears_zero = "at least", bounds.at_least, bounds.at_least > 0
    else:
        side, bound, clears_zero = "at most", bounds.at_most, bounds.at_most < 0
    size, confidence = amount(bound, statistics.metric), f"{100 * bounds.confidence:.6g}%"
    p_value = min(p for p in p_values if p is not None)
    if clears_zero == (p_value <= round(1 - bounds.confidence, 12)):
        return f"The test is one-sided: with {confidence} confidence, the change is {side} {size}."
    return (
        f"The one-sided {confidence} bound is {size}, but it is approximate, and the test's "
        f"p-value of {p_value:.3g} decides."
    )


@dataclass(frozen=True)
class Change:
    """How one metric moved: candidate minus parent, so that 400 fewer tokens is -400."""

    metric: str
    parent: float
    candidate: float
    interval: tuple[float, float] | None = None
    is_clipped: bool = False
    bound: str = ""
    """The one-sided bound, as a sentence."""

    @staticmethod
    def of(
        metric: str,
        parent: Mapping[str, float],
        candidate: Mapping[str, float],
        statistics: Statistics | None = None,
    ) -> "Change":
        """Rules 1 gave a median or a total the interval of a mean. That one is not shown."""
        levels = metric, parent[metric], candidate[metric]
        if statistics is None or (
            statistics.metric != metric and metric.startswith(("median_", "total_"))
        ):
            return Change(*levels)
        return Change(
            *levels, statistics.interval, is_clipped(statistics), bound_sentence(statistics)
        )

    @property
    def difference(self) -> float:
        is_same = math.isclose(self.parent, self.candidate, rel_tol=1e-14)
        return 0.0 if is_same else self.candidate - self.parent

    @property
    def movement(self) -> str:
        """For example, "the pass rate rose from 50.0% to 80.0%"."""
        before, after = (level(value, self.metric) for value in (self.parent, self.candidate))
        if not self.difference:
            return f"{name_of(self.metric)} stayed at {after}"
        way = "rose" if self.difference > 0 else "fell"
        return f"{name_of(self.metric)} {way} from {before} to {after}"

    def size(self, label: str = "95% interval ") -> str:
        """For example, "+30.0 points (95% interval +19.9 to +42.5)"."""
        size = amount(self.difference, self.metric)
        if self.interval is None:
            return size
        limits = " to ".join(signed(limit, self.metric) for limit in self.interval)
        if self.is_clipped:
            return f"{size} ({limits}, which rules 2 cut at zero, so not a 95% interval)"
        return f"{size} ({label}{limits})"

    def sentences(self) -> str:
        """Its size and interval, and then its one-sided bound."""
        return f"The change is {self.size()}. {self.bound}".strip()

    def __str__(self) -> str:
        size = self.size().replace(f" in {name_of(self.metric)}", "", 1)
        return f"{self.movement}, a change of {size}"


def worth_in_words(worth: Worth) -> str:
    """Rules 2 also recorded `no_effect` for an effect that was shown, but was small."""
    if worth.verdict != "no_effect":
        return worth.verdict
    is_shown = worth.interval and worth.interval[0] * worth.interval[1] > 0
    return "a small effect" if is_shown else "little or no effect"


def cut_sentence(cut: Cut, metric: str) -> str:
    size = Change(metric, 0, cut.effect, cut.interval).size()
    if len(cut.parts) == 1:
        return f"With all else in place, the part that could go adds {size}."
    return f"Taken out together, {len(cut.parts):,} parts turned out to add {size}."
