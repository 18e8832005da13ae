"""How simulated results vary, by assumption or as fitted to public results of real agents."""

import csv
from collections import Counter, defaultdict
from collections.abc import Iterable
from functools import cache
from statistics import median, stdev
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq, minimize
from scipy.special import expit

from benchmarks.data import AGENT_PROMPTS, DOTNET_SKILLS, TERMINAL_BENCH, data_file

_REPEATS_IN_A_DOTNET_SCORE = 5


class Noise(NamedTuple):
    """Each criterion's log-odds of being met, or logit, is normal."""

    mean: float
    spread: float
    mood: float = 0
    """The spread of a shift that one call adds to all of its criteria."""

    def draw(self, logits: np.ndarray, luck: np.random.Generator) -> np.ndarray:
        """Whether each is met. The last axis has one call's criteria."""
        shift = self.mood * luck.standard_normal((*logits.shape[:-1], 1)) if self.mood else 0
        return luck.random(logits.shape) < expit(logits + shift)

    def chance(self, logits: np.ndarray) -> np.ndarray:
        """That each is met. With a mood, this is right to within about a point."""
        return expit(logits / np.sqrt(1 + np.pi * self.mood**2 / 8))


def usual_noise() -> Noise:
    return Noise(0, 3)


def _rows(name: str) -> list[dict[str, str]]:
    with data_file(name).open(newline="") as stream:
        return list(csv.DictReader(stream))


def _fitted(results: Iterable[tuple[object, bool]]) -> Noise:
    """The normal logits that best explain how often each cell's repeats passed."""
    passes, trials = Counter(), Counter()
    for cell, passed in results:
        trials[cell] += 1
        passes[cell] += passed
    seen = Counter((passes[cell], number) for cell, number in trials.items())
    points = np.linspace(-6, 6, 601)
    weights = np.exp(-(points**2) / 2) / np.exp(-(points**2) / 2).sum()

    def misfit(guess):
        p = expit(guess[0] + guess[1] * points)
        return -sum(n * np.log(weights @ (p**k * (1 - p) ** (m - k))) for (k, m), n in seen.items())

    return Noise(*map(float, minimize(misfit, [0, 3], method="Nelder-Mead").x))


@cache
def terminal_bench_noise() -> Noise:
    return _fitted(((r["system"], r["case_id"]), r["passed"] == "1") for r in _rows(TERMINAL_BENCH))


@cache
def prompt_noise() -> Noise:
    """Of criteria that a pattern checks, at temperature 0."""
    cell = "suite", "run", "variant", "case_id", "criterion"
    return _fitted((tuple(map(r.get, cell)), r["passed"] == "1") for r in _rows(AGENT_PROMPTS))


@cache
def criteria_noise() -> Noise:
    """Those criteria, with a mood that makes a case's score vary as much as the .NET skills' do."""
    cells = defaultdict(list)
    for row in _rows(DOTNET_SKILLS):
        cells[row["skill"], row["variant"], row["case_id"], row["case_version"]].append(
            row["score"]
        )
    spreads = (stdev(map(float, scores)) for scores in cells.values() if len(scores) >= 5)
    wanted = median(spreads) * _REPEATS_IN_A_DOTNET_SCORE**0.5

    def excess(mood: float) -> float:
        luck, noise = np.random.default_rng(0), prompt_noise()._replace(mood=mood)
        logits = np.repeat(luck.normal(*noise[:2], (1000, 1, 4)), 50, axis=1)
        return float(np.median(noise.draw(logits, luck).mean(2).std(1, ddof=1))) - wanted

    return prompt_noise()._replace(mood=brentq(excess, 0, 20, xtol=0.01))
