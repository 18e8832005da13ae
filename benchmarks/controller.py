"""The controller's speed, as ratios within one run. Exits 1 if a limit is missed.

Each time is the fastest of several whole commands, taken in turn with what it is compared to.
"""

import compileall
import json
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from unittest import mock

import skillratchet
from skillratchet import Experiment

REPEATS, CASES = 11, 200
PROGRAM = [str(Path(sys.executable).with_name("optimize-skill"))]
START_UP = "import click, pydantic\nclass M(pydantic.BaseModel):\n    x: int\nM(x=1)"
HEAD = "---\nname: skill\ndescription: A skill to time.\n---\n"
OBJECTIVE = {
    "schema_version": 1,
    "primary_metric": "task_success_rate",
    "direction": "maximize",
    "min_delta": 0.03,
    "minimum_valid_pairs": 10,
    "plateau_limit": 10**6,
    "edit_budget": dict.fromkeys(
        ("max_changed_files", "max_added_lines", "max_deleted_lines", "max_total_line_changes"), 9
    ),
    "allowed_paths": ["SKILL.md"],
}
LUCK = random.Random(0)
WORDS = ["".join(LUCK.choices("abcdefghijklmnoprstuw", k=LUCK.randint(3, 9))) for _ in range(3000)]
Row = tuple[str, float, float, str]
"""What was measured, its value, its limit, and the figures behind it."""


def sentence() -> str:
    return " ".join(LUCK.choices(WORDS, k=12)) + ".\n"


class Project:
    def __init__(self, root: Path, files: int = 0, size: int = 0, **objective) -> None:
        self.root, self.skill, self.workspace = root, root / "skill", root / "workspace"
        (self.skill / "references").mkdir(parents=True)
        (self.skill / "SKILL.md").write_text(HEAD)
        for number in range(files):
            text = "".join(sentence() for _ in range(size // files // 70))[: size // files]
            (self.skill / f"references/{number}.md").write_text(text)
        (root / "objective.json").write_text(json.dumps(OBJECTIVE | objective))
        self.experiment = Experiment(self.workspace)
        evidence = {} if objective else {"baseline_results": self.results("parent.csv", 0.6)}
        Experiment(self.workspace, self.skill).init(root / "objective.json", **evidence)

    def results(self, name: str, rate: float) -> Path:
        rows = (f"case-{n},{LUCK.random() < rate}\n" for n in range(CASES))
        (self.root / name).write_text("case_id,passed\n" + "".join(rows))
        return self.root / name

    def edit(self) -> Path:
        (self.skill / "SKILL.md").write_text(HEAD + sentence())
        return self.skill

    def reject(self, candidates: int) -> "Project":
        with mock.patch("os.fsync", lambda descriptor: None):
            for _ in range(candidates):
                staged = self.experiment.stage(self.edit(), sentence())
                sides = self.root / "parent.csv", self.results("candidate.csv", 0.4)
                self.experiment.decide(
                    staged.candidate_id, parent_results=sides[0], candidate_results=sides[1]
                )
        return self

    def command(self, name: str, *flags: object) -> list[object]:
        return [*PROGRAM, name, "--workspace", self.workspace, *flags]

    def status(self) -> list[object]:
        return self.command("status")

    def stage(self) -> list[object]:
        return self.command("stage", "--candidate-root", self.edit(), "--hypothesis", "It helps")

    def decide(self) -> list[object]:
        name = self.experiment.status().candidates[-1].candidate_id
        sides = "--parent-results", self.root / "parent.csv", "--candidate-results"
        return self.command(
            "decide", "--candidate-id", name, *sides, self.results("candidate.csv", 0.4)
        )


def seconds(command: list[object]) -> float:
    start = time.perf_counter()
    subprocess.run(
        list(map(str, command)), check=True, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
    )
    return time.perf_counter() - start


def fastest(*commands: Callable[[], list[object]], repeats: int = REPEATS) -> list[float]:
    rounds = [[seconds(command()) for command in commands] for _ in range(repeats)]
    return [min(times) for times in zip(*rounds, strict=True)]


def ratio(what: str, time: float, base: float, limit: float) -> Row:
    return what, time / base, limit, f"{time:.2f} s / {base:.2f} s"


def commands(root: Path) -> Iterator[Row]:
    few, many = Project(root / "few").reject(10), Project(root / "many").reject(200)
    audits = [fastest(lambda b=b: b.command("audit"), repeats=2)[0] for b in (few, many)]
    many.reject(1800)
    [last] = fastest(lambda: many.command("audit"), repeats=1)
    each = (last - audits[1]) / 1800, (audits[1] - audits[0]) / 190
    yield (
        "`audit`'s time per candidate, up to 2,000 against up to 200",
        each[0] / each[1],
        1.5,
        f"{1000 * each[0]:.1f} ms / {1000 * each[1]:.1f} ms",
    )
    limits = {"status": 2, "stage": 2, "decide": 3.5}
    timed = [getattr(project, name) for project in (few, many) for name in limits]
    start_up, *times = fastest(lambda: [sys.executable, "-c", START_UP], *timed)
    for (name, limit), short in zip(limits.items(), times, strict=False):
        yield ratio(
            f"`{name}` against starting Python with click and a pydantic model",
            short,
            start_up,
            limit,
        )
    for name, short, long in zip(limits, times, times[3:], strict=False):
        yield ratio(f"`{name}` with 2,000 candidates against 10", long, short, 2)


def large_skills(root: Path) -> Iterator[Row]:
    small, large = Project(root / "small"), Project(root / "large", 2000, 50 * 10**6)
    files = [path for path in large.skill.rglob("*") if path.is_file()]
    start_up, staging, hashing = fastest(
        small.stage, large.stage, lambda: ["sha256sum", *files], repeats=5
    )
    yield ratio(
        "Staging 2,000 files and 50 MB, less start-up, against `sha256sum`",
        staging - start_up,
        hashing,
        3,
    )
    medium = Project(root / "medium", 200, 5 * 10**6)
    before = disk_use(medium.workspace)
    added = (disk_use(medium.reject(200).workspace) - before) / 10**6
    yield (
        "Megabytes that 200 decided one-line candidates of a 5 MB, 200-file skill add",
        added,
        15,
        "in disk blocks",
    )


def disk_use(folder: Path) -> int:
    found = [path.lstat() for path in folder.rglob("*")]
    return sum({status.st_ino: 512 * status.st_blocks for status in found}.values())


def throughput(root: Path) -> Iterator[Row]:
    jobs, rounds = 64, 20
    cases = [
        {"id": f"case-{n}", "input": f"q{n}", "expected": "yes", "split": "validation"}
        for n in range(jobs * rounds)
    ]
    (root / "cases.json").write_text(json.dumps(cases))
    agent = {"kind": "command", "command": ["sh", "-c", "sleep 1; echo yes"]}
    project = Project(
        root / "calls",
        evaluation={"cases": "../cases.json", "agent": agent, "grader": {"kind": "exact"}},
    )
    took = seconds(project.command("evaluate", "--jobs", jobs))
    yield ratio(
        "`evaluate`, 1,280 calls of 1 s on 64 jobs, against the ideal", took, rounds, 1 / 0.9
    )


def main() -> int:
    print("| Measure | Result | Limit | From |\n|---|---|---|---|")
    # An installed package has its bytecode, and an editable one may not.
    compileall.compile_dir(Path(skillratchet.__file__).parent, quiet=1)
    missed = False
    for part in (commands, large_skills, throughput):
        if sys.argv[1:] and part.__name__ not in sys.argv:
            continue
        with tempfile.TemporaryDirectory() as folder:
            for what, value, limit, behind in part(Path(folder)):
                print(f"| {what} | {value:.2f} | {limit:.3g} | {behind} |", flush=True)
                missed |= value > limit
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
