"""What a comparison or a decision comes to, and the sentences that every view says it in.

A change is always candidate minus parent, in the metric's own unit: 400 fewer tokens is -400.
"""

import math
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from skillratchet.contracts.decision import Check, Decision, Statistics
from skillratchet.contracts.events import TestJudged
from skillratchet.contracts.objective import PASS_RATE, REGRESSION_RATE, Objective
from skillratchet.rules.metrics import OPERATORS, format_number
from skillratchet.rules.thresholds import Thresholds, sign_of

Finding = Literal["better", "worse", "inconclusive"]
Outcome = Literal["passed", "harm", "inconclusive"]
RATES = (PASS_RATE, REGRESSION_RATE, "collision_rate")
_LIMITS = ("constraint", "protected", "cost")


def finding_of(statistics: Statistics, sign: int, alpha: float) -> Finding:
    """One test, asked each way, so that swapping the sides swaps `better` and `worse`."""
    gain, better, worse = sign * statistics.difference, statistics.p_value, statistics.p_worse
    if better is not None and better <= alpha and gain > 0:
        return "better"
    return "worse" if worse is not None and worse <= alpha and gain < 0 else "inconclusive"


def _is_a_loss(statistics: Statistics, sign: int, alpha: float) -> bool:
    """With no test of harm, as under rules 1 or `test: none`, the interval decides."""
    if statistics.p_worse is not None:
        return finding_of(statistics, sign, alpha) == "worse"
    return bool(statistics.interval and all(sign * limit < 0 for limit in statistics.interval))


def missed_limits(decision: Decision) -> list[Check]:
    return [check for check in decision.checks if not check.passed and check.kind in _LIMITS]


def _was_as_far_off(check: Check) -> bool:
    if check.parent is None or check.observed is None:
        return False
    was, now = check.parent - check.limit, check.observed - check.limit
    return was * now >= 0 and abs(was) >= abs(now) and (was == now or bool(was and now))


def final_outcome(thresholds: Thresholds, decision: Decision) -> Outcome:
    """Harm is a loss that the test confirms, or a limit that the edit made worse and missed."""
    if decision.accepted:
        return "passed"
    broken = not all(map(_was_as_far_off, missed_limits(decision)))
    is_loss = _is_a_loss(decision.statistics, thresholds.sign, thresholds.alpha)
    return "harm" if is_loss or broken else "inconclusive"


def name_of(metric: str) -> str:
    """These sentences go into Markdown as they are, so a name that could be markup is left out."""
    if metric == PASS_RATE:
        return "the pass rate"
    return metric if re.fullmatch(r"[^\W_]+([ _-][^\W_]+)*", metric) else "the metric"


def level(value: float, metric: str) -> str:
    return f"{value:.1%}" if metric in RATES else format_number(value)


def signed(difference: float, metric: str) -> str:
    """A change with no unit: +2.5 for a rate, in points."""
    if metric in RATES:
        return f"{100 * difference + 0:+.1f}"
    return format_number(difference + 0, signed=True)


def amount(difference: float, metric: str) -> str:
    """A change with its unit: "+2.5 points", or "-400 in median_tokens"."""
    points = " points" * (metric in RATES)
    return signed(difference, metric) + points + f" in {name_of(metric)}" * (metric != PASS_RATE)


@dataclass(frozen=True)
class Change:
    """How one metric moved."""

    metric: str
    parent: float
    candidate: float
    interval: tuple[float, float] | None = None

    @staticmethod
    def of(
        metric: str,
        parent: Mapping[str, float],
        candidate: Mapping[str, float],
        statistics: Statistics | None = None,
    ) -> "Change":
        """Rules 1 gave a median or a total the interval of a mean. That one is not shown."""
        fits = statistics and (
            statistics.metric == metric or not metric.startswith(("median_", "total_"))
        )
        interval = statistics.interval if statistics and fits else None
        return Change(metric, parent[metric], candidate[metric], interval)

    @property
    def difference(self) -> float:
        return (
            0.0
            if math.isclose(self.parent, self.candidate, rel_tol=1e-14)
            else self.candidate - self.parent
        )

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
        limits = " to ".join(signed(limit, self.metric) for limit in self.interval or ())
        return amount(self.difference, self.metric) + f" ({label}{limits})" * bool(limits)

    def __str__(self) -> str:
        size = self.size().replace(f" in {name_of(self.metric)}", "", 1)
        return f"{self.movement}, a change of {size}"


def comparison_sentence(finding: Finding, change: Change, statistics: Statistics) -> str:
    size = amount(abs(change.difference), change.metric).removeprefix("+")
    if finding != "inconclusive":
        claim = f"The candidate is {finding} by {size}, which is more than noise would explain"
    elif not change.difference:
        return f"The two score the same on these cases: {change.movement}."
    else:
        way = "higher" if change.difference > 0 else "lower"
        untested = statistics.p_value is None
        doubt = "no test was run" if untested else "noise alone could explain that"
        claim = f"The candidate is {way} by {size}, but {doubt}"
    return f"{claim}. On these cases, {change.movement}."


@dataclass(frozen=True)
class Verdict:
    """A decision in words: how the primary metric moved, and the reason that decided it."""

    change: Change
    reason: str
    lower_is_better: bool = False

    @property
    def direction(self) -> str:
        return "; lower is better" * self.lower_is_better

    def sentence(self, against: str = "its parent") -> str:
        return f"Against {against}, {self.change}{self.direction}. {self.reason}"


def verdict_of(objective: Objective, decision: Decision) -> Verdict:
    sides = decision.parent_metrics, decision.candidate_metrics
    screened = any(check.name.startswith("screen_") for check in decision.checks)
    metric = PASS_RATE if screened else objective.primary_metric
    change = Change.of(metric, *sides, decision.statistics)
    if screened:
        return Verdict(change, _screen_reason(decision))
    reason = (
        _why_it_passed(objective, decision) if decision.accepted else _why_not(objective, decision)
    )
    return Verdict(change, reason, lower_is_better=objective.direction == "minimize")


def final_sentence(objective: Objective, test: TestJudged) -> str:
    """It leads with the size of the change, unless something else decided the test."""
    verdict = verdict_of(objective, test.decision)
    if test.decision.route == "tie_breaker" or missed_limits(test.decision):
        result = "passed" if test.decision.accepted else "failed"
        against = f"Against the baseline, {verdict.change}{verdict.direction}."
        return f"The best version {result} the final test. {verdict.reason} {against}"
    opening = {
        "passed": "The improved skill passed the final test",
        "harm": "The best version failed the final test by doing harm",
        "inconclusive": "The final test was inconclusive",
    }[test.outcome]
    size, movement = verdict.change.size(), verdict.change.movement + verdict.direction
    return f"{opening}: {size} against the baseline. On its cases, {movement}. {verdict.reason}"


def _screen_reason(decision: Decision) -> str:
    if any(c.name == "screen_protects" and not c.passed for c in decision.checks):
        return "It broke a train case that it should protect."
    return "It did not repair the train cases that it named."


def _why_it_passed(objective: Objective, decision: Decision) -> str:
    if decision.route == "tie_breaker" and (tie := objective.tie_breaker):
        moved = Change.of(tie.metric, decision.parent_metrics, decision.candidate_metrics).movement
        margin = amount(tie.margin, objective.primary_metric).removeprefix("+")
        return f"It won on the tie-breaker: {moved}, and any loss is under the margin of {margin}."
    if decision.statistics.p_value is None:
        return "No test was run, so the gain may be noise."
    return "That is more than noise would explain."


def _why_not(objective: Objective, decision: Decision) -> str:
    failed = {check.kind: check for check in decision.checks if check.decisive and not check.passed}
    alpha = failed["uncertainty"].limit if "uncertainty" in failed else objective.statistics.alpha
    if limits := missed_limits(decision):
        return _missed(limits[0])
    if "early" in failed:
        return "It was stopped early, with almost no chance left of passing."
    if _is_a_loss(decision.statistics, sign_of(objective.direction), alpha):
        return "That is a loss, and more than noise would explain."
    if "primary" in failed:
        needed = amount(failed["primary"].limit, objective.primary_metric).removeprefix("+")
        return f"It had to gain more than {needed}."
    p_value = decision.statistics.p_value
    return f"Noise alone could explain that: p is {p_value:.3g}, and had to be at most {alpha:g}."


def _missed(check: Check) -> str:
    kind, _, metric = check.name.partition(":")
    what = name_of(metric)
    if check.kind == "protected":
        what, metric = {
            "protected_pass_rate": ("the pass rate of a protected group", PASS_RATE),
            "protected_regressions": ("the count of regressions in a protected group", ""),
            "min_retention": ("the share of earlier successes that it kept", PASS_RATE),
        }[kind]
    state = "could at best be" if check.message.startswith("The best ") else "is"
    return (
        f"It missed a limit: {what} {state} {level(check.observed or 0, metric)}, and had to be "
        f"{OPERATORS[check.op][1]} {level(check.limit, metric)}."
    )
