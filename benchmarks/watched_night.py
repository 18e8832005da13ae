"""How much `view` slows a night: a pool on the demo's skill, alone and with its page in Chromium.

Usage: watched_night.py [PAIRS]. Each call is a process, so the night keeps the processors busy.
"""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from statistics import median

import psutil
from playwright.sync_api import sync_playwright

CHECKOUT = Path(__file__).resolve().parent.parent
TOOL = [sys.executable, str(CHECKOUT / "optimize_skill.py")]
SKILL, ISO = "date-normalizer", "- `%Y-%m-%d`\n"
LAYOUTS = ["%Y/%m/%d", "%d-%b-%Y", "%Y, %B %d", "%Y-%m-%dT%H:%M:%S", "%Y.%m.%d", "%a, %d %b %Y"]
NIGHT = f"run --skill-root {SKILL} --objective objective.yaml --candidates ideas --jobs 4"
CALLS = 1000


def prepare(folder: Path) -> None:
    shutil.copytree(CHECKOUT / "objectives" / SKILL, folder)
    shutil.copytree(CHECKOUT / "skills" / SKILL, folder / SKILL)
    for number, layout in enumerate(LAYOUTS):
        idea = shutil.copytree(folder / SKILL, folder / "ideas" / f"layout-{number}")
        formats = idea / "references/formats.md"
        formats.write_text(formats.read_text().replace(ISO, f"{ISO}- `{layout}`\n"))


@contextmanager
def watched(workspace: Path) -> Iterator[psutil.Process]:
    """Gives the server's process."""
    command = [*TOOL, "view", "--workspace", str(workspace), "--wait"]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as server, sync_playwright() as driver:
        try:
            tab = driver.chromium.launch(executable_path=shutil.which("chromium")).new_page()
            tab.goto(json.loads(server.stdout.readline())["url"])
            yield psutil.Process(server.pid)
            assert tab.locator("#live-edits").count(), "the page did not follow the night"
        finally:
            server.terminate()


def night(folder: Path, *, is_watched: bool) -> float:
    prepare(folder)
    command = [*TOOL, *NIGHT.split(), "--workspace", "ws", "--max-calls", str(CALLS)]
    with watched(folder / "ws") if is_watched else nullcontext() as server:
        before, start = sum(server.cpu_times()[:2]) if server else 0, time.perf_counter()
        done = subprocess.run(command, cwd=folder, check=True, capture_output=True)
        seconds = time.perf_counter() - start
        line = f"{json.loads(done.stdout)['calls']} calls in {seconds:.1f} s"
        if server:
            line += f", watched; `view` used {sum(server.cpu_times()[:2]) - before:.1f} s of CPU"
    print(line, flush=True)
    return seconds


if __name__ == "__main__":
    times: dict[bool, list[float]] = {False: [], True: []}
    with tempfile.TemporaryDirectory() as scratch:
        for pair in range(int(sys.argv[1]) if sys.argv[1:] else 5):
            for is_watched in (pair % 2 == 1, pair % 2 == 0):
                folder = Path(scratch, f"{pair}-{is_watched}")
                times[is_watched].append(night(folder, is_watched=is_watched))
    alone, seen = median(times[False]), median(times[True])
    print(f"Median: {alone:.1f} s alone, and {seen:.1f} s watched ({seen / alone - 1:+.1%}).")
