"""`benchmark.json`, which the aggregator or a model makes from an iteration's folder."""

import re
from typing import Any

from skillratchet.importers.folders import Folder
from skillratchet.importers.interface import (
    Request,
    Results,
    choose_arm,
    dig,
    invalid,
    numbers,
    text_of,
)
from skillratchet.importers.skill_creator.iteration import Eval, RunFiles, read_evals
from skillratchet.importers.skill_creator.rows import GradedRun, RunKey, results_of


def is_document(document: object) -> bool:
    runs = dig(document, "runs")
    return isinstance(runs, list) and (
        dig(document, "run_summary") is not None or any(dig(run, "configuration") for run in runs)
    )


def read_document(document: dict[str, Any], folder: Folder, request: Request) -> Results:
    arm = choose_arm((text_of(run["configuration"]) for run in document["runs"]), request)
    # The file holds no prompts. Where its folder is still around it, that does.
    evals = {found.id: found for found in read_evals(folder, strict=False)}
    listed: dict[RunKey, dict[str, Any]] = {}
    for run in document["runs"]:
        name = (
            text_of(run.get("eval_id")) or text_of(run.get("eval_name")) or text_of(run["eval_id"])
        )
        key = name, text_of(run["configuration"]), run.get("run_number") or 1
        if listed.setdefault(key, run) != run and key[1] == arm:
            raise invalid(
                request.source,
                f"{arm} lists run {key[2]} of eval {key[0]} twice, with other results",
            )
    runs = {key: _listed_run(run, evals.get(key[0]), key) for key, run in listed.items()}
    planned = {(name, number) for name, _, number in listed}
    planned |= {(name, 1) for name in _never_run(document, listed, evals)}
    # A run number that this arm never reached is a smaller design, not a run that broke.
    reached = {number for _, configuration, number in listed if configuration == arm}
    for name, number in planned:
        if number in reached:
            runs.setdefault((name, arm, number), GradedRun())
    results = results_of(dict(sorted(runs.items())), arm, evals, request)
    model = text_of(dig(document, "metadata", "executor_model"))
    results.model = None if model.startswith("<") else model or None
    return results


def _listed_run(run: dict[str, Any], found: Eval | None, key: RunKey) -> GradedRun:
    files = found.runs.get(key[1:], RunFiles()) if found else RunFiles()
    seconds = dig(run, "result", "time_seconds")
    # `result.tokens` is left out: the aggregator puts a character count there in some runs.
    usage = numbers(
        duration_ms=seconds and round(1000 * seconds, 3),
        tool_calls=dig(run, "result", "tool_calls"),
        tokens=dig(files.timing, "total_tokens"),
    )
    # The aggregator finds nothing in a grading with other keys, so the grading's file is tried too.
    return GradedRun(({**run, "summary": run.get("result"), "result": None}, files.grading), usage)


def _never_run(
    document: dict[str, Any], listed: dict[RunKey, dict[str, Any]], evals: dict[str, Eval]
) -> list[str]:
    """The entries of `evals_run` that have no run. An entry may be an id, a name or a folder."""
    stated = dig(document, "metadata", "evals_run")
    entries = {_entry(entry) for entry in stated} if isinstance(stated, list) else set()
    ids = {name for name, _, _ in listed}
    known = set(ids)
    for (name, _, _), run in listed.items():
        title = text_of(run.get("eval_name"))
        known |= {title, f"{name} {title}"}
    for found in (evals[name] for name in ids & evals.keys()):
        known |= {found.path.name, text_of(found.about.get("eval_name"))}
    known = set(map(_plain, known))
    unknown = sorted(entry for entry in entries if _plain(entry) not in known)
    unmatched = len(ids) - (len(entries) - len(unknown))
    if unmatched <= 0:
        return unknown
    # The entries are names that the runs do not carry, so only their number can show a lost eval.
    return [f"unknown eval {n + 1}" for n in range(len(unknown) - unmatched)]


def _entry(entry: object) -> str:
    keys = ("eval_id", "id", "eval_name", "name")
    return next(filter(None, (text_of(dig(entry, key)) for key in keys)), text_of(entry))


def _plain(name: str) -> str:
    return re.sub(r"[\W_]+", " ", name.casefold()).strip().removeprefix("eval ")
