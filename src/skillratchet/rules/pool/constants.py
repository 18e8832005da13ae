"""The pool's constants. Effects are given for a rate, so 0.01 is one point."""

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class PoolRules:
    # Which cases an edit is tested on.
    fewest_other_cases: int
    """An edit sits out the cases it was written from only if this many others remain."""
    results_remembered: int
    """How many of a case's latest results show whether it varies."""
    rarest_draw: float
    """A case that never varies is drawn this often, against 1 for one that does."""
    recheck_share: float
    """The share of pairs in which a settled edit is tested. In the rest, both calls have it."""
    swamped_rate: float
    """If the fullest mixes pass less often than this, harmful edits may hide all the others."""
    thinned_shares: tuple[float, ...]
    """The next round's pairs then take turns at testing only these shares of the edits."""

    # The fit.
    effect_sizes: tuple[float, ...]
    size_weights: tuple[float, ...]
    """How common each size is thought to be, among edits that do anything, before any is run."""
    size_width: float
    useless_share: float
    harmful_share: float
    prior_strength: float
    """Those beliefs count as this many edits."""
    patchiness: float
    """The variance among cases of an edit's effect, for each unit of its mean."""

    # What becomes of an edit.
    settled_chance: float
    """With this chance of helping, an edit becomes part of what the others are tested on."""
    kept_chances: tuple[float, float]
    """The chance that it needs to join the draft rises from the first of these to the second,"""
    gate_chances: tuple[float, float]
    """as the draft's chance at the gate rises from the first of these to the second."""
    least_effect: float
    """With less than this effect, it never joins."""
    least_share: float
    """Nor, while in doubt, with less than this share of the median effect in the draft."""
    lost_chance: float
    """With less than this chance, and no room for a gain above `min_delta`, it is rejected."""
    misfit: float
    """How far a draft's gain strays from the sum of its edits' effects, as a share of that sum."""


POOL_1 = PoolRules(
    fewest_other_cases=15,
    results_remembered=12,
    rarest_draw=0.1,
    recheck_share=0.125,
    swamped_rate=0.15,
    thinned_shares=(1, 0.5, 0.25, 0.125),
    effect_sizes=(0.006, 0.012, 0.022, 0.038, 0.062, 0.1, 0.16, 0.26, 0.42, 0.7),
    size_weights=(0.18, 0.24, 0.23, 0.18, 0.1, 0.045, 0.015, 0.006, 0.003, 0.001),
    size_width=0.25,
    useless_share=0.4,
    harmful_share=0.31,
    prior_strength=10,
    patchiness=0.4,
    settled_chance=0.97,
    kept_chances=(0.25, 0.8),
    gate_chances=(0.8, 0.92),
    least_effect=0.002,
    least_share=0.3,
    lost_chance=0.02,
    misfit=0.3,
)
