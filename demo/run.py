"""Takes the example skill through a whole experiment. Usage: run.py [FOLDER]"""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from evaluate import evaluate

CHECKOUT = Path(__file__).resolve().parent.parent
WORKSPACE = Path("experiment")
VALIDATION, TEST = Path("splits/validation.jsonl"), Path("splits/test.jsonl")
DAY_FIRST = "- `%d/%m/%Y`\n"


def step(title: str) -> None:
    print(f"\n==== {title}", flush=True)


def tool(*arguments: object, expect: int = 0) -> None:
    words = list(map(str, arguments))
    print(f"\n$ optimize-skill {shlex.join(words)}", flush=True)
    command = [sys.executable, str(CHECKOUT / "optimize_skill.py"), *words, "--format", "text"]
    status = subprocess.run(command, stderr=subprocess.STDOUT).returncode
    if status != expect:
        sys.exit(f"The demo expected exit status {expect}, and got {status}.")


def in_workspace(command: str, *arguments: object, expect: int = 0) -> None:
    tool(command, "--workspace", WORKSPACE, *arguments, expect=expect)


def stage(name: str, file: str, old: str, new: str, hypothesis: str, expect: int = 0) -> None:
    in_workspace("checkout", "best", "--output", name)
    path = Path(name, file)
    path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    in_workspace("stage", "--candidate-root", name, "--hypothesis", hypothesis, expect=expect)


def results(parent: Path, candidate: Path, cases: Path, label: str) -> list[object]:
    return [
        "--parent-results",
        evaluate(parent, cases, Path(f"{label}-parent.csv")),
        "--candidate-results",
        evaluate(candidate, cases, Path(f"{label}-candidate.csv")),
    ]


def decide(name: str, expect: int) -> None:
    staged = WORKSPACE / "candidates" / name / "skill"
    evidence = results(WORKSPACE / "snapshots/best", staged, VALIDATION, name)
    in_workspace("decide", "--candidate-id", name, *evidence, "--exit-code", expect=expect)


def experiment() -> None:
    step("Split the cases, measure the skill, and freeze the experiment")
    skill, formats = Path("date-normalizer"), "references/formats.md"
    tool("split", "cases.jsonl", "--output", "splits")
    baseline = evaluate(skill, VALIDATION, Path("baseline.csv"))
    in_workspace(
        "init",
        *("--skill-root", skill, "--objective", "objective.yaml"),
        *("--baseline-results", baseline, "--cases", "splits/manifest.json"),
    )

    step("A real gain is accepted")
    more = DAY_FIRST + "- `%B %d, %Y`\n- `%d.%m.%Y`\n"
    stage("more-layouts", formats, DAY_FIRST, more, "Month-first and dotted dates have no pattern")
    decide("c0001", expect=0)

    step("The score rises, but no more than noise would make it: rejected, and remembered")
    swapped = "- `%m/%d/%Y`\n"
    stage("month-first", formats, DAY_FIRST, swapped, "Slashed dates put the month first")
    decide("c0002", expect=3)
    in_workspace("stage", "--candidate-root", "month-first", "--hypothesis", "Again", expect=2)

    step("An edit to a frozen section is refused before anything is measured")
    stage("guessing", "SKILL.md", "Never guess.", "Guess if you can.", "Fewer unknowns", expect=2)

    step("The final test, once, on cases that no edit was chosen on")
    snapshots = WORKSPACE / "snapshots"
    evidence = results(snapshots / "baseline", snapshots / "best", TEST, "test")
    in_workspace("finalize", "--output", "improved", *evidence, "--exit-code")
    in_workspace("diff")

    step("Anyone can recompute every decision from the workspace alone")
    in_workspace("audit")


if __name__ == "__main__":
    folder = Path(sys.argv[1]) if sys.argv[1:] else CHECKOUT / "workspaces" / "demo"
    if not sys.argv[1:]:
        shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(CHECKOUT / "objectives" / "date-normalizer", folder)
    shutil.copytree(CHECKOUT / "skills" / "date-normalizer", folder / "date-normalizer")
    print(f"Working in {folder}")
    os.chdir(folder)
    experiment()
