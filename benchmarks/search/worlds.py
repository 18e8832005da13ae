"""Simulated agents. A skill is a list of edits, and each case's chance of passing follows from it.

Every case has a logit. An edit adds to the logits of some cases. Edit number k is the same for all
methods, but for its three target train cases, which are drawn by how often its parent fails them.
"""

import csv
from collections import Counter
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit

from benchmarks.data import TERMINAL_BENCH, data_file

PROPOSAL_CALLS = 5
UNSEEN = 4000
Edit = tuple[int, tuple[int, ...]]
"""Its number, and its targets."""
Skill = tuple[Edit, ...]


@dataclass(frozen=True)
class Setting:
    title: str
    cases: int = 200
    """In each of train, validation and test."""
    calls: int = 6000
    """With the final test's, which every method holds back."""
    helping: float = 0.15
    fitted: bool = False
    drift: float = 0
    """The amplitude of a swing in every logit, over a period of 1,500 to 3,000 calls."""
    family: int = 1


SETTINGS = {
    "design": Setting("200 cases"),
    "small": Setting("60 cases", cases=60),
    "large": Setting("500 cases", cases=500),
    "null": Setting("No edit helps", helping=0),
    "fitted": Setting("Fitted to real results", fitted=True),
    "drift": Setting("Provider drift", drift=1),
    "families": Setting("Families of four", family=4),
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


class World:
    def __init__(self, setting: Setting, seed: int) -> None:
        self.setting, self.seed, size = setting, seed, setting.cases
        self.train, self.validation, self.test = (range(n * size, (n + 1) * size) for n in range(3))
        self._units = (3 * size + UNSEEN) // setting.family
        source = np.random.default_rng([seed, 0])
        mean, spread = fitted_logits() if setting.fitted else (0, 3)
        self._start = np.repeat(source.normal(mean, spread, self._units), setting.family)
        self._period, self._phase = source.uniform(1500, 3000), source.uniform(0, 2 * np.pi)
        self._luck = np.random.default_rng([seed, 1])
        self.logits = lru_cache(maxsize=64)(self._logits)
        self.calls = 0

    def propose(self, parent: Skill, number: int) -> Edit:
        """The same random numbers serve every method, so like parents get like targets."""
        failing = expit(-self.logits(parent)[self.train])
        race = np.random.default_rng([self.seed, 2, number]).exponential(size=len(failing))
        return number, tuple(map(int, np.argsort(race / np.maximum(failing, 1e-300))[:3]))

    def _logits(self, skill: Skill) -> np.ndarray:
        if not skill:
            return self._start
        (number, targets), logits = skill[-1], self.logits(skill[:-1]).copy()
        source = np.random.default_rng([self.seed, 3, number])
        kind, share = source.random(), source.uniform(0.1, 0.3)
        touched = np.repeat(source.random(self._units) < share, self.setting.family)
        if kind < 0.35:
            logits[list(targets[:2])] += 5
        if kind < self.setting.helping:
            logits[touched] += 3
        elif kind >= 0.75:
            logits[touched] -= 3
        return logits

    def passes(self, skill: Skill, case: int) -> bool:
        self.calls += 1
        swing = self.setting.drift * np.sin(2 * np.pi * self.calls / self._period + self._phase)
        return bool(self._luck.random() < expit(self.logits(skill)[case] + swing))

    def truth(self, skill: Skill) -> float:
        """The pass rate on unseen cases, in points, with no drift."""
        return 100 * float(expit(self.logits(skill)[-UNSEEN:]).mean())


@dataclass
class Outcome:
    """One night."""

    curve: list[tuple[int, float]]
    """Calls spent, and the best version's true gain from then on."""
    promotions: int = 0
    false_promotions: int = 0
    """New bests that are truly no better than the best before."""
    duds: int = 0
    """Edits proposed that are truly no better than their parents."""
    candidates: int = 0
    calls: int = 0
    shipped: bool = False
    """Whether the method hands over a changed skill as an improvement."""

    def promote(self, world: World, skill: Skill, calls: int) -> None:
        self.promotions += 1
        self.curve.append((calls, world.truth(skill) - world.truth(())))
        self.false_promotions += self.curve[-1][1] <= self.curve[-2][1]

    def tried(self, world: World, skill: Skill) -> None:
        self.candidates += 1
        self.duds += world.truth(skill) <= world.truth(skill[:-1])
