"""Time and peak memory of `optimize-skill compare` at 10,000 and 100,000 pairs.

Exits 1 if the larger run takes 500 MB or more, or over twelve times as long as the smaller.
"""

import csv
import random
import sys
import tempfile
from pathlib import Path

from benchmarks.whole_command import measure

SIZES = (10_000, 100_000)
REPEATS = 3
SHAPES = {
    "one trial per case": (1, None, ()),
    "five trials per case": (5, None, ()),
    "families of four": (1, 4, ()),
    "scores as the metric": (1, None, ("--metric", "score")),
}


def write_run(path: Path, pairs: int, trials: int, family_size: int | None, seed: int) -> Path:
    generator = random.Random(seed)
    with path.open("w", newline="") as stream:
        writer = csv.writer(stream)
        writer.writerow(["case_id", "trial", "family", "passed", "score", "tokens", "duration_ms"])
        for row in range(pairs):
            case, trial = divmod(row, trials)
            family = f"family-{case // family_size}" if family_size else ""
            score = round(generator.random(), 4)
            usage = generator.randrange(200, 4000), generator.randrange(300, 9000)
            writer.writerow([f"case-{case}", trial + 1, family, score > 0.4, score, *usage])
    return path


def main() -> int:
    print("| Results | 10,000 pairs | 100,000 pairs | Ratio | Peak memory |\n|---|---|---|---|---|")
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        for name, (trials, family_size, flags) in SHAPES.items():
            runs = []
            for pairs in SIZES:
                files = [
                    write_run(Path(folder, f"{n}.csv"), pairs, trials, family_size, n)
                    for n in (0, 1)
                ]
                arguments = ["compare", *files, *flags]
                runs.append(min(measure(Path(folder), arguments) for _ in range(REPEATS)))
            small, large, memory = runs[0].seconds, runs[1].seconds, runs[1].peak_megabytes
            print(
                f"| {name} | {small:.1f} s | {large:.1f} s | {large / small:.1f} | {memory:.0f} MB "
                "|"
            )
            missed |= memory >= 500 or large > 12 * small
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
