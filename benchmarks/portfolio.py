"""What `portfolio` costs and how often it is right, beside `check --against none`.

Each simulated portfolio has twenty skills. Both commands get the same draws, through the functions
that they themselves use. The cases that a skill leaves alone are those of `small_suites`.
"""

import argparse
import sys
from collections import defaultdict
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from benchmarks.data import TERMINAL_BENCH, data_file
from benchmarks.small_suites import FALL, MOST_TRIALS, RISE, Noise, drawn, moving
from skillratchet.checking.portfolio.advice import advice_for
from skillratchet.checking.portfolio.allocation import (
    SETTLED,
    Contender,
    default_cap,
    settle_doubts,
)
from skillratchet.checking.portfolio.worth import MARGIN, WorthSample
from skillratchet.checking.rounds import designs_within, take_sample

KINDS = "valuable", "marginal", "useless", "harmful"
CALLS_PER_PAIR = 2


@dataclass(frozen=True)
class World:
    name: str
    skills: tuple[int, int, int, int]
    """How many are of each of the `KINDS`."""
    noise: str = "leaderboard"
    """Or `coins`, or `none`, in which every case always passes or always fails."""
    cases: int = 6
    valuable_move: tuple[float, float] | None = None
    """What a valuable skill does to every case, if it does not mend a few."""


GOOD, MIXED, STALE = (14, 3, 2, 1), (8, 4, 6, 2), (3, 3, 13, 1)
WORLDS = [
    World("Mostly valuable", GOOD),
    World("Mixed", MIXED),
    World("Mostly useless", STALE),
    World("Mixed, among coin flips", MIXED, "coins"),
    World("Mixed, with no noise", MIXED, "none"),
    World("Mostly useless, with no noise", STALE, "none"),
    World("Mixed, with 24 cases each", MIXED, cases=24),
    World(
        "Mixed, and the valuable take each case from 80% to 95%", MIXED, valuable_move=(0.8, 0.95)
    ),
]


def chances_of(kind: str, world: World, noise: Noise, random: np.random.Generator):
    """Each case's chance of passing, without the skill and with it.

    Of every six cases, a valuable skill mends two to five, and a harmful one breaks one to three.
    A marginal one mends one, wholly or by half.
    """
    moves = {
        "valuable": [RISE] * random.integers(2, 6),
        "marginal": [RISE if random.random() < 0.5 else (0.2, 0.6)],
        "useless": [],
        "harmful": [FALL] * random.integers(1, 4),
    }[kind]
    if kind == "valuable" and world.valuable_move:
        moves = [world.valuable_move] * 6
    others = noise.chances(random, world.cases)
    if world.noise == "coins":
        others = np.full(world.cases, 0.5)
    sides = moving(*moves * (world.cases // 6))(others, random)
    return [side.round() for side in sides] if world.noise == "none" else sides


def run_portfolio(runs, cases: int, margin: float, max_calls: int | None):
    """Each skill's sample, and the calls that they took."""
    calls = 0

    def contender(run) -> Contender:
        sample = WorthSample.of(cases, margin)

        def run_round() -> bool:
            nonlocal calls
            if calls + sample.pairs_in_a_round * CALLS_PER_PAIR > cap:
                return False
            calls += sample.pairs_in_a_round * CALLS_PER_PAIR
            sample.add(run(sample.next_round()))
            return True

        return Contender(sample, CALLS_PER_PAIR, run_round)

    contenders = list(map(contender, runs))
    cap = max_calls or default_cap(contenders)
    for each in contenders:
        each.run_round()
    settle_doubts(contenders)
    return [each.sample for each in contenders], calls


def measure(
    world: World,
    noise: Noise,
    draws: int,
    *,
    seed: int = 0,
    checks: int = 0,
    margin: float = MARGIN,
    max_calls: int | None = None,
) -> dict[str, float]:
    """The mean of each thing that is noted. `check` is slow, so it runs on the first `checks`."""
    random, noted = np.random.default_rng([seed, WORLDS.index(world)]), defaultdict(list)
    kinds = [kind for kind, number in zip(KINDS, world.skills, strict=True) for _ in range(number)]
    design = designs_within([(world.cases, CALLS_PER_PAIR)] * len(kinds), None, None)[0]
    for draw in range(draws):
        random.shuffle(kinds)
        chances = [chances_of(kind, world, noise, random) for kind in kinds]
        shape = MOST_TRIALS, world.cases
        runs = [drawn(*(random.random(shape) < side for side in sides)) for sides in chances]
        samples, calls = run_portfolio(runs, world.cases, margin, max_calls)
        noted["calls"].append(calls)
        if draw < checks:
            checked = [take_sample(design, run) for run in runs]
            noted["check's calls"].append(CALLS_PER_PAIR * sum(each.pairs for each in checked))
        for kind, (without, with_it), sample in zip(kinds, chances, samples, strict=True):
            outcome, (low, high) = sample.outcome(), sample.estimate.interval
            noted[f"{kind} dropped"].append(advice_for(outcome) == "drop")
            noted["unsettled"].append(outcome not in SETTLED)
            noted["covered"].append(low - 1e-9 <= np.mean(with_it - without) <= high + 1e-9)
            if kind == "useless":
                noted["useless said to help"].append(outcome == "helps")
                noted["useless said to harm"].append(outcome == "harms")
    found = {name: fmean(values) for name, values in noted.items()}
    if checks:
        found["share of check's"] = sum(noted["calls"][:checks]) / sum(noted["check's calls"])
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=200, help="Portfolios in each world.")
    parser.add_argument("--checks", type=int, default=50, help="How many `check` runs on too.")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--margin", type=float, default=MARGIN)
    parser.add_argument("--max-calls", type=int, help="In the place of the default cap.")
    options = vars(parser.parse_args())
    if not (path := data_file(TERMINAL_BENCH)).exists():
        sys.exit(f"{TERMINAL_BENCH} is not in the folder that SKILLRATCHET_TEST_DATA names.")
    noise, counts = Noise(path), ["calls", "check's calls"]
    shares = ["share of check's", *(f"{kind} dropped" for kind in KINDS), "unsettled"]
    shares += ["covered", "useless said to help", "useless said to harm"]
    print("| The skills |", " | ".join([*counts, *shares]), "|")
    for world in WORLDS:
        found = measure(world, noise, **options)
        cells = [f"{found[name]:,.0f}" if name in found else "" for name in counts]
        cells += [f"{found[name]:.1%}" if name in found else "" for name in shares]
        print(f"| {world.name} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
