"""Each edit's effect, from all the pairs that it was tested in."""

from collections.abc import Mapping, Sequence

import numpy as np

from skillratchet.contracts.pool import Estimate, Fit
from skillratchet.rules.pool.constants import PoolRules
from skillratchet.rules.pool.rounds import Round
from skillratchet.stats.binomial import Floats
from skillratchet.stats.regression import joint_fit
from skillratchet.stats.shrinkage import Prior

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
            measured=_rounded(found.estimates[n]),
            error=_rounded(found.variances[n] ** 0.5),
            effect=_rounded(posterior.mean[n]),
            spread=_rounded(posterior.variance[n] ** 0.5),
            chance=_rounded(posterior.positive[n]),
            promise=_rounded(posterior.upside[n]),
        )
        for n, name in enumerate(live)
        if pairs[n]
    }
    return Fit(
        estimates=estimates,
        promise=_rounded(found.prior.upside),
        variance=_rounded(ratio * variance),
        scale=_rounded(scale),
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


def _rounded(number: float) -> float:
    return float(f"{number:.6g}")
