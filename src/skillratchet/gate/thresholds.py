"""What one decision is held to: the rules in force, and the objective's thresholds."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from skillratchet.contracts.objective import PASS_RATE, Objective
from skillratchet.gate.versions import Rules

if TYPE_CHECKING:
    pass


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
