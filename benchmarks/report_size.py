"""The report on 200 candidates by 500 cases: the time to write it, and to use it in Chromium.

Usage: report_size.py [FILE.html], to keep the page. It is measured without the outputs, and then
with them. Every output is different, so the second page is as large as a page can get.
"""

import random
import shutil
import sys
import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from skillratchet import Experiment, plan

CANDIDATES, CASES = 200, 500
WORDS = [f"word{n}" for n in range(300)]


def build(folder: Path) -> Experiment:
    generator, writer = random.Random(0), random.Random(1)
    logits = [generator.gauss(-1, 3) for _ in range(CASES)]

    def results(name: str, chances: list[float]) -> Path:
        rows = [
            f"case-{n:03d},family-{n // 2},{generator.random() < 1 / (1 + 2.718**-logit)},"
            f"{' '.join(writer.choices(WORDS, k=40))}\n"
            for n, logit in enumerate(chances)
        ]
        (folder / name).write_text("case_id,family,passed,output\n" + "".join(rows))
        return folder / name

    skill, objective = folder / "simulated", folder / "objective.json"
    skill.mkdir()
    (skill / "SKILL.md").write_text("---\nname: simulated\ndescription: A simulated skill.\n---\n")
    plan(flip_rate=0.25, cases=CASES, write_objective=objective)
    objective.write_text(
        objective.read_text().replace('"plateau_limit": 20', '"plateau_limit": 999')
    )
    experiment = Experiment(folder / "workspace", skill)
    experiment.init(objective, baseline_results=results("parent.csv", logits))
    for number in range(CANDIDATES):
        edit = folder / f"edit-{number}"
        experiment.checkout("best", edit)
        with (edit / "SKILL.md").open("a") as stream:
            stream.write(f"Follow rule {number}.\n")
        helps = number % 40 == 5
        edited = [logit + 3 * (helps and generator.random() < 0.3) for logit in logits]
        decision = experiment.decide(
            experiment.stage(edit, f"Rule {number} should help").candidate_id,
            parent_results=results("parent.csv", logits),
            candidate_results=results("candidate.csv", edited),
        )
        logits = edited if decision.accepted else logits
    return experiment


def timed(label: str, action) -> None:
    start = time.perf_counter()
    action()
    print(f"| {label} | {time.perf_counter() - start:.2f} s |")


def measure(experiment: Experiment, output: Path, browser, *, include_text: bool) -> None:
    flag = " with `--include-text`" if include_text else ""
    timed(
        f"Write the page{flag}, with its own audit",
        lambda: experiment.report(output, include_text=include_text),
    )
    page = browser.new_page()
    timed(f"Load its {output.stat().st_size / 1e6:.1f} MB", lambda: page.goto(output.as_uri()))
    timed("Filter the grid", lambda: page.select_option("#outcome", label="broken"))
    timed("Open a case", lambda: page.click("#grid button"))
    page.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name, sync_playwright() as playwright:
        experiment = build(Path(name))
        output = Path(sys.argv[1] if sys.argv[1:] else Path(name, "report.html")).absolute()
        print("| Step | Time |\n|---|---|")
        timed("Audit", experiment.audit)
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for include_text in (False, True):
            measure(experiment, output, browser, include_text=include_text)
