"""What a fit means for each edit: settled, in the draft, a clear loser, or still in doubt."""

from collections.abc import Callable, Iterable
from statistics import median

import numpy as np

from skillratchet.contracts.pool import Estimate, Fit
from skillratchet.rules.pool.constants import PoolRules
from skillratchet.rules.pool.design import Contest
from skillratchet.stats.shrinkage import upside_of

_Z = 1.96


def settled(rules: PoolRules, contest: Contest, fit: Fit) -> list[str]:
    """The clear winners. Later edits are written for, and tested on, the best with these."""
    sure = _winners(contest, fit, lambda estimate: estimate.chance >= rules.settled_chance)
    kept: list[str] = []
    for name in contest.edits:
        kept += [name] * (name in sure and contest.needs[name] <= {*kept})
    return kept


def for_the_draft(
    rules: PoolRules, contest: Contest, fit: Fit, at_the_gate: Callable[[list[str]], float]
) -> list[str]:
    """The surest first. The better the draft's chance `at_the_gate`, the surer the next must be.

    So a night that found plenty carries few passengers, and one that found little keeps its hopes.
    """

    def is_likely(estimate: Estimate) -> bool:
        is_worth_its_length = estimate.effect >= rules.least_effect * fit.scale
        return is_worth_its_length and estimate.chance >= rules.kept_chances[0]

    draft: list[str] = []
    likely = _winners(contest, fit, is_likely)
    for name in sorted(likely, key=lambda name: -fit.estimates[name].chance):
        needed = np.interp(at_the_gate(draft), rules.gate_chances, rules.kept_chances)
        own, effects = fit.estimates[name], [fit.estimates[each].effect for each in draft]
        if own.chance < needed:
            break
        is_slight = bool(draft) and own.effect < rules.least_share * median(effects)
        if is_slight and own.chance < rules.kept_chances[1]:
            continue
        new = [each for each in (*sorted(contest.needs[name]), name) if each not in draft]
        if all(each in fit.estimates and contest.rivals[each].isdisjoint(draft) for each in new):
            is_a_gain = sum(fit.estimates[each].effect for each in new) > 0
            draft += new if is_a_gain else []
    return draft


def _winners(contest: Contest, fit: Fit, qualifies: Callable[[Estimate], bool]) -> list[str]:
    """Of rivals that qualify, the one with the largest effect."""
    found = (name for name in contest.edits if name in fit.estimates)
    winners: list[str] = []
    for name in sorted(found, key=lambda name: -fit.estimates[name].effect):
        if qualifies(fit.estimates[name]) and contest.rivals[name].isdisjoint(winners):
            winners.append(name)
    return winners


def has_lost(rules: PoolRules, estimate: Estimate, min_delta: float) -> bool:
    """It very likely does not help, and its own pairs rule out a gain worth having."""
    return estimate.chance < rules.lost_chance and (
        estimate.measured + _Z * estimate.error < min_delta
    )


def promise_of(name: str, contest: Contest, fit: Fit, winners: Iterable[str]) -> float:
    """What more testing could gain. Against a settled rival, only the difference counts."""
    own = fit.estimates[name]
    rivals = [fit.estimates[other] for other in winners if other in contest.rivals[name]]
    if not rivals:
        return own.promise
    spread = sum(each.spread**2 for each in (own, *rivals)) ** 0.5
    return min(own.promise, upside_of(own.effect - sum(each.effect for each in rivals), spread))


def interval_of(estimate: Estimate) -> tuple[float, float]:
    return estimate.effect - _Z * estimate.spread, estimate.effect + _Z * estimate.spread
