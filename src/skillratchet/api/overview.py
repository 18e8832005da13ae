"""Several experiments at once, and their tables."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING

from skillratchet.api.arguments import PathLike, path_of, refusing
from skillratchet.audit.audit import audit as audit_one
from skillratchet.audit.tables import TABLES, Row, TableName
from skillratchet.contracts.audits import ExperimentRow, ExportResult, OverviewResult
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.model import Notice
from skillratchet.controller import queries
from skillratchet.formats.tables import escape_formula, write_table
from skillratchet.workspace import disk, outputs
from skillratchet.workspace.archives import unpacked
from skillratchet.workspace.handle import Workspace

if TYPE_CHECKING:
    import pandas

Workspaces = PathLike | Iterable[PathLike]


def _paths(workspaces: Workspaces) -> list[Path]:
    if isinstance(workspaces, str | os.PathLike):
        return [path_of(workspaces)]
    return list(map(path_of, workspaces))


@refusing
def _row(path: Path, *, audit: bool, repair: bool) -> ExperimentRow:
    with unpacked(path) as root:
        fields: dict[str, object] = {"workspace": str(path)}
        if audit:
            found = audit_one(root, repair=repair and root == path)
            fields |= {
                name: getattr(found, name) for name in ("intact", "findings", "disclosures", "head")
            }
            if not found.intact:
                return ExperimentRow.model_validate(fields)
        status = queries.status(Workspace(root), None)
    state = {k: v for k, v in status.state if k in ExperimentRow.model_fields}
    return ExperimentRow.model_validate({**fields, **state, "head": status.head})


def overview(
    workspaces: Workspaces, *, audit: bool = False, repair: bool = False
) -> OverviewResult:
    """`status`, or with `audit` also the audit, of each. One that cannot be read hides no other."""
    rows = []
    for path in _paths(workspaces):
        try:
            rows.append(_row(path, audit=audit, repair=repair))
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


def _rows(name: str, workspaces: Workspaces) -> tuple[list[str], list[Row]]:
    if name not in TABLES:
        raise Refusal(
            "usage_error", f"There is no table {name!r}. Choose from {', '.join(TABLES)}."
        )
    header, rows_of = TABLES[name]
    rows: list[Row] = []
    for path in _paths(workspaces):
        with unpacked(path) as root:
            rows += [(path.resolve().name, *row) for row in rows_of(Workspace(root))]
    return ["workspace", *header], rows


@refusing
def table(name: TableName, workspaces: Workspaces) -> "pandas.DataFrame":
    """The candidates, decisions or observations of one or more workspaces."""
    import pandas

    header, rows = _rows(name, workspaces)
    return pandas.DataFrame(rows, columns=header)


@refusing
def export(name: TableName, workspaces: Workspaces, output: PathLike) -> ExportResult:
    """The same as a CSV file, which a spreadsheet opens as UTF-8 and without running anything."""
    path = path_of(output)
    outputs.check_output(path, folder=False)
    header, rows = _rows(name, workspaces)
    cells = [
        [escape_formula(v) if isinstance(v, str) else "" if v is None else str(v) for v in row]
        for row in rows
    ]
    disk.write_file(path, write_table(header, cells, ",").encode("utf-8-sig"))
    return ExportResult(event="exported", output=str(path), table=name, rows=len(rows))
