"""A metric's name, level and change as text, for records and for reports."""

import re

from skillratchet.base.phrases import format_number, points
from skillratchet.contracts.objective import PASS_RATE, REGRESSION_RATE

RATES = (PASS_RATE, REGRESSION_RATE, "collision_rate")
_MONEY = ("cost", "mean_cost", "median_cost", "total_cost")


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
