"""Reading results of any kind. The format is told from the content, never from the name."""

import math
from dataclasses import replace
from pathlib import Path
from typing import Any

from skillratchet.contracts.canonical import sha256, well_formed
from skillratchet.contracts.errors import Refusal, clip
from skillratchet.contracts.runs import Selection, Source
from skillratchet.formats.json_text import is_json_lines, json_lines, looks_like_json, parse_json
from skillratchet.formats.tables import check_rows, read_table
from skillratchet.formats.text import decode, read_bytes
from skillratchet.importers import deepeval, harbor, inspect_ai, junit, lm_eval, plain, swe_bench
from skillratchet.importers.archive import Archive
from skillratchet.importers.collect import Imported, collect
from skillratchet.importers.folders import Folder
from skillratchet.importers.interface import Request, Results, dig, invalid
from skillratchet.importers.output_folders import find_run, folder_reader
from skillratchet.importers.promptfoo import results as promptfoo
from skillratchet.importers.promptfoo import table as promptfoo_csv
from skillratchet.importers.skill_creator import benchmark

_FORMATS = (
    "promptfoo, Inspect, JUnit XML, skill-creator, Harbor, DeepEval, SWE-bench, lm-eval, or a "
    "table of `case_id` and `passed`"
)


def read_results(path: Path, arm: str | None, selection: Selection) -> Imported:
    if selection.pass_at is not None and not math.isfinite(selection.pass_at):
        raise Refusal("usage_error", "--pass-at must be a finite number.")
    request = Request(str(path), arm, selection)
    try:
        run = find_run(path) if path.is_dir() else path
        if read_folder := folder_reader(run):
            folder = Folder(run)
            results, digest = read_folder(folder, request), folder.sha256
        else:
            data = read_bytes(run, "invalid_report")
            results, digest = _from_bytes(data, run, request), sha256(data)
        name = well_formed(path.resolve().name)
        source = Source(name=name, sha256=digest, format=results.format, arm=results.arm or None)
        return replace(collect(results, source, str(path)), path=run.resolve())
    except (KeyError, TypeError, AttributeError, ValueError, OverflowError) as error:
        # Importers read foreign structures directly; a wrong shape anywhere in one ends here.
        what = f"the key {error} is missing" if isinstance(error, KeyError) else clip(str(error))
        raise invalid(
            str(path), f"it is not laid out as its evaluator writes it ({what})"
        ) from None


def _from_bytes(data: bytes, path: Path, request: Request) -> Results:
    source = request.source
    if data.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        archive = Archive(data, source)
        if inspect_ai.is_archive(archive):
            return inspect_ai.read_archive(archive, request)
        sheet = "xl/workbook.xml" in archive.members or "content.xml" in archive.members
        raise invalid(
            source,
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
        lambda c: promptfoo_csv.is_header(c) or plain.is_header(c, request),
    )
    if table is None:
        wanted = request.selection.id_column or "case_id"
        raise invalid(
            source,
            f"found no header row with `{wanted}` (it starts "
            f"{clip(start.splitlines()[0] if start else '', 60)!r}). "
            f"Name the id column with --id-column, or give results from {_FORMATS}",
        )
    if promptfoo_csv.is_header(table.header):
        return promptfoo_csv.read_table(table, request)
    return plain.read(table, request, "csv")


def _from_document(document: Any, path: Path, request: Request) -> Results:
    if inspect_ai.is_document(document):
        return inspect_ai.read_document(document, request)
    if benchmark.is_document(document):
        return benchmark.read_document(document, Folder(path.parent), request)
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
        raise invalid(request.source, "this is a Harbor job's summary. Give the job's folder")
    if dig(document, "report_type") is not None:
        raise invalid(
            request.source, "this is a summary report. Give it as --report or --baseline-report"
        )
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
        raise invalid(request.source, "it holds no results")
    check_rows(len(records), request.source)
    if promptfoo.is_row(records[0][1]):
        return promptfoo.read_rows([record for _, record in records], document, request)
    if lm_eval.is_sample(records[0][1]) and not _names_columns(request):
        return lm_eval.read_samples([record for _, record in records], request)
    return plain.read(plain.table_of_records(records, request.source), request, kind)


def _names_columns(request: Request) -> bool:
    """To name a column is to ask for a list of records to be read as a plain table."""
    return bool(request.selection.id_column or request.selection.pass_column)
