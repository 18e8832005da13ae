"""SWE-bench's report of a run, its reports of single instances, or the folder that holds those."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from skillratchet.contracts.errors import count, join_truncated
from skillratchet.contracts.model import Notice
from skillratchet.importers.folders import Folder
from skillratchet.importers.interface import Request, Results, Row, dig, invalid, text_of

_REPORT, _LOG = "report.json", "run_instance.log"
_BAD_PATCH = b">>>>> Patch Apply Failed"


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


def read_run_report(report: dict[str, Any], request: Request) -> Results:
    def ids(kind: str) -> set[str]:
        return set(map(text_of, report.get(f"{kind}_ids") or []))

    if not {"unresolved_ids", "submitted_ids", "completed_ids"} & report.keys():
        raise invalid(request.source, "it lists the resolved instances, but not those that failed")
    resolved = ids("resolved")
    if both := resolved & (ids("unresolved") | ids("empty_patch") | ids("error")):
        raise invalid(
            request.source, f"{join_truncated(sorted(both))} are both resolved and not resolved"
        )
    graded = resolved | ids("unresolved") | ids("empty_patch") | ids("completed")
    errors = dict.fromkeys(ids("error"), "the harness wrote no report")
    errors |= dict.fromkeys(ids("infra_failure"), "the environment broke")
    # The predictions can cover more instances than the run was asked to grade.
    if len(graded | errors.keys() | ids("incomplete")) != report.get("total_instances"):
        errors |= dict.fromkeys(ids("submitted") - graded - errors.keys(), "not graded")
    rows = [
        _row(name, name in resolved, errors.get(name)) for name in sorted(graded | errors.keys())
    ]
    return _results(rows, list(_notices(request.source, ids("incomplete"), ids("error"))))


def _notices(source: str, unsubmitted: set[str], unreported: set[str]) -> Iterator[Notice]:
    if unsubmitted:
        message = f"{source}: left out {count(len(unsubmitted), 'instance')} with no prediction."
        yield Notice(code="skipped_cases", message=message)
    if unreported:
        message = (
            f"{source}: `error_ids` ({join_truncated(sorted(unreported))}) count as infrastructure "
            "failures, but may include patches that did not apply. To count those as failures, "
            "give the run's folder of logs."
        )
        yield Notice(code="errors_may_be_failures", message=message)


def read_instance_reports(reports: dict[str, Any], request: Request) -> Results:
    return _results([_instance(name, report, request) for name, report in reports.items()], [])


def read_folder(folder: Folder, request: Request) -> Results:
    rows = []
    for path in sorted(path for path in folder.root.iterdir() if path.is_dir()):
        report = path / _REPORT
        if report.exists() and report.stat().st_size:
            rows += [_instance(name, own, request) for name, own in folder.json(report).items()]
        elif (log := folder.read(path / _LOG)) is not None or (path / "patch.diff").exists():
            bad_patch = _BAD_PATCH in (log or b"")
            rows.append(
                _row(path.name, False, None if bad_patch else "the harness wrote no report")
            )
    message = (
        f"{request.source}: an instance with an empty patch has no folder, so it is missing here. "
        "The run's report counts it as a failure."
    )
    return _results(rows, [Notice(code="empty_patches_unseen", message=message)])


def _instance(name: str, report: dict[str, Any], request: Request) -> Row:
    if not isinstance(report["resolved"], bool):
        raise invalid(f"{request.source}, {name}", "`resolved` is not true or false")
    return _row(
        name, report["resolved"], "the environment broke" if report.get("infra_failure") else None
    )


def _row(name: str, resolved: bool, error: str | None) -> Row:
    """An id is `owner__repository-number`. The repository is a topic, so it is a tag."""
    repository = name.rpartition("-")[0]
    tags = (repository.replace("__", "/"),) if "__" in repository else ()
    return Row(name, None if error else resolved, error=error, tags=tags)


def _results(rows: list[Row], notices: list[Notice]) -> Results:
    return Results("swe-bench", "swe-bench", rows, grader="resolved", notices=notices)
