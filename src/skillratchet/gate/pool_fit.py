"""Each edit's effect, fitted from the pool's rounds.

By its fit, an edit is settled, in the draft, a clear loser, or still in doubt.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from statistics import median

import numpy as np

from skillratchet.contracts.pool import Estimate, Fit
from skillratchet.gate.outlook import Z_95
from skillratchet.gate.pool_design import Contest, Round
from skillratchet.gate.versions import PoolRules
from skillratchet.stats.binomial import Floats
from skillratchet.stats.regression import Prior, joint_fit, upside_of

_IMAGINED_PAIRS, _IMAGINED_VARIANCE = 10, 0.3
"""A few pairs that never differ must not pass for an agent with no noise."""


def fit(
    rules: PoolRules,
    rounds: Sequence[Round],
    live: Sequence[str],
    retired: Mapping[str, Estimate],
    units: int,
) -> Fit:
    """`retired` edits have left the pool, and keep their last estimates. `units` are train's."""
    differences = np.concatenate([each.differences for each in rounds])
    if not len(differences) or not live:
        return Fit()
    squares = differences**2
    scale = 1.0 if all(each.is_rate for each in rounds) else 2 * float(squares.mean()) ** 0.5 or 1.0
    imagined = _IMAGINED_PAIRS * _IMAGINED_VARIANCE * scale**2
    variance = (float(squares.sum()) + imagined) / (len(squares) + _IMAGINED_PAIRS)
    # Cases that vary are drawn more often, and effects are larger there by as much as their pairs
    # differ more often. This ratio weights them back to the train set as a whole.
    weights = np.concatenate([each.weights for each in rounds])
    weighted = float(weights @ squares / weights.mean())
    ratio = (weighted + imagined) / (float(squares.sum()) + imagined)
    signs, explained = _columns(rounds, live, retired)
    found = joint_fit(
        signs,
        ratio * differences - explained,
        ratio**2 * variance,
        _prior(rules, scale, units),
        earlier=(
            np.array([each.measured for each in retired.values()], float),
            np.array([each.error**2 for each in retired.values()], float),
        ),
        strength=rules.prior_strength,
    )
    posterior, pairs = found.posterior, np.abs(signs).sum(axis=0)
    estimates = {
        name: Estimate(
            pairs=int(pairs[n]),
            measured=stored(found.estimates[n]),
            error=stored(found.variances[n] ** 0.5),
            effect=stored(posterior.mean[n]),
            spread=stored(posterior.variance[n] ** 0.5),
            chance=stored(posterior.positive[n]),
            promise=stored(posterior.upside[n]),
        )
        for n, name in enumerate(live)
        if pairs[n]
    }
    return Fit(
        estimates=estimates,
        promise=stored(found.prior.upside),
        variance=stored(ratio * variance),
        scale=stored(scale),
    )


def _columns(
    rounds: Sequence[Round], live: Sequence[str], retired: Mapping[str, Estimate]
) -> tuple[Floats, Floats]:
    """The live edits' signs, and how much of each difference the retired ones account for."""
    column = {name: n for n, name in enumerate(live)}
    signs, explained, row = np.zeros((sum(len(r.usable) for r in rounds), len(live))), [], 0
    for each in rounds:
        names = each.plan.edits
        own = [n for n, name in enumerate(names) if name in column]
        signs[row : row + len(each.usable), [column[names[n]] for n in own]] = each.signs[:, own]
        effects = [retired[name].effect if name in retired else 0.0 for name in names]
        explained.append(each.signs @ np.array(effects))
        row += len(each.usable)
    return signs, np.concatenate(explained)


def _prior(rules: PoolRules, scale: float, units: int) -> Prior:
    sizes, weights = scale * np.array(rules.effect_sizes), np.array(rules.size_weights)
    helpful = 1 - rules.useless_share - rules.harmful_share
    return Prior(
        centres=np.concatenate([-sizes, [0], sizes]),
        weights=np.concatenate(
            [rules.harmful_share * weights, [rules.useless_share], helpful * weights]
        ),
        width=rules.size_width,
        patchiness=rules.patchiness * scale / units,
    )


def stored(number: float) -> float:
    """To six digits, since machines differ in later ones."""
    return float(f"{number:.6g}")


def settled(rules: PoolRules, contest: Contest, fit: Fit) -> list[str]:
    """The clear winners. Later edits are written for, and tested on, the best with these."""
    sure = _winners(contest, fit, lambda estimate: estimate.chance >= rules.settled_chance)
    kept: list[str] = []
    for name in contest.edits:
        if name in sure and contest.needs[name] <= {*kept}:
            kept.append(name)
    return kept


def for_the_draft(
    rules: PoolRules, contest: Contest, fit: Fit, at_the_gate: Callable[[list[str]], float]
) -> list[str]:
    """The surest first. The better the draft's chance `at_the_gate`, the surer the next must be.

    So a night that found plenty carries few idle edits, and one that found little keeps its hopes.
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
    """Whether an edit very likely does not help, and its own pairs rule out a worthwhile gain."""
    return estimate.chance < rules.lost_chance and (
        estimate.measured + Z_95 * estimate.error < min_delta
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
    return estimate.effect - Z_95 * estimate.spread, estimate.effect + Z_95 * estimate.spread
