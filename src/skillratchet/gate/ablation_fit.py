"""What each part of a skill is worth, from the pool's regression on mixes that lack some of them.

In each pair, every part under test is on one side only. A case's pairs follow the rows of a
Hadamard matrix, so that over a whole block of them the other parts' effects cancel exactly. The
matrix has more columns than there are parts. The spare ones stand for parts that do nothing, and
what they seem to be worth is the noise. The claim is about these cases.
"""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from skillratchet.contracts.objective import Objective
from skillratchet.contracts.pool import PartVerdict, Worth
from skillratchet.gate.thresholds import Thresholds, sign_of
from skillratchet.stats import sampling
from skillratchet.stats.binomial import Floats
from skillratchet.stats.sampling import Stream

_FEWEST_PAIRS = 8
"""A part that was tested in fewer has no interval."""


@dataclass(frozen=True)
class PartEffect:
    """One pair of calls, and the parts that each side has."""

    case_id: str
    trial: int
    block: int
    signs: tuple[int, ...]
    """For each part: +1 if only the first side has it, -1 if only the second, 0 if both do."""
    spares: tuple[int, ...]

    def lacking(self, side: int) -> list[int]:
        return [part for part, sign in enumerate(self.signs) if sign == (-1, 1)[side]]


@dataclass(frozen=True, kw_only=True)
class AblationDesign:
    """Its rows do not depend on how many are run, so a longer run carries on from a shorter."""

    seed: int
    cases: Sequence[str]
    parts: int
    at_once: int
    """How many of the parts one pair tests."""

    @property
    def block_size(self) -> int:
        return sampling.block_size(self.at_once + 1)

    def whole(self, pairs: int) -> int:
        """The most, up to `pairs`, that gives every case whole blocks, or else the same number."""
        steps = len(self.cases) * self.block_size, len(self.cases), 1
        return next((pairs - pairs % step for step in steps if pairs >= step), 0)

    def rows(self, pairs: int) -> list[PartEffect]:
        keys = Stream(["ablation", self.seed]).keys(len(self.cases)).tolist()
        order = [case for _, case in sorted(zip(keys, self.cases, strict=True))]
        return [self._row(order[n % len(order)], n // len(order)) for n in range(pairs)]

    def _row(self, case: str, sweep: int) -> PartEffect:
        block, about = sweep // self.block_size, ["ablation", self.seed, self.at_once, case]
        keys = Stream([about, block]).keys(self.parts)
        tested = np.argsort(keys, kind="stable")[: self.at_once].tolist()
        entries = sampling.balanced_signs(about, self.block_size, sweep)
        signs = dict(zip(tested, entries, strict=False))
        own = tuple(signs.get(part, 0) for part in range(self.parts))
        return PartEffect(case, sweep + 1, block, own, tuple(entries[self.at_once :]))


def worth_of(
    thresholds: Thresholds, rows: Sequence[PartEffect], values: Floats, *, is_rate: bool, looks: int
) -> list[Worth]:
    """Each part's worth. `values` has each pair's two results, with higher better.

    The error rate is for all the parts and all the `looks` together, by Bonferroni's rule.
    """
    usable = [n for n in range(len(rows)) if not np.isnan(values[n]).any()]
    parts = len(rows[0].signs)
    signs = np.array([rows[n].signs for n in usable], float).reshape(len(usable), parts)
    differences = values[usable, 0] - values[usable, 1]
    inverse = np.linalg.pinv(signs.T @ signs, hermitian=True)
    effects, pairs = inverse @ signs.T @ differences, np.abs(signs).sum(axis=0)
    noise = _block_noise([rows[n] for n in usable], differences - signs @ effects, parts)
    is_solvable = len(usable) > parts + 1 and np.linalg.matrix_rank(signs) == (pairs > 0).sum()
    scale = 1.0 if is_rate or not usable else float(np.abs(values[usable]).mean())
    alpha, worths = (1 - thresholds.rules.confidence) / (parts * looks), []
    for part, effect in enumerate(effects.tolist()):
        if not is_solvable or pairs[part] < _FEWEST_PAIRS:
            worths.append(_worth(thresholds, effect, None))
            continue
        # One more pair that differs is imagined, so that seeing no noise is not taken for none.
        own = np.append(noise[:, part], scale**2)
        variance = inverse[part, part] / pairs[part] * own.sum() / (1 - parts / len(usable))
        freedom = max(
            _FEWEST_PAIRS, len(rows[0].spares) * own.sum() ** 2 / max((own**2).sum(), 1e-300)
        )
        margin = float(stdtrit(freedom, 1 - alpha / 2) * variance**0.5)
        worths.append(_worth(thresholds, effect, margin))
    return worths


def _block_noise(rows: Sequence[PartEffect], residuals: Floats, parts: int) -> Floats:
    """For each block and each part that it tests: the mean square of its spare columns' totals."""
    blocks = defaultdict[tuple[str, int], list[int]](list)
    for position, row in enumerate(rows):
        blocks[row.case_id, row.block].append(position)
    noise = np.zeros((len(blocks), parts))
    for number, members in enumerate(blocks.values()):
        totals = residuals[members] @ np.array([rows[n].spares for n in members], float)
        noise[number] = np.abs(rows[members[0]].signs) * (totals**2).mean()
    return noise


def _worth(thresholds: Thresholds, gain: float, margin: float | None) -> Worth:
    """`no_effect` is for an interval that holds zero, and stays within `min_delta` of it."""
    effect = round(thresholds.sign * gain, 6) + 0
    if margin is None:
        return Worth(effect=effect, interval=None, verdict="unclear")
    verdict: PartVerdict = "unclear"
    is_small = abs(gain) + margin <= thresholds.min_delta
    if abs(gain) > margin and (thresholds.rules.small_effects_count or not is_small):
        verdict = "helps" if gain > 0 else "harms"
    elif is_small:
        verdict = "no_effect"
    interval = round(effect - margin, 6), round(effect + margin, 6)
    return Worth(effect=effect, interval=interval, verdict=verdict)


def tolerated_loss(objective: Objective) -> float:
    """What a cut must be shown not to lose."""
    return max(objective.min_delta, objective.tie_breaker.margin if objective.tie_breaker else 0)


def is_safe_cut(objective: Objective, worth: Worth) -> bool:
    """`worth` is that of all its parts together. No loss was shown, and a large one ruled out."""
    if worth.interval is None or worth.verdict == "helps":
        return False
    sign = sign_of(objective.direction)
    return max(sign * limit for limit in worth.interval) <= tolerated_loss(objective)
