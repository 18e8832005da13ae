"""A workspace's largest file, and each command's memory and CPU time, up to 100,000 calls.

Real `run` commands grow one workspace, and the others are measured at each size. Exits 1 if a file
passes 50 MB, a command takes 500 MB, or a command's time per call grows by half.
"""

import argparse
import json
import sys
import tempfile
from collections import defaultdict
from pathlib import Path

from benchmarks.whole_command import measure

SIZES = (25_000, 50_000, 100_000)
CASES, MENDED_BY_AN_EDIT = 1000, 16
WHERE = ("--workspace", "workspace")
AGENT = """
import random
from pathlib import Path

WORDS = ["".join(random.choices("abcdefghijklmnoprstuw", k=7)) for _ in range(3000)]

def words(number):
    return " ".join(random.choices(WORDS, k=number))

def answer(request):
    edits = Path(request["skill_dir"], "SKILL.md").read_text().count("Follow rule")
    number = int(request["case_id"].split("-")[1])
    # One case in eight always passes, since `run` stops if nothing does.
    is_right = number % 8 == 7 or number - number // 8 < MENDED_BY_AN_EDIT * edits
    tools = [{"name": "Bash", "input": {"command": words(8)}} for _ in range(STEPS)]
    steps = [{"call": tool, "result": words(100)} for tool in tools]
    reply = {"output": words(250) + " SOLVED" * is_right, "tokens": 900, "cost": 0.001}
    return reply | ({"tool_calls": tools, "trajectory": steps} if STEPS else {})
"""
PROPOSER = """
import json, random, sys
from pathlib import Path

skill = Path(json.load(sys.stdin)["skill_dir"], "SKILL.md")
# Fresh words each time, so that an edit which was stopped early can be tried in another form.
rule = "Follow rule " + " ".join("".join(random.choices("abcdefgh", k=6)) for _ in range(12))
skill.write_text(skill.read_text() + rule + "\\n")
print(json.dumps({"hypothesis": rule}))
"""
OBJECTIVE = {
    "schema_version": 1,
    "primary_metric": "task_success_rate",
    "direction": "maximize",
    "min_delta": 0.01,
    "minimum_valid_pairs": 10,
    "plateau_limit": 1000,
    "edit_budget": dict.fromkeys(
        ("max_changed_files", "max_added_lines", "max_deleted_lines", "max_total_line_changes"), 9
    ),
    "allowed_paths": ["SKILL.md"],
    "evaluation": {
        "cases": "cases.json",
        "agent": {"kind": "python", "callable": "agent.py:answer"},
        "grader": {"kind": "contains"},
    },
}
RUN = ["run", "--proposer-command", f"'{sys.executable}' proposer.py", "--jobs", "2"]
COMMANDS = {
    "`run`, resumed for 10 calls": [*RUN, "--max-calls", "10"],
    "`status`": ["status"],
    "`audit`": ["audit"],
    "`report`": ["report", "--output", "out.html"],
    "`report --include-text`": ["report", "--output", "out.html", "--include-text"],
    "`export observations`": ["export", "observations", "--output", "out.csv"],
    "`disputes`": ["disputes"],
}
GROWING = "`run`, making the calls since the last size"


def write_project(folder: Path, steps: int) -> None:
    cases = [
        {"id": f"{split}-{n}", "input": f"{split} task {n}", "expected": "SOLVED", "split": split}
        for split, number in (("train", 10), ("validation", CASES), ("test", 100))
        for n in range(number)
    ]
    (folder / "skill").mkdir()
    (folder / "skill/SKILL.md").write_text("---\nname: skill\ndescription: A busy skill.\n---\n")
    (folder / "cases.json").write_text(json.dumps(cases))
    (folder / "objective.json").write_text(json.dumps(OBJECTIVE))
    (folder / "agent.py").write_text(f"STEPS = {steps}\n{MENDED_BY_AN_EDIT = }\n{AGENT}")
    (folder / "proposer.py").write_text(PROPOSER)


def calls_in(workspace: Path) -> int:
    events = map(json.loads, (workspace / "ledger.jsonl").read_bytes().splitlines())
    return sum(event["data"]["calls"] for event in events if event["event"] == "calls_charged")


def file_sizes(workspace: Path) -> dict[str, float]:
    def sizes(*patterns: str) -> list[float]:
        paths = (path for pattern in patterns for path in workspace.glob(pattern))
        return [path.stat().st_size / 1e6 for path in paths if path.is_file()]

    return {
        "All files": sum(sizes("**/*")),
        "Largest file": max(sizes("**/*")),
        "Largest object": max(sizes("objects/*/*")),
        "The ledger": sum(sizes("ledger.jsonl")),
    }


def main(sizes: list[int], steps: int) -> int:
    rows: dict[str, list[str]] = defaultdict(list)
    first_rates: dict[str, float] = {}
    missed = False
    with tempfile.TemporaryDirectory() as name:
        folder, workspace = Path(name), Path(name, "workspace")
        write_project(folder, steps)
        measure(folder, ["init", "--skill-root", "skill", "--objective", "objective.json", *WHERE])
        for size in sizes:
            wanted = size - calls_in(workspace)
            commands = {GROWING: [*RUN, "--max-calls", str(wanted)], **COMMANDS}
            for label, arguments in commands.items():
                (folder / "out.csv").unlink(missing_ok=True)
                _, seconds, memory, output = measure(folder, [*arguments, *WHERE])
                if calls_in(workspace) < size:
                    sys.exit(f"The night ended early: {output[-2000:]}")
                rate = seconds / (wanted if label == GROWING else size)
                missed |= memory >= 500 or rate > 1.5 * first_rates.setdefault(label, rate)
                rows[label].append(f"{seconds:.1f} s, {memory:.0f} MB")
                print(f"{size:,} calls, {label}: {rows[label][-1]}", file=sys.stderr)
            for label, megabytes in file_sizes(workspace).items():
                rows[label].append(f"{megabytes:,.1f} MB")
                missed |= label == "Largest file" and megabytes > 50
    print(f"| Calls | {' | '.join(f'{size:,}' for size in sizes)} |\n|---|{'---|' * len(sizes)}")
    for label, cells in rows.items():
        print(f"| {label} | {' | '.join(cells)} |")
    return int(missed)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", type=int, nargs="+", default=SIZES, help="up to 100,000")
    parser.add_argument("--steps", type=int, default=0, help="of 1 KB, in each call's trajectory")
    sys.exit(main(**vars(parser.parse_args())))
