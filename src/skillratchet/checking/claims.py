"""What a sample of trials lets a check claim, and about which cases."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist, fmean

from skillratchet.checking.design import ALPHA
from skillratchet.checking.sampling import Pair, Sample, score_of
from skillratchet.contracts.cases import CaseEntry
from skillratchet.contracts.checks import Scope, Verdict
from skillratchet.contracts.runs import Trial
from skillratchet.rules.estimating import effect_of_cases
from skillratchet.rules.metrics import MetricSpec
from skillratchet.rules.pairing import PairedCase
from skillratchet.rules.units import count_units, unit_for
from skillratchet.rules.versions import current_rules
from skillratchet.stats.tails import round_p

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
    pass_rates: tuple[float, float]
    """The parent's and the candidate's. No test is made of these."""

    @property
    def difference(self) -> float:
        return round(self.candidate - self.parent, 12)


def claim_of(sample: Sample, cases: Sequence[CaseEntry]) -> Claim:
    """Only the rounds count. Rechecks were chosen for looking bad, and would pull the mean down."""
    by_case = _weighted_pairs(sample)
    pairs = [pair for own in by_case for pair in own]
    parent, candidate = _means(pairs, score_of)
    # The test sees rounded scores, so it could point the wrong way by under 0.2 points.
    is_true = sample.look.direction * (candidate - parent) > 0
    way = sample.look.direction if is_true else 0
    is_tested = sample.stop != "cap" and way == sample.look.direction
    gains = [[(w, score_of(new) - score_of(old)) for w, (old, new) in own] for own in by_case]
    claim = Claim(
        verdict=_VERDICTS[way],
        scope="these_cases" if way else None,
        parent=parent,
        candidate=candidate,
        interval=_agreeing(_interval(gains, sample.design.spent[sample.rounds - 1]), way),
        p_value=round_p(sample.look.p_value) if is_tested else None,
        units=count_units(current_rules(), cases, None),
        pass_rates=_means(pairs, lambda trial: bool(trial.passed)),
    )
    return _widened(claim, sample, cases) if way and claim.units >= _FEWEST_UNITS else claim


def _weighted_pairs(sample: Sample) -> list[list[tuple[float, Pair]]]:
    """Each case's. The weights add up to 1, and to the same for each case."""
    rounds = sample.design.rounds[: sample.rounds]
    total = sum(rounds) * sample.design.cases
    return [
        [
            (trials / (total * len(block)), pair)
            for trials, block in zip(rounds, blocks, strict=False)
            for pair in block
        ]
        for blocks in sample.blocks
    ]


def _means(
    pairs: Sequence[tuple[float, Pair]], value: Callable[[Trial], float]
) -> tuple[float, float]:
    parent, candidate = (math.fsum(w * value(pair[side]) for w, pair in pairs) for side in (0, 1))
    return round(parent, 12), round(candidate, 12)


def _interval(gains: Sequence[Sequence[tuple[float, float]]], spent: float) -> tuple[float, float]:
    """For the mean over these cases, given each one's weights and differences.

    A check that stops early has often been lucky or unlucky, so it gets only the error `spent` so
    far. Pairs that all agree would give no width, so it also allows for unseen contrary ones.
    """
    z, z_of_look = (NormalDist().inv_cdf(1 - error / 2) for error in (ALPHA, spent))
    mean, variance = math.fsum(w * gain for own in gains for w, gain in own), 0.0
    for own in gains:
        # One pair cannot show a case's noise, so its distance from the other cases stands in.
        centre = fmean(gain for _, gain in own) if len(own) > 1 else mean
        squares = math.fsum((w * (gain - centre)) ** 2 for w, gain in own)
        variance += squares * len(own) / max(1, len(own) - 1)
    pairs = 1 / math.fsum(w * w for own in gains for w, _ in own)
    half, unseen = z_of_look * math.sqrt(variance), z * z / (pairs + z * z)
    low, high = (mean + way * math.hypot(half, unseen * (1 - way * mean)) for way in (-1, 1))
    return max(-1.0, low), min(1.0, high)


def _agreeing(interval: tuple[float, float], way: int) -> tuple[float, float]:
    """It crosses zero unless the test has shown a direction."""
    low, high = (round(limit, 12) for limit in interval)
    return (max if way > 0 else min)(0.0, low), (min if way < 0 else max)(0.0, high)


def _widened(claim: Claim, sample: Sample, cases: Sequence[CaseEntry]) -> Claim:
    """To cases like these, if the gate's own test agrees, with the case or family as its unit.

    Any look could have been the one that stopped, so this one gets only its share of the error.
    That test is fooled by small gains that hide rare large losses, so the interval, which allows
    for unseen ones, must clear zero too.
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
    effect = effect_of_cases(rules, paired, "score", spec, way, unit)
    limits = (*effect.interval(1 - ALPHA), claim.difference)
    if effect.tail.at_or_above > alpha + 1e-12 or any(way * limit <= 0 for limit in limits):
        return claim
    return replace(
        claim, scope="cases_like_these", interval=_agreeing((min(limits), max(limits)), way)
    )


def _scored(trial: Trial) -> Trial:
    return Trial(trial.passed, values={"score": score_of(trial)})
