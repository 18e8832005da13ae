"""How good each raced version probably is, from all their results on train cases.

A result is its version's level, plus its case's ease, plus noise. So versions need not have run the
same cases. A rewrite's level is thought to lie near its parent's, which corrects a winner's luck.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

import numpy as np

from skillratchet.gate.outlook import Gain
from skillratchet.gate.versions import RaceRules
from skillratchet.stats.binomial import Floats

_IMAGINED_RESULTS = 10
"""A few results that never differ must not pass for an agent with no noise."""
_USUAL_VARIANCE, _USUAL_NOISE_SHARE = 0.2, 0.6


class Result(NamedTuple):
    version: str
    case: str
    value: float
    """Higher is better."""


class Descent(NamedTuple):
    parent: str
    expected_gain: float


@dataclass(frozen=True)
class Standings:
    versions: list[str]
    levels: Floats
    covariance: Floats
    noise: float
    """The variance of one result about its version's level on its case."""
    scale: float
    has_results: bool

    def gain(self, version: str, over: str) -> Gain:
        contrast = np.zeros(len(self.versions))
        contrast[self.versions.index(version)] += 1
        contrast[self.versions.index(over)] -= 1
        return Gain(float(contrast @ self.levels), float(contrast @ self.covariance @ contrast))


def standings(
    rules: RaceRules,
    root: str,
    descents: Mapping[str, Descent],
    results: Sequence[Result],
    *,
    is_rate: bool,
) -> Standings:
    """`descents` has every version but the `root`. How far rewrites stray is learnt as well."""
    versions = [root, *descents]
    values = [result.value for result in results] or [0.0]
    centre, scale = fmean(values), 1.0 if is_rate else 2 * float(np.std(values)) or 1.0
    cases = defaultdict[str, dict[str, list[float]]](lambda: defaultdict(list))
    for result in results:
        cases[result.case][result.version].append((result.value - centre) / scale)
    noise, ease = _variances(list(cases.values()))
    precision, pull = np.zeros((len(versions), len(versions))), np.zeros(len(versions))
    for case in cases.values():
        at = [versions.index(version) for version in case]
        # Repeats of one case by one version share some of their noise.
        shared = rules.repeat_correlation
        weights = np.array([1 / noise / (shared + (1 - shared) / len(v)) for v in case.values()])
        own = np.diag(weights) - np.outer(weights, weights) / (1 / ease + weights.sum())
        precision[np.ix_(at, at)] += own
        pull[at] += own @ np.array([fmean(each) for each in case.values()])
    # Each version's level is the root's plus every step on the way to it.
    paths = np.eye(len(versions))
    for row, descent in enumerate(descents.values(), 1):
        paths[row] += paths[versions.index(descent.parent)]
    expected = paths @ np.array([0, *(each.expected_gain / scale for each in descents.values())])
    priors = [(paths * [1, *[step**2] * len(descents)]) @ paths.T for step in rules.steps]
    shift, covariance = _posterior(priors, precision, pull - precision @ expected)
    levels = scale * (expected + shift)
    return Standings(
        versions, levels, scale**2 * covariance, scale**2 * noise, scale, bool(results)
    )


def _variances(cases: Sequence[Mapping[str, list[float]]]) -> tuple[float, float]:
    """Those of the noise within a case, and of the cases' ease. The values' mean is zero."""
    groups = [[value for own in case.values() for value in own] for case in cases]
    squares, number = sum(v**2 for group in groups for v in group), sum(map(len, groups))
    total = (squares + _IMAGINED_RESULTS * _USUAL_VARIANCE) / (number + _IMAGINED_RESULTS)
    within = sum(len(group) * float(np.var(group)) for group in groups)
    imagined = _IMAGINED_RESULTS * _USUAL_NOISE_SHARE * total
    noise = (within + imagined) / (number - len(groups) + _IMAGINED_RESULTS)
    return noise, max(total - noise, total / 20)


def _posterior(priors: Sequence[Floats], precision: Floats, pull: Floats) -> tuple[Floats, Floats]:
    """The mean and covariance, averaged over the priors by how well each explains the results."""
    means, covariances, evidence = [], [], []
    for prior in priors:
        growth = np.eye(len(prior)) + prior @ precision
        covariances.append(covariance := np.linalg.solve(growth, prior))
        means.append(mean := covariance @ pull)
        evidence.append((mean @ pull - np.linalg.slogdet(growth)[1]) / 2)
    weights = np.exp(np.array(evidence) - max(evidence))
    mean = np.average(means, axis=0, weights=weights)
    spreads = [c + np.outer(m - mean, m - mean) for m, c in zip(means, covariances, strict=True)]
    return mean, np.average(spreads, axis=0, weights=weights)
