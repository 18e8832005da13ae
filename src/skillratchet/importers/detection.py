"""Reading results of any kind. The format is told from the content, never from the name."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from skillratchet.base.canonical import sha256, well_formed
from skillratchet.base.errors import Refusal
from skillratchet.base.json_text import dig, is_json_lines, json_lines, looks_like_json, parse_json
from skillratchet.base.phrases import clip, join_truncated
from skillratchet.base.tables import check_rows, read_table
from skillratchet.base.text import decode, read_bytes
from skillratchet.contracts.runs import Selection, Source
from skillratchet.importers import (
    deepeval,
    harbor,
    inspect_ai,
    junit,
    lm_eval,
    plain_table,
    promptfoo,
    skill_creator,
    swe_bench,
)
from skillratchet.importers.collect import Imported, collect
from skillratchet.importers.result_format import Archive, Folder, Request, Results, invalid

_DEPTH = 4  # SWE-bench's logs/run_evaluation/RUN/MODEL lies deepest
_BENCHMARK = "benchmark.json"

_FORMATS = (
    "promptfoo, Inspect, JUnit XML, skill-creator, Harbor, DeepEval, SWE-bench, lm-eval, or a "
    "table of `case_id` and `passed`"
)


def read_results(path: Path, arm: str | None, selection: Selection) -> Imported:
    """Read one arm of the results in a file or a folder."""
    if selection.pass_at is not None and not math.isfinite(selection.pass_at):
        raise Refusal("usage_error", "--pass-at must be a finite number.")
    request = Request(str(path), arm, selection)
    try:
        run = _find_run(path) if path.is_dir() else path
        if read_folder := _folder_reader(run):
            folder = Folder(run)
            results, digest = read_folder(folder, request), folder.sha256
        else:
            data = read_bytes(run, "invalid_report")
            results, digest = _from_bytes(data, run, request), sha256(data)
        name = well_formed(path.resolve().name)
        kind = results.format or results.tool
        source = Source(name=name, sha256=digest, format=kind, arm=results.arm or None)
        return replace(collect(results, source, str(path)), path=run.resolve())
    except (KeyError, TypeError, AttributeError, ValueError, OverflowError) as error:
        # Importers read foreign structures directly; a wrong shape anywhere in one ends here.
        what = f"the key {error} is missing" if isinstance(error, KeyError) else clip(str(error))
        raise request.invalid(f"it is not laid out as its evaluator writes it ({what})") from None


def _find_run(root: Path) -> Path:
    """The folder or file of the only run in `root`. Several are refused, with their paths.

    People give the folder that they named to the evaluator, which writes some levels below that.
    """
    found = list(_run_folders(root, _DEPTH))
    if found != [root]:
        found += swe_bench.reports_without_logs(root)
    runs = list({run.resolve(): run for run in found}.values())  # a link such as `latest` is no run
    if not runs:
        raise invalid(
            str(root),
            "this folder holds no skill-creator iteration (*/<configuration>/run-*/grading.json), "
            "Harbor job (*/result.json), SWE-bench run (*/report.json) or lm-eval run "
            "(samples_*.jsonl, which it writes with --log_samples)",
        )
    if len(runs) > 1:
        paths = list(map(str, runs))
        raise Refusal(
            "ambiguous_results",
            f"{root} holds {len(runs)} runs. Give one of them: {join_truncated(paths, 30)}.",
            kind="run",
            choices=paths,
        )
    return runs[0]


def _run_folders(folder: Path, depth: int) -> Iterator[Path]:
    if _folder_reader(folder):
        yield folder
    elif depth:
        for inner in sorted(folder.glob("[!.]*/")):
            yield from _run_folders(inner, depth - 1)


def _folder_reader(path: Path) -> Callable[[Folder, Request], Results] | None:
    """The importer for a run's own folder. None for any other path."""
    if not path.is_dir():
        return None
    if skill_creator.is_folder(path):
        return skill_creator.read_folder
    if skill_creator.is_document(Folder(path).json(path / _BENCHMARK)):
        return _read_benchmark
    if harbor.is_folder(path):
        return harbor.read_folder
    if swe_bench.is_folder(path):
        return swe_bench.read_folder
    return lm_eval.read_folder if lm_eval.is_folder(path) else None


def _read_benchmark(folder: Folder, request: Request) -> Results:
    return skill_creator.read_document(folder.json(folder.root / _BENCHMARK), folder, request)


def _from_bytes(data: bytes, path: Path, request: Request) -> Results:
    source = request.source
    if data.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        archive = Archive(data, source)
        if inspect_ai.is_archive(archive):
            return inspect_ai.read_archive(archive, request)
        sheet = "xl/workbook.xml" in archive.members or "content.xml" in archive.members
        raise request.invalid(
            "this is a spreadsheet. Save it as CSV" if sheet else "this zip is not an Inspect log",
        )
    text = decode(data, source, "invalid_report")
    start = text[:4096].lstrip()
    if start.startswith("<"):
        return junit.read(text, request)
    if is_json_lines(text):
        _, first = next(json_lines(text, source, allow_nan=True))
        records = list(json_lines(text, source, allow_nan=lm_eval.is_sample(first)))
        return _from_records(records, None, "jsonl", request)
    if looks_like_json(start):
        return _from_document(parse_json(text, source, allow_nan=True), path, request)
    table = read_table(
        text,
        source,
        "invalid_report",
        lambda c: promptfoo.is_header(c) or plain_table.is_header(c, request),
    )
    if table is None:
        wanted = request.selection.id_column or "case_id"
        raise request.invalid(
            f"found no header row with `{wanted}` (it starts "
            f"{clip(start.splitlines()[0] if start else '', 60)!r}). "
            f"Name the id column with --id-column, or give results from {_FORMATS}",
        )
    if promptfoo.is_header(table.header):
        return promptfoo.read_table(table, request)
    return plain_table.read(table, request, "csv")


def _from_document(document: Any, path: Path, request: Request) -> Results:
    if inspect_ai.is_document(document):
        return inspect_ai.read_document(document, request)
    if skill_creator.is_document(document):
        return skill_creator.read_document(document, Folder(path.parent), request)
    if promptfoo.is_document(document):
        rows = document["results"]["results"]
        return _from_records(list(enumerate(rows, 1)), document, "json", request)
    if deepeval.is_document(document) and not _names_columns(request):
        return deepeval.read_document(document, request)
    if swe_bench.is_run_report(document):
        return swe_bench.read_run_report(document, path, request)
    if swe_bench.is_instance_report(document):
        return swe_bench.read_instance_reports(document, request)
    if lm_eval.is_summary(document):
        return lm_eval.read_summary(path, request)
    if harbor.is_job_summary(document):
        raise request.invalid("this is a Harbor job's summary. Give the job's folder")
    if dig(document, "report_type") is not None:
        raise request.invalid("this is a summary report. Give it as --report or --baseline-report")
    if lm_eval.is_sample(document):
        document = [document]
    elif isinstance(document, dict):
        lists = [
            v for v in document.values() if isinstance(v, list) and v and isinstance(v[0], dict)
        ]
        document = lists[0] if len(lists) == 1 else [document]
    return _from_records(list(enumerate(document, 1)), None, "json", request)


def _from_records(
    records: list[tuple[int, Any]], document: object, kind: str, request: Request
) -> Results:
    if not records:
        raise request.invalid("it holds no results")
    check_rows(len(records), request.source)
    rows = [record for _, record in records]
    if promptfoo.is_row(rows[0]):
        return promptfoo.read_rows(rows, document, request)
    if lm_eval.is_sample(rows[0]) and not _names_columns(request):
        return lm_eval.read_tasks({"": rows}, request)
    return plain_table.read(plain_table.table_of_records(records, request.source), request, kind)


def _names_columns(request: Request) -> bool:
    """To name a column is to ask for a list of records to be read as a plain table."""
    return bool(request.selection.id_column or request.selection.pass_column)
