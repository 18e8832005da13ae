"""Simulated agents. A skill is a set of edits, and each case's chance of passing follows from it.

Every case has a logit. An edit adds to the logits of some cases. Edit number k is the same for all
methods, but for its targets: up to three train cases that its method has seen fail.
"""

import csv
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cache
from itertools import combinations

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from benchmarks.data import TERMINAL_BENCH, data_file

UNSEEN = 4000
TARGETS, _MOST_FAILURES = 3, 6
Skill = tuple[int, ...]
"""The numbers of its edits."""


@dataclass(frozen=True)
class Setting:
    title: str
    cases: int = 200
    """In each of train, validation and test."""
    calls: int = 6000
    """With the final test's, which every method holds back."""
    proposal_calls: int = 5
    parts: int = 1
    """Separate edits in one proposal. Only the pool takes them apart."""
    helping: float = 0.15
    first_helping: float | None = None
    """The same, in the night's first proposal."""
    harming: float = 0.25
    reach: tuple[float, float] = (0.1, 0.3)
    """The share of all cases that a helpful or harmful edit touches."""
    memorizing: float | None = None
    """Any edit mends its targets this often, so they tell nothing of its worth."""
    causes: int = 0
    """A helpful edit mends one of this many causes, and a second mend adds nothing."""
    bloat: float = 0
    """Logits that every edit costs on every case."""
    quarrel: float = 0
    """The chance that two edits do harm when they are together."""
    places: int = 33
    """Each edit rewrites one of this many lines, so two at one line cannot be merged."""
    fitted: bool = False
    drift: float = 0
    """The amplitude of a swing in every logit, over a period of 1,500 to 3,000 calls."""
    family: int = 1


_REAL = Setting(
    "Shaped after real runs",
    cases=80,
    calls=2000,
    proposal_calls=65,
    parts=5,
    helping=0.28,
    first_helping=0.75,
    harming=0.3,
    reach=(0.02, 0.08),
    memorizing=0.15,
    places=100,
)
SETTINGS = {
    "design": Setting("200 cases, 6,000 calls"),
    "blind": Setting("Named repairs tell nothing", memorizing=0.6),
    "causes": Setting(
        "Edits mend the same causes", helping=0.3, memorizing=0.6, causes=10, bloat=0.03
    ),
    "quarrel": Setting("Edits interfere", quarrel=0.1, places=10),
    "slight": Setting("Slight gains", helping=0.3, reach=(0.02, 0.1), memorizing=0.6),
    "fitted": Setting("Fitted to real results", fitted=True),
    "drift": Setting("Provider drift", drift=1),
    "families": Setting("Families of four", family=4),
    "null": Setting("No edit helps", helping=0),
    "large": Setting("500 cases, 6,000 calls", cases=500),
    "60": Setting("60 cases, 1,500 calls", cases=60, calls=1500),
    "20": Setting("20 cases, 600 calls", cases=20, calls=600),
    "real": _REAL,
    "real-big": replace(_REAL, title="The same, 200 cases, 6,000 calls", cases=200, calls=6000),
}


@cache
def fitted_logits() -> tuple[float, float]:
    """The mean and spread of normal logits that best explain each system's passes on each task."""
    passes, trials = Counter(), Counter()
    with data_file(TERMINAL_BENCH).open(newline="") as stream:
        for row in csv.DictReader(stream):
            trials[row["system"], row["case_id"]] += 1
            passes[row["system"], row["case_id"]] += row["passed"] == "1"
    seen = Counter((passes[cell], number) for cell, number in trials.items())
    points = np.linspace(-6, 6, 601)
    weights = np.exp(-(points**2) / 2) / np.exp(-(points**2) / 2).sum()

    def misfit(guess):
        p = expit(guess[0] + guess[1] * points)
        return -sum(n * np.log(weights @ (p**k * (1 - p) ** (m - k))) for (k, m), n in seen.items())

    return tuple(map(float, minimize(misfit, [0, 3], method="Nelder-Mead").x))


@dataclass(frozen=True)
class Edit:
    targets: tuple[int, ...]
    place: int
    shift: np.ndarray
    """What it adds to each case's logit."""
    cause: int | None
    rivals: frozenset[int]
    """The earlier edits that it does harm with."""


class World:
    """One night of one method."""

    def __init__(self, setting: Setting, seed: int) -> None:
        self.setting, self.seed, size = setting, seed, setting.cases
        self.train, self.validation, self.test = (range(n * size, (n + 1) * size) for n in range(3))
        self._units = (3 * size + UNSEEN) // setting.family
        source = np.random.default_rng([seed, 0])
        mean, spread = fitted_logits() if setting.fitted else (0, 3)
        self._start = np.repeat(source.normal(mean, spread, self._units), setting.family)
        self._period, self._phase = source.uniform(1500, 3000), source.uniform(0, 2 * np.pi)
        weights = 1 / np.arange(1, (setting.causes or 1) + 1)
        self._causes = source.choice(len(weights), len(self._start), p=weights / weights.sum())
        self._luck = np.random.default_rng([seed, 1])
        self._failed: dict[Skill, list[int]] = {}
        self.edits: list[Edit] = []
        self.calls = 0

    def failures(self, skill: Skill) -> list[int]:
        """A thrifty diagnosis. Train cases are run until one more has failed, and three in all."""
        failed = self._failed.setdefault(skill, [])
        wanted = max(TARGETS, len(failed) + (len(failed) < _MOST_FAILURES))
        for case in self._luck.permutation(len(self.train)).tolist():
            if len(failed) < wanted and case not in failed and not self.passes(skill, case):
                failed.append(case)
        return failed

    def propose(self, failed: Sequence[int]) -> Skill:
        """One proposal's edits, aimed at these train cases. The caller pays for it."""
        first = len(self.edits)
        for number in range(first, first + self.setting.parts):
            self.edits.append(self._edit(number, failed))
        return tuple(range(first, len(self.edits)))

    def _edit(self, number: int, failed: Sequence[int]) -> Edit:
        setting, source = self.setting, np.random.default_rng([self.seed, 3, number])
        kind, share, rote = source.random(), source.uniform(*setting.reach), source.random()
        touched = np.repeat(source.random(self._units) < share, setting.family)
        place, quarrels = int(source.integers(setting.places)), source.random(number)
        targets = source.permutation(np.array(failed, int))[:TARGETS]
        is_first = setting.first_helping is not None and number < setting.parts
        helps = kind < (setting.first_helping if is_first else setting.helping)
        shift = np.full(len(touched), -setting.bloat, float)
        if kind < 0.35 if setting.memorizing is None else rote < setting.memorizing:
            shift[targets[:2]] += 5
        if helps and not setting.causes:
            shift[touched] += 3
        elif not helps and kind >= 1 - setting.harming:
            shift[touched] -= 3
        mends = helps and setting.causes and len(targets)
        return Edit(
            targets=tuple(targets.tolist()),
            place=place,
            shift=shift,
            cause=int(self._causes[targets[0]]) if mends else None,
            rivals=frozenset(np.flatnonzero(quarrels < setting.quarrel).tolist()),
        )

    def logits(self, skill: Skill, cases):
        """Of one case, or of an array of them."""
        edits = [self.edits[number] for number in skill]
        total = self._start[cases] + sum(edit.shift[cases] for edit in edits)
        for cause in {edit.cause for edit in edits} - {None}:
            total = total + 3 * (self._causes[cases] == cause)
        for one, other in combinations(sorted(skill) if self.setting.quarrel else (), 2):
            if one in self.edits[other].rivals:
                total = total - 3 * ((cases + 7 * one + 3 * other) % 20 == 0)
        return total

    def passes(self, skill: Skill, case: int) -> bool:
        self.calls += 1
        swing = self.setting.drift * np.sin(2 * np.pi * self.calls / self._period + self._phase)
        return bool(self._luck.random() < expit(self.logits(skill, case) + swing))

    def gain(self, skill: Skill) -> float:
        """Its pass rate on unseen cases less the baseline's, in points, with no drift."""
        unseen = np.arange(len(self._start))[-UNSEEN:]
        return 100 * float((expit(self.logits(skill, unseen)) - expit(self._start[unseen])).mean())

    def useless(self, skill: Skill) -> int:
        """How many of its edits could each be left out at no loss."""
        whole = self.gain(skill)
        without = (tuple(other for other in skill if other != number) for number in skill)
        return sum(self.gain(rest) >= whole - 1e-9 for rest in without)
