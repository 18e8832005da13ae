"""Forecasts: what a draft probably gains, and its chance at the gate or in the final test.

They steer a night's spending. They rest on the cases that chose the draft, so none is a claim.
"""

import math
from collections.abc import Collection
from dataclasses import dataclass
from statistics import NormalDist
from typing import NamedTuple

from skillratchet.contracts.decision import Decision
from skillratchet.contracts.pool import Fit
from skillratchet.gate.thresholds import Thresholds
from skillratchet.stats.mcnemar import TARGET_POWER

Z_95 = 1.96
_NORMAL = NormalDist()


class Gain(NamedTuple):
    mean: float
    variance: float

    @staticmethod
    def measured_in(decision: Decision) -> "Gain | None":
        if not (interval := decision.statistics.interval):
            return None
        return Gain(decision.gain, ((interval[1] - interval[0]) / (2 * Z_95)) ** 2)

    @property
    def chance(self) -> float:
        """That it is above zero."""
        return _NORMAL.cdf(self.mean / self.variance**0.5) if self.variance > 0 else 0.5

    def plus(self, other: "Gain") -> "Gain":
        return Gain(self.mean + other.mean, self.variance + other.variance)


NO_GAIN = Gain(0, 0)


class DraftRun(NamedTuple):
    """These edits together, against the best, on cases that did not choose them."""

    edits: frozenset[str]
    decision: Decision


@dataclass(frozen=True, kw_only=True)
class Outlook:
    """What a bundle of edits probably gains, and its chance of passing a test of this size.

    An effect is an edit's worth among the others, so the sum of the shrunken effects is loose. It
    is corrected by the latest run of a whole draft that shares edits with the bundle.
    """

    thresholds: Thresholds
    fit: Fit
    cases: int
    units: int
    trials: int
    latest: DraftRun | None = None
    in_hand: Gain = NO_GAIN
    """What the test's other side lacks already, as the baseline lacks the best's edits."""

    def gain(self, edits: Collection[str]) -> Gain:
        own = Gain(self._sum(edits), self._covariance(edits, edits))
        run = self.latest
        if run is None or not run.edits <= self.fit.estimates.keys():
            return own
        if not (measured := Gain.measured_in(run.decision)):
            return own
        if run.edits == {*edits} and measured.mean + Z_95 * measured.variance**0.5 < own.mean / 2:
            return measured  # the search was misled, as by cases that were learnt by heart
        total = self._covariance(run.edits, run.edits) + measured.variance
        shared = self._covariance(edits, run.edits)
        if not total:
            return own
        surprise = measured.mean - self._sum(run.edits)
        return Gain(own.mean + shared / total * surprise, max(0, own.variance - shared**2 / total))

    def chance(self, edits: Collection[str]) -> float:
        """The chance of passing the test of the primary metric. Other limits are not foreseen."""
        is_possible = not self._z or 0.5 ** (self.units + 1) <= self.thresholds.alpha
        gain = self.gain(edits).plus(self.in_hand)
        noise = self._noise(gain.mean)
        if not (edits or self.in_hand.mean) or not is_possible or not gain.variance + noise:
            return 0.0
        bar = max(self.thresholds.min_delta, self._z * math.sqrt(noise))
        return _NORMAL.cdf((gain.mean - bar) / math.sqrt(gain.variance + noise))

    def cases_needed(self, gain: float) -> int | None:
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
