"""The time of every command, on a small project and on a large one.

One skill goes from its cases to a report, through each command in turn. The agent, writer and
proposer are scripts that answer at once, so the times are the tool's own. The commands for release
evidence follow the manual's worked examples, which have one size.
"""

import argparse
import json
import os
import random
import re
import shlex
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from collections.abc import Iterator
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parent.parent
PROGRAM = [sys.executable, "-c", "from skillratchet.cli import main; main()"]
SIZES = {"small": (60, 5), "large": (2000, 25)}
"""The cases, and the skill's reference files."""
RULES = 10
AGENT = """
from pathlib import Path

def answer(request):
    words = request["input"].split()
    is_known = f"rule {words[0]} " in Path(request["skill_dir"], "SKILL.md").read_text()
    return words[-1][::-1] if is_known else "I do not know."
"""
WRITER = """
import json, random

def write(request):
    rng = random.Random(request["input"])
    tasks = [["".join(rng.choices("bcdfghklmnprtvz", k=7)) for _ in range(9)] for _ in range(10)]
    return json.dumps([{"input": " ".join(w), "expected": w[-1][::-1]} for w in tasks])
"""


def write_skill(folder: Path, rules: int, files: int) -> None:
    (folder / "references").mkdir(parents=True)
    sections = [f"\n## Part {n}\n\nFollow rule {n} with care.\n" for n in range(rules)]
    header = "---\nname: orders\ndescription: Handles orders.\n---\n"
    (folder / "SKILL.md").write_text(header + "".join(sections))
    for n in range(files):
        (folder / f"references/note-{n}.md").write_text(f"Note {n} says little.\n" * 80)


def write_project(folder: Path, cases: int, files: int) -> None:
    rng = random.Random(0)
    tasks = [["".join(rng.choices("aeiklmnorst", k=7)) for _ in range(9)] for _ in range(cases)]
    rows = [
        {"id": f"c{n}", "input": f"{n % RULES} {' '.join(w)}", "expected": w[-1][::-1]}
        for n, w in enumerate(tasks)
    ]
    (folder / "cases.json").write_text(json.dumps(rows))
    for name, rules in (("orders", 2), ("edit", 6), ("spare", 3), ("ideas/more", 10)):
        write_skill(folder / name, rules, files)
    for name, code in (("agent", AGENT), ("writer", WRITER)):
        (folder / f"{name}.py").write_text(code)
        function = "answer" if name == "agent" else "write"
        settings = {"kind": "python", "callable": f"{name}.py:{function}"}
        (folder / f"{name}.json").write_text(json.dumps(settings))


def journey(cases: int) -> list[str]:
    where = "--workspace ws"
    return [
        "schema objective",
        "fingerprint orders",
        "split cases.json --output splits",
        f"plan --flip-rate 0.1 --cases {cases}",
        f"cases grow orders --cases cases.json --to {cases + 30} --writer writer.json "
        "--output grown.json",
        "check edit --against orders --cases cases.json --agent agent.json --trials 1",
        f"start orders --cases cases.json --agent agent.json --yes {where}",
        "init --skill-root orders --objective ws.objective.yaml --workspace other",
        f"evaluate --output baseline {where}",
        f"diagnose {where}",
        f"checkout best --output copy {where}",
        f"stage --candidate-root spare --hypothesis Spare {where}",
        f"withdraw --candidate-id c0001 {where}",
        f"stage --candidate-root edit --hypothesis More {where}",
        f"decide --candidate-id c0002 {where}",
        f"ablate --max-calls 400 {where}",
        f"run --candidates ideas {where}",
        f"evaluate --output best {where}",
        "compare baseline/run.csv best/run.csv",
        f"status {where}",
        f"diff {where}",
        f"ledger {where}",
        f"show best {where}",
        f"disputes {where}",
        f"finalize --output shipped {where}",
        f"audit {where}",
        f"report --output report.html {where}",
        f"export observations --output observations.csv {where}",
    ]


def name_of(line: str) -> str:
    words = line.split()
    return " ".join(words[:2] if words[0] in ("cases", "field", "review") else words[:1])


def run(command: list[str], folder: Path) -> float:
    """Its seconds. A failed check, which is exit status 3, is a result like any other."""
    began = time.perf_counter()
    done = subprocess.run(command, cwd=folder, input="", capture_output=True, text=True)
    if done.returncode not in (0, 3):
        sys.exit(f"{command} failed: {done.stdout[-2000:]}{done.stderr[-2000:]}")
    return time.perf_counter() - began


def first_page(folder: Path) -> float:
    """From starting `view` until it has served the workspace's report."""
    began, command = time.perf_counter(), [*PROGRAM, "view", "--workspace", "ws"]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as server:
        url = next(found[0] for line in server.stdout if (found := re.search(r"http[^\"]+", line)))
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        while b"c0002" not in opener.open(url).read():
            time.sleep(0.05)
        seconds = time.perf_counter() - began
        server.terminate()
    return seconds


def time_journey(folder: Path, cases: int, files: int) -> Iterator[tuple[str, float]]:
    write_project(folder, cases, files)
    for line in journey(cases):
        yield name_of(line), run([*PROGRAM, *shlex.split(line)], folder)
    yield "view", first_page(folder)


def time_examples(folder: Path) -> Iterator[tuple[str, float]]:
    for page in ("field", "verify", "review"):
        own = shutil.copytree(CHECKOUT / "examples/release", folder / page)
        text = (CHECKOUT / f"docs/reference/{page}.md").read_text()
        example = text.split("## Worked example")[1].split("\n## ")[0]
        for line in "".join(re.findall("```sh\n(.*?)```", example, re.DOTALL)).splitlines():
            script = line.replace("python ", f"{sys.executable} ")
            seconds = run(
                ["bash", "-c", script.replace("optimize-skill", shlex.join(PROGRAM))], own
            )
            if line.startswith("optimize-skill") and line.split()[1] != "init":
                yield name_of(line.removeprefix("optimize-skill")), seconds


def main(sizes: list[str]) -> None:
    table: dict[str, dict[str, float]] = {}
    for size in sizes:
        with tempfile.TemporaryDirectory() as name:
            os.environ |= {"XDG_CACHE_HOME": f"{name}/cache", "XDG_STATE_HOME": f"{name}/state"}
            (project := Path(name, "project")).mkdir()
            times = list(time_journey(project, *SIZES[size]))
            if size == "small":
                times += time_examples(Path(name))
        for command, seconds in times:
            row = table.setdefault(command, {})
            row[size] = max(seconds, row.get(size, 0))
    print(f"| Command | {' | '.join(size.capitalize() for size in sizes)} |")
    print(f"|---|{'---|' * len(sizes)}")
    for command, row in table.items():
        cells = (f"{row[size]:.1f} s" if size in row else "" for size in sizes)
        print(f"| `{command}` | {' | '.join(cells)} |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    main(parser.parse_args().sizes)
