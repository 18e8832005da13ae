"""A skill's worth against no skill: its pairs so far, its interval, and what that shows."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from statistics import fmean
from typing import Literal

from skillratchet.checking.rounds import ALPHA, Pair, design_for, interval, means, score_of

MARGIN = 0.15
"""Just under what mending one case of six is worth."""
_LOOK_ERROR = 0.03
"""Each of several looks is stricter than a single one, since any of them may be the last."""
_PAIRS_IN_A_ROUND = 6
_FEWEST_ROUNDS = 3
_LARGE_MOVE = 0.5

Obstacle = Literal["prompts_taken", "rarely_loaded"]
"""Why a low worth may say nothing about the skill's text."""
Outcome = Literal["helps", "harms", "no_gain", "in_doubt", "nothing_passed"] | Obstacle


@dataclass(frozen=True)
class Estimate:
    without_skill: float
    with_skill: float
    interval: tuple[float, float]

    @property
    def worth(self) -> float:
        return round(self.with_skill - self.without_skill, 12)


@dataclass
class WorthSample:
    """Every case gets the same trials, so the interval does not lean on steady-looking ones."""

    pairs: list[list[Pair]]
    """For each case. The side with no skill comes first."""
    trials_in_a_round: int
    most_rounds: int
    margin: float
    obstacle: Obstacle | None = None
    estimate: Estimate | None = field(default=None, init=False)

    @staticmethod
    def of(cases: int, margin: float, trials: int | None = None) -> "WorthSample":
        """With `trials`, there is one round of just that many."""
        pairs: list[list[Pair]] = [[] for _ in range(cases)]
        if trials is not None:
            return WorthSample(pairs, trials, 1, margin)
        step = math.ceil(_PAIRS_IN_A_ROUND / cases)
        rounds = math.ceil(design_for(cases, margin=margin).trials / step)
        return WorthSample(pairs, step, max(_FEWEST_ROUNDS, rounds), margin)

    @property
    def trials(self) -> int:
        """Of each case, on each side."""
        return len(self.pairs[0])

    @property
    def rounds(self) -> int:
        return self.trials // self.trials_in_a_round

    @property
    def pairs_in_a_round(self) -> int:
        return len(self.pairs) * self.trials_in_a_round

    @property
    def look_error(self) -> float:
        return ALPHA if self.most_rounds == 1 else _LOOK_ERROR

    def next_round(self) -> dict[int, range]:
        """The numbers of its trials, for the case at each position."""
        numbers = range(self.trials + 1, self.trials + 1 + self.trials_in_a_round)
        return dict.fromkeys(range(len(self.pairs)), numbers)

    def add(self, found: Mapping[int, list[Pair]]) -> None:
        for case, block in found.items():
            self.pairs[case] += block
        weight = 1 / (self.trials * len(self.pairs))
        weighted = [[(weight, pair) for pair in own] for own in self.pairs]
        self.estimate = Estimate(*means(weighted, score_of), interval(weighted, self.look_error))

    def gains(self) -> list[list[float]]:
        return [[score_of(new) - score_of(old) for old, new in own] for own in self.pairs]

    @property
    def has_passed(self) -> bool:
        return any(trial.passed for own in self.pairs for pair in own for trial in pair)

    def outcome(self) -> Outcome:
        """`no_gain` needs a worth of the margin to be ruled out, in a set-up that works."""
        if self.estimate is None:
            return "in_doubt"
        low, high = self.estimate.interval
        if low > 0:
            return "helps"
        if high < 0 and self.obstacle != "rarely_loaded":
            return "harms"
        if self.obstacle:
            return self.obstacle
        if not self.has_passed:
            return "nothing_passed"
        return "no_gain" if high < self.margin and not self._mends_a_case() else "in_doubt"

    def _mends_a_case(self) -> bool:
        """Among many cases, one that needs the skill in every trial hardly moves the mean."""
        gains = self.gains()
        won = sum(min(own) >= _LARGE_MOVE for own in gains)
        return won > sum(max(own) <= -_LARGE_MOVE for own in gains)

    def extra_tokens(self) -> int | None:
        """What a trial takes with the skill, less what it takes without. None if not reported."""
        extra = [
            new.values["tokens"] - old.values["tokens"]
            for own in self.pairs
            for old, new in own
            if "tokens" in old.values and "tokens" in new.values
        ]
        return round(fmean(extra)) if extra else None
