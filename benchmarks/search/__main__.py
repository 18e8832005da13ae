"""Runs every method on every world, and prints the tables."""

import argparse
import gc
import json
import sys
from dataclasses import asdict
from multiprocessing import Pool
from pathlib import Path

from benchmarks.figures import share, table
from benchmarks.search import futility, ours, tables
from benchmarks.search.arena import rival_night
from benchmarks.search.outcomes import Outcome
from benchmarks.search.worlds import SETTINGS, World

REPORTED = 1000
"""The first seed to report on. Tune on those below it."""

NIGHTS = dict.fromkeys(SETTINGS, 12) | {"40": 60, "20": 100, "real": 48, "real-40": 60}
NIGHTS |= {"null": 200, "null-40": 300, "train-8": 200, "train-200": 100}
QUICK_NIGHTS, VALIDATIONS = 3, 2000
Key = tuple[str, str, int]


def night(key: Key) -> tuple[Key, Outcome]:
    name, method, seed = key
    world = World(SETTINGS[name], seed)
    return key, ours.night(world) if method == tables.OURS else rival_night(method, world)


def planned(worlds: list[str], first: int, most: int) -> list[Key]:
    return [
        (world, method, first + number)
        for world in worlds
        for method in ([tables.OURS] if world in tables.FOR_INTERVALS else tables.METHODS)
        for number in range(min(most, NIGHTS[world]))
    ]


def _has_its_data(world: str) -> bool:
    try:
        SETTINGS[world].noise()
    except FileNotFoundError as error:
        print(f"Skipping the world {world}: {error.filename} is not there.", file=sys.stderr)
        return False
    return True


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
        yield [runs, f"{passed / len(seeds):.1%}", share(lost, len(seeds))]


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.search", description=__doc__)
    parser.add_argument("--worlds", nargs="*", choices=SETTINGS, default=list(SETTINGS))
    parser.add_argument("--nights", type=int, default=10**6, help="at most this many for each")
    parser.add_argument("--quick", action="store_true", help="a few nights, in about five minutes")
    parser.add_argument("--tuning", action="store_true", help="use the seeds kept for tuning")
    parser.add_argument("--keep", type=Path, help="a file of finished nights, to resume from")
    flags = parser.parse_args()
    worlds, first = list(filter(_has_its_data, flags.worlds)), 0 if flags.tuning else REPORTED
    most = min(flags.nights, QUICK_NIGHTS) if flags.quick else flags.nights
    # The command line collects garbage as seldom.
    with Pool(initializer=gc.set_threshold, initargs=(1_000_000,)) as pool:
        nights = outcomes(pool, planned(worlds, first, most), flags.keep)
        print("", *tables.report(nights), sep="\n")
        if "design" in worlds and not flags.tuning:
            lost = power_lost(pool, range(first, first + min(20 * most, VALIDATIONS)))
            print(table(["Earlier runs of the parent", "Power", "Lost"], lost))


if __name__ == "__main__":
    main()
