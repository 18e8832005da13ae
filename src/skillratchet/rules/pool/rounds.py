"""A finished round as numbers: which side had each edit, and how well each side did."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import product
from statistics import fmean

import numpy as np

from skillratchet.contracts.events import Version
from skillratchet.contracts.objective import REGRESSION_RATE, Objective
from skillratchet.contracts.pool import Plan, PlannedPair, RoundResults
from skillratchet.contracts.runs import Trial
from skillratchet.rules.metrics import PACKAGE_BYTES, PASSED, MetricSpec, columns_of, spec_for
from skillratchet.rules.thresholds import sign_of
from skillratchet.stats.binomial import Floats

FIRST, SECOND, BOTH, NEITHER = "1", "2", "=", "."
_RATES = (PASSED, "score", "collision")


def has_values_by_case(objective: Objective) -> bool:
    return objective.primary_metric not in (PACKAGE_BYTES, REGRESSION_RATE)


def edits_on(plan: Plan, pair: PlannedPair, side: int) -> list[str]:
    """Those in a pair's first call, for side 0, or in its second."""
    marks = (FIRST, SECOND)[side], BOTH
    return [name for name, mark in zip(plan.edits, pair.sides, strict=True) if mark in marks]


def version_on(pair: PlannedPair, side: int) -> Version:
    """Enough of it to find its call. A plan does not keep its size."""
    return Version(fingerprint=pair.fingerprints[side], manifest=pair.manifests[side], bytes=0)


@dataclass(frozen=True)
class Round:
    plan: Plan
    values: Floats
    """A row for each pair, in which higher is better. It is NaN where a side has no value."""
    is_rate: bool
    passes: Sequence[int]
    """How many of each pair's two calls passed."""

    @staticmethod
    def of(objective: Objective, plan: Plan, results: RoundResults, pairs: int) -> "Round":
        passes = [sum(bool(trial.passed) for trial in pair) for pair in results.pairs]
        return Round(plan, *signed_values(objective, results, pairs), passes)

    @cached_property
    def usable(self) -> Sequence[int]:
        return [int(row) for row in np.flatnonzero(~np.isnan(self.values).any(axis=1))]

    @cached_property
    def differences(self) -> Floats:
        found: Floats = self.values[self.usable, 0] - self.values[self.usable, 1]
        return found

    @cached_property
    def weights(self) -> Floats:
        return np.array([self.plan.pairs[row].weight for row in self.usable], float)

    @cached_property
    def signs(self) -> Floats:
        """A row for each usable pair, and a column for each of the plan's edits."""
        text = "".join(self.plan.pairs[row].sides for row in self.usable).encode()
        marks = np.frombuffer(text, np.uint8).reshape(len(self.usable), len(self.plan.edits))
        found: Floats = (marks == ord(FIRST)).astype(float) - (marks == ord(SECOND))
        return found


def level_without_edits(rounds: Sequence[Round], effects: Mapping[str, float]) -> float | None:
    """What the best alone would score, where higher is better, though only mixes were run.

    Each call's value loses the effects of the edits that it had, and each case weighs the same.
    """
    by_case = defaultdict[str, list[float]](list)
    for each in rounds:
        for row, side in product(each.usable, (0, 1)):
            pair = each.plan.pairs[row]
            if effects.keys() >= set(edits := edits_on(each.plan, pair, side)):
                by_case[pair.case_id].append(
                    each.values[row, side] - sum(effects[e] for e in edits)
                )
    return fmean(map(fmean, by_case.values())) if by_case else None


def signed_values(objective: Objective, results: RoundResults, pairs: int) -> tuple[Floats, bool]:
    """As `Round` holds them, and whether they are of a rate. A total is taken over `pairs`."""
    spec = spec_for(objective.primary_metric, columns_of(results.pairs))
    values = np.array([_values_of(spec, pair) for pair in results.pairs], float).reshape(-1, 2)
    is_total = spec is not None and spec.aggregate == "total"
    is_rate = spec is not None and spec.column in _RATES and not (values > 1).any()
    return sign_of(objective.direction) * (
        pairs if is_total else 1
    ) * values, is_rate and not is_total


def _values_of(spec: MetricSpec | None, pair: Sequence[Trial]) -> list[float | None]:
    """A mix that breaks the agent, while the other one runs, has failed that case."""
    if spec is None or all(trial.passed is None for trial in pair):
        return [None, None]
    if spec.column == PASSED:
        return [float(bool(trial.passed)) for trial in pair]
    broken = 0.0 if spec.column == "score" else None
    return [broken if trial.passed is None else trial.values.get(spec.column) for trial in pair]
