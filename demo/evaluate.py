"""The demo's evaluator: runs a skill's own script on cases, and writes plain results."""

import csv
import json
import subprocess
import sys
from pathlib import Path


def evaluate(skill: Path, cases_file: Path, results: Path) -> Path:
    cases = [json.loads(line) for line in cases_file.read_text(encoding="utf-8").splitlines()]
    answers = subprocess.run(
        [sys.executable, str(skill / "scripts" / "normalize.py")],
        input="".join(f"{case['input']}\n" for case in cases),
        capture_output=True,
        text=True,
        check=True,
    ).stdout.splitlines()
    with results.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.writer(stream)
        writer.writerow(["case_id", "passed"])
        for case, answer in zip(cases, answers, strict=True):
            writer.writerow([case["id"], answer == case["expected"]])
    return results
