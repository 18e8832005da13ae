"""Each edit's effect, fitted from the pool's rounds, and what a bundle of edits probably gains.

By its fit, an edit is settled, in the draft, a clear loser, or still in doubt.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist, median
from typing import Literal, NamedTuple

import numpy as np

from skillratchet.contracts.decision import Decision
from skillratchet.contracts.pool import Estimate, Fit
from skillratchet.gate.pool_design import Contest, Round
from skillratchet.gate.thresholds import Thresholds
from skillratchet.gate.versions import PoolRules
from skillratchet.stats.binomial import Floats
from skillratchet.stats.mcnemar import TARGET_POWER
from skillratchet.stats.regression import Prior, joint_fit, upside_of

_IMAGINED_PAIRS, _IMAGINED_VARIANCE = 10, 0.3
"""A few pairs that never differ must not pass for an agent with no noise."""
_Z = 1.96

_NORMAL = NormalDist()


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


class Gain(NamedTuple):
    mean: float
    variance: float

    @property
    def interval(self) -> tuple[float, float]:
        margin = _Z * math.sqrt(self.variance)
        return self.mean - margin, self.mean + margin


@dataclass(frozen=True)
class DraftRun:
    """These edits together, against the best."""

    edits: frozenset[str]
    gain: Gain
    split: Literal["train", "validation"]

    @staticmethod
    def at_the_gate(edits: Collection[str], decision: Decision) -> "DraftRun | None":
        if not (interval := decision.statistics.interval):
            return None
        variance = ((interval[1] - interval[0]) / (2 * _Z)) ** 2
        return DraftRun(frozenset(edits), Gain(decision.gain, variance), "validation")

    @staticmethod
    def on_train(run: Round, unit_of: Mapping[str, object], scale: float) -> "DraftRun | None":
        """Its variance is among units, with one more that differs by a whole `scale`."""
        units = defaultdict[object, list[float]](list)
        for row, difference in zip(run.usable, run.differences.tolist(), strict=True):
            units[unit_of[run.plan.pairs[row].case_id]].append(difference)
        if len(units) < 2:
            return None
        mean = float(run.differences.mean())
        squares = math.fsum((math.fsum(own) - mean * len(own)) ** 2 for own in units.values())
        variance = squares / len(run.usable) ** 2 * len(units) / (len(units) - 1)
        gain = Gain(mean, variance + (scale / len(units)) ** 2)
        return DraftRun(frozenset(run.plan.edits), gain, "train")


@dataclass(frozen=True, kw_only=True)
class Outlook:
    """What a bundle of edits probably gains, and its chance at the gate.

    An effect is an edit's worth among the others, so the sum of the shrunken effects is loose. It
    is corrected by the latest run of a whole draft that shares edits with the bundle.
    """

    thresholds: Thresholds
    fit: Fit
    cases: int
    """Of validation, as are `units`."""
    units: int
    trials: int
    latest: DraftRun | None = None

    def gain(self, edits: Collection[str]) -> Gain:
        own = Gain(self._sum(edits), self._covariance(edits, edits))
        run = self.latest
        if run is None or not run.edits <= self.fit.estimates.keys():
            return own
        total = self._covariance(run.edits, run.edits) + run.gain.variance
        shared = self._covariance(edits, run.edits)
        if not total:
            return own
        surprise = run.gain.mean - self._sum(run.edits)
        return Gain(own.mean + shared / total * surprise, max(0, own.variance - shared**2 / total))

    def chance(self, edits: Collection[str]) -> float:
        """The chance of passing the test of the primary metric. Other limits are not foreseen."""
        is_possible = not self._z or 0.5 ** (self.units + 1) <= self.thresholds.alpha
        if not edits or not is_possible:
            return 0.0
        gain = self.gain(edits)
        noise = self._noise(gain.mean)
        bar = max(self.thresholds.min_delta, self._z * math.sqrt(noise))
        return _NORMAL.cdf((gain.mean - bar) / math.sqrt(gain.variance + noise))

    def cases_needed(self, edits: Collection[str]) -> int | None:
        gain = self.gain(edits).mean
        if gain <= self.thresholds.min_delta:
            return None
        # It must be both significant and above `min_delta`. The harder of the two sets the size.
        error, margin = math.sqrt(self._noise(gain)), _NORMAL.inv_cdf(TARGET_POWER)
        ratio = max((self._z + margin) / gain, margin / (gain - self.thresholds.min_delta)) * error
        return max(self.cases, int(float(f"{self.cases * ratio**2:.2g}")))

    @property
    def _z(self) -> float:
        is_tested = self.thresholds.objective.statistics.test != "none"
        return _NORMAL.inv_cdf(1 - self.thresholds.alpha) if is_tested else 0

    def _noise(self, gain: float) -> float:
        """The variance of a validation's result. A gain falls on whole units."""
        pairs = self.cases * self.trials
        patchy = min(abs(gain) * self.fit.scale, self.fit.variance) * (1 / self.units - 1 / pairs)
        return self.fit.variance / pairs + patchy

    def _sum(self, edits: Collection[str]) -> float:
        return math.fsum(self.fit.estimates[name].effect for name in edits)

    def _covariance(self, one: Collection[str], other: Collection[str]) -> float:
        shared = (self.fit.estimates[name].spread ** 2 for name in one if name in other)
        misfit = self.thresholds.rules.pool.misfit**2 * self._sum(one) * self._sum(other)
        return math.fsum(shared) + misfit
