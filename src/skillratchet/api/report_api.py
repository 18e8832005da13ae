"""The library calls that read whole workspaces: `audit`, `report`, `view`, `export` and tables.

The audit, the page and the server are imported where they are used, so that `status` of several
workspaces starts quickly.
"""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from skillratchet.base.arguments import PathLike, listed, optional_path, path_of, refusing, within
from skillratchet.base.errors import Refusal
from skillratchet.base.gc_pause import gc_paused
from skillratchet.base.model import Notice
from skillratchet.contracts.audits import (
    AuditResult,
    ExperimentRow,
    ExportResult,
    OverviewResult,
    ReportResult,
)
from skillratchet.contracts.calls import ViewResult
from skillratchet.report.exports import TABLES, Row, TableName, as_csv
from skillratchet.report.status import status
from skillratchet.workspace import disk, outputs
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.layout import unpacked

if TYPE_CHECKING:
    import pandas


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
    """Write `table` as a CSV file."""
    path = path_of(output)
    outputs.check_output(path, folder=False)
    header, rows = _rows(name, workspaces)
    disk.write_file(path, as_csv(header, rows))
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
    from skillratchet.report.live.server import serving

    within("--port", port, 0, 65535)
    if not (paths := list(dict.fromkeys(_paths(workspaces)))):
        raise Refusal("usage_error", "Give at least one workspace.")
    with serving(paths, audit, port=port, with_text=include_text, wait=wait) as result:
        yield result


def _paths(workspaces: Workspaces) -> list[Path]:
    return list(map(path_of, listed(workspaces)))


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
        current = status(Workspace(root), None)
    state = {k: v for k, v in current.state if k in ExperimentRow.model_fields}
    return ExperimentRow.model_validate({**fields, **state, "head": current.head})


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
