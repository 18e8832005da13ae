"""Time and memory of `check --base` in repositories of 30 and of 300 skills.

Each skill has 100 KB of references and six cases. The agent is a script that answers at once.
Exits 1 if the larger repository takes more calls, or over twice the CPU time or memory.
"""

import json
import random
import subprocess
import sys
import tempfile
from pathlib import Path

from benchmarks.whole_command import Measured, measure

SIZES = (30, 300)
AGENT = """
def answer(request):
    return {"output": "done", "skills_used": [request["input"].split()[0]]}
"""
CHANGES = {
    "Nothing": [],
    "One skill's text": [("skills/s1/SKILL.md", "Be exact", "Be brief")],
    "One description": [("skills/s1/SKILL.md", "Use for", "Use always for")],
    "A file that three skills share": [("shared/part-0.md", "Be exact", "Be brief")],
    "Ten skills' text": [(f"skills/s{n}/SKILL.md", "Be exact", "Be brief") for n in range(10)],
}
"""Each edit is a path, the old text and the new."""


def write_repository(top: Path, skills: int) -> None:
    rng = random.Random(0)
    words = ["".join(rng.choices("aeiklmnorst", k=7)) for _ in range(2000)]
    files = {"agent.py": AGENT, "agent.json": '{"kind": "python", "callable": "agent.py:answer"}'}
    for n in range(skills):
        name, shared = f"s{n}", f"shared/part-{n // 3}.md"
        about = " ".join(rng.choices(words[:200], k=20))
        files[shared] = "Be exact.\n"
        files[f"skills/{name}/SKILL.md"] = (
            f"---\nname: {name}\ndescription: Use for {about}.\n---\n"
            f"Be exact, and follow [the rules](../../{shared}).\n"
        )
        for k in range(5):
            files[f"skills/{name}/references/{k}.md"] = " ".join(rng.choices(words, k=2500))
        wanted = [{"expected": "done"}] * 4 + [{"should_trigger": True}] * 2
        cases = [{"id": f"c{k}", "input": f"{name} {words[k]}", **w} for k, w in enumerate(wanted)]
        files[f"skills/{name}/evals/cases.json"] = json.dumps(cases)
    for path, text in files.items():
        (top / path).parent.mkdir(parents=True, exist_ok=True)
        (top / path).write_text(text)
    git(top, "init")
    git(top, "add", ".")
    git(top, "-c", "user.name=bench", "-c", "user.email=bench@example.org", "commit", "-m", "All")


def git(top: Path, *arguments: str) -> None:
    subprocess.run(["git", *arguments], cwd=top, check=True, capture_output=True)


def check(top: Path, edits: list[tuple[str, str, str]]) -> Measured:
    for path, old, new in edits:
        (top / path).write_text((top / path).read_text().replace(old, new))
    flags = "--base", "HEAD", "--agent", "agent.json", "--trials", 2
    measured = measure(top, ["check", "skills", *flags])
    git(top, "checkout", ".")
    return measured


def main() -> int:
    print("| Change | Calls | 30 skills | 300 skills |\n|---|---|---|---|")
    missed = False
    with tempfile.TemporaryDirectory() as folder:
        tops = [Path(folder, str(size)) for size in SIZES]
        for top, size in zip(tops, SIZES, strict=True):
            write_repository(top, size)
        for name, edits in CHANGES.items():
            small, large = runs = [check(top, edits) for top in tops]
            fewest, calls = (json.loads(run.output)["calls"] for run in runs)
            cells = [f"{run.cpu_seconds:.1f} s, {run.peak_megabytes:.0f} MB" for run in runs]
            print(f"| {name} | {calls} | {' | '.join(cells)} |")
            missed |= calls > fewest or large.cpu_seconds > 2 * small.cpu_seconds
            missed |= large.peak_megabytes > 2 * small.peak_megabytes
    return int(missed)


if __name__ == "__main__":
    sys.exit(main())
