"""What a comparison or a decision comes to."""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from skillratchet.base.phrases import points
from skillratchet.contracts.decision import Check, Decision, Outcome, Statistics
from skillratchet.contracts.objective import PASS_RATE, REGRESSION_RATE
from skillratchet.contracts.pool import Cut, Worth
from skillratchet.gate.metrics import format_number
from skillratchet.gate.thresholds import Thresholds

Finding = Literal["better", "worse", "inconclusive"]
RATES = (PASS_RATE, REGRESSION_RATE, "collision_rate")
_MONEY = ("cost", "mean_cost", "median_cost", "total_cost")
_LIMITS = ("constraint", "protected", "cost")
FEWEST_UNITS = 10
"""A handful of cases were picked and not sampled, so they speak for no others."""


def finding_of(statistics: Statistics, sign: int, alpha: float) -> Finding:
    """One test, asked each way, so that swapping the sides swaps `better` and `worse`."""
    gain, better, worse = sign * statistics.difference, statistics.p_value, statistics.p_worse
    if better is not None and better <= alpha and gain > 0:
        return "better"
    return "worse" if worse is not None and worse <= alpha and gain < 0 else "inconclusive"


def is_a_loss(statistics: Statistics, sign: int, alpha: float) -> bool:
    """With no test of harm, as under rules 1 or `test: none`, the interval decides."""
    if statistics.p_worse is not None:
        return finding_of(statistics, sign, alpha) == "worse"
    return bool(statistics.interval and all(sign * limit < 0 for limit in statistics.interval))


def missed_limits(decision: Decision) -> list[Check]:
    return [check for check in decision.checks if not check.passed and check.kind in _LIMITS]


def final_outcome(thresholds: Thresholds, decision: Decision) -> Outcome:
    """Harm is a loss that the test confirms, or a limit that the edit made worse and missed."""
    if decision.accepted:
        return "passed"
    broken = not all(map(_was_as_far_off, missed_limits(decision)))
    is_loss = is_a_loss(decision.statistics, thresholds.sign, thresholds.alpha)
    return "harm" if is_loss or broken else "inconclusive"


def _was_as_far_off(check: Check) -> bool:
    """Whether the parent missed this limit on the same side, and by at least as much."""
    if check.parent is None or check.observed is None:
        return False
    was, now = check.parent - check.limit, check.observed - check.limit
    return was * now >= 0 and abs(was) >= abs(now) and (was == now or bool(was and now))


def is_clipped(statistics: Statistics) -> bool:
    """Whether its interval ends at zero under rules 2, which alone test harm with no bounds."""
    is_of_rules_2 = statistics.p_worse is not None and statistics.bounds is None
    return is_of_rules_2 and 0 in (statistics.interval or ())


def name_of(metric: str) -> str:
    """These sentences go into Markdown as they are, so a name that could be markup is left out."""
    if metric == PASS_RATE:
        return "the pass rate"
    return metric if re.fullmatch(r"[^\W_]+([ _-][^\W_]+)*", metric) else "the metric"


def unit_of(metric: str) -> str:
    """What a change in this metric is counted in."""
    return "points" if metric in RATES else name_of(metric)


def level(value: float, metric: str) -> str:
    if metric in RATES:
        return f"{value:.1%}"
    return _with_currency(format_number(value), metric)


def _with_currency(number: str, metric: str) -> str:
    """The cost of one call is a matter of cents, so it keeps the digits that `dollars` drops."""
    return re.sub(r"^[+-]?", r"\g<0>$", number, count=1) if metric in _MONEY else number


def signed(difference: float, metric: str) -> str:
    """A change with no unit: +2.5 for a rate, in points."""
    if metric in RATES:
        return f"{100 * difference + 0:+.1f}"
    return _with_currency(format_number(difference + 0, signed=True), metric)


def amount(difference: float, metric: str) -> str:
    """A change with its unit: "+2.5 points", or "-400 in median_tokens"."""
    unit = " points" if metric in RATES else ""
    return f"{signed(difference, metric)}{unit}{_in_metric(metric)}"


def size_of(difference: float, metric: str) -> str:
    """A change with no sign, as a person says it: "25 points", "1 point", or "400 in tokens"."""
    if metric not in RATES:
        return amount(abs(difference), metric).removeprefix("+")
    size = abs(difference)
    words = points(size) if 100 * size >= 0.1 else f"{100 * size:.2g} points"
    return words + _in_metric(metric)


def _in_metric(metric: str) -> str:
    return "" if metric == PASS_RATE else f" in {name_of(metric)}"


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
