"""Simulated agents. A skill is a set of edits, and each case's chance of passing follows from it.

Every criterion of a case has a logit, and an edit adds to some. Edit number k is the same for all
methods, but for its targets: up to three train cases that its method has seen fail.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import combinations
from statistics import fmean

import numpy as np

from benchmarks.noise import Noise, criteria_noise, terminal_bench_noise, usual_noise

UNSEEN = 4000
TARGETS, _MOST_FAILURES = 3, 6
Skill = tuple[int, ...]
"""The numbers of its edits."""


@dataclass(frozen=True)
class Setting:
    title: str
    cases: int = 200
    """In all. Each method divides them its own way."""
    calls: int = 6000
    """With the final test's, which only the product takes."""
    proposal_calls: int = 5
    parts: int = 1
    """Separate edits in one proposal. GEPA takes them together."""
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
    noise: Callable[[], Noise] = usual_noise
    criteria: tuple[int, int] = (1, 1)
    """The fewest and the most that a case has. Its score is the share that it meets."""
    drift: float = 0
    """The amplitude of a swing in every logit, over a period of 1,500 to 3,000 calls."""
    family: int = 1
    holdout: str = "single"


_REAL = Setting(
    "Shaped after real runs",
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
    "fitted": Setting("Fitted to real results", noise=terminal_bench_noise),
    "drift": Setting("Provider drift", drift=1),
    "families": Setting("Families of four", family=4),
    "criteria": Setting(
        "Several criteria, with real noise", calls=2000, noise=criteria_noise, criteria=(3, 6)
    ),
    "40": Setting("40 cases, 1,000 calls", cases=40, calls=1000),
    "20": Setting("20 cases, 600 calls", cases=20, calls=600),
    "real": _REAL,
    "real-40": replace(_REAL, title="The same, 40 cases, 1,000 calls", cases=40, calls=1000),
    "null": Setting("No edit helps", calls=1000, helping=0),
    "null-40": Setting("No edit helps, 40 cases", cases=40, calls=600, helping=0),
    "train-8": Setting("8 train cases, two holdouts", cases=40, calls=400, holdout="double"),
    "train-200": Setting("200 train cases", cases=334, calls=1000),
}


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
        self.setting, self.seed, self.cases = setting, seed, range(setting.cases)
        self._shape = (setting.cases + UNSEEN) // setting.family, setting.criteria[1]
        source, self._noise = np.random.default_rng([seed, 0]), setting.noise()
        self._start = self._by_case(source.normal(*self._noise[:2], self._shape))
        self._period, self._phase = source.uniform(1500, 3000), source.uniform(0, 2 * np.pi)
        weights = 1 / np.arange(1, (setting.causes or 1) + 1)
        self._causes = source.choice(len(weights), self._start.shape, p=weights / weights.sum())
        self.criteria = source.integers(*setting.criteria, len(self._start), endpoint=True)
        self._luck = np.random.default_rng([seed, 1])
        self._failed: dict[Skill, dict[int, float]] = {}
        self.edits: list[Edit] = []
        self.calls = 0

    def _by_case(self, by_family: np.ndarray) -> np.ndarray:
        return np.repeat(by_family, self.setting.family, axis=0)

    def failures(self, skill: Skill, train: Sequence[int]) -> dict[int, float]:
        """A thrifty diagnosis. Train cases are run until one more has failed, and three in all."""
        failed = self._failed.setdefault(skill, {})
        wanted = max(TARGETS, len(failed) + (len(failed) < _MOST_FAILURES))
        for case in self._luck.permutation(train).tolist():
            if (
                len(failed) < wanted
                and case not in failed
                and not all(met := self.run(skill, case))
            ):
                failed[case] = fmean(met)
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
        touched = self._by_case(source.random(self._shape) < share)
        place, quarrels = int(source.integers(setting.places)), source.random(number)
        targets = source.permutation(np.array(failed, int))[:TARGETS]
        is_first = setting.first_helping is not None and number < setting.parts
        helps = kind < (setting.first_helping if is_first else setting.helping)
        shift = np.full(touched.shape, -setting.bloat, float)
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
            cause=int(self._causes[targets[0], 0]) if mends else None,
            rivals=frozenset(np.flatnonzero(quarrels < setting.quarrel).tolist()),
        )

    def logits(self, skill: Skill, cases) -> np.ndarray:
        """Of one case's criteria, or a row for each of an array of cases."""
        edits = [self.edits[number] for number in skill]
        total = self._start[cases] + sum(edit.shift[cases] for edit in edits)
        for cause in {edit.cause for edit in edits} - {None}:
            total = total + 3 * (self._causes[cases] == cause)
        for one, other in combinations(sorted(skill) if self.setting.quarrel else (), 2):
            if one in self.edits[other].rivals:
                total = total - 3 * np.expand_dims((cases + 7 * one + 3 * other) % 20 == 0, -1)
        return total

    def run(self, skill: Skill, case: int) -> list[bool]:
        """One call. It gives whether each criterion is met."""
        self.calls += 1
        swing = self.setting.drift * np.sin(2 * np.pi * self.calls / self._period + self._phase)
        logits = self.logits(skill, case)[: self.criteria[case]] + swing
        return self._noise.draw(logits, self._luck).tolist()

    def gain(self, skill: Skill) -> float:
        """Its score on unseen cases less the baseline's, in points, with no drift."""
        unseen = np.arange(len(self._start))[-UNSEEN:]
        counts, chance = self.criteria[unseen, None], self._noise.chance
        weights = (np.arange(self._shape[1]) < counts) / counts
        gains = chance(self.logits(skill, unseen)) - chance(self._start[unseen])
        return 100 * float((weights * gains).sum(1).mean())

    def useless(self, skill: Skill) -> int:
        """How many of its edits could each be left out at no loss."""
        whole = self.gain(skill)
        without = (tuple(other for other in skill if other != number) for number in skill)
        return sum(self.gain(rest) >= whole - 1e-9 for rest in without)
