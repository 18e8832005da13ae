"""Effects from paired differences: a regression on which side of each pair had each factor.

A row of `signs` has +1 where only the first side had the factor, -1 where only the second did, and
0 where the sides agreed. If every factor is on exactly one side, the difference cancels the case's
difficulty, any drift, and every interaction of two factors. That is a fold-over design.
"""

from dataclasses import dataclass

import numpy as np

from skillratchet.stats.binomial import Floats
from skillratchet.stats.shrinkage import Posterior, Prior

_PASSES = 2
_LEAST_NOISE = 0.1
"""However well the fit explains the differences, this share of their variance counts as noise."""
_LEAST_PULL = 0.3
"""Each effect is held with at least this share of the prior's precision, which keeps it stable."""


@dataclass(frozen=True)
class JointFit:
    estimates: Floats
    """Each is free of its own prior, but allows for what the others probably did."""
    variances: Floats
    prior: Prior
    posterior: Posterior


def joint_fit(
    signs: Floats,
    differences: Floats,
    variance: float,
    prior: Prior,
    *,
    earlier: tuple[Floats, Floats],
    strength: float,
) -> JointFit:
    """A fit that works with more factors than rows, by expectation propagation (Minka, 2001).

    `variance` is that of a difference. `earlier` has the estimates and variances of factors that
    are no longer in the rows. They help to learn the prior.
    """
    gram, moments, noise = signs.T @ signs, signs.T @ differences, variance
    pull, target = np.full(len(gram), 1 / prior.variance), np.zeros(len(gram))
    learnt = None
    for _ in range(_PASSES):
        covariance = np.linalg.inv(gram / noise + np.diag(pull))
        means, own = covariance @ (moments / noise + target), np.diag(covariance)
        precision = np.maximum(1 / own - pull, 1e-6 / prior.variance)
        estimates, variances = (means / own - target) / precision, 1 / precision
        learnt = learnt or prior.learnt(
            np.concatenate([estimates, earlier[0]]),
            np.concatenate([variances, earlier[1]]),
            strength,
        )
        posterior = learnt.posterior(estimates, variances)
        explained = float(means @ gram @ means) / max(1, len(differences))
        noise = max(_LEAST_NOISE * variance, variance - explained)
        least = 1e-6 * prior.variance
        pull = 1 / np.maximum(posterior.variance, least) - precision
        pull = np.maximum(pull, _LEAST_PULL / prior.variance)
        target = posterior.mean * (pull + precision) - estimates * precision
    return JointFit(estimates, variances, learnt or prior, posterior)
