"""What it takes to prove a true gain of 10 points, on cases with 3 to 6 criteria, by the real gate.

An edit mends criteria at random, until the pass rate has truly risen by 10 points. The share of
criteria that are met rises by less. The splits and the objective are those of `start`.
"""

import argparse
from collections.abc import Callable, Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import cache, partial

import numpy as np
from scipy.optimize import brentq

from benchmarks.figures import share, table
from benchmarks.noise import Noise, criteria_noise, prompt_noise
from skillratchet.cases import planner
from skillratchet.contracts.objective import Objective
from skillratchet.contracts.runs import CaseResult, Run, Trial
from skillratchet.gate.evidence import evidence_of_pairing
from skillratchet.gate.holdout import repeats_for, sealed_units
from skillratchet.gate.pairing import pair_runs
from skillratchet.gate.promotion import decide
from skillratchet.gate.thresholds import final_thresholds
from skillratchet.gate.versions import current_rules
from skillratchet.starting.proposal import FOR_CRITERIA

GAIN, SUITE, POWER = 0.10, 40, 0.8
WORLDS: dict[str, Callable[[], Noise]] = {
    "Assumed": lambda: Noise(2.5, 3),
    "Patterns at temperature 0": prompt_noise,
    "The same, as noisy as the .NET skills": criteria_noise,
}


def _suite(noise: Noise, mended: float, cases: int, luck: np.random.Generator):
    """Both sides' logits, and which of the six criteria each case has."""
    before = luck.normal(noise.mean, noise.spread, (cases, 1, 6))
    after = before + noise.spread * (luck.random(before.shape) < mended)
    return before, after, np.arange(6) < luck.integers(3, 7, (cases, 1, 1))


def _results(noise: Noise, logits, has, trials: int, luck: np.random.Generator):
    """For each case and trial: whether it passed, and its score."""
    met = noise.draw(np.repeat(logits, trials, axis=1), luck)
    return (met | ~has).all(2), (met & has).sum(2) / has.sum(2)


@cache
def mended_share(world: str, metric: int) -> float:
    """Of criteria, for a true gain in the pass rate (metric 0) or in the score (1)."""
    noise = WORLDS[world]()

    def shortfall(mended: float) -> float:
        *sides, has = _suite(noise, mended, 50_000, np.random.default_rng(0))
        old, new = (_results(noise, s, has, 1, np.random.default_rng(1))[metric] for s in sides)
        return float(new.mean() - old.mean()) - GAIN

    return brentq(shortfall, 0, 1, xtol=1e-3)


def passes(world: str, mended: float, cases: int, trials: int, scored: bool, seed: int) -> bool:
    noise, luck = WORLDS[world](), np.random.default_rng(seed)
    *sides, has = _suite(noise, mended, cases, luck)
    runs = []
    for side in sides:
        passed, score = (each.tolist() for each in _results(noise, side, has, trials, luck))
        results = (
            {n: Trial(passed[c][n], values={"score": round(score[c][n], 6)}) for n in range(trials)}
            for c in range(cases)
        )
        runs.append(Run("simulated", [CaseResult(str(c), own) for c, own in enumerate(results)]))
    objective = Objective.model_validate(FOR_CRITERIA if scored else {})
    evidence = evidence_of_pairing(pair_runs(*runs), "imported")
    return decide(final_thresholds(current_rules(), objective), evidence, (0, 0)).accepted


def _proven(draws: int, tests: int, *design) -> int:
    """How many draws pass this many tests in a row."""
    return sum(
        all(passes(*design, seed=tests * draw + test) for test in range(tests))
        for draw in range(draws)
    )


def _calls_for_power(draws: int, world: str, mended: float, tests: int, scored: bool) -> int:
    """With one trial of each case, to within a twentieth."""
    low, high = 10, 1000
    while high > 1.05 * low + 1:
        cases = round((low * high) ** 0.5)
        is_enough = _proven(draws, tests, world, mended, cases, 1, scored) >= POWER * draws
        low, high = (low, cases) if is_enough else (cases, high)
    return 2 * tests * high


def rows(draws: int, world: str) -> tuple[list[object], list[object]]:
    mended, sealed = mended_share(world, 0), sealed_units(SUITE)
    each = round(SUITE * planner.ratios_for(SUITE)["test"])
    single = sealed, repeats_for(sealed)
    designs = [
        (2, world, mended, each, 1, False),
        (1, world, mended, *single, False),
        (1, world, mended, *single, True),
        (1, world, mended_share(world, 1), *single, True),
        (1, world, 0, *single, True),
    ]
    chances = [share(_proven(draws, *design), draws) for design in designs]
    two, one, scored = (
        _calls_for_power(draws // 2, world, mended, *design)
        for design in ((2, False), (1, False), (1, True))
    )
    calls = [two, *(f"{each} ({two / each:.1f}x fewer)" for each in (one, scored))]
    return [world, *chances], [world, *calls]


def _available() -> Iterator[str]:
    for world, noise in WORLDS.items():
        try:
            noise()
            yield world
        except FileNotFoundError as error:
            print(f"Skipping {world}: {error.filename} is not there.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=1000, help="simulated edits for each figure")
    with ProcessPoolExecutor() as pool:
        chances, calls = zip(
            *pool.map(partial(rows, parser.parse_args().draws), _available()), strict=True
        )
    designs = ["Two holdouts", "One, on the pass rate", "One, on the criteria"]
    print(table(["Noise", *designs, "The same, for 10 points of criteria", "No gain"], chances))
    print(table(["Noise", *designs], calls))
