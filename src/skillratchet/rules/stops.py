"""The rules that end a search."""

from dataclasses import dataclass, field
from typing import NamedTuple

from skillratchet.contracts.events import Noise
from skillratchet.contracts.objective import Objective

DEFAULT_EFFECT = 0.10
"""The gain to plan for, where the objective's `min_delta` is 0."""


@dataclass
class Progress:
    """Running totals over one experiment."""

    staged: int = 0
    undecided: int = 0
    """Staged on the present best, and so still open to a decision."""
    consecutive_rejections: int = 0
    calls: int = 0
    cost: float = 0
    growth: int = 0
    """Bytes that the best has over the baseline."""
    gain: float = 0
    """The accepted candidates' validation gains, summed."""
    case_gain: float = 0
    family_gains: dict[str, float] = field(default_factory=dict)
    noise: Noise | None = None
    declared: "Stop | None" = None


class Stop(NamedTuple):
    rule: str
    message: str


def stop_for(objective: Objective, progress: Progress) -> Stop | None:
    rules = (_too_noisy, _plateau, _budget, _one_family, _bloat)
    found = (rule(objective, progress) for rule in rules)
    return progress.declared or next(filter(None, found), None)


def noise_stop(min_delta: float, noise: Noise) -> Stop | None:
    effect = min_delta or DEFAULT_EFFECT
    size = max(noise.spread, abs(noise.gap or 0) if noise.drift else 0)
    if size <= effect:
        return None
    return Stop(
        "noise",
        f"Two runs of one skill differ by about {100 * size:.1f} points, which is more than the "
        f"{100 * effect:g}-point effect to be detected.",
    )


def _too_noisy(objective: Objective, progress: Progress) -> Stop | None:
    return noise_stop(objective.min_delta, progress.noise) if progress.noise else None


def _plateau(objective: Objective, progress: Progress) -> Stop | None:
    if progress.consecutive_rejections < objective.plateau_limit:
        return None
    return Stop("plateau", f"Rejections in a row reached the limit of {objective.plateau_limit}.")


def _budget(objective: Objective, progress: Progress) -> Stop | None:
    decided = 0 if progress.undecided else progress.staged
    for rule, what, used, limit in (
        ("max_candidates", "Candidates", decided, objective.max_candidates),
        ("max_calls", "Calls", progress.calls, objective.max_calls),
        ("max_cost", "Cost", round(progress.cost, 9), objective.max_cost),
    ):
        if limit is not None and used and used >= limit:
            return Stop(rule, f"{what} reached {used:,g}; the limit is {limit:,g}.")
    return None


def _one_family(objective: Objective, progress: Progress) -> Stop | None:
    if objective.max_family_share is None or progress.case_gain <= 0 or not progress.family_gains:
        return None
    family, gain = max(progress.family_gains.items(), key=lambda item: item[1])
    share = round(min(1.0, gain / progress.case_gain), 9)
    if share <= objective.max_family_share:
        return None
    return Stop(
        "max_family_share",
        f"Family {family} gives {share:.0%} of the accepted gain; the limit is "
        f"{objective.max_family_share:.0%}.",
    )


def _bloat(objective: Objective, progress: Progress) -> Stop | None:
    limit, points = objective.max_growth_per_point, max(0.0, round(100 * progress.gain, 9))
    if limit is None or progress.growth <= limit * points:
        return None
    return Stop(
        "max_growth_per_point",
        f"The skill grew by {progress.growth:,} bytes for {points:.1f} points of gain; the limit "
        f"is {limit:,g} bytes a point.",
    )
