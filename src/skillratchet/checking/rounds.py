"""The rounds of a check: plan the trials, run some, look, and stop when the answer is clear.

Calls are made by the function that is passed in, so a benchmark runs this very code.
"""

import heapq
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import accumulate, pairwise
from statistics import NormalDist, fmean, pvariance

from skillratchet.contracts.checks import StopReason
from skillratchet.contracts.runs import Trial
from skillratchet.gate.versions import current_rules
from skillratchet.stats.permutation import (
    Block,
    Look,
    e_value,
    group_sequential,
    one_look,
    second_level,
)

ALPHA = 0.05
"""The chance of calling an edit that changes nothing better or worse, over all rounds."""
_SPENDING_POWER = 1.5
_PAIRS_WANTED = 60
_MOST_PAIRS_FOR_A_MARGIN = 600
_MOST_TRIALS = 10
_FEWEST_RECHECKS = 12
_PAIRS_TO_CONFIRM_HARM = 24
_UNSEEN_VARIANCE = 0.25
"""Counted as one more value of each case, since a case that has not varied yet still may."""

Pair = tuple[Trial, Trial]
"""The parent's trial and the candidate's."""
Weighted = list[list[tuple[float, Pair]]]
"""Each case's pairs. The weights add up to 1, and to the same for each case."""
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
_MOST_CONFIRMING_TRIALS = 15
_MOST_CASES_IN_ROUNDS = 60


@dataclass(frozen=True)
class CheckDesign:
    cases: int
    rounds: tuple[int, ...]
    """The trials of the average case, on each side, in each round."""
    most_pairs: int
    """What the rounds leave of this is for rechecking cases that seem to have moved."""
    is_fixed: bool = False
    """Whether the user chose the trials, so that no more are run than a verdict needs."""
    skills: int = 1
    """How many the whole check runs. They share its chance of a false failure."""
    margin: float | None = None
    room: int = 10**9
    """The pairs that a cap on calls can pay for."""

    @property
    def most_confirming_pairs(self) -> int:
        return max(_PAIRS_WANTED, self.cases * self.trials)

    @property
    def limit(self) -> int:
        """The most pairs, with those that confirm a verdict or a harmed case."""
        wanted = self.most_pairs + self.most_confirming_pairs + _PAIRS_TO_CONFIRM_HARM
        return max(self.most_pairs, min(wanted, self.room))

    @property
    def ceiling(self) -> int:
        """The most pairs that are ever run. Chosen trials of one skill need no confirmation."""
        return self.most_pairs if self.is_fixed and self.skills == 1 else self.limit

    @property
    def error(self) -> float:
        """This skill's chance of a false `worse`. Those of `better` and of harm are the same."""
        return ALPHA / 2 / self.skills

    @property
    def trials(self) -> int:
        return sum(self.rounds)

    @property
    def spent(self) -> list[float]:
        """The error that may be used up by each look. Most is kept for the later ones."""
        return [ALPHA * (done / self.trials) ** _SPENDING_POWER for done in accumulate(self.rounds)]


def design_for(
    cases: int,
    trials: int | None = None,
    margin: float | None = None,
    *,
    most_trials: int = 1000,
    spare_pairs: int = 10**9,
) -> CheckDesign:
    """With `trials`, every case runs just that often, and there is one look at the end."""
    if trials is not None:
        trials = min(trials, most_trials)
        return CheckDesign(cases, (trials,), cases * trials, is_fixed=True, margin=margin)
    pairs: float = _PAIRS_WANTED
    if margin:
        # With the usual noise, this many rule that loss out for most edits that change nothing.
        pairs = max(pairs, min(1.5 / margin / margin, _MOST_PAIRS_FOR_A_MARGIN))
    trials = min(most_trials, _MOST_TRIALS, math.ceil(pairs / cases))
    looks = 3 if trials >= 6 else min(2, trials)
    rounds = tuple((trials + look) // looks for look in range(looks))
    rechecks = max(_FEWEST_RECHECKS, cases // 2) if trials < _MOST_TRIALS else 0
    return CheckDesign(cases, rounds, cases * trials + min(rechecks, spare_pairs), margin=margin)


def designs_within(
    suites: Sequence[tuple[int, int]],
    trials: int | None,
    max_calls: int | None,
    margin: float | None = None,
) -> list[CheckDesign] | None:
    """One for each suite, given as its cases and the calls that one pair can take.

    A cap lowers the trials of the most repeated suites first. None if it cannot pay for one trial.
    """
    wanted = [replace(design_for(n, trials, margin), skills=len(suites)) for n, _ in suites]
    if max_calls is None:
        return wanted
    for most in range(max((design.trials for design in wanted), default=1), 0, -1):
        sizes = zip(suites, wanted, strict=True)
        left = max_calls - sum(n * calls * min(most, d.trials) for (n, calls), d in sizes)
        if left >= 0:
            designs = []
            for n, calls in suites:
                spare = left // len(suites) // calls
                design = design_for(n, trials, margin, most_trials=most, spare_pairs=spare)
                designs.append(replace(design, skills=len(suites), room=n * design.trials + spare))
            return designs
    return None


def allocate(pooled_scores: Sequence[Sequence[float]], pairs: int) -> list[int]:
    """Pairs for each case: at least one, and more where its scores vary (Neyman's allocation).

    It is given both sides' scores together. Knowing which side gave which would bias the test.
    """
    variances = [
        (len(scores) * pvariance(scores) + _UNSEEN_VARIANCE) / (len(scores) + 1) if scores else 1
        for scores in pooled_scores
    ]
    shares = [1] * len(variances)
    gains = [(-variance / 2, case) for case, variance in enumerate(variances)]
    heapq.heapify(gains)
    for _ in range(pairs - len(shares)):
        case = gains[0][1]
        shares[case] += 1
        heapq.heapreplace(gains, (-variances[case] / (shares[case] * (shares[case] + 1)), case))
    return shares


@dataclass
class CheckSample:
    design: CheckDesign
    blocks: list[list[list[Pair]]]
    """For each case: its pairs in each round, and then those that confirm or recheck it."""
    rounds: int = 0
    look: Look = field(default_factory=lambda: Look(0, 1.0, 0.0))
    stop: StopReason = "trials_spent"
    direction: int = 0
    """That of `look`, once it is confirmed."""
    confirming_pairs: int = 0

    def weighted(self) -> Weighted:
        """Only the rounds count. Later pairs were chosen for having moved, which skews a mean."""
        rounds = self.design.rounds[: self.rounds]
        total = sum(rounds) * self.design.cases
        return [
            [
                (trials / (total * len(block)), pair)
                for trials, block in zip(rounds, blocks, strict=False)
                for pair in block
            ]
            for blocks in self.blocks
        ]

    def interval(self) -> tuple[float, float]:
        return interval(self.weighted(), self.design.spent[self.rounds - 1])

    def is_within_margin(self) -> bool:
        """Whether a loss as large as the margin is ruled out."""
        return self.design.margin is not None and self.interval()[0] > -self.design.margin

    def is_lead_too_small(self) -> bool:
        """Whether the new side leads on partial scores, by less than unseen failures could undo.

        The test shows that the sides differ. Only of passes and failures does that fix the mean.
        """
        if self.look.direction <= 0:
            return False
        trials = (trial for own in self.weighted() for _, pair in own for trial in pair)
        return any(0 < score_of(trial) < 1 for trial in trials) and self.interval()[0] <= 0

    def gain(self, case: int) -> float:
        return round(fmean(score_of(new) - score_of(old) for old, new in self.pairs_of(case)), 9)

    def pairs_of(self, case: int) -> list[Pair]:
        return [pair for block in self.blocks[case] for pair in block]

    @property
    def pairs(self) -> int:
        return sum(len(block) for blocks in self.blocks for block in blocks)

    def evidence(self, case: int, direction: int) -> float:
        return e_value([_whole(block, _STEPS) for block in self.blocks[case]], direction)

    def is_clear(self, case: int, direction: int) -> bool:
        """Whether this case moved this way, allowing for how many cases and skills there are."""
        return self.evidence(case, direction) >= self.design.cases / self.design.error

    def leaning(self, case: int) -> int:
        """1 or -1 if it moved far, or the same way each time. Lost passes outweigh a gain."""
        pairs, gain = self.pairs_of(case), self.gain(case)
        passes = fmean(bool(new.passed) - bool(old.passed) for old, new in pairs)
        way = 1 if (gain or passes) > 0 and passes > -_LARGE_MOVE else -1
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


def take_sample(design: CheckDesign, run: RunTrials) -> CheckSample:
    sample = CheckSample(design, [[] for _ in range(design.cases)])
    for trials in design.rounds:
        if not sample.extend(dict(enumerate(_shares(sample, trials))), run):
            sample.stop = "cap"
            return sample
        sample.rounds += 1
        sample.look = _test(_weighted_rounds(sample), design.spent)
        if sample.is_lead_too_small():
            continue
        if sample.look.direction:
            sample.stop = "clear"
            sample.direction = sample.look.direction if _is_confirmed(sample, run) else 0
            break
        if sample.rounds < len(design.rounds) and _is_futile(sample):
            sample.stop = "futility"
            break
    while (wanted := _rechecks(sample)) and sample.extend(wanted, run):
        pass
    return sample


def _shares(sample: CheckSample, trials: int) -> list[int]:
    """A margin rests on the interval, which is too narrow if steady-looking cases get few pairs."""
    cases = range(sample.design.cases)
    if sample.design.margin is not None:
        return [trials for _ in cases]
    pooled = [
        sorted(score_of(trial) for pair in sample.pairs_of(c) for trial in pair) for c in cases
    ]
    return allocate(pooled, trials * len(cases))


def _test(rounds: Sequence[Sequence[Block]], spent: Sequence[float]) -> Look:
    """Only a small design has several rounds, so counting every arrangement stays quick."""
    if len(spent) == 1:
        return one_look(rounds[0], spent[0], current_rules().resampling)
    return group_sequential(rounds, spent)


def _is_confirmed(sample: CheckSample, run: RunTrials) -> bool:
    """Whether fresh trials of the cases that moved bear the verdict out.

    The weaker the first evidence and the more skills there are, the stronger theirs must be. Where
    the first is enough by itself, a fall must only show again, if there is room to try.
    """
    design, way = sample.design, sample.look.direction
    level = second_level(sample.look.p_value / 2, ALPHA / 2, design.error)
    stands_alone = level >= 1
    if stands_alone and (way > 0 or design.is_fixed):
        return True
    cases, sizes = _confirming_plan(sample)
    if stands_alone and sum(sizes) < _RECHECK_PAIRS:
        return True
    if not sizes:
        sample.stop = "cap"
    rounds = list[list[Block]]()
    spent = [min(1.0, 2 * level) * done / sum(sizes) for done in accumulate(sizes)]
    for size in sizes:
        if not sample.extend(dict.fromkeys(cases, size), run):
            sample.stop = sample.stop if stands_alone else "cap"
            return stands_alone
        sample.confirming_pairs += size * len(cases)
        rounds.append([_whole(sample.blocks[case][-1], _STEPS) for case in cases])
        lead = way * sum(sum(new) - sum(old) for blocks in rounds for old, new in blocks)
        if lead > 0 and (stands_alone or _test(rounds, spent).direction == way):
            return True
    return False


def _confirming_plan(sample: CheckSample) -> tuple[list[int], list[int]]:
    """The cases that moved the verdict's way, and the pairs that each gets in each round."""
    design, way = sample.design, sample.look.direction
    left = min(design.most_confirming_pairs, design.limit - sample.pairs)
    moves = {case: way * sample.gain(case) for case in range(design.cases)}
    cases = sorted((case for case in moves if moves[case] > 0), key=lambda case: -moves[case])
    if not (cases := cases[:left]):
        return [], []
    trials = min(left // len(cases), _MOST_CONFIRMING_TRIALS)
    if len(cases) > _MOST_CASES_IN_ROUNDS:
        return cases, [min(trials, _RECHECK_PAIRS)]
    ends = sorted({0, math.ceil(trials / 5), math.ceil(trials / 2), trials})
    return cases, [end - start for start, end in pairwise(ends)]


def _weighted_rounds(sample: CheckSample) -> list[list[Block]]:
    """Each case weighs the same in a round, however many pairs it got."""
    return [
        [_whole(blocks[n], _STEPS * trials / len(blocks[n])) for blocks in sample.blocks]
        for n, trials in enumerate(sample.design.rounds[: sample.rounds])
    ]


def _whole(block: Sequence[Pair], scale: float) -> Block:
    parent, candidate = ([round(scale * score_of(pair[n])) for pair in block] for n in (0, 1))
    return parent, candidate


def _is_futile(sample: CheckSample) -> bool:
    """Stopping for this can only withhold a verdict, so it adds no false one."""
    if sample.design.margin is not None and not sample.is_within_margin():
        return False
    pairs = (pair for case in range(sample.design.cases) for pair in sample.pairs_of(case))
    if not any(trial.passed for pair in pairs for trial in pair):
        return False  # that fails the build, so hard cases get all their trials first
    blocks = (block for blocks in _weighted_rounds(sample) for block in blocks)
    if sample.pairs >= _PAIRS_TO_CALL_IT_EQUAL and all(sum(p) == sum(c) for p, c in blocks):
        return True
    normal, done = NormalDist(), sum(sample.design.rounds[: sample.rounds]) / sample.design.trials
    needed = normal.inv_cdf(1 - ALPHA / 2) * math.sqrt(done)
    chances = (normal.cdf((way * sample.look.z - needed) / math.sqrt(1 - done)) for way in (1, -1))
    return sum(chances) < _FUTILE_CHANCE


def _rechecks(sample: CheckSample) -> dict[int, int]:
    """More pairs for the cases that fell, the likeliest first, until each is cleared or clear.

    Then for those that rose on little evidence, unless the verdict bears them out. Otherwise an
    edit that changes nothing would seem to repair some cases and break none.
    """
    design, cases = sample.design, range(sample.design.cases)
    if design.is_fixed:
        return {}
    fallen = [case for case in cases if sample.leaning(case) < 0]
    doubted = [case for case in fallen if not sample.is_clear(case, -1)]
    doubted.sort(key=lambda case: -sample.evidence(case, -1))
    decides_the_build = 0 < len(doubted) == len(fallen) and sample.direction >= 0
    planned = min(design.limit, design.most_pairs + sample.confirming_pairs)
    left = (design.limit if decides_the_build else planned) - sample.pairs
    if left <= 0:
        return {}
    if not doubted and sample.direction <= 0:
        risen = (case for case in cases if sample.movement(case) > 0)
        doubted = [case for case in risen if sample.evidence(case, 1) < _STEADY_MOVE]
    # Half of what is left is kept back, to settle those that are still in doubt afterwards.
    room = max(1, left // (2 * _RECHECK_PAIRS))
    return dict.fromkeys(doubted[:room], min(_RECHECK_PAIRS, left))


def score_of(trial: Trial) -> float:
    """The share of its criteria that it met. A grader's score on another scale is no share."""
    score = trial.values.get("score", 0.0)
    return score if 0 < score < 1 else float(bool(trial.passed))


def means(pairs: Weighted, value: Callable[[Trial], float]) -> tuple[float, float]:
    parent, candidate = (
        math.fsum(w * value(pair[side]) for own in pairs for w, pair in own) for side in (0, 1)
    )
    return round(parent, 12), round(candidate, 12)


def interval(pairs: Weighted, spent: float) -> tuple[float, float]:
    """A normal interval for the mean change over these cases.

    A check that stops early has often been lucky or unlucky, so it gets only the error `spent` so
    far. Pairs that all agree would give no width, so it also allows for unseen contrary ones.
    """
    gains = [[(w, score_of(new) - score_of(old)) for w, (old, new) in own] for own in pairs]
    mean, variance = math.fsum(w * gain for own in gains for w, gain in own), 0.0
    for own in gains:
        # One pair cannot show a case's noise, so its distance from the other cases stands in.
        centre = fmean(gain for _, gain in own) if len(own) > 1 else mean
        squares = math.fsum((w * (gain - centre)) ** 2 for w, gain in own)
        variance += squares * len(own) / max(1, len(own) - 1)
    size = 1 / math.fsum(w * w for own in gains for w, _ in own)
    return interval_around(mean, variance, size, spent)


def interval_around(mean: float, variance: float, size: float, spent: float) -> tuple[float, float]:
    """As `interval`, for a mean of `size` pairs. `variance` is that of the mean."""
    z, z_of_look = (NormalDist().inv_cdf(1 - error / 2) for error in (ALPHA, spent))
    half, unseen = z_of_look * math.sqrt(variance), z * z / (size + z * z)
    low, high = (mean + way * math.hypot(half, unseen * (1 - way * mean)) for way in (-1, 1))
    return round(max(-1.0, low), 12), round(min(1.0, high), 12)
