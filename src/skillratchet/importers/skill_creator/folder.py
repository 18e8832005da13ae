"""The results in an iteration's folder."""

from pathlib import Path

from skillratchet.contracts.errors import join_truncated
from skillratchet.contracts.model import Notice
from skillratchet.importers.folders import Folder
from skillratchet.importers.interface import (
    Request,
    Results,
    choose_arm,
    dig,
    numbers,
)
from skillratchet.importers.skill_creator.iteration import eval_folders, read_evals
from skillratchet.importers.skill_creator.rows import GradedRun, results_of


def is_folder(root: Path) -> bool:
    return bool(eval_folders(root))


def read_folder(folder: Folder, request: Request) -> Results:
    evals = {found.id: found for found in read_evals(folder)}
    files = {(e.id, *key): run for e in evals.values() for key, run in e.runs.items()}
    arms = {arm for (_, arm, _), run in files.items() if run.grading is not None or run.fault}
    arm = choose_arm(sorted(arms), request)
    reached = {name for name, configuration, _ in files if configuration == arm}
    runs = {(name, arm, 1): GradedRun() for name in evals if name not in reached}
    for key, run in files.items():
        if run.fault and key[1] == arm:
            raise run.fault
        usage = numbers(
            duration_ms=dig(run.timing, "duration_ms"),
            tokens=dig(run.timing, "total_tokens"),
            tool_calls=dig(run.grading, "execution_metrics", "total_tool_calls"),
        )
        runs[key] = GradedRun((run.grading,), usage)
    results = results_of(runs, arm, evals, request)
    if copies := [name for found in evals.values() for name in found.copies]:
        message = (
            f"{request.source}: another folder holds the same eval as {join_truncated(copies)}. "
            "Each run counts once."
        )
        results.notices.append(Notice(code="copies_ignored", message=message))
    return results
