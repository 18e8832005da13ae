"""Runs every method on every world, and prints the tables."""

import argparse
import gc
import json
import sys
from dataclasses import asdict
from multiprocessing import Pool
from pathlib import Path

from benchmarks.data import TERMINAL_BENCH, data_file
from benchmarks.search import futility, ours, peers, tables
from benchmarks.search.outcomes import Outcome
from benchmarks.search.plot import plot
from benchmarks.search.worlds import SETTINGS, World

REPORTED = 1000
"""The first seed to report on. Tune on those below it."""

NIGHTS = dict.fromkeys(SETTINGS, 12) | {
    "design": 48,
    "blind": 24,
    "null": 120,
    "60": 60,
    "20": 100,
    "real": 120,
}
SLOW_NIGHTS, QUICK_NIGHTS, VALIDATIONS = 12, 3, 2000
"""`one_at_a_time` and its variants have only SLOW_NIGHTS, to keep within an hour."""
METHODS = {
    tables.POOL: ours.pool,
    tables.SINGLY: ours.one_at_a_time,
    tables.SKILLOPT: peers.skillopt,
    tables.GEPA: peers.gepa_default,
    tables.GREEDY: peers.gepa_greedy,
    tables.SCORE_ROSE: peers.score_rose,
    "Cases in plain random order": ours.unordered,
    "A screen that any net repair passes": ours.lenient_screen,
    "`alpha` 0.025": ours.stricter,
    "No screen and no early stop": peers.full_mcnemar,
    "`pool_parent`": ours.reused_parent,
}
Key = tuple[str, str, int]


def night(key: Key) -> tuple[Key, Outcome]:
    world, method, seed = key
    return key, METHODS[method](World(SETTINGS[world], seed))


def planned(worlds: list[str], methods: list[str], first: int, most: int) -> list[Key]:
    def nights(world: str, method: str) -> int:
        if method in tables.COMPARED:
            return SLOW_NIGHTS if method == tables.SINGLY else NIGHTS[world]
        return SLOW_NIGHTS * (world == "design" or (world, method) == ("drift", "`pool_parent`"))

    return [
        (world, method, first + number)
        for world in worlds
        for method in methods
        for number in range(min(most, nights(world, method)))
    ]


def outcomes(pool, keys: list[Key], keep: Path | None) -> tables.Nights:
    lines = keep.read_text().splitlines() if keep and keep.exists() else []
    done = {tuple(key): Outcome(**found) for key, found in map(json.loads, lines)}
    for key, found in pool.imap_unordered(night, [key for key in keys if key not in done]):
        done[key] = found
        print(f"\r{len(done):,} of {len(keys):,} nights", end="", file=sys.stderr)
        if keep:
            with keep.open("a") as stream:
                print(json.dumps([key, asdict(found)]), file=stream)
    nights: tables.Nights = {}
    for key in keys:
        nights.setdefault(key[:2], []).append(done[key])
    return nights


def power_lost(pool, seeds: range):
    for runs in (0, 1, 3):
        found = pool.starmap(futility.validation, [(seed, runs) for seed in seeds])
        passed, lost = sum(passes for passes, _ in found), sum(map(all, found))
        yield [runs, f"{passed / len(seeds):.1%}", tables.share(lost, len(seeds))]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.search", description=__doc__)
    parser.add_argument("--worlds", nargs="*", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--nights", type=int, default=10**6, help="at most this many for each")
    parser.add_argument("--quick", action="store_true", help="a few nights, in about five minutes")
    parser.add_argument("--tuning", action="store_true", help="use the seeds kept for tuning")
    parser.add_argument("--keep", type=Path, help="a file of finished nights, to resume from")
    parser.add_argument("--plot", type=Path, help="where to write the plot")
    flags = parser.parse_args()
    if "fitted" in flags.worlds and not data_file(TERMINAL_BENCH).is_file():
        print(
            f"Skipping the fitted world: {data_file(TERMINAL_BENCH)} is not there.", file=sys.stderr
        )
        flags.worlds.remove("fitted")
    first = 0 if flags.tuning else REPORTED
    most = min(flags.nights, QUICK_NIGHTS) if flags.quick else flags.nights
    methods = list(tables.COMPARED if flags.quick else METHODS)
    # The command line collects garbage as seldom.
    with Pool(initializer=gc.set_threshold, initargs=(1_000_000,)) as pool:
        seeds = range(first, first + min(20 * most, REPORTED if flags.tuning else VALIDATIONS))
        print(
            tables.table(["Earlier runs of the parent", "Power", "Lost"], power_lost(pool, seeds))
        )
        nights = outcomes(pool, planned(flags.worlds, methods, first, most), flags.keep)
    print("", *tables.report(nights), sep="\n")
    if flags.plot and "design" in flags.worlds:
        plot(nights, flags.plot)


if __name__ == "__main__":
    main()
