"""The size of a change on a check's own cases, and its interval."""

import math
from collections.abc import Callable, Sequence
from statistics import NormalDist, fmean

from skillratchet.checking.design import ALPHA, Design
from skillratchet.contracts.runs import Trial

Pair = tuple[Trial, Trial]
"""The parent's trial and the candidate's."""
Weighted = list[list[tuple[float, Pair]]]
"""Each case's pairs. The weights add up to 1, and to the same for each case."""


def score_of(trial: Trial) -> float:
    """The share of its criteria that it met. A grader's score on another scale is no share."""
    score = trial.values.get("score", 0.0)
    return score if 0 < score < 1 else float(bool(trial.passed))


def weighted(design: Design, by_case: Sequence[Sequence[Sequence[Pair]]], rounds: int) -> Weighted:
    """Only the rounds count. Later pairs were chosen for having moved, and would skew the mean."""
    total = sum(design.rounds[:rounds]) * design.cases
    return [
        [
            (trials / (total * len(block)), pair)
            for trials, block in zip(design.rounds[:rounds], blocks, strict=False)
            for pair in block
        ]
        for blocks in by_case
    ]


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
    z, z_of_look = (NormalDist().inv_cdf(1 - error / 2) for error in (ALPHA, spent))
    mean, variance = math.fsum(w * gain for own in gains for w, gain in own), 0.0
    for own in gains:
        # One pair cannot show a case's noise, so its distance from the other cases stands in.
        centre = fmean(gain for _, gain in own) if len(own) > 1 else mean
        squares = math.fsum((w * (gain - centre)) ** 2 for w, gain in own)
        variance += squares * len(own) / max(1, len(own) - 1)
    size = 1 / math.fsum(w * w for own in gains for w, _ in own)
    half, unseen = z_of_look * math.sqrt(variance), z * z / (size + z * z)
    low, high = (mean + way * math.hypot(half, unseen * (1 - way * mean)) for way in (-1, 1))
    return round(max(-1.0, low), 12), round(min(1.0, high), 12)
