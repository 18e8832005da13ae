"""The rules that end a search."""

from dataclasses import dataclass, field
from typing import NamedTuple

from skillratchet.contracts.events import Noise
from skillratchet.contracts.objective import Objective
from skillratchet.gate.versions import Rules


class Stop(NamedTuple):
    """Why a search has ended, as it is recorded and shown."""

    rule: str
    message: str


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
    declared: Stop | None = None
    """A stop that the ledger records, because these totals cannot show it."""

    @property
    def points_gained(self) -> float:
        return max(0.0, round(100 * self.gain, 9))


class Overrun(NamedTuple):
    """A stop rule that applies, with the figure that reached its limit."""

    rule: str
    used: float
    limit: float
    family: str = ""
    """For `max_family_share`: the family that gives most of the gain."""


def first_overrun(rules: Rules, objective: Objective, progress: Progress) -> Overrun | None:
    noise = progress.noise
    found = {
        "noise": noise_overrun(rules, objective.min_delta, noise) if noise else None,
        "plateau": _plateau(objective, progress),
        "budget": _budget(objective, progress),
        "family_share": _one_family(objective, progress),
        "growth": _growth(objective, progress),
    }
    return next(filter(None, (found[name] for name in rules.stop_rules)), None)


def noise_overrun(rules: Rules, min_delta: float, noise: Noise) -> Overrun | None:
    effect = min_delta or rules.default_effect
    size = max(noise.spread, abs(noise.gap or 0) if noise.drift else 0)
    return Overrun("noise", size, effect) if size > effect else None


def _plateau(objective: Objective, progress: Progress) -> Overrun | None:
    rejections, limit = progress.consecutive_rejections, objective.plateau_limit
    return Overrun("plateau", rejections, limit) if rejections >= limit else None


def _budget(objective: Objective, progress: Progress) -> Overrun | None:
    for rule, used, limit in (
        ("max_candidates", 0 if progress.undecided else progress.staged, objective.max_candidates),
        ("max_calls", progress.calls, objective.max_calls),
        ("max_cost", round(progress.cost, 9), objective.max_cost),
    ):
        if limit is not None and used and used >= limit:
            return Overrun(rule, used, limit)
    return None


def _one_family(objective: Objective, progress: Progress) -> Overrun | None:
    limit = objective.max_family_share
    if limit is None or progress.case_gain <= 0 or not progress.family_gains:
        return None
    family, gain = max(progress.family_gains.items(), key=lambda item: item[1])
    share = round(min(1.0, gain / progress.case_gain), 9)
    return Overrun("max_family_share", share, limit, family) if share > limit else None


def _growth(objective: Objective, progress: Progress) -> Overrun | None:
    limit = objective.max_growth_per_point
    if limit is None or progress.growth <= limit * progress.points_gained:
        return None
    return Overrun("max_growth_per_point", progress.growth, limit)
