"""How good each raced version probably is, from all their results on train cases.

A result is its version's level, plus its case's ease, plus noise. So versions need not have run the
same cases. A rewrite's level is thought to lie near its parent's, which corrects a winner's luck.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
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
_Case = dict[int, list[float]]
"""One case's results, by the position of their version."""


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
    cases = defaultdict[str, _Case](lambda: defaultdict(list))
    for result in results:
        cases[result.case][versions.index(result.version)].append((result.value - centre) / scale)
    # Each version's level is the root's plus every step on the way to it.
    paths = np.eye(len(versions))
    for row, descent in enumerate(descents.values(), 1):
        paths[row] += paths[versions.index(descent.parent)]
    expected = paths @ np.array([0, *(each.expected_gain / scale for each in descents.values())])
    priors = [(paths * [1, *[step**2] * len(descents)]) @ paths.T for step in rules.steps]
    levels = np.zeros(len(versions))
    for _ in range(2):  # the second time, real differences no longer count as noise
        noise, ease = _variances(cases.values(), levels)
        precision, pull = _evidence(rules, cases.values(), noise, ease, len(versions))
        shift, covariance = _posterior(priors, precision, pull - precision @ expected)
        levels = expected + shift
    return Standings(
        versions, scale * levels, scale**2 * covariance, scale**2 * noise, scale, bool(results)
    )


def _evidence(
    rules: RaceRules, cases: Iterable[_Case], noise: float, ease: float, versions: int
) -> tuple[Floats, Floats]:
    """The results' precision about the levels, and their pull, with each case's ease unknown."""
    precision, pull = np.zeros((versions, versions)), np.zeros(versions)
    shared = rules.repeat_correlation
    for case in cases:
        weights = np.array([1 / noise / (shared + (1 - shared) / len(v)) for v in case.values()])
        own = np.diag(weights) - np.outer(weights, weights) / (1 / ease + weights.sum())
        precision[np.ix_([*case], [*case])] += own
        pull[[*case]] += own @ np.array([fmean(each) for each in case.values()])
    return precision, pull


def _variances(cases: Iterable[_Case], levels: Floats) -> tuple[float, float]:
    """Those of the noise within a case, and of the cases' ease."""
    groups = [[x - float(levels[at]) for at, own in case.items() for x in own] for case in cases]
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
