"""SWE-bench's report of a run, its reports of single instances, or the folder that holds those.

The harness writes `MODEL.RUN.json` and `logs/run_evaluation/RUN/MODEL/`. Only the report shows an
empty patch, and only the logs show one that did not apply. So each is read with the other.
"""

import glob
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any

from skillratchet.base.json_text import dig, text_of
from skillratchet.base.model import Notice
from skillratchet.base.phrases import count, join_truncated
from skillratchet.importers.result_format import Folder, Request, ResultRow, Results, invalid

_REPORT, _LOG = "report.json", "run_instance.log"
_LOGS = "logs/run_evaluation"
_PATCH_FAILED = (b">>>>> Patch Apply Failed", b"Test timed out after ")
_NO_REPORT, _BROKEN = "the harness wrote no report", "the environment broke"


def is_run_report(document: object) -> bool:
    return isinstance(dig(document, "resolved_ids"), list)


def is_instance_report(document: object) -> bool:
    reports = list(document.values()) if isinstance(document, dict) else []
    return bool(reports) and all(
        isinstance(report, dict) and {"resolved", "patch_exists"} <= report.keys()
        for report in reports
    )


def is_folder(root: Path) -> bool:
    return any(root.glob(f"*/{_LOG}")) or any(root.glob(f"*__*/{_REPORT}"))


def reports_without_logs(root: Path) -> list[Path]:
    """The run reports in a folder that does not hold their logs too."""
    logged = {_report_name(logs) for logs in root.glob(f"{_LOGS}/*/*/")}
    paths = (path for path in sorted(root.glob("*.*.json")) if path.name not in logged)
    return [path for path in paths if is_run_report(Folder(root).json(path))]


def read_run_report(report: dict[str, Any], path: Path, request: Request) -> Results:
    ids = partial(_ids, report)
    if not {"unresolved_ids", "submitted_ids", "completed_ids"} & report.keys():
        raise request.invalid("it lists the resolved instances, but not those that failed")
    resolved = ids("resolved")
    if both := resolved & (ids("unresolved") | ids("empty_patch") | ids("error")):
        raise request.invalid(f"{join_truncated(sorted(both))} are both resolved and not resolved")
    failed = {
        name for name in ids("error") if dig(report, "failure_reasons", name) == "tests_timed_out"
    }
    if logs := _logs_of(path):
        folder = Folder(logs)
        logged = ids("error") & {found.name for found in logs.iterdir()}
        failed |= {name for name in logged if _patch_failed(folder.read(logs / name / _LOG))}
    graded = resolved | failed | ids("unresolved") | ids("empty_patch") | ids("completed")
    errors = dict.fromkeys(ids("error") - failed, _NO_REPORT)
    unexplained = set() if logs else errors.keys() - ids("infra_failure")
    errors |= dict.fromkeys(ids("infra_failure"), _BROKEN)
    # The predictions can cover more instances than the run was asked to grade.
    if len(graded | errors.keys() | ids("incomplete")) != report.get("total_instances"):
        errors |= dict.fromkeys(ids("submitted") - graded - errors.keys(), "not graded")
    rows = [
        _row(name, name in resolved, errors.get(name)) for name in sorted(graded | errors.keys())
    ]
    return _results(rows, list(_notices(request.source, ids("incomplete"), unexplained)))


def read_instance_reports(reports: dict[str, Any], request: Request) -> Results:
    return _results([_instance(name, report, request) for name, report in reports.items()], [])


def read_folder(folder: Folder, request: Request) -> Results:
    rows = {row.case_id: row for row in _logged_rows(folder, request)}
    if (path := _report_of(folder.root)) is None:
        message = (
            f"{request.source}: only the run's report lists empty patches, so any are missing "
            f"here. Keep it as MODEL.RUN.json, beside the run's {_LOGS}."
        )
        return _results(list(rows.values()), [Notice(code="empty_patches_unseen", message=message)])
    report = folder.json(path)
    for name in sorted(_ids(report, "error") - rows.keys()):
        rows[name] = _row(name, False, _NO_REPORT)
    for name in sorted(_ids(report, "empty_patch")):
        rows[name] = _row(name, False, None)
    for name in sorted(_ids(report, "infra_failure")):
        if name not in rows or not rows[name].passed:
            rows[name] = _row(name, False, _BROKEN)
    return _results(list(rows.values()), [])


def _ids(report: dict[str, Any], kind: str) -> set[str]:
    return set(map(text_of, report.get(f"{kind}_ids") or []))


def _notices(source: str, unsubmitted: set[str], unexplained: set[str]) -> Iterator[Notice]:
    if unsubmitted:
        message = f"{source}: left out {count(len(unsubmitted), 'instance')} with no prediction."
        yield Notice(code="skipped_cases", message=message)
    if unexplained:
        message = (
            f"{source}: {join_truncated(sorted(unexplained))} have no verdict, since only the "
            "run's logs say whether a patch or the harness failed. Keep the report's name, "
            f"MODEL.RUN.json, and put it beside the run's {_LOGS}."
        )
        yield Notice(code="errors_may_be_failures", message=message)


def _report_name(logs: Path) -> str:
    return f"{logs.name}.{logs.parent.name}.json"


def _logs_of(report: Path) -> Path | None:
    """The report is where the harness ran, or in the folder there that `--report_dir` named."""
    for home in report.resolve().parents[:2]:
        for logs in sorted(home.glob(f"{_LOGS}/*/*/")):
            if _report_name(logs) == report.name:
                return logs
    return None


def _report_of(logs: Path) -> Path | None:
    logs = logs.resolve()
    if not logs.match(f"{_LOGS}/*/*"):
        return None
    home, name = logs.parents[3], glob.escape(_report_name(logs))
    found = list(home.glob(name)) or list(home.glob(f"*/{name}"))
    return found[0] if len(found) == 1 else None


def _patch_failed(log: bytes | None) -> bool:
    """Whether the patch did not apply, or its tests never ended. There is then no report."""
    return log is not None and any(mark in log for mark in _PATCH_FAILED)


def _logged_rows(folder: Folder, request: Request) -> Iterator[ResultRow]:
    for path in sorted(path for path in folder.root.iterdir() if path.is_dir()):
        report = path / _REPORT
        if report.exists() and report.stat().st_size:
            yield from (_instance(name, own, request) for name, own in folder.json(report).items())
        elif (log := folder.read(path / _LOG)) is not None or (path / "patch.diff").exists():
            yield _row(path.name, False, None if _patch_failed(log) else _NO_REPORT)


def _instance(name: str, report: dict[str, Any], request: Request) -> ResultRow:
    if not isinstance(report["resolved"], bool):
        raise invalid(f"{request.source}, {name}", "`resolved` is not true or false")
    return _row(name, report["resolved"], _BROKEN if report.get("infra_failure") else None)


def _row(name: str, resolved: bool, error: str | None) -> ResultRow:
    """An id is `owner__repository-number`. The repository is a topic, so it is a tag."""
    repository = name.rpartition("-")[0]
    tags = (repository.replace("__", "/"),) if "__" in repository else ()
    return ResultRow(name, None if error else resolved, error=error, tags=tags)


def _results(rows: list[ResultRow], notices: list[Notice]) -> Results:
    return Results("swe-bench", rows, grader="resolved", notices=notices)
