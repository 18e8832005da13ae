"""What a sample of trials lets a check claim, and about which cases."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist

from skillratchet.checking.design import ALPHA
from skillratchet.checking.sampling import Sample, score_of
from skillratchet.contracts.cases import CaseEntry
from skillratchet.contracts.checks import Scope, Verdict
from skillratchet.contracts.runs import Trial
from skillratchet.rules.estimating import effect_of_cases
from skillratchet.rules.metrics import MetricSpec
from skillratchet.rules.pairing import PairedCase
from skillratchet.rules.units import count_units, unit_for
from skillratchet.rules.versions import current_rules

_VERDICTS: dict[int, Verdict] = {1: "better", -1: "worse", 0: "inconclusive"}
_FEWEST_UNITS = 10
"""A handful of evals were picked and not sampled, so they speak for no others."""


@dataclass(frozen=True, kw_only=True)
class Claim:
    verdict: Verdict
    scope: Scope | None
    parent: float
    candidate: float
    interval: tuple[float, float]
    p_value: float | None
    units: int

    @property
    def difference(self) -> float:
        return round(self.candidate - self.parent, 12)


def claim_of(sample: Sample, cases: Sequence[CaseEntry]) -> Claim:
    """Only the rounds count. Rechecks were chosen for looking bad, and would pull the mean down."""
    weighted, way = _weighted_scores(sample), sample.look.direction
    parent, candidate = (round(math.fsum(p[0] * p[n] for p in weighted), 12) for n in (1, 2))
    claim = Claim(
        verdict=_VERDICTS[way],
        scope="these_cases" if way else None,
        parent=parent,
        candidate=candidate,
        interval=_agreeing(_interval([(weight, c - p) for weight, p, c in weighted]), way),
        p_value=None if sample.stop == "cap" else round(sample.look.p_value, 12),
        units=count_units(current_rules(), cases, None),
    )
    return _widened(claim, sample, cases) if way and claim.units >= _FEWEST_UNITS else claim


def _weighted_scores(sample: Sample) -> list[tuple[float, float, float]]:
    """Each pair's weight and two scores. The weights add up to 1, and to the same for each case."""
    rounds = sample.design.rounds[: sample.rounds]
    total = sum(rounds) * sample.design.cases
    return [
        (trials / (total * len(block)), score_of(parent), score_of(candidate))
        for blocks in sample.blocks
        for trials, block in zip(rounds, blocks, strict=False)
        for parent, candidate in block
    ]


def _interval(differences: Sequence[tuple[float, float]]) -> tuple[float, float]:
    """For the mean over these cases. Differences between cases count as noise, which widens it.

    Pairs that all agree would give no width, so it also allows for a share of unseen contrary ones.
    """
    z = NormalDist().inv_cdf(1 - ALPHA / 2)
    mean = math.fsum(weight * value for weight, value in differences)
    half = z * math.sqrt(math.fsum((weight * (value - mean)) ** 2 for weight, value in differences))
    pairs = 1 / math.fsum(weight**2 for weight, _ in differences)
    unseen = z * z / (pairs + z * z)
    low, high = mean - max(half, unseen * (1 + mean)), mean + max(half, unseen * (1 - mean))
    return max(-1.0, low), min(1.0, high)


def _agreeing(interval: tuple[float, float], way: int) -> tuple[float, float]:
    """It crosses zero unless the test has shown a direction."""
    low, high = interval
    low, high = max(0.0, low) if way > 0 else low, min(0.0, high) if way < 0 else high
    return (round(low, 12), round(high, 12)) if way else (min(0.0, low), max(0.0, high))


def _widened(claim: Claim, sample: Sample, cases: Sequence[CaseEntry]) -> Claim:
    """To cases like these, if the gate's own test agrees, with the case or family as its unit.

    Any look could have been the one that stopped, so this one gets only its share of the error.
    """
    design, rules, way = sample.design, current_rules(), sample.look.direction
    paired = []
    for case, blocks in zip(cases, sample.blocks, strict=True):
        pairs = [pair for block in blocks[: sample.rounds] for pair in block]
        parent, candidate = ([_scored(pair[n]) for pair in pairs] for n in (0, 1))
        paired.append(
            PairedCase(
                case.id, case.family, (), parent, candidate, len(pairs), case.input, case.files
            )
        )
    spec, unit = MetricSpec("score", "mean"), unit_for(paired, None)
    alpha = (design.spent[sample.rounds - 1] - [0, *design.spent][sample.rounds - 1]) / 2
    found = effect_of_cases(rules, paired, "score", spec, way, unit).statistics(
        "exact", 0.95, alpha
    )
    if found.p_value is None or found.p_value > alpha or found.interval is None:
        return claim
    limits = (*found.interval, claim.difference)
    return replace(claim, scope="cases_like_these", interval=(min(limits), max(limits)))


def _scored(trial: Trial) -> Trial:
    return Trial(trial.passed, values={"score": score_of(trial)})
