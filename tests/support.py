"""Builders that the tests share: a small skill, evidence files, and the command line in-process."""

import contextlib
import copy
import csv
import io
import itertools
import json
import os
import shutil
from pathlib import Path

import pytest

from benchmarks.data import data_file
from skillratchet import fingerprint
from skillratchet.base.canonical import canonical, sha256
from skillratchet.cli.app import run
from skillratchet.skill.target import Target
from skillratchet.trials.measure import Harness, MeasurePlan, measure

CHECKOUT = Path(__file__).resolve().parent.parent
EVALUATORS = CHECKOUT / "tests" / "fixtures" / "evaluators"
SKILL = """---
name: helper
description: Answers questions about orders.
---

# Helper

Read [the notes](references/notes.md) first.

## Safety

Never share a customer's address.

## Style

Answer in one short paragraph.
"""
OBJECTIVE = {
    "schema_version": 1,
    "primary_metric": "task_success_rate",
    "direction": "maximize",
    "min_delta": 0.03,
    "minimum_valid_pairs": 10,
    "plateau_limit": 20,
    "edit_budget": {
        "max_changed_files": 2,
        "max_added_lines": 30,
        "max_deleted_lines": 30,
        "max_total_line_changes": 40,
        "max_binary_bytes": 0,
    },
    "allowed_paths": ["SKILL.md", "references/*.md"],
    "forbidden_paths": [],
    "hard_constraints": [],
    "secondary_metrics": [],
}
IDENTITY = {
    f"{part}_fingerprint": part for part in ("corpus", "rubric", "model", "harness", "pairing")
}
GAIN, NOISE, HARM = (20, 2, 48, 30), (9, 5, 45, 41), (2, 20, 30, 48)
"""Repairs, regressions, preserved successes and unresolved failures."""


NO_SKIPS = bool(os.environ.get("SKILLRATCHET_NO_SKIPS"))
"""Whether a test fails, and does not skip, when a program or its data is missing."""

needs_git = pytest.mark.skipif(
    not shutil.which("git") and not NO_SKIPS, reason="git is not on PATH"
)


def missing(reason):
    (pytest.fail if NO_SKIPS else pytest.skip)(reason)


def require(*programs):
    for program in programs:
        if not shutil.which(program):
            missing(f"{program} is not on PATH")


def reference_data(name):
    """Third-party data that cannot be committed."""
    if not (path := data_file(name)).exists():
        missing(f"{name} is not in the folder that SKILLRATCHET_TEST_DATA names")
    return path


def cli_text(*arguments):
    out, err = io.TextIOWrapper(io.BytesIO(), encoding="utf-8", newline=""), io.StringIO()
    with contextlib.redirect_stdout(out), contextlib.redirect_stderr(err):
        status = run(list(map(str, arguments)))
    out.flush()
    return status, out.buffer.getvalue().decode(), err.getvalue()


def cli(*arguments, status=0):
    found, out, err = cli_text(*arguments)
    assert found == status, out + err
    assert err == ""
    return json.loads(out)


def refused(code, *arguments):
    error = cli(*arguments, status=2)["error"]
    assert error["code"] == code, error
    return error["message"]


def codes(result):
    return [warning["code"] for warning in result["warnings"]]


def write(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, dict | list):
        content = json.dumps(content)
    path.unlink(missing_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def write_rows(path, rows):
    with path.open("w", newline="", encoding="utf-8") as stream:
        writer = csv.DictWriter(stream, list(dict.fromkeys(key for row in rows for key in row)))
        writer.writeheader()
        writer.writerows(rows)
    return path


def verdicts(counts):
    kinds = ((0, 1), (1, 0), (1, 1), (0, 0))
    return [kind for kind, number in zip(kinds, counts, strict=True) for _ in range(number)]


def tree(root):
    return {
        path.relative_to(root).as_posix(): path.read_bytes()
        for path in sorted(root.rglob("*"))
        if path.is_file()
    }


def reseal(ledger, change):
    """Rewrite a ledger as a forger would: change its lines, then mend every hash."""
    lines = [json.loads(line) for line in ledger.read_bytes().splitlines()]
    change(lines)
    previous = None
    for seq, line in enumerate(lines, 1):
        line.pop("hash", None)
        line.update(seq=seq, prev=previous)
        previous = line["hash"] = sha256(canonical(line))
    ledger.write_bytes(b"".join(canonical(line) + b"\n" for line in lines))


class Lab:
    """A skill and a workspace, driven through the command line."""

    def __init__(self, root):
        self.root = root
        self.skill, self.workspace = root / "helper", root / "ws"
        self.ledger = self.workspace / "ledger.jsonl"
        self._serial = itertools.count(1)
        write(self.skill / "SKILL.md", SKILL)
        write(self.skill / "references" / "notes.md", "# Notes\n\nOrders ship on weekdays.\n")
        write(self.skill / "scripts" / "tool.py", "print('ok')\n")

    def path(self, suffix=""):
        while (path := self.root / f"item{next(self._serial)}{suffix}").exists():
            pass
        return path

    def args(self, command, *more):
        return command, "--workspace", self.workspace, *more

    def do(self, command, *more, status=0):
        return cli(*self.args(command, *more), status=status)

    def refused(self, code, command, *more):
        """Also holds the promise that a refusal changes nothing."""
        before = tree(self.workspace)
        message = refused(code, *self.args(command, *more))
        assert tree(self.workspace) == before
        return message

    def state(self):
        return self.do("status")["state"]

    def baseline_report(self, **changes):
        report = {
            "schema_version": 1,
            "report_type": "baseline",
            "split": "validation",
            "valid_pairs": 100,
            "infrastructure_failures": 0,
            "skill_fingerprint": fingerprint(self.skill).fingerprint,
            "metrics": {"task_success_rate": 0.5},
        }
        return write(self.path(".json"), {**report, **IDENTITY, **changes})

    def init_flags(self, *evidence, **objective):
        return (
            *("--skill-root", self.skill),
            *("--objective", write(self.path(".json"), {**OBJECTIVE, **objective})),
            *(evidence or ("--baseline-report", self.baseline_report())),
        )

    def init(self, *evidence, **objective):
        return self.do("init", *self.init_flags(*evidence, **objective))

    def init_with_results(self, **objective):
        return self.init("--baseline-results", self.results(GAIN)[1], **objective)

    def edit(self, line=None, files=None, version="best"):
        folder = self.path()
        self.do("checkout", version, "--output", folder)
        if line is not None or not files:
            with (folder / "SKILL.md").open("a") as stream:
                stream.write(f"{line or f'Follow rule {next(self._serial)}.'}\n")
        for name, content in (files or {}).items():
            (folder / name).unlink() if content is None else write(folder / name, content)
        return folder

    def stage_flags(self, line=None, files=None, version="best"):
        return "--candidate-root", self.edit(line, files, version), "--hypothesis", "It helps"

    def stage(self, line=None, files=None, *more):
        return self.do("stage", *self.stage_flags(line, files), *more)

    def report(self, staged, counts=GAIN, **changes):
        total = sum(counts) or 1
        names = ("repairs", "regressions", "preserved_successes", "unresolved_failures")
        report = {
            "schema_version": 1,
            "report_type": "paired",
            "split": "validation",
            "valid_pairs": sum(counts),
            "infrastructure_failures": 0,
            "candidate_fingerprint": staged["candidate_fingerprint"],
            "parent_fingerprint": staged["parent_fingerprint"],
            "candidate_metrics": {"task_success_rate": (counts[0] + counts[2]) / total},
            "parent_metrics": {"task_success_rate": (counts[1] + counts[2]) / total},
            "paired_outcomes": dict(zip(names, counts, strict=True)),
        }
        return "--report", write(self.path(".json"), {**report, **IDENTITY, **changes})

    def final_report(self, counts=GAIN, **changes):
        state = self.state()
        sides = {
            "candidate_fingerprint": state["best_fingerprint"],
            "parent_fingerprint": state["baseline_fingerprint"],
        }
        return self.report(
            sides, counts, **{"split": "test", "corpus_fingerprint": "held-out", **changes}
        )

    def results(self, counts=GAIN, prefix="v", extra=lambda side, n: {}):
        """Flags for two result files. Like real runs, no two take just the same time."""
        flags = []
        for side, flag in enumerate(("--parent-results", "--candidate-results")):
            took = next(self._serial)
            rows = [
                {
                    "case_id": f"{prefix}{n:03d}",
                    "passed": pair[side],
                    "duration_ms": took,
                    **extra(side, n),
                }
                for n, pair in enumerate(verdicts(counts))
            ]
            flags += [flag, write_rows(self.path(".csv"), rows)]
        return flags

    def decide(self, staged, *evidence, status=0):
        return self.do("decide", "--candidate-id", staged["candidate_id"], *evidence, status=status)

    def attempt(self, counts=GAIN, line=None, files=None, **changes):
        staged = self.stage(line, files)
        return self.decide(staged, *self.report(staged, counts, **changes))

    def attempt_with_results(self, counts=GAIN, line=None, extra=lambda side, n: {}):
        return self.decide(self.stage(line), *self.results(counts, extra=extra))

    def neighbour(self, name="ws2"):
        other = copy.copy(self)
        other.workspace = self.root / name
        other.ledger = other.workspace / "ledger.jsonl"
        return other

    def clone(self, name):
        other = self.neighbour(name)
        shutil.copytree(self.workspace, other.workspace)
        return other


def lone_skill(name, files):
    return Target.of(name, files)


def validation_pairs(runner, suite, arms):
    harness = Harness(runner=runner, suite=suite)
    rows = harness.rows(arms, suite.split("validation"))
    return measure(harness, rows, MeasurePlan(purpose="test"))
