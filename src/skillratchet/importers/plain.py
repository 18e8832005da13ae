"""Plain results: a long table with a row per trial, or a wide one with a column per arm."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from skillratchet.contracts import limits
from skillratchet.contracts.errors import clip, some
from skillratchet.contracts.model import Notice
from skillratchet.formats.numbers import BLANKS, decimal_mark, read_number
from skillratchet.formats.tables import Table, column_key, plain_text
from skillratchet.importers import columns
from skillratchet.importers.columns import ALIASES, ARM_COLUMNS, find_column
from skillratchet.importers.interface import (
    Request,
    Results,
    Row,
    choose_arm,
    grader_of,
    invalid,
    tags_of,
    text_of,
)

_MEASURES = ("score", "tokens", "duration_ms", "cost")
_NO_ERROR = BLANKS | {"false", "no", "0", "nan"}
_FOOTERS = ("total", "totals", "sum", "average", "mean", "grand total")


def is_header(cells: list[str], request: Request) -> bool:
    wanted = request.selection.id_column
    names = [wanted] if wanted else [*ALIASES["id"], *ALIASES["input"]]
    return sum(map(bool, cells)) > 1 and find_column(cells, names) is not None


def table_of_records(records: list[tuple[int, Any]], source: str) -> Table:
    """JSON objects as a table, so that they are read by the same rules."""
    header: dict[str, None] = {}
    for number, record in records:
        if not isinstance(record, dict):
            raise invalid(
                f"{source}, row {number}", "expected an object with `case_id` and `passed`"
            )
        header.update(dict.fromkeys(record))
    rows = [[_cell(record.get(key)) for key in header] for _, record in records]
    return Table(list(header), rows, [number for number, _ in records], "")


def _cell(value: object) -> str:
    if isinstance(value, float):
        return str(int(value)) if value.is_integer() else repr(value)
    return text_of(value).strip()


@dataclass(frozen=True)
class _Layout:
    """Where each known column is."""

    at: dict[str, int]
    arm: str | None
    arm_at: int | None = None
    wide: bool = False


def read(table: Table, request: Request, kind: str) -> Results:
    if not table.rows:
        raise invalid(request.source, "it has column names but no cases")
    layout = _layout(table, request)
    notices: list[Notice] = []
    rows = [
        (line, row)
        for line, row in zip(table.lines, table.rows, strict=True)
        if layout.arm_at is None or row[layout.arm_at] == layout.arm
    ]
    key = layout.at.get("id", 0)
    if table.delimiter and len(rows) > 1 and rows[-1][1][key].casefold().rstrip(":") in _FOOTERS:
        line, row = rows.pop()
        message = f"{request.source}, line {line}: the {row[key]!r} row was left out as a total."
        notices.append(Notice(code="total_row_ignored", message=message))
    reader = _Reader(table, layout, request, rows, notices)
    return Results(
        tool="table",
        format=kind,
        rows=reader.rows(),
        arm=layout.arm,
        model=reader.constant("model"),
        grader=grader_of("passed", request),
        skill_fingerprint=reader.constant("skill_fingerprint"),
        notices=notices,
    )


def _layout(table: Table, request: Request) -> _Layout:
    header, selection = table.header, request.selection
    twice = [key for key, n in Counter(map(column_key, header)).items() if key and n > 1]
    if twice:
        raise invalid(request.source, f"two columns are named {twice[0]!r}. Rename or remove one")
    at = {
        role: n for role, names in ALIASES.items() if (n := find_column(header, names)) is not None
    }
    for role, name in (("id", selection.id_column), ("passed", selection.pass_column)):
        if name is not None:
            at[role] = _required(header, name, request)
    if "id" not in at and "input" not in at:
        raise invalid(
            request.source,
            f"no column of {some(header, 12)} is `case_id`. Name it with --id-column",
        )
    if (
        selection.pass_at is not None
        and selection.pass_column is None
        and not ("passed" in at and not _holds_verdicts(table, at["passed"]))
        and (score := find_column(header, ["score"])) is not None
    ):
        at["passed"] = score
    if "passed" not in at:
        return _wide_layout(table, at, request)
    arm_at = _arm_column(table, at, request)
    if arm_at is None:
        return _Layout(at, None)
    return _Layout(at, choose_arm((row[arm_at] for row in table.rows), request), arm_at)


def _required(header: list[str], name: str, request: Request) -> int:
    found = header.index(name) if name in header else find_column(header, [name])
    if found is None:
        raise invalid(request.source, f"it has no column {name!r}, only {some(header, 30)}")
    return found


def _holds_verdicts(table: Table, position: int) -> bool:
    cells = {row[position] for row in table.rows}
    return all(map(columns.is_verdict, cells)) and any(
        columns.verdict(c) is not None for c in cells
    )


def _wide_layout(table: Table, at: dict[str, int], request: Request) -> _Layout:
    def is_arm(position: int) -> bool:
        if request.arm and column_key(request.arm) == column_key(table.header[position]):
            return True
        if request.selection.pass_at is None:
            return _holds_verdicts(table, position)
        return _numeric([row[position] for row in table.rows])

    arms = [
        name for n, name in enumerate(table.header) if name and n not in at.values() and is_arm(n)
    ]
    if not arms:
        raise invalid(
            request.source,
            f"no column of {some(table.header, 12)} is `passed` or holds only passes and fails. "
            "Name one with --pass-column, with --pass-at if it holds scores",
        )
    arm = choose_arm(arms, request)
    return _Layout({**at, "passed": table.header.index(arm)}, arm, wide=len(arms) > 1)


def _arm_column(table: Table, at: dict[str, int], request: Request) -> int | None:
    """The column named, or one with the arm asked for, or one that tells equal ids apart."""
    if request.selection.arm_column:
        return _required(table.header, request.selection.arm_column, request)
    named = [
        n
        for name in (*ARM_COLUMNS, "model")
        if (n := find_column(table.header, [name])) is not None
    ]
    others = [n for n in range(len(table.header)) if n not in at.values()]
    if request.arm is not None:
        wanted = request.arm.strip().casefold()
        for position in (*named, *others):
            if any(row[position].casefold() == wanted for row in table.rows):
                return position
        if not named:
            raise invalid(
                request.source, f"no column holds the arm {request.arm!r}. Leave the arm flag out"
            )
    varied = [n for n in named if len({row[n] for row in table.rows}) > 1]
    key = [at[role] for role in ("id", "input", "trial") if role in at]
    if varied and len({tuple(row[n] for n in key) for row in table.rows}) < len(table.rows):
        return varied[0]
    return named[0] if request.arm is not None else None


def _numeric(cells: list[str]) -> bool:
    filled = [cell for cell in cells if cell.casefold() not in BLANKS]
    try:
        return bool([read_number(cell, ".") for cell in filled])
    except ValueError:
        return False


class _Reader:
    def __init__(
        self,
        table: Table,
        layout: _Layout,
        request: Request,
        rows: list[tuple[int, list[str]]],
        notices: list[Notice],
    ) -> None:
        self._table, self._at, self._request, self._rows = table, layout.at, request, rows
        self._wide = layout.wide
        self._word = "line" if table.delimiter else "row"
        taken = {*layout.at.values(), layout.arm_at}
        keys = [(n, column_key(name)) for n, name in enumerate(table.header)]
        # In a wide table the other columns are other arms, and nothing says whose a cost is.
        self._measures = [
            (n, key)
            for n, key in ([] if layout.wide else keys)
            if key and n not in taken and not key.startswith("unnamed")
            if key in (*_MEASURES, "collision") or _numeric([row[n] for _, row in rows])
        ]
        numeric = [n for n, _ in self._measures] + [layout.at["passed"]]
        own = {n: decimal_mark(row[n] for _, row in rows) for n in numeric}
        usual = "." if table.delimiter in (",", "") else next(filter(None, own.values()), None)
        self._marks = {n: mark or usual for n, mark in own.items()}

    def constant(self, role: str) -> str | None:
        if role not in self._at:
            return None
        return ", ".join(sorted({row[self._at[role]] for _, row in self._rows} - {""})) or None

    def rows(self) -> Iterator[Row]:
        for line, row in self._rows:
            place = f"{self._request.source}, {self._word} {line}"
            cell = {role: plain_text(row[position]) for role, position in self._at.items()}
            if not cell.get("id") and not cell.get("input"):
                raise invalid(place, "the case id is empty")
            error = cell.get("error", "")
            failed = error.casefold() not in _NO_ERROR
            passed, values = (None, {}) if failed else self._verdict(row, place)
            try:
                split = columns.split_named(cell.get("split", ""))
            except ValueError as problem:
                raise invalid(place, str(problem)) from None
            yield Row(
                case_id=cell.get("id") or None,
                passed=passed,
                trial=self._trial(cell.get("trial", ""), place),
                error=error if failed else None,
                values=None if passed is None else {**self._values(row, place), **values},
                input=cell.get("input", ""),
                expected=cell.get("expected", ""),
                family=cell.get("family") or None,
                tags=tags_of(cell["tags"]) if cell.get("tags") else (),
                split=split,
                output="" if self._wide else cell.get("output", ""),
                place=place,
            )

    def _verdict(self, row: list[str], place: str) -> tuple[bool | None, dict[str, float]]:
        position, threshold = self._at["passed"], self._request.selection.pass_at
        cell = row[position]
        if threshold is not None and cell.casefold() not in BLANKS:
            score = self._number(row, position, place)
            return score >= threshold, {"score": score}
        try:
            return columns.verdict(cell), {}
        except KeyError:
            raise invalid(
                place,
                f"`{self._table.header[position]}` is {clip(cell, 40)!r}. Write pass/fail, "
                "true/false, yes/no or 1/0, or nothing for a run that broke; for scores, give "
                "--pass-at",
            ) from None

    def _values(self, row: list[str], place: str) -> dict[str, float]:
        values = {}
        for position, key in self._measures:
            if key == "collision" and columns.is_verdict(row[position]):
                if (collided := columns.verdict(row[position])) is not None:
                    values[key] = float(collided)
            elif row[position].casefold() not in BLANKS:
                values[key] = self._number(row, position, place, whole=key == "tokens")
        return values

    def _number(self, row: list[str], position: int, place: str, *, whole: bool = False) -> float:
        try:
            value = read_number(row[position], self._marks[position], whole=whole)
            if not abs(value) <= limits.MAGNITUDE:
                raise ValueError("is out of range")
        except ValueError as problem:
            name = self._table.header[position]
            raise invalid(place, f"`{name}` ({clip(row[position], 40)!r}) {problem}") from None
        return value

    def _trial(self, cell: str, place: str) -> int | None:
        whole, _, zeros = cell.replace(",", ".").partition(".")
        if whole.isascii() and whole.isdigit() and len(whole) < 16 and not zeros.strip("0"):
            return int(whole)
        if cell:
            raise invalid(place, f"the trial {clip(cell, 40)!r} is not a whole number")
        return None
