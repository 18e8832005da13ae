"""promptfoo's CSV output: the variables, then a block of columns for each arm."""

import re
from collections import Counter
from collections.abc import Iterator

from skillratchet.formats.tables import Table
from skillratchet.importers.interface import Request, Results, Row, invalid
from skillratchet.importers.promptfoo.arms import Arm, chosen
from skillratchet.importers.promptfoo.outages import reads_as_outage
from skillratchet.importers.promptfoo.variables import files_of, inputs_of

_BLOCK = re.compile(r"\[(.*?)\] (.*)", re.DOTALL)
_STATUS = {"PASS": True, "FAIL": False, "ERROR": None, "": None}


def is_header(cells: list[str]) -> bool:
    return bool(_blocks(cells))


def _blocks(header: list[str]) -> list[int]:
    """Where each arm's block of columns starts."""
    return [
        position
        for position, name in enumerate(header[:-1])
        if _BLOCK.fullmatch(name) and header[position + 1].casefold() == "status"
    ]


def read_table(table: Table, request: Request) -> Results:
    if request.selection.scorer or request.selection.pass_at is not None:
        raise invalid(
            request.source, "--scorer and --pass-at need promptfoo's JSON output, not CSV"
        )
    starts = _blocks(table.header)
    arms = [Arm(m[1], m[2]) for n in starts if (m := _BLOCK.fullmatch(table.header[n]))]
    position, arm = chosen(arms, request)
    return Results(
        tool="promptfoo",
        format="promptfoo-csv",
        rows=_table_rows(table, starts[0], starts[position], request.source),
        arm=arm,
        # The CSV shows a provider's label where it has one, and a label may name the arm.
        model=None,
        grader="assertions",
        repeats_unnumbered=True,
        ids_are_labels=True,
    )


def _table_rows(table: Table, variables_end: int, start: int, source: str) -> Iterator[Row]:
    named = table.header[0].casefold() == "description"
    names = table.header[named:variables_end]
    if twice := [name for name, n in Counter(names).items() if name and n > 1]:
        raise invalid(source, f"two variables are named {twice[0]!r}")
    tests = [dict(zip(names, row[named:], strict=False)) for row in table.rows]
    reasons = [n for n, name in enumerate(table.header) if name.casefold() == "grader reason"]
    reason_at = next((n for n in reasons if n > start), None)
    for line, row, test, text in zip(table.lines, table.rows, tests, inputs_of(tests), strict=True):
        place, status = f"{source}, line {line}", row[start + 1].upper()
        if status not in _STATUS:
            raise invalid(place, f"the status {row[start + 1]!r} is not PASS, FAIL or ERROR")
        passed, error = _STATUS[status], row[start] or "error"
        if passed is False and reason_at and reads_as_outage(row[reason_at]):
            passed, error = None, f"the judge gave no verdict: {row[reason_at]}"
        score = "" if passed is None else "".join(row[start + 2 : start + 3]).replace(",", ".")
        yield Row(
            case_id=(named and row[0]) or None,
            passed=passed,
            error=error if passed is None else None,
            values={"score": float(score)} if re.fullmatch(r"-?\d{1,9}(\.\d+)?", score) else None,
            input=text,
            files=files_of(test, text),
            output=row[start],
            place=place,
        )
