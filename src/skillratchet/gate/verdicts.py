"""What a comparison or a decision comes to."""

from typing import Literal

from skillratchet.contracts.decision import Check, Decision, Outcome, Statistics
from skillratchet.gate.thresholds import Thresholds

Finding = Literal["better", "worse", "inconclusive"]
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
