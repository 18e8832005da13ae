"""The rounds of a check: run some trials, look, and stop when the answer is clear.

Calls are made by the function that is passed in, so a benchmark runs this very code.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from statistics import NormalDist, fmean

from skillratchet.checking.design import ALPHA, Design, allocate
from skillratchet.contracts.checks import StopReason
from skillratchet.contracts.runs import Trial
from skillratchet.rules.versions import current_rules
from skillratchet.stats.sequential import Block, Look, e_value, group_sequential, one_look

Pair = tuple[Trial, Trial]
"""The parent's trial and the candidate's."""
RunTrials = Callable[[Mapping[int, range]], Mapping[int, list[Pair]] | None]
"""Runs the trials with these numbers, for the cases at these positions. None at a cap."""

_STEPS = 840
"""From a score of 0 to 1. Rounding treats both sides alike, so the tests stay exact."""
_FUTILE_CHANCE = 0.1
_PAIRS_TO_CALL_IT_EQUAL = 18
_RECHECK_PAIRS = 3
_LARGE_MOVE = 0.5
_STEADY_MOVE = 10
"""The e-value at which a smaller move is named too. Three trials that all agree give 12."""


def score_of(trial: Trial) -> float:
    """The share of its criteria that it met. A grader's score on another scale is no share."""
    score = trial.values.get("score", 0.0)
    return score if 0 < score < 1 else float(bool(trial.passed))


@dataclass
class Sample:
    design: Design
    blocks: list[list[list[Pair]]]
    """For each case: its pairs in each round, and then in each recheck."""
    rounds: int = 0
    look: Look = field(default_factory=lambda: Look(0, 1.0, 0.0))
    stop: StopReason = "trials_spent"

    def pairs_of(self, case: int) -> list[Pair]:
        return [pair for block in self.blocks[case] for pair in block]

    @property
    def pairs(self) -> int:
        return sum(len(block) for blocks in self.blocks for block in blocks)

    def evidence(self, case: int, direction: int) -> float:
        return e_value([_whole(block, _STEPS) for block in self.blocks[case]], direction)

    def is_clear(self, case: int, direction: int) -> bool:
        """Whether this case moved this way, allowing for how many cases there are."""
        return self.evidence(case, direction) >= self.design.cases / ALPHA

    def leaning(self, case: int) -> int:
        """1 or -1 if it moved far, or the same way each time. Lost passes outweigh a gain."""
        pairs = self.pairs_of(case)
        gain = fmean(score_of(new) - score_of(old) for old, new in pairs)
        passes = fmean(bool(new.passed) - bool(old.passed) for old, new in pairs)
        way = 1 if (round(gain, 9) or passes) > 0 and passes > -_LARGE_MOVE else -1
        is_large = max(way * gain, way * passes) >= _LARGE_MOVE - 1e-9
        return way if is_large or self.evidence(case, way) >= _STEADY_MOVE else 0

    def movement(self, case: int) -> int:
        """Its leaning, if that is worth naming. One trial in two is what any flaky case does."""
        pairs = self.pairs_of(case)
        changes = sum(
            (old.passed, score_of(old)) != (new.passed, score_of(new)) for old, new in pairs
        )
        return self.leaning(case) if changes >= min(2, len(pairs)) else 0

    def extend(self, wanted: Mapping[int, int], run: RunTrials) -> bool:
        """Add a block of so many pairs to each of these cases. False if a cap came first."""
        done = {case: len(self.pairs_of(case)) for case in wanted}
        found = run({case: range(n + 1, n + 1 + wanted[case]) for case, n in done.items()})
        for case, block in (found or {}).items():
            self.blocks[case].append(block)
        return found is not None


def take_sample(design: Design, run: RunTrials) -> Sample:
    sample = Sample(design, [[] for _ in range(design.cases)])
    for trials in design.rounds:
        pooled = [
            sorted(score_of(trial) for pair in sample.pairs_of(case) for trial in pair)
            for case in range(design.cases)
        ]
        if not sample.extend(dict(enumerate(allocate(pooled, trials * design.cases))), run):
            sample.stop = "cap"
            return sample
        sample.rounds += 1
        sample.look = _look(sample)
        if sample.look.direction:
            sample.stop = "clear"
            break
        if sample.rounds < len(design.rounds) and _is_futile(sample):
            sample.stop = "futility"
            break
    while (wanted := _rechecks(sample)) and sample.extend(wanted, run):
        pass
    return sample


def _look(sample: Sample) -> Look:
    """Only a small design has several rounds, so counting every arrangement stays quick."""
    rounds = _weighted_rounds(sample)
    if len(sample.design.rounds) == 1:
        return one_look(rounds[0], ALPHA, current_rules().resampling)
    return group_sequential(rounds, sample.design.spent)


def _weighted_rounds(sample: Sample) -> list[list[Block]]:
    """Each case weighs the same in a round, however many pairs it got."""
    return [
        [_whole(blocks[n], _STEPS * trials / len(blocks[n])) for blocks in sample.blocks]
        for n, trials in enumerate(sample.design.rounds[: sample.rounds])
    ]


def _whole(block: Sequence[Pair], scale: float) -> Block:
    parent, candidate = ([round(scale * score_of(pair[n])) for pair in block] for n in (0, 1))
    return parent, candidate


def _is_futile(sample: Sample) -> bool:
    """Stopping for this can only withhold a verdict, so it adds no false one."""
    blocks = (block for blocks in _weighted_rounds(sample) for block in blocks)
    if sample.pairs >= _PAIRS_TO_CALL_IT_EQUAL and all(sum(p) == sum(c) for p, c in blocks):
        return True
    normal, done = NormalDist(), sum(sample.design.rounds[: sample.rounds]) / sample.design.trials
    needed = normal.inv_cdf(1 - ALPHA / 2) * math.sqrt(done)
    chances = (normal.cdf((way * sample.look.z - needed) / math.sqrt(1 - done)) for way in (1, -1))
    return sum(chances) < _FUTILE_CHANCE


def _rechecks(sample: Sample) -> dict[int, int]:
    """More pairs for the cases that fell, the likeliest first, until each is cleared or clear.

    Then for those that rose on little evidence, unless the verdict bears them out. Otherwise an
    edit that changes nothing would seem to repair some cases and break none.
    """
    left, cases = sample.design.most_pairs - sample.pairs, range(sample.design.cases)
    if left <= 0:
        return {}
    doubted = [c for c in cases if sample.leaning(c) < 0 and not sample.is_clear(c, -1)]
    doubted.sort(key=lambda case: -sample.evidence(case, -1))
    if not doubted and sample.look.direction <= 0:
        risen = (case for case in cases if sample.movement(case) > 0)
        doubted = [case for case in risen if sample.evidence(case, 1) < _STEADY_MOVE]
    # Half of what is left is kept back, to settle those that are still in doubt afterwards.
    room = max(1, left // (2 * _RECHECK_PAIRS))
    return dict.fromkeys(doubted[:room], min(_RECHECK_PAIRS, left))
