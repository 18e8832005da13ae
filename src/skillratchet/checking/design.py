"""How many trials a check may run, in which rounds, and on which cases."""

import heapq
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from statistics import pvariance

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
