"""skill-creator's `benchmark.json`, or the iteration folder that it is made from.

A run passes when all its expectations pass. A run with no grading is an infrastructure failure.
"""

import re
from pathlib import Path
from typing import Any

from skillratchet.importers.folders import Folder
from skillratchet.importers.interface import (
    Request,
    Results,
    Row,
    choose_arm,
    dig,
    grader_of,
    invalid,
    numbers,
    text_of,
)

_GRADING = "grading.json"


def is_document(document: object) -> bool:
    runs = dig(document, "runs")
    return isinstance(runs, list) and (
        dig(document, "run_summary") is not None or any(dig(run, "configuration") for run in runs)
    )


def _evals(root: Path) -> list[Path]:
    """Each eval's folder holds a folder per configuration, with or without a `run-N` level."""
    found = {path.parents[1] for path in root.glob(f"*/*/{_GRADING}")}
    found |= {path.parents[2] for path in root.glob(f"*/*/run-*/{_GRADING}")}
    found |= {path.parent for path in root.glob("*/eval_metadata.json")}
    return sorted(path for path in found if path.parent == root)


def is_folder(root: Path) -> bool:
    return bool(_evals(root))


def read_document(document: dict[str, Any], folder: Folder, request: Request) -> Results:
    runs = document["runs"]
    arm = choose_arm((text_of(run["configuration"]) for run in runs), request)
    # The file holds no prompts. Where its folder is still around it, that does.
    about = dict(_about(folder, path) for path in _evals(folder.root))
    own = {
        (text_of(run["eval_id"]), run.get("run_number") or 1): run
        for run in runs
        if text_of(run["configuration"]) == arm
    }
    if len(own) < sum(text_of(run["configuration"]) == arm for run in runs):
        raise invalid(request.source, f"{arm} lists one eval's run number twice")
    planned = {(text_of(run["eval_id"]), run.get("run_number") or 1) for run in runs}
    listed = {name for name, _ in planned}
    planned |= {
        (name, 1)
        for name in map(text_of, dig(document, "metadata", "evals_run") or [])
        if name not in listed
    }
    # A run number that this arm never reached is a smaller design, not a run that broke.
    reached = {number for _, number in own}
    rows = []
    for name, number in sorted(key for key in planned if key[1] in reached):
        run, result = own.get((name, number)), dig(own.get((name, number)), "result")
        seconds = dig(result, "time_seconds")
        # `result.tokens` is left out: the aggregator puts a character count there in some runs.
        usage = numbers(duration_ms=seconds and round(1000 * seconds, 3))
        usage |= numbers(tool_calls=dig(result, "tool_calls"))
        if path := dig(about.get(name), "folder"):
            usage |= _tokens(folder, _runs(path / arm).get(number))
        rows.append(_row(name, number, run, result, usage, about.get(name), request))
    model = text_of(dig(document, "metadata", "executor_model"))
    return _results(rows, arm, None if model.startswith("<") else model, request)


def read_folder(folder: Folder, request: Request) -> Results:
    evals = _evals(folder.root)
    arms = {
        child.name
        for path in evals
        for child in path.iterdir()
        if child.is_dir() and any((run / _GRADING).exists() for run in _runs(child).values())
    }
    arm = choose_arm(sorted(arms), request)
    rows = []
    for path in evals:
        name, about = _about(folder, path)
        for number, run in _runs(path / arm).items():
            grading, timing = folder.json(run / _GRADING), folder.json(run / "timing.json")
            usage = numbers(
                duration_ms=dig(timing, "duration_ms"),
                tokens=dig(timing, "total_tokens"),
                tool_calls=dig(grading, "execution_metrics", "total_tool_calls"),
            )
            rows.append(_row(name, number, grading, dig(grading, "summary"), usage, about, request))
    return _results(rows, arm, None, request)


def _results(rows: list[Row], arm: str, model: str | None, request: Request) -> Results:
    grader = grader_of("expectations", request)
    return Results("skill-creator", "skill-creator", rows, arm, model or None, grader)


def _about(folder: Folder, path: Path) -> tuple[str, dict[str, Any]]:
    about = folder.json(path / "eval_metadata.json") or {}
    name = text_of(about.get("eval_id")) or path.name.removeprefix("eval-")
    return name, {**about, "folder": path}


def _runs(configuration: Path) -> dict[int, Path]:
    numbered = {
        int(found[1]): path
        for path in sorted(configuration.glob("run-*"))
        if (found := re.fullmatch(r"run-([0-9]+)", path.name))
    }
    return numbered or {1: configuration}


def _tokens(folder: Folder, run: Path | None) -> dict[str, float]:
    return numbers(tokens=run and dig(folder.json(run / "timing.json"), "total_tokens"))


def _row(
    name: str,
    number: int,
    grading: object,
    totals: object,
    usage: dict[str, float],
    about: object,
    request: Request,
) -> Row:
    place = f"{request.source}, eval {name}, run {number}"
    expectations = dig(grading, "expectations") or []
    verdicts = [dig(item, "passed") for item in expectations]
    if not all(isinstance(verdict, bool) for verdict in verdicts):
        raise invalid(place, "an expectation's `passed` is not true or false")
    met, total = sum(verdicts), len(verdicts)
    if not verdicts:
        met, total = dig(totals, "passed") or 0, dig(totals, "total") or 0
    rubric = tuple(sorted(text_of(dig(item, "text")) for item in expectations))
    threshold = request.selection.pass_at
    return Row(
        case_id=name,
        passed=met / total >= (1 if threshold is None else threshold) if total else None,
        trial=number,
        error=None if total else "not graded",
        values={**usage, "score": met / total} if total else usage,
        input=text_of(dig(about, "prompt")),
        rubric=rubric,
        place=place,
    )
