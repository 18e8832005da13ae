"""What a bundle of edits probably gains, and its chance at the gate.

The shrunken effects are added up first. An effect is an edit's worth among the others, so that sum
is loose, and it is corrected by the latest run of a whole draft that shares edits with the bundle.
"""

import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from statistics import NormalDist
from typing import Literal, NamedTuple

from skillratchet.contracts.decision import Decision
from skillratchet.contracts.pool import Fit
from skillratchet.gate.pool_design import Round
from skillratchet.gate.thresholds import Thresholds
from skillratchet.stats.mcnemar import TARGET_POWER

_NORMAL = NormalDist()
_Z = 1.96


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
