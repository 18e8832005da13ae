"""The rules that end a search."""

from dataclasses import dataclass, field
from typing import NamedTuple

from skillratchet.base.phrases import count
from skillratchet.contracts.events import Noise
from skillratchet.contracts.objective import Objective
from skillratchet.gate.metrics import dollars
from skillratchet.gate.versions import Rules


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


def stop_for(rules: Rules, objective: Objective, progress: Progress) -> Stop | None:
    noise = progress.noise
    found = {
        "noise": noise_stop(rules, objective.min_delta, noise) if noise else None,
        "plateau": _plateau(objective, progress),
        "budget": _budget(objective, progress),
        "family_share": _one_family(objective, progress),
        "growth": _growth(objective, progress),
    }
    return progress.declared or next(filter(None, (found[name] for name in rules.stop_rules)), None)


def noise_stop(rules: Rules, min_delta: float, noise: Noise) -> Stop | None:
    effect = min_delta or rules.default_effect
    size = max(noise.spread, abs(noise.gap or 0) if noise.drift else 0)
    if size <= effect:
        return None
    return Stop(
        "noise",
        f"Two runs of one skill differ by about {100 * size:.1f} points, which is more than the "
        f"{100 * effect:g}-point effect to be detected.",
    )


def _plateau(objective: Objective, progress: Progress) -> Stop | None:
    if progress.consecutive_rejections < objective.plateau_limit:
        return None
    limit = objective.plateau_limit
    what = "A candidate was" if limit == 1 else f"{limit:,} candidates in a row were"
    return Stop("plateau", f"{what} rejected, which is all that `plateau_limit` allows.")


def _budget(objective: Objective, progress: Progress) -> Stop | None:
    decided = 0 if progress.undecided else progress.staged
    calls, cost = progress.calls, round(progress.cost, 9)
    for rule, what, used, limit in (
        (
            "max_candidates",
            f"tried {count(decided, 'candidate')}",
            decided,
            objective.max_candidates,
        ),
        ("max_calls", f"made {count(calls, 'call')}", calls, objective.max_calls),
        ("max_cost", f"spent {dollars(cost)}", cost, objective.max_cost),
    ):
        if limit is not None and used and used >= limit:
            allowed = dollars(limit) if rule == "max_cost" else f"{limit:,}"
            return Stop(rule, f"The experiment has {what}, and its `{rule}` is {allowed}.")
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


def _growth(objective: Objective, progress: Progress) -> Stop | None:
    limit, points = objective.max_growth_per_point, max(0.0, round(100 * progress.gain, 9))
    if limit is None or progress.growth <= limit * points:
        return None
    return Stop(
        "max_growth_per_point",
        f"The skill grew by {progress.growth:,} bytes for {points:.1f} points of gain; the limit "
        f"is {limit:,g} bytes a point.",
    )
