"""The library calls that read whole workspaces: `audit`, `report`, `view`, `export` and tables.

The audit, the page and the server are imported where they are used, so that `status` of several
workspaces starts quickly.
"""

import os
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from skillratchet.api.gc_pause import gc_paused
from skillratchet.base.arguments import PathLike, optional_path, path_of, refusing, within
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.tables import escape_formula, write_table
from skillratchet.contracts.audits import (
    AuditResult,
    ExperimentRow,
    ExportResult,
    OverviewResult,
    ReportResult,
)
from skillratchet.contracts.progress import ViewResult
from skillratchet.report import status as queries
from skillratchet.report.exports import TABLES, Row, TableName
from skillratchet.workspace import disk, outputs
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.layout import unpacked

if TYPE_CHECKING:
    import pandas

    from skillratchet.report.live.watcher import WatchedFolder


Workspaces = PathLike | Iterable[PathLike]


@refusing
@gc_paused()
def audit(
    workspace: PathLike,
    *,
    repair: bool = False,
    expect_head: str | None = None,
    skill: PathLike | None = None,
) -> AuditResult:
    """Audit a workspace or a zip of one, with its release evidence. Every audit starts here."""
    from skillratchet.audit.workspace_audit import audit_workspace
    from skillratchet.release.release_audit import ReleaseCheck

    path = path_of(workspace)
    if repair and path.is_file():
        raise Refusal("usage_error", "A zip cannot be repaired. Unpack it first.")
    with unpacked(path) as root:
        return audit_workspace(
            root, ReleaseCheck(), repair=repair, expect_head=expect_head, skill=optional_path(skill)
        )


@gc_paused()
def report(path: Path, output: Path, *, with_text: bool) -> ReportResult:
    """Audit a workspace, and write what it shows as one HTML or Markdown file."""
    from skillratchet.report.markdown_report import MARK, markdown
    from skillratchet.report.page.render import html
    from skillratchet.report.report_model import build_report
    from skillratchet.report.sentences.headline import headline

    render = {".html": html, ".htm": html, ".md": markdown}.get(output.suffix.lower())
    if render is None:
        raise Refusal("usage_error", f"{output}: a report's name must end in .html or .md.")
    outputs.check_output(output, folder=False, workspace=path, replacing=MARK.encode())
    with unpacked(path) as root:
        workspace = Workspace(root)
        workspace.refresh()  # before the audit, so that all that is shown has been audited
        audited = audit(root)
        model = build_report(workspace, audited, with_text=with_text, path=path)
        text = render(model)
    disk.write_file(output, text.encode(errors="replace"))
    return ReportResult(
        event="reported",
        warnings=[
            Notice(code=finding.code, message=finding.message) for finding in audited.findings
        ],
        head=workspace.head,
        output=str(output),
        verdict=headline(model).sentence(),
        intact=audited.intact,
    )


def overview(
    workspaces: Workspaces, *, audit: bool = False, repair: bool = False
) -> OverviewResult:
    """`status`, or with `audit` also the audit, of each. One that cannot be read hides no other."""
    rows = []
    for path in _paths(workspaces):
        try:
            rows.append(_overview_row(path, with_audit=audit, repair=repair))
        except Refusal as refusal:
            rows.append(
                ExperimentRow(
                    workspace=str(path), error=refusal.message, intact=False if audit else None
                )
            )
    return OverviewResult(
        event="audited" if audit else "status",
        warnings=[
            Notice(code="unreadable_workspace", message=row.error) for row in rows if row.error
        ],
        experiments=rows,
        intact=all(row.intact for row in rows) if audit else None,
    )


@refusing
def table(name: TableName, workspaces: Workspaces) -> "pandas.DataFrame":
    """The candidates, decisions or observations of one or more workspaces."""
    import pandas

    header, rows = _rows(name, workspaces)
    return pandas.DataFrame(rows, columns=header)


@refusing
@gc_paused()
def export(name: TableName, workspaces: Workspaces, output: PathLike) -> ExportResult:
    """Write `table` as a CSV file, which a spreadsheet opens as UTF-8 without running anything."""
    path = path_of(output)
    outputs.check_output(path, folder=False)
    header, rows = _rows(name, workspaces)
    cells = [
        [escape_formula(v) if isinstance(v, str) else "" if v is None else str(v) for v in row]
        for row in rows
    ]
    disk.write_file(path, write_table(header, cells, ",").encode("utf-8-sig"))
    return ExportResult(event="exported", output=str(path), table=name, rows=len(rows))


@contextmanager
def view(
    workspaces: Workspaces, *, port: int = 0, include_text: bool = False, wait: bool = False
) -> Iterator[ViewResult]:
    """Serve the live report at the result's `url`, on loopback, until the `with` block ends.

    The `url` holds a new token, without which nothing is served. Several workspaces get a table.
    Port 0 is any that is free. `include_text` adds the outputs on validation cases. It refuses if
    no workspace can be read, unless one is not there yet and `wait` is set.
    """
    from skillratchet.report.live.server import Site, serving
    from skillratchet.report.live.watcher import Rebuilder, Watch

    within("--port", port, 0, 65535)
    paths = list(dict.fromkeys(_paths(workspaces)))
    if not paths:
        raise Refusal("usage_error", "Give at least one workspace.")
    with ExitStack() as stack:
        opened = [_open(path, stack) for path in paths]
        problems = [(place, refusal) for place, refusal in opened if refusal]
        is_awaited = wait and any(place.may_come for place, _ in problems)
        if len(problems) == len(paths) and not is_awaited:
            place, refusal = problems[0]
            if place.may_come:
                refusal.add_advice("If `run` is about to create it, add --wait.")
            raise refusal
        rebuilder = Rebuilder()
        stack.callback(rebuilder.close)
        watches = [Watch(place, audit, with_text=include_text) for place, _ in opened]
        site = Site(watches, rebuilder)
        yield ViewResult(
            event="serving",
            warnings=[Notice(code="unreadable_workspace", message=r.message) for _, r in problems],
            url=stack.enter_context(serving(site, port)) + site.home,
            workspaces=list(map(str, paths)),
        )


def _paths(workspaces: Workspaces) -> list[Path]:
    if isinstance(workspaces, str | os.PathLike):
        return [path_of(workspaces)]
    return list(map(path_of, workspaces))


@refusing
def _overview_row(path: Path, *, with_audit: bool, repair: bool) -> ExperimentRow:
    with unpacked(path) as root:
        fields: dict[str, object] = {"workspace": str(path)}
        if with_audit:
            found = audit(root, repair=repair and root == path)
            fields |= {
                name: getattr(found, name) for name in ("intact", "findings", "disclosures", "head")
            }
            if not found.intact:
                return ExperimentRow.model_validate(fields)
        status = queries.status(Workspace(root), None)
    state = {k: v for k, v in status.state if k in ExperimentRow.model_fields}
    return ExperimentRow.model_validate({**fields, **state, "head": status.head})


@gc_paused()
def _rows(name: str, workspaces: Workspaces) -> tuple[list[str], list[Row]]:
    if name not in TABLES:
        raise Refusal(
            "usage_error", f"There is no table {name!r}. Choose from {', '.join(TABLES)}."
        )
    header, rows_of = TABLES[name]
    rows: list[Row] = []
    for path in _paths(workspaces):
        label = path.resolve().name
        with unpacked(path) as root:
            rows += [(label, *row) for row in rows_of(Workspace(root))]
    return ["workspace", *header], rows


def _open(path: Path, stack: ExitStack) -> tuple["WatchedFolder", Refusal | None]:
    """The folder to watch, and the reason that it cannot be read, if there is one."""
    from skillratchet.report.live.watcher import WatchedFolder

    try:
        root = refusing(stack.enter_context)(unpacked(path))
    except Refusal as refusal:
        return WatchedFolder(path, path, fault=refusal.message), refusal
    try:
        refusing(Workspace(root).refresh)()
    except Refusal as refusal:
        may_come = refusal.code == "invalid_workspace" and root == path
        return WatchedFolder(path, root, may_come=may_come), refusal
    return WatchedFolder(path, root), None
