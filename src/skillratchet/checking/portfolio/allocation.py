"""Which skill gets the next round: of those in doubt, the likeliest to be settled for its calls.

Calls are made by the function that is passed in, so a benchmark runs this very code. The order does
not depend on any cap, so a resumed portfolio first goes through the rounds that it has paid for.
"""

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean

from skillratchet.checking.portfolio.worth import Outcome, WorthSample
from skillratchet.checking.rounds import interval_around

SETTLED: tuple[Outcome, ...] = ("helps", "harms", "no_gain")
_FUTILE_CHANCE = 0.2
_USUAL_VARIANCE, _ITS_WEIGHT = 0.15, 6
"""Of a pair's gain, and the pairs that it counts for, since a few show little of the noise."""
_SPARE_PAIRS_FOR_A_SKILL, _SPARE_PAIRS = 12, 60


@dataclass(frozen=True)
class Contender:
    sample: WorthSample
    calls_per_pair: int
    run_round: Callable[[], bool]
    """Adds the next round to the sample. False at a cap."""

    @property
    def calls_in_a_round(self) -> int:
        return self.sample.pairs_in_a_round * self.calls_per_pair


def default_cap(contenders: Iterable[Contender]) -> int:
    """The calls for the first looks and a pool to share, which is never too small for one skill."""
    calls, dearest = 0, 0
    for each in contenders:
        first = each.sample.pairs_in_a_round
        calls += (first + max(_SPARE_PAIRS_FOR_A_SKILL, first // 2)) * each.calls_per_pair
        dearest = max(dearest, max(_SPARE_PAIRS, 2 * first) * each.calls_per_pair)
    return calls + dearest


def settle_doubts(contenders: Sequence[Contender]) -> bool:
    """Run rounds after the first, until none is worth its calls. False if a cap came first."""
    priorities = [priority(each) for each in contenders]
    while any(priorities):
        position = priorities.index(max(priorities))
        if not contenders[position].run_round():
            return False
        priorities[position] = priority(contenders[position])
    return True


def priority(contender: Contender) -> float:
    """The best chance of settling it that a call can buy. 0 if it is settled, or unlikely to be."""
    sample = contender.sample
    if not _is_in_doubt(sample) or sample.rounds == sample.most_rounds:
        return 0
    variance = _variance(sample)
    further = range(1, sample.most_rounds - sample.rounds + 1)
    chances = {rounds: _chance_to_settle(sample, variance, rounds) for rounds in further}
    if max(chances.values()) < _FUTILE_CHANCE:
        return 0
    return max(chance / rounds for rounds, chance in chances.items()) / contender.calls_in_a_round


def _is_in_doubt(sample: WorthSample) -> bool:
    """A skill that seems to harm is run on after a drop is clear, since harm is worth knowing."""
    assert sample.estimate
    outcome = sample.outcome()
    seems_to_harm = outcome == "no_gain" and sample.estimate.worth <= -sample.margin
    return seems_to_harm or outcome not in SETTLED


def _variance(sample: WorthSample) -> float:
    gains = sample.gains()
    squares = math.fsum((gain - fmean(own)) ** 2 for own in gains for gain in own)
    freedom = len(gains) * (sample.trials - 1)
    return (squares + _USUAL_VARIANCE * _ITS_WEIGHT) / (freedom + _ITS_WEIGHT)


def _chance_to_settle(sample: WorthSample, variance: float, further_rounds: int) -> float:
    """That the interval then lies above zero, or below the margin where that is news."""
    assert sample.estimate
    done = sample.rounds * sample.pairs_in_a_round
    total = done + further_rounds * sample.pairs_in_a_round
    low, high = interval_around(sample.estimate.worth, variance / total, total, sample.look_error)
    shift = NormalDist(0, math.sqrt(variance * (1 / done - 1 / total)))
    ceiling = sample.margin if sample.outcome() == "in_doubt" else 0
    return min(1.0, shift.cdf(low) + shift.cdf(ceiling - high))
