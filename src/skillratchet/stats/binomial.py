"""Binomial probabilities that stay accurate for very large counts."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.special import betainc, gammaln, xlog1py, xlogy

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]


def at_least(k: ArrayLike, n: ArrayLike, p: float) -> Floats:
    """P(X >= k) for X ~ Binomial(n, p)."""
    k, n = np.asarray(k, dtype=float), np.asarray(n, dtype=float)
    inside = betainc(np.maximum(k, 1), np.maximum(n - k + 1, 1), p)
    return np.where(k <= 0, 1.0, np.where(k > n, 0.0, inside))


def pmf(n: int, p: float, spreads: float = 12) -> tuple[Ints, Floats]:
    """The counts within `spreads` standard deviations of the mean, and their probabilities."""
    span = spreads * (math.sqrt(n * p * (1 - p)) + 1)
    k = np.arange(max(0, int(n * p - span)), min(n, int(n * p + span)) + 1)
    logs = gammaln(n + 1) - gammaln(k + 1) - gammaln(n - k + 1) + xlogy(k, p) + xlog1py(n - k, -p)
    weights = np.exp(logs)
    return k, weights / weights.sum()
