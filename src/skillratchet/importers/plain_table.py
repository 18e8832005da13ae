"""Plain results: a long table with a row per trial, or a wide one with a column per arm.

Columns are recognised by their names and contents. What cannot be told safely is asked for.
"""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import repeat
from operator import itemgetter
from typing import Any

from skillratchet.base import limits
from skillratchet.base.errors import Refusal
from skillratchet.base.json_text import text_of
from skillratchet.base.model import Notice
from skillratchet.base.phrases import clip, count, join_truncated
from skillratchet.base.tables import (
    BLANKS,
    Table,
    column_key,
    decimal_mark,
    plain_text,
    read_number,
)
from skillratchet.importers.result_format import (
    ALIASES,
    ARM_COLUMNS,
    Request,
    ResultRow,
    Results,
    as_figure,
    find_column,
    invalid,
    is_pass_or_fail,
    is_verdict,
    placeholders,
    split_named,
    tags_of,
    verdict,
)

_LABELS = ("name", "description")
_MAY_BE_RUN_STATUS = ("status", "result", "outcome")

_MEASURES = ("score", "tokens", "duration_ms", "cost")
_NO_ERROR = BLANKS | {"false", "no", "0", "0.0", "0,0", "nan"}
_FILES = ("files", "input_files", "attachments")
_SKIPPED = ("skip", "skipped")
_FOOTERS = ("total", "totals", "sum", "average", "mean", "grand total")
_INTEGER, _DECIMAL = re.compile(r"[0-9]{1,15}"), re.compile(r"-?[0-9]{1,15}(?:\.[0-9]+)?")
_NumberedRow = tuple[int, list[str]]


@dataclass(frozen=True)
class _Layout:
    at: dict[str, int]
    """Each role's position."""
    arm: str | None
    arm_at: int | None = None
    wide: bool = False
    guessed: str | None = None
    """The verdicts' column, if its name could mean something else."""


def is_header(cells: list[str], request: Request) -> bool:
    wanted = request.selection.id_column
    names = [wanted] if wanted else [*ALIASES["id"], *ALIASES["input"]]
    return sum(map(bool, cells)) > 1 and find_column(cells, names) is not None


def read(table: Table, request: Request, kind: str) -> Results:
    """The results of the requested arm. `kind` is the file's format."""
    if not table.rows:
        raise request.invalid("it has column names but no cases")
    notices: list[Notice] = []
    table = _without_total(table, request, notices)
    layout = _layout_of(table, request)
    ran, skipped = list[_NumberedRow](), list[_NumberedRow]()
    for line, row in zip(table.lines, table.rows, strict=True):
        if layout.arm_at is None or row[layout.arm_at] == layout.arm:
            is_skipped = row[layout.at["passed"]].casefold() in _SKIPPED
            (skipped if is_skipped else ran).append((line, row))
    if skipped:
        message = f"{request.source}: left out {count(len(skipped), 'skipped row')}."
        notices.append(Notice(code="skipped_cases", message=message))
    if layout.guessed:
        message = (
            f"{request.source}: took `{layout.guessed}` for the verdicts. --pass-column names "
            "another."
        )
        notices.append(Notice(code="column_guessed", message=message))
    reader = _Reader(table, layout, request, ran)
    return Results(
        tool="table",
        format=kind,
        rows=reader.rows(),
        arm=layout.arm,
        model=reader.constant("model"),
        grader=request.grader("passed"),
        skill_fingerprint=reader.constant("skill_fingerprint"),
        seen_when_skipped=reader.above_zero(skipped),
        notices=notices,
    )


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


def _without_total(table: Table, request: Request, notices: list[Notice]) -> Table:
    """A last row named like a total is one, unless it holds a verdict as a case's row would."""
    wanted, header, last = request.selection, table.header, table.rows[-1]
    if not table.delimiter or len(table.rows) < 2:
        return table
    key = find_column(header, [wanted.id_column] if wanted.id_column else ALIASES["id"])
    if key is None or last[key].casefold().rstrip(":") not in _FOOTERS:
        return table
    at = find_column(header, [wanted.pass_column] if wanted.pass_column else ALIASES["passed"])
    cells = [last[at]] if at is not None else [cell for cell in last if _is_numeric([cell])]
    if all(is_verdict(cell) and cell for cell in cells):
        return table
    message = (
        f"{request.source}, line {table.lines[-1]}: the {last[key]!r} row was left out as a total."
    )
    notices.append(Notice(code="total_row_ignored", message=message))
    return replace(table, rows=table.rows[:-1], lines=table.lines[:-1])


def _layout_of(table: Table, request: Request) -> _Layout:
    header, selection = table.header, request.selection
    at = _roles(table, request)
    score = find_column(header, ["score"])
    guessed = None
    if selection.pass_column is None:
        if selection.pass_at is not None and score is not None:
            at["passed"] = score
        elif "passed" in at and column_key(header[at["passed"]]) in _MAY_BE_RUN_STATUS:
            guessed = header[at["passed"]]
            if score is not None and len({row[at["passed"]] for row in table.rows}) == 1:
                raise _no_verdict_column(request, [guessed, header[score]])
    if "passed" not in at:
        return _wide_layout(table, at, request)
    arm_at = _arm_column(table, at, request)
    arm = None if arm_at is None else request.choose_arm(row[arm_at] for row in table.rows)
    return _Layout(at, arm, arm_at, guessed=guessed)


def _roles(table: Table, request: Request) -> dict[str, int]:
    header, selection = table.header, request.selection
    twice = [key for key, n in Counter(map(column_key, header)).items() if key and n > 1]
    if twice:
        raise request.invalid(f"two columns are named {twice[0]!r}. Rename or remove one")
    at = {
        role: n for role, names in ALIASES.items() if (n := find_column(header, names)) is not None
    }
    for role, name in (("id", selection.id_column), ("passed", selection.pass_column)):
        if name is not None:
            at[role] = _required(header, name, request)
    if "id" not in at and "input" not in at:
        raise request.invalid(
            f"no column of {join_truncated(header, 12)} is `case_id`. Name it with --id-column",
        )
    # Numbers may be only row positions. Then a column that describes each case says what it is.
    if "input" not in at and all(row[at["id"]].isdigit() for row in table.rows):
        for name in ("prompt", *_LABELS):
            if (position := find_column(header, [name])) is not None and position != at["id"]:
                pairs = {(row[at["id"]], row[position]) for row in table.rows}
                if len(pairs) == len(dict(pairs)) and len(set(dict(pairs).values())) > 1:
                    return {**at, "input": position}
    return at


def _required(header: list[str], name: str, request: Request) -> int:
    found = header.index(name) if name in header else find_column(header, [name])
    if found is None:
        raise request.invalid(f"it has no column {name!r}, only {join_truncated(header, 30)}")
    return found


def _no_verdict_column(request: Request, choices: list[str]) -> Refusal:
    return Refusal(
        "ambiguous_results",
        f"{request.source} has no `passed` column. If one of "
        f"{join_truncated(map(repr, choices), 12)} says which cases passed, name it with "
        "--pass-column, with --pass-at if it holds scores.",
        kind="column",
        choices=choices,
    )


def _holds_verdicts(table: Table, position: int) -> bool:
    cells = {row[position] for row in table.rows}
    return all(map(is_verdict, cells)) and any(map(is_pass_or_fail, cells))


def _wide_layout(table: Table, at: dict[str, int], request: Request) -> _Layout:
    def is_arm(position: int) -> bool:
        if request.arm and column_key(request.arm) == column_key(table.header[position]):
            return True
        if request.selection.pass_at is None:
            return _holds_verdicts(table, position)
        return _is_numeric([row[position] for row in table.rows])

    others = [(n, name) for n, name in enumerate(table.header) if name and n not in at.values()]
    arms = [name for n, name in others if is_arm(n)]
    if not arms:
        raise request.invalid(
            f"no column of {join_truncated(table.header, 12)} is `passed` or holds only passes "
            "and fails. Name one with --pass-column, with --pass-at if it holds scores",
        )
    # A lone column of true and false may as well be `failed` or `timed_out`.
    if len(arms) == 1 and request.arm is None and column_key(arms[0]) != "score":
        raise _no_verdict_column(request, [name for _, name in others])
    arm = request.choose_arm(arms)
    return _Layout({**at, "passed": table.header.index(arm)}, arm, wide=len(arms) > 1)


def _arm_column(table: Table, at: dict[str, int], request: Request) -> int | None:
    """The column named, or one with the arm asked for, or one that tells equal ids apart."""
    if request.selection.arm_column:
        return _required(table.header, request.selection.arm_column, request)
    found = (find_column(table.header, [name]) for name in (*ARM_COLUMNS, "model"))
    named = [position for position in found if position is not None]
    others = [n for n in range(len(table.header)) if n not in at.values()]
    if request.arm is not None:
        wanted = request.arm.strip().casefold()
        for position in (*named, *others):
            if any(row[position].casefold() == wanted for row in table.rows):
                return position
        if not named:
            raise request.invalid(
                f"no column holds the arm {request.arm!r}. Leave the arm flag out"
            )
    varied = [n for n in named if len({row[n] for row in table.rows}) > 1]
    key = [at[role] for role in ("id", "input", "trial") if role in at]
    if varied and len({tuple(row[n] for n in key) for row in table.rows}) < len(table.rows):
        return varied[0]
    return named[0] if request.arm is not None else None


def _is_numeric(cells: Iterable[str]) -> bool:
    """Whether the filled cells are all numbers of a size that a measurement could have."""
    filled = [cell for cell in cells if cell.casefold() not in BLANKS]
    try:
        return bool(filled) and all(abs(read_number(c, ".")) <= limits.MAGNITUDE for c in filled)
    except ValueError:
        return False


class _Reader:
    """Reads one arm's rows, each given after its line number."""

    def __init__(
        self, table: Table, layout: _Layout, request: Request, rows: list[_NumberedRow]
    ) -> None:
        self._table, self._at, self._request, self._wide = table, layout.at, request, layout.wide
        self._lines, self._rows = [line for line, _ in rows], [row for _, row in rows]
        self._place = f"{request.source}, {'line' if table.delimiter else 'row'}"
        keys = list(map(column_key, table.header))
        self._columns = {key: n for n, key in enumerate(keys)}
        self._input_is_label = "input" in self._at and keys[self._at["input"]] in _LABELS
        # In a wide table the other columns are other arms, and nothing says whose a cost is.
        taken = {*layout.at.values(), layout.arm_at}
        self._measures = [
            (n, key)
            for n, key in enumerate([] if layout.wide else keys)
            if n not in taken and self._is_measure(n, key)
        ]
        # R writes NA for a blank, but among other families it may be a name, as beside EU.
        families = set(self._cells(self._at["family"]) if "family" in self._at else ())
        self._no_family = BLANKS if {name.casefold() for name in families} <= BLANKS else {""}
        # A column of numbers under such a name counts files, and does not name them.
        files_at = find_column(table.header, _FILES)
        names_files = files_at is not None and not _is_numeric(self._cells(files_at))
        self._files_at = files_at if names_files else None
        numeric = [n for n, _ in self._measures] + [layout.at["passed"]]
        own = {n: decimal_mark(self._cells(n)) for n in numeric}
        usual = "." if table.delimiter in (",", "") else next(filter(None, own.values()), None)
        self._marks = {n: mark or usual for n, mark in own.items()}

    def constant(self, role: str) -> str | None:
        """What a column that describes the whole run holds."""
        if role not in self._at:
            return None
        return ", ".join(sorted(set(self._cells(self._at[role])) - {""})) or None

    def above_zero(self, rows: list[_NumberedRow]) -> dict[str, str]:
        """Each measured column that is above zero in these rows, and the first such place."""
        return {
            key: f"{self._place} {line}"
            for line, row in reversed(rows)
            for position, key in self._measures
            if _is_numeric([cell := as_figure(row[position])]) and read_number(cell, ".") > 0
        }

    def rows(self) -> Iterator[ResultRow]:
        roles = ("id", "input", "expected", "output", "error", "family", "tags", "split", "trial")
        texts = zip(*map(self._texts, roles), strict=True)
        plain = self._plain_values() or repeat({})
        for line, row, cells, known in zip(self._lines, self._rows, texts, plain, strict=False):
            name, text, expected, output, error, family, tags, split, trial = cells
            place = f"{self._place} {line}"
            if not name and not text:
                raise invalid(place, "the case id is empty")
            failed = error.casefold() not in _NO_ERROR
            try:
                passed, score = (None, {}) if failed else self._verdict(row)
                result = ResultRow(
                    case_id=name or None,
                    passed=passed,
                    split=split_named(split),
                    trial=_trial_number(trial),
                    error=error if failed else None,
                    values=(known or self._values(row, broke=passed is None)) | score,
                    input=text,
                    files=() if self._files_at is None else tags_of(row[self._files_at]),
                    context=self._context(row, name, text) if text else "",
                    expected=expected,
                    family=None if family.casefold() in self._no_family else family,
                    tags=tags_of(tags) if tags else (),
                    output="" if self._wide else output,
                    place=place,
                )
            except ValueError as problem:
                raise invalid(place, str(problem)) from None
            yield result

    def _cells(self, position: int) -> Iterator[str]:
        return map(itemgetter(position), self._rows)

    def _texts(self, role: str) -> Iterator[str]:
        """A role's text in each row, which is empty if the table has no such column."""
        if role not in self._at:
            return repeat("", len(self._rows))
        return map(plain_text, self._cells(self._at[role]))

    def _is_measure(self, position: int, key: str) -> bool:
        """Whether a column holds numbers, at least in the rows that have a verdict."""
        if not key or key.startswith("unnamed"):
            return False
        graded = (row[position] for row in self._rows if not self._broke(row))
        return (
            key in (*_MEASURES, "collision")
            or _is_numeric(map(as_figure, set(self._cells(position))))
            or _is_numeric(map(as_figure, graded))
        )

    def _broke(self, row: list[str]) -> bool:
        if "error" in self._at and row[self._at["error"]].casefold() not in _NO_ERROR:
            return True
        cell = row[self._at["passed"]]
        return is_verdict(cell) and verdict(cell) is None

    def _context(self, row: list[str], name: str, text: str) -> str:
        """An input that is only a label or a template does not say that two cases are one task."""
        names = sorted({"context", *map(column_key, placeholders(text))} & self._columns.keys())
        values = [row[self._columns[each]] for each in names]
        if self._input_is_label or ("{{" in text and placeholders(text) - self._columns.keys()):
            values.append(name)
        return "\n".join(values)

    def _verdict(self, row: list[str]) -> tuple[bool | None, dict[str, float]]:
        position, threshold = self._at["passed"], self._request.selection.pass_at
        cell = row[position]
        if threshold is not None and cell.casefold() not in BLANKS:
            score = _number(cell, self._table.header[position], self._marks[position], False)
            return score >= threshold, {"score": score}
        try:
            return verdict(cell), {}
        except KeyError:
            raise ValueError(
                f"`{self._table.header[position]}` is {clip(cell, 40)!r}. Write pass/fail, "
                "true/false, yes/no or 1/0, or nothing for a run that broke; for scores, give "
                "--pass-at"
            ) from None

    def _plain_values(self) -> Iterator[dict[str, float]] | None:
        """Every row's values at once, which is far quicker, if each cell is a plain number."""
        columns = []
        for position, key in self._measures:
            has_point = self._marks[position] == "." and key != "tokens"
            cells = list(self._cells(position))
            if not all(map((_DECIMAL if has_point else _INTEGER).fullmatch, cells)):
                return None
            columns.append(zip(repeat(key), map(float, cells)))
        return map(dict, zip(*columns, strict=True)) if columns else None

    def _values(self, row: list[str], *, broke: bool) -> dict[str, float]:
        """A run that broke still cost what it cost, but may have a word in place of a number."""
        values, header = {}, self._table.header
        for position, key in self._measures:
            cell = row[position]
            if key == "collision" and is_verdict(cell):
                if (collided := verdict(cell)) is not None:
                    values[key] = float(collided)
            elif key not in _MEASURES and (figure := as_figure(cell)) != cell:
                values[key] = float(figure)
            elif cell.casefold() not in BLANKS and (not broke or _is_numeric([cell])):
                values[key] = _number(
                    cell, header[position], self._marks[position], key == "tokens"
                )
        return values


def _number(cell: str, column: str, mark: str | None, whole: bool) -> float:
    """A measurement. Raises ValueError with the cause."""
    try:
        value = read_number(cell, mark, whole=whole)
        if not abs(value) <= limits.MAGNITUDE:
            raise ValueError("is out of range")
    except ValueError as problem:
        raise ValueError(f"`{column}` ({clip(cell, 40)!r}) {problem}") from None
    return value


@lru_cache(maxsize=256)
def _trial_number(cell: str) -> int | None:
    """The trial that a cell names, or None for a blank. Raises ValueError with the cause."""
    whole, _, zeros = cell.replace(",", ".").partition(".")
    if whole.isascii() and whole.isdigit() and len(whole) < 16 and not zeros.strip("0"):
        return int(whole)
    if cell:
        raise ValueError(f"the trial {clip(cell, 40)!r} is not a whole number")
    return None
