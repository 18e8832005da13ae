"""The thresholds in force for one decision."""

from dataclasses import dataclass

from skillratchet.contracts.objective import Objective


@dataclass(frozen=True)
class Thresholds:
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


def validation_thresholds(objective: Objective) -> Thresholds:
    rule = objective.statistics
    attempts = (objective.max_candidates or 1) if rule.alpha_scope == "experiment" else 1
    alpha = float(f"{rule.alpha / attempts:.12g}")
    return Thresholds(
        objective, objective.min_delta, alpha, objective.minimum_valid_pairs, final=False
    )


def final_thresholds(objective: Objective) -> Thresholds:
    """The final test is taken once, so its alpha is never divided among candidates."""
    own = objective.final_test
    return Thresholds(
        objective,
        objective.min_delta if own.min_delta is None else own.min_delta,
        own.alpha or objective.statistics.alpha,
        own.minimum_valid_pairs or objective.minimum_valid_pairs,
        final=True,
    )
