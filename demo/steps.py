"""What both demos do: work on copies in a scratch folder, and show each command they run."""

import os
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

from skillratchet import Refusal
from skillratchet.agents.sandbox.hiding import Hiding

CHECKOUT = Path(__file__).resolve().parent.parent


def enter(example: str, default_folder: str) -> None:
    """The folder given as an argument must be new. The default one is replaced."""
    folder = Path(sys.argv[1]) if sys.argv[1:] else CHECKOUT / "workspaces" / default_folder
    if not sys.argv[1:]:
        shutil.rmtree(folder, ignore_errors=True)
    shutil.copytree(CHECKOUT / "objectives" / example, folder)
    shutil.copytree(CHECKOUT / "skills" / example, folder / example)
    print(f"Working in {folder}")
    os.chdir(folder)
    try:
        Hiding().check()
    except Refusal:
        print("This machine can hide no files from an agent, so the demo sets `sandbox: none`.")
        objective = Path("objective.yaml")
        text = objective.read_text(encoding="utf-8")
        unconfined = text.replace("\nevaluation:\n", "\nevaluation:\n  sandbox: none\n")
        objective.write_text(unconfined, encoding="utf-8")


def prepare(skill: str, name: str, file: str, old: str, new: str, hypothesis: str) -> None:
    """An edited copy of the skill in `ideas/`, with its hypothesis beside it."""
    path = Path(shutil.copytree(skill, Path("ideas", name)), file)
    path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    Path("ideas", f"{name}.txt").write_text(hypothesis, encoding="utf-8")


def tool(title: str, command: str, workspace: str = "experiment") -> None:
    words = [*shlex.split(command), "--workspace", workspace]
    print(f"\n==== {title}\n$ optimize-skill {shlex.join(words)}\n", flush=True)
    launch = [sys.executable, str(CHECKOUT / "optimize_skill.py"), *words, "--format", "text"]
    if status := subprocess.run(launch, stderr=subprocess.STDOUT).returncode:
        sys.exit(f"That command exited with status {status}.")


def both_nights(skill: str, flags: str) -> None:
    """The same ideas under each strategy. The pool's workspace is `experiment`."""
    pooled = Path("objective.yaml").read_text(encoding="utf-8")
    singly = pooled.replace("strategy: pool", "strategy: one_at_a_time")
    Path("one-at-a-time.yaml").write_text(singly, encoding="utf-8")
    run = f"run --skill-root {skill} --candidates ideas {flags} --objective"
    tool("Each idea alone, one at a time", f"{run} one-at-a-time.yaml", "one-at-a-time")
    tool("The same ideas in a pool: every call tests many of them", f"{run} objective.yaml")


def morning(jobs: int) -> None:
    tool("The morning: what changed", "diff")
    finalize = f"finalize --output improved --jobs {jobs} --exit-code"
    tool("The final test, once, on cases that no edit was chosen on", finalize)
    tool("Anyone can recompute every decision from the workspace alone", "audit --skill improved")
    tool("The night on one page", "report --output report.html --include-text")
