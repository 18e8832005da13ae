"""The samples that lm-evaluation-harness logs: a record for each document and filter."""

import json
import re
from pathlib import Path
from typing import Any

from skillratchet.base.canonical import well_formed
from skillratchet.base.json_text import dig, numbers, text_of
from skillratchet.base.phrases import clip
from skillratchet.importers.result_format import Folder, Request, ResultRow, Results

_FILES = "samples_*.jsonl"
_STAMP = r"_\d{4}-\d\d-\d\dT[\d.-]+"
_TASK = re.compile(rf"samples_(.+?)(?:{_STAMP})?")
_FIELDS = ("doc_id", "doc", "target", "arguments", "resps", "filtered_resps")
_Record = dict[str, Any]


def is_sample(record: object) -> bool:
    return (
        isinstance(record, dict)
        and {"doc_id", "doc"} <= record.keys()
        and bool({"filtered_resps", "doc_hash", "metrics"} & record.keys())
    )


def is_summary(document: object) -> bool:
    return all(isinstance(dig(document, key), dict) for key in ("results", "configs", "versions"))


def is_folder(root: Path) -> bool:
    return any(root.glob(_FILES))


def read_summary(path: Path, request: Request) -> Results:
    """The samples beside a run's summary, whose names end with the same time."""
    stamp = re.search(f"{_STAMP}$", path.stem)
    files = list(path.parent.glob(f"samples_*{stamp[0]}.jsonl")) if stamp else []
    if not files:
        raise request.invalid(
            "this is lm-eval's summary, and its samples_*.jsonl files are not beside it. Run "
            "lm-eval with --log_samples",
        )
    return _read_files(files, Folder(path.parent), request)


def read_folder(folder: Folder, request: Request) -> Results:
    return _read_files(list(folder.root.glob(_FILES)), folder, request)


def _read_files(files: list[Path], folder: Folder, request: Request) -> Results:
    """A group of tasks has a file for each. Their documents are numbered alike."""
    tasks = {}
    for path in sorted(files):
        task = found[1] if (found := _TASK.fullmatch(path.stem)) else path.stem
        if f"{task}/" in tasks:
            raise request.invalid(
                f"it holds more than one run of {task}. Give one run's results_*.json",
            )
        tasks[f"{task}/"] = folder.json_lines(path)
    return read_tasks(tasks, request)


def read_tasks(tasks: dict[str, list[_Record]], request: Request) -> Results:
    """`tasks` are keyed by what their ids start with."""
    scorers = dict.fromkeys(
        (metric, _filter(record))
        for records in tasks.values()
        for record in records
        for metric in _scores(record)
    )
    if not scorers:
        raise request.invalid("no metric in it has one number for each sample")
    # lm-eval's own summary names a score `metric,filter`. A lone filter need not be typed.
    full = {f"{metric},{kind}": (metric, kind) for metric, kind in scorers}
    lone = len({kind for _, kind in scorers}) == 1 and request.selection.scorer not in full
    names = {scorer[0]: scorer for scorer in scorers} if lone else full
    metric, kind = names[request.choose_scorer(names)]
    rows = []
    for prefix, records in tasks.items():
        own = [record for record in records if _filter(record) == kind]
        if not any(metric in record for record in own):
            raise request.invalid(
                f"{clip(prefix[:-1])} has no {metric},{kind}. Give one task's file"
            )
        if "filter" not in own[0] and len({text_of(r["doc_id"]) for r in own}) < len(own):
            raise request.invalid(
                "a document is listed twice, and this version of lm-eval does not say under which "
                "filter. Run the task with one filter, or with a newer lm-eval",
            )
        rows += [_row(record, prefix, metric, request) for record in own]
    return Results(
        tool="lm-eval",
        rows=rows,
        grader=request.grader(f"{metric},{kind}"),
        repeats_unnumbered=True,
        ids_are_labels=True,
    )


def _filter(record: _Record) -> str:
    return text_of(record.get("filter")) or "none"


def _scores(record: _Record) -> dict[str, float]:
    """A sample's scores. A whole-corpus metric, such as BLEU, logs a list and is left out."""
    names = record.get("metrics") or [key for key in record if key not in _FIELDS]
    return numbers(**{name: record.get(name) for name in names})


def _row(record: _Record, prefix: str, metric: str, request: Request) -> ResultRow:
    name = prefix + text_of(record["doc_id"])
    place, scores = f"{request.source}, document {name}", _scores(record)
    score = scores.get(metric)
    return ResultRow(
        case_id=name,
        passed=None if score is None else request.passes(score, place),
        error="not scored" if score is None else None,
        values={**scores, **numbers(score=score)},
        # The prompt holds the skill and the few-shot examples, so the document is the input.
        input=_document(record["doc"]),
        expected=text_of(record.get("target")),
        output=text_of(record.get("filtered_resps")),
        tags=(prefix[:-1],) if prefix else (),
        place=place,
    )


def _document(doc: object) -> str:
    """A data set's empty cells can be NaN, which canonical JSON does not allow."""
    return well_formed(json.dumps(doc, sort_keys=True, ensure_ascii=False)) if doc else ""
