"""How often `check` is right about a small suite, beside the rule "the score fell".

Each case's chance of passing is drawn from the Terminal-Bench leaderboard (Laude Institute). The
trials are simulated, and go through the same functions as a real check's.
"""

import argparse
import csv
import statistics
import sys
from collections import Counter, defaultdict
from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from benchmarks.data import TERMINAL_BENCH, data_file
from skillratchet.checking.claims import claim_of
from skillratchet.checking.rounds import designs_within, take_sample
from skillratchet.contracts.cases import CaseEntry
from skillratchet.contracts.runs import Trial

MOST_TRIALS = 200
TRIALS = Trial(False), Trial(True)


class Noise:
    """Five trials understate how often a task flips, so each task's chance is drawn from its
    posterior, under the beta prior that gives the leaderboard's pass rate and flip rate."""

    def __init__(self, source: Path) -> None:
        results = defaultdict(list)
        with source.open(newline="") as stream:
            for row in csv.DictReader(stream):
                results[row["system"], row["case_id"]].append(row["passed"] == "1")
        self.passes = np.array([sum(each) for each in results.values()])
        self.fails = np.array([len(each) for each in results.values()]) - self.passes
        runs = self.passes + self.fails
        rate = np.mean(self.passes / runs)
        self.flip_rate = np.mean(2 * self.passes * self.fails / (runs * (runs - 1)))
        weight = self.flip_rate / (2 * rate * (1 - rate) - self.flip_rate)
        self.prior = rate * weight, (1 - rate) * weight

    def chances(self, random: np.random.Generator, cases: int) -> np.ndarray:
        tasks = random.integers(len(self.passes), size=cases)
        return random.beta(self.passes[tasks] + self.prior[0], self.fails[tasks] + self.prior[1])


Edit = Callable[[np.ndarray, np.random.Generator], tuple[np.ndarray, np.ndarray]]


def moving(*moves: tuple[float, float]) -> Edit:
    """An edit that takes the first cases from one chance to another, and leaves the rest."""

    def edit(chances, random):
        sides = chances.copy(), chances.copy()
        for case, move in enumerate(moves):
            sides[0][case], sides[1][case] = move
        return sides

    return edit


def helping_or_hurting(chances, random):
    """Each case is as likely to be mended as broken, so cases like these gain nothing."""
    way = random.choice([-0.4, 0, 0.4], size=len(chances), p=[0.25, 0.5, 0.25])
    return np.where(way, 0.5 - way, chances), np.where(way, 0.5 + way, chances)


@dataclass(frozen=True)
class World:
    name: str
    edit: Edit
    cases: int = 6
    max_calls: int | None = 120
    calls_per_pair: int = 2
    wider_truth: float | None = None
    """The gain on cases like these, where it is not the gain on these."""
    skills: int = 1
    """In the whole pull request. The others are not changed."""
    others: Edit | None = None
    """Their cases, where those are not the leaderboard's."""
    margin: float | None = None


FALL, RISE = (0.9, 0.1), (0.1, 0.9)
COINS, SLIP = moving(*[(0.5, 0.5)] * 6), moving(*[(0.9, 0.7)] * 6)
TEN_SKILLS = World("Changes nothing in 10 skills", moving(), 6, None, skills=10)
NO_CHANGE = World("Changes nothing", moving())
TWO_BREAK = World("Takes two cases from 90% to 10%", moving(FALL, FALL))
WORLDS = [
    NO_CHANGE,
    TWO_BREAK,
    World("Changes nothing, and every case is a coin flip", COINS),
    World("Breaks two, and half the calls go to a judge", moving(FALL, FALL), calls_per_pair=4),
    World("Breaks two, and the others are coin flips", moving(FALL, FALL, *[(0.5, 0.5)] * 4)),
    World("Breaks one", moving(FALL)),
    World("Mends three and breaks one", moving(FALL, RISE, RISE, RISE)),
    World("Mends one and breaks one", moving(FALL, RISE)),
    World("Takes every case from 90% to 70%", SLIP),
    World("Changes nothing, on 40 cases", moving(), 40, None),
    World("Mends 12 of 40", moving(*[RISE] * 12), 40, None),
    World("Mends or breaks half of 40, at random", helping_or_hurting, 40, None, wider_truth=0),
    World("Breaks two, and the others pass 90%", moving(FALL, FALL, *[(0.9, 0.9)] * 4)),
    World("Takes one case from 100% to 50%", moving((1, 0.5))),
    World("Breaks one of 12 and mends four", moving(FALL, *[RISE] * 4), 12, None),
    World("Breaks one of 40", moving(FALL), 40, None),
    World("Takes one of 40 from always to never", moving((1, 0)), 40, None),
    World("Changes nothing, with no cap", moving(), 6, None),
    World("Changes nothing in 3 skills", moving(), 6, None, skills=3),
    TEN_SKILLS,
    World("Changes nothing in 10 skills of coin flips", COINS, 6, None, skills=10, others=COINS),
    World("Changes nothing in 40 skills", moving(), 6, None, skills=40),
    World("Breaks one, with no cap", moving(FALL), 6, None),
    World("Breaks one, in one skill of 10", moving(FALL), 6, None, skills=10),
    World("Breaks two, in one skill of 10", moving(FALL, FALL), 6, None, skills=10),
    World("Takes every case from 90% to 70%, in one skill of 10", SLIP, 6, None, skills=10),
    World("Takes one of 20 from always to never", moving((1, 0)), 20, None),
    World(
        "Takes one of 20 from always to never, in one skill of 10",
        moving((1, 0)),
        20,
        None,
        skills=10,
    ),
    World(
        "Takes one of 40 from always to never, among coin flips",
        moving((1, 0), *[(0.5, 0.5)] * 39),
        40,
        None,
    ),
    World("Changes nothing, on 20 cases, with a margin of 10", moving(), 20, None, margin=0.1),
    World(
        "Takes 20 cases from 90% to 80%, with a margin of 10",
        moving(*[(0.9, 0.8)] * 20),
        20,
        None,
        margin=0.1,
    ),
    World(
        "Takes 20 cases from 100% to 90%, with a margin of 10",
        moving(*[(1, 0.9)] * 20),
        20,
        None,
        margin=0.1,
    ),
]


def drawn(parent: np.ndarray, candidate: np.ndarray):
    """Gives the trials that are asked for, from each side's verdicts by trial and case."""

    def run(wanted):
        return {
            case: [
                (TRIALS[int(parent[n - 1, case])], TRIALS[int(candidate[n - 1, case])])
                for n in numbers
            ]
            for case, numbers in wanted.items()
        }

    return run


def one_check(world: World, noise: Noise, random: np.random.Generator) -> dict[str, float]:
    chances = world.edit(noise.chances(random, world.cases), random)
    parent, candidate = (random.random((MOST_TRIALS, world.cases)) < side for side in chances)
    suites = [(world.cases, world.calls_per_pair)] * world.skills
    design = designs_within(suites, None, world.max_calls, world.margin)[0]
    sample = take_sample(design, drawn(parent, candidate))
    claim = claim_of(sample, [CaseEntry(str(case)) for case in range(world.cases)])
    truth, (low, high) = np.mean(chances[1] - chances[0]), claim.interval
    is_wide = claim.scope == "cases_like_these"
    if is_wide and world.wider_truth is not None:
        truth = world.wider_truth
    moves = [sample.movement(case) for case in range(world.cases)]
    falls = {runs: int(parent[:runs].sum() - candidate[:runs].sum()) for runs in (1, 3)}
    harmed = [case for case in range(world.cases) if sample.is_clear(case, -1)]
    return {
        claim.verdict: 1,
        "red": claim.verdict == "worse" or bool(harmed),
        "nothing passed": claim.pass_rates == (0, 0),
        "wide": is_wide,
        "harm shown": any(chances[1][case] < chances[0][case] for case in harmed),
        "false harm": any(chances[1][case] >= chances[0][case] for case in harmed),
        "named up": 1 in moves,
        "named down": -1 in moves,
        "covered": low - 1e-9 <= truth <= high + 1e-9,
        "calls": sample.pairs * world.calls_per_pair,
        **{f"fell in {runs}": fall > 0 for runs, fall in falls.items()},
        **{f"rose in {runs}": fall < 0 for runs, fall in falls.items()},
    }


def pull_request(world: World, noise: Noise, random: np.random.Generator) -> dict[str, float]:
    """What `one_check` notes of the first skill, but with the failures and calls of them all."""
    other = replace(world, edit=world.others or moving())
    first = one_check(world, noise, random)
    checks = [first, *(one_check(other, noise, random) for _ in range(world.skills - 1))]
    anywhere = ("red", "nothing passed", "worse", "better")
    found = {name: any(check.get(name) for check in checks) for name in anywhere}
    return first | found | {"calls": sum(check["calls"] for check in checks)}


def measure(world: World, noise: Noise, draws: int, seed: int = 0) -> Counter:
    """The mean of each thing that `pull_request` notes, and the most calls that any check made."""
    random = np.random.default_rng([seed, WORLDS.index(world)])
    checks = [pull_request(world, noise, random) for _ in range(draws)]
    names = {name for check in checks for name in check}
    means = {name: statistics.fmean(check.get(name, 0) for check in checks) for name in names}
    return Counter({**means, "most calls": max(check["calls"] for check in checks)})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=4000, help="A quarter for several skills.")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--only", default="", help="Run the rows whose name holds this.")
    options = parser.parse_args()
    if not (path := data_file(TERMINAL_BENCH)).exists():
        sys.exit(f"{TERMINAL_BENCH} is not in the folder that SKILLRATCHET_TEST_DATA names.")
    noise = Noise(path)
    print(f"Verdicts that flip between two runs: {noise.flip_rate:.1%}\n")
    shares = [
        "red",
        "worse",
        "better",
        "no_worse",
        "nothing passed",
        "wide",
        "harm shown",
        "false harm",
        "named up",
        "named down",
    ]
    shares += ["covered", *(f"{way} in {runs}" for runs in (1, 3) for way in ("fell", "rose"))]
    print("| The edit |", " | ".join([*shares, "mean calls", "most calls"]), "|")
    for world in (each for each in WORLDS if options.only in each.name):
        draws = options.draws if world.skills == 1 else options.draws // 4
        found = measure(world, noise, draws, options.seed)
        cells = [f"{found[name]:.1%}" for name in shares]
        cells += [f"{found[name]:.0f}" for name in ("calls", "most calls")]
        print(f"| {world.name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
