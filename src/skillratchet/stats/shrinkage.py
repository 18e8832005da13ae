"""Empirical Bayes for many noisy effects: each is pulled towards what such effects usually are.

The prior is a spike at zero and a ladder of narrow normals on either side, whose weights are learnt
from all the effects together, as in Stephens, "False discovery rates: a new deal" (2017). A
posterior is not flattered by picking the largest, which a raw estimate is.
"""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import ndtr

from skillratchet.stats.binomial import Floats

_EM_STEPS = 25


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
        """The present weights count as `strength` effects among these."""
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


def upside_of(mean: float, spread: float) -> float:
    """The mean of a normal, with every value below zero counted as zero."""
    if spread <= 0:
        return max(mean, 0)
    z = mean / spread
    return float(mean * ndtr(z) + spread * np.exp(-z * z / 2) / np.sqrt(2 * np.pi))
