"""Regression on paired differences, with empirical Bayes shrinkage of the effects.

A row of `signs` has +1 where only the first side of a pair had the factor, -1 where only the second
did, and 0 where the sides agreed. If every factor is on exactly one side, the difference cancels
the case's difficulty, any drift, and every interaction of two factors. That is a fold-over design.

Each noisy effect is pulled towards what such effects usually are. The prior is a spike at zero and
a ladder of narrow normals on either side, whose weights are learnt from all the effects together,
as in Stephens, "False discovery rates: a new deal" (2017). Picking the largest flatters a raw
estimate, but not a posterior.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from skillratchet.stats.binomial import Floats

_EM_STEPS = 25

_PASSES = 2
_LEAST_NOISE = 0.1
"""However well the fit explains the differences, this share of their variance counts as noise."""
_LEAST_PULL = 0.3
"""Each effect is held with at least this share of the prior's precision, which keeps it stable."""


@dataclass(frozen=True)
class Posterior:
    mean: Floats
    variance: Floats
    positive: Floats
    """The chance that the effect is above zero."""
    upside: Floats
    """The mean of the effect, with every loss counted as zero."""


@dataclass(frozen=True)
class Prior:
    centres: Floats
    weights: Floats
    width: float
    """Each normal's standard deviation, as a share of its centre."""
    patchiness: float
    """An effect of size x adds this times x to its estimate's variance: it varies among cases."""

    @property
    def variance(self) -> float:
        return float(self.weights @ self.centres**2) * (1 + self.width**2)

    @property
    def upside(self) -> float:
        return float(self.weights @ np.maximum(self.centres, 0))

    def learnt(self, estimates: Floats, variances: Floats, strength: float) -> "Prior":
        """The prior refitted by EM. Its present weights count as `strength` more effects."""
        likelihoods, weights = self._likelihoods(estimates, variances), self.weights
        for _ in range(_EM_STEPS):
            counts = weights * ((1 / (likelihoods @ weights)) @ likelihoods)
            weights = (counts + strength * self.weights) / (len(estimates) + strength)
        return replace(self, weights=weights)

    def posterior(self, estimates: Floats, variances: Floats) -> Posterior:
        shares = self._likelihoods(estimates, variances) * self.weights
        shares /= shares.sum(axis=1, keepdims=True)
        own, noise = (self.width * self.centres) ** 2, self._noise(variances)
        pull = own / (own + noise)
        means = self.centres + pull * (estimates[:, None] - self.centres)
        mean, is_gain = (shares * means).sum(axis=1), self.centres > 0
        return Posterior(
            mean=mean,
            variance=(shares * (pull * noise + (means - mean[:, None]) ** 2)).sum(axis=1),
            positive=shares[:, is_gain].sum(axis=1),
            upside=(shares * np.maximum(means, 0))[:, is_gain].sum(axis=1),
        )

    def _noise(self, variances: Floats) -> Floats:
        return variances[:, None] + self.patchiness * np.abs(self.centres)

    def _likelihoods(self, estimates: Floats, variances: Floats) -> Floats:
        total = self._noise(variances) + (self.width * self.centres) ** 2
        logs = -((estimates[:, None] - self.centres) ** 2 / total + np.log(total)) / 2
        found: Floats = np.exp(logs - logs.max(axis=1, keepdims=True))
        return found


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


def upside_of(mean: float, spread: float) -> float:
    """The mean of a normal, with every value below zero counted as zero."""
    if spread <= 0:
        return max(mean, 0)
    z = mean / spread
    return float(mean * ndtr(z) + spread * np.exp(-z * z / 2) / np.sqrt(2 * np.pi))
