"""What one decision is held to, and the verdicts that it can come to."""

from dataclasses import dataclass
from typing import Literal

from skillratchet.contracts.decision import Check, Decision, Outcome, Statistics
from skillratchet.contracts.objective import PASS_RATE, Objective
from skillratchet.gate.versions import Rules

Finding = Literal["better", "worse", "inconclusive"]
_LIMITS = ("constraint", "protected", "cost")
FEWEST_UNITS = 10
"""A handful of cases were picked and not sampled, so they speak for no others."""


@dataclass(frozen=True, kw_only=True)
class Thresholds:
    rules: Rules
    objective: Objective
    min_delta: float
    alpha: float
    minimum_valid_pairs: int
    final: bool

    @property
    def sign(self) -> int:
        return sign_of(self.objective.direction)


def sign_of(direction: str) -> int:
    return 1 if direction == "maximize" else -1


def validation_thresholds(rules: Rules, objective: Objective) -> Thresholds:
    test = objective.statistics
    attempts = (objective.max_candidates or 1) if test.alpha_scope == "experiment" else 1
    return Thresholds(
        rules=rules,
        objective=objective,
        min_delta=objective.min_delta,
        alpha=float(f"{test.alpha / attempts:.12g}"),
        minimum_valid_pairs=objective.minimum_valid_pairs,
        final=False,
    )


def final_thresholds(rules: Rules, objective: Objective) -> Thresholds:
    """The final test is taken once, so its alpha is never divided among candidates."""
    own = objective.final_test
    return Thresholds(
        rules=rules,
        objective=objective,
        min_delta=objective.min_delta if own.min_delta is None else own.min_delta,
        alpha=own.alpha or objective.statistics.alpha,
        minimum_valid_pairs=own.minimum_valid_pairs or objective.minimum_valid_pairs,
        final=True,
    )


def changed_bytes_limit(rules: Rules, objective: Objective) -> int:
    budget = objective.edit_budget
    if budget.max_changed_bytes is None:
        return rules.bytes_per_line * budget.max_total_line_changes
    return budget.max_changed_bytes


def is_modelled(thresholds: Thresholds) -> bool:
    """Power is worked out for a pass rate that should rise, and for nothing else."""
    return thresholds.objective.primary_metric == PASS_RATE and thresholds.sign > 0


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
