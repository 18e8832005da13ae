"""The pool's rounds: which cases and mixes of edits each one runs, and its results as numbers.

Every draw comes from a hash of the seed and the round's number, so an audit makes the same draws.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate, product
from statistics import fmean

import numpy as np

from skillratchet.contracts.events import Version
from skillratchet.contracts.objective import REGRESSION_RATE, Objective
from skillratchet.contracts.pool import Plan, PlannedPair, RoundResults
from skillratchet.contracts.runs import Trial
from skillratchet.gate.metrics import PACKAGE_BYTES, PASSED, MetricSpec, columns_of, spec_for
from skillratchet.gate.thresholds import sign_of
from skillratchet.gate.versions import PoolRules
from skillratchet.stats import sampling
from skillratchet.stats.binomial import Floats
from skillratchet.stats.sampling import Stream

FIRST, SECOND, BOTH, NEITHER = "1", "2", "=", "."
_RATES = (PASSED, "score", "collision")
Sides = tuple[set[str], set[str]]
_GOLDEN = 0.6180339887498949
"""Steps of this size spread most evenly over a circle, so rounds take the cases in turn."""
_KEYS = 2**32
_FEW_EDITS = 4


def has_values_by_case(objective: Objective) -> bool:
    return objective.primary_metric not in (PACKAGE_BYTES, REGRESSION_RATE)


def edits_on(plan: Plan, pair: PlannedPair, side: int) -> list[str]:
    """The edits in a pair's first call, for side 0, or in its second."""
    marks = (FIRST, SECOND)[side], BOTH
    return [name for name, mark in zip(plan.edits, pair.sides, strict=True) if mark in marks]


def version_on(pair: PlannedPair, side: int) -> Version:
    """Enough of a side's version to find its call. A plan does not keep the size."""
    return Version(fingerprint=pair.fingerprints[side], manifest=pair.manifests[side], bytes=0)


@dataclass(frozen=True)
class Round:
    """A finished round: which side had each edit, and how well each side did."""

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
    """`Round.values`, and whether they are of a rate. A total is taken over `pairs`."""
    spec = spec_for(objective.primary_metric, columns_of(results.pairs))
    values = np.array([_values_of(spec, pair) for pair in results.pairs], float).reshape(-1, 2)
    is_total = spec is not None and spec.aggregate == "total"
    is_rate = spec is not None and spec.column in _RATES and not (values > 1).any()
    scale = sign_of(objective.direction) * (pairs if is_total else 1)
    return scale * values, is_rate and not is_total


def _values_of(spec: MetricSpec | None, pair: Sequence[Trial]) -> list[float | None]:
    """A mix that breaks the agent, while the other one runs, has failed that case."""
    if spec is None or all(trial.passed is None for trial in pair):
        return [None, None]
    if spec.column == PASSED:
        return [float(bool(trial.passed)) for trial in pair]
    broken = 0.0 if spec.column == "score" else None
    return [broken if trial.passed is None else trial.values.get(spec.column) for trial in pair]


@dataclass(frozen=True, kw_only=True)
class Contest:
    """The live edits, oldest first, and what ties each to the others."""

    edits: Sequence[str]
    rivals: Mapping[str, frozenset[str]]
    needs: Mapping[str, frozenset[str]]
    sits_out: Mapping[str, Collection[str]]


def draw_rates(rules: PoolRules, cases: Sequence[str], rounds: Sequence[Round]) -> list[float]:
    """A case whose latest results are all alike tells little, so it is drawn less often."""
    results = defaultdict[str, list[float]](list)
    for each in reversed(rounds):
        for pair, values in zip(each.plan.pairs, each.values.tolist(), strict=True):
            if len(seen := results[pair.case_id]) < rules.results_remembered:
                seen += [value if value == value else 0 for value in values]

    def rate(seen: list[float]) -> float:
        unusual = len(seen) - max(Counter(seen).values(), default=0)
        share = min(0.5, (unusual + 0.4) / (len(seen) + 0.8))
        return max(rules.rarest_draw, (4 * share * (1 - share)) ** 2)

    return [rate(results[case]) for case in cases]


def drawn_cases(
    seed: int, number: int, size: int, rates: Sequence[float]
) -> Iterator[tuple[int, float]]:
    """Positions of `size` cases, by systematic sampling, each with the weight that undoes it."""
    keys = Stream(["pool", seed]).keys(len(rates)).tolist()
    order = sorted(range(len(rates)), key=keys.__getitem__)
    ends, at = list(accumulate(rates[case] for case in order)), 0
    for step in range(size):
        while at + 1 < len(ends) and ends[at] <= (number * _GOLDEN % 1 + step) * ends[-1] / size:
            at += 1
        yield order[at], round(ends[-1] / len(rates) / rates[order[at]], 4)


def shares_in_play(rules: PoolRules, rounds: Sequence[Round]) -> Sequence[float]:
    """With a few ruinous edits in the pool, nearly every half has one, and pairs tell nothing."""
    if not rounds:
        return [1]
    sizes = [pair.sides.count(FIRST) + pair.sides.count(SECOND) for pair in rounds[-1].plan.pairs]
    fullest = [
        n for n, size in zip(rounds[-1].passes, sizes, strict=True) if size >= 0.7 * max(sizes)
    ]
    is_swamped = max(sizes) >= _FEW_EDITS and sum(fullest) < rules.swamped_rate * 2 * len(fullest)
    return rules.thinned_shares if is_swamped else [1]


def coins_for(seed: int, edits: Sequence[str], case: str, trial: int) -> dict[str, int]:
    """Each edit's side, as +1 or -1. `edits` are all that have been in the pool.

    Over a case's trials, any two edits share a side as often as not. So what one does there is not
    put down to the other.
    """
    signs = sampling.balanced_signs(["pool", seed, case], sampling.block_size(len(edits)), trial)
    return dict(zip(edits, signs, strict=False))


def mixes(
    rules: PoolRules,
    contest: Contest,
    stream: Stream,
    *,
    coins: Mapping[str, int],
    settled: Collection[str],
    case: str,
    share: float,
) -> Sides:
    """A random half of the edits under test, and the other half. Both have the settled ones.

    Rivals take turns. In half of the pairs two of them may meet, and in the rest only one plays.
    """
    [[may_meet, *_], *draws] = stream.keys(len(contest.edits) + 1, 2).tolist()
    sides: Sides = set(), set()
    everywhere = []
    for (_, turn), name in sorted(zip(draws, contest.edits, strict=True)):
        sits_out = case in contest.sits_out[name]
        plays = not sits_out and turn < (rules.recheck_share if name in settled else share) * _KEYS
        if name in settled and not plays:
            everywhere.append(name)
        elif plays:
            free = [side for side in sides if side.isdisjoint(contest.rivals[name])]
            if len(free) == 2 or (free and may_meet % 2):
                free[(coins[name] < 0) % len(free)].add(name)
    for name in everywhere:
        for side in sides:
            if side.isdisjoint(contest.rivals[name]):
                side.add(name)
    return _workable(contest, sides, case)


def whole_draft(contest: Contest, draft: Collection[str], case: str) -> Sides:
    return _workable(contest, (set(draft), set()), case)


def _workable(contest: Contest, sides: Sides, case: str) -> Sides:
    """Drop each edit that lacks what it needs, or that would be tested on its own case."""
    for name in contest.edits:
        for side in sides if contest.needs[name] else ():
            if not contest.needs[name] <= side:
                side.discard(name)
        if case in contest.sits_out[name] and (name in sides[0]) != (name in sides[1]):
            for side in sides:
                side.discard(name)
    return sides
