"""CSV and TSV as spreadsheets save them, and the numbers in their cells.

Every cell stays text until `read_number` reads it, with whichever decimal and grouping marks its
column uses.
"""

import csv
import io
import re
import unicodedata
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from decimal import Decimal
from itertools import islice
from typing import Any

from skillratchet.base import limits
from skillratchet.base.errors import ErrorCode, Refusal
from skillratchet.base.phrases import clip

_SPACING = re.compile(r"[\s'\u2019$\u20ac\u00a3\u00a5]")
_PLAIN = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?")
_GROUPED = {
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}(?:\.\d*)?"),
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d*)?"),
}
BLANKS = frozenset({"", "-", "--", "\u2013", "\u2014", "na", "n/a", "#n/a", "null", "none"})

_DELIMITERS = ",;\t|"
_TITLE_ROWS = 29
_FORMULA = ("=", "+", "-", "@")
_SEP_HINT = re.compile(r'"?sep=(.)"?[ \t,;]*(?=[\r\n])', re.IGNORECASE)


@dataclass(frozen=True)
class Table:
    header: list[str]
    rows: list[list[str]]
    """Each as wide as the header."""
    lines: list[int]
    """The line on which each row starts."""
    delimiter: str


def read_table(
    text: str,
    source: str,
    code: ErrorCode,
    is_header: Callable[[list[str]], bool],
    *,
    trim: bool = True,
    title_rows: int = _TITLE_ROWS,
) -> Table | None:
    """The table under the first row that `is_header` accepts, or None if there is none."""
    csv.field_size_limit(limits.DATA_BYTES)
    hint = _SEP_HINT.match(text)
    found = _find_header(text[:1_000_000], hint[1] if hint else _DELIMITERS, is_header, title_rows)
    if found is None:
        return None
    delimiter, position, header = found
    width = len(header)
    named = max(index for index, name in enumerate(header) if name) + 1
    rows, lines = [], []
    for line, row in islice(_rows(text, delimiter, source, code), position + 1, None):
        cells = list(map(str.strip, row))
        if not any(cells) or cells[:named] == header[:named]:
            continue
        if any(cells[width:]):
            cause = f"{len(cells)} cells under {width} column names"
            mend = f"Put quotes around any value that holds a {delimiter!r}"
            raise Refusal(code, f"{source}, line {line}: {cause}. {mend}.", line=line)
        if len(cells) < named and not text.endswith(("\n", "\r")) and _is_last(text, line):
            cause = f"the last row ({clip(delimiter.join(row), 40)!r}) is cut short"
            mend = "Write or copy the file again"
            raise Refusal(code, f"{source}, line {line}: {cause}. {mend}.", line=line)
        rows.append((cells if trim else row)[:width] + [""] * (width - len(cells)))
        lines.append(line)
        check_rows(len(rows), source)
    return Table(header, rows, lines, delimiter)


def write_table(header: list[str], rows: list[list[str]], delimiter: str) -> str:
    out = io.StringIO()
    csv.writer(out, delimiter=delimiter).writerows([header, *rows])
    return out.getvalue()


def column_key(name: str) -> str:
    """A column's name without its case, spacing or punctuation: `Case ID` is `case_id`."""
    name = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", "_", name.strip())
    return re.sub(r"[\W_]+", "_", name.casefold()).strip("_")


def check_rows(rows: int, source: str) -> None:
    if rows > limits.ROWS:
        raise Refusal("limit_exceeded", f"{source} has more than {limits.ROWS:,} rows.")


def escape_formula(text: str) -> str:
    """A cell that a spreadsheet will not take for a formula. `plain_text` undoes this."""
    return f"'{text}" if text.lstrip().startswith(_FORMULA) else text


def plain_text(cell: str) -> str:
    """A cell without the apostrophe that `escape_formula` adds."""
    return cell[1:] if cell.startswith("'") and cell[1:].startswith(_FORMULA) else cell


def read_number(cell: str, mark: str | None, *, whole: bool = False) -> float:
    """Read a cell, given its column's or file's decimal mark if that is known.

    Raises ValueError with the cause. `whole` settles `1,234` in a column of counts.
    """
    if (cell.isascii() and cell.isdigit()) or (
        mark == "." and not whole and _PLAIN.fullmatch(cell)
    ):
        return float(cell)
    point, comma = _reading(cell, "."), _reading(cell, ",")
    if point is None or comma is None or point == comma:
        value = comma if point is None else point
        if value is None:
            raise ValueError("is not a finite number")
        return value
    if whole and point.is_integer() != comma.is_integer():
        return point if point.is_integer() else comma
    if mark is None and "," in cell:
        raise ValueError(f"could mean {point:g} or {comma:g}. Write the column with decimal points")
    return comma if mark == "," else point


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark of the first cell that can be read only one way."""
    for cell in cells:
        if "." in cell or "," in cell:
            marks = [mark for mark in ".," if _reading(cell, mark) is not None]
            if len(marks) == 1:
                return marks[0]
    return None


def _reading(text: str, mark: str) -> float | None:
    """The value of `text` if `mark` is the decimal mark."""
    text = _SPACING.sub("", unicodedata.normalize("NFKC", text)).replace("\u2212", "-")
    scale = 100 if text.endswith("%") else 1
    text = text.removesuffix("%")
    if text.startswith("(") and text.endswith(")"):
        text = "-" + text[1:-1]
    group = "," if mark == "." else "."
    if group in text:
        if not _GROUPED[group].fullmatch(text):
            return None
        text = text.replace(group, "")
    text = text.replace(mark, ".")
    return float(Decimal(text) / scale) if _PLAIN.fullmatch(text) else None


def _is_last(text: str, line: int) -> bool:
    return line > max(text.count("\n"), text.count("\r"))


def _find_header(
    sample: str, delimiters: str, is_header: Callable[[list[str]], bool], title_rows: int
) -> tuple[str, int, list[str]] | None:
    """The delimiter, the row number and the cells of the header."""
    found = []
    for delimiter in delimiters:
        for position, row in enumerate(islice(_reader(sample, delimiter), title_rows + 1)):
            cells = [cell.strip() for cell in row]
            if is_header(cells):
                found.append((delimiter, position, cells))
    # A title row may hold a column's name, but it is narrower than the header.
    return max(found, key=lambda item: (sum(map(bool, item[2])), -item[1]), default=None)


def _rows(
    text: str, delimiter: str, source: str, code: ErrorCode
) -> Iterator[tuple[int, list[str]]]:
    """Each row, with the line on which it starts."""
    # Left to itself, csv closes an open quote at the end of the file and swallows the rows between.
    end = "\0"
    reader = _reader(f"{text}\n{end}", delimiter)
    line = 1
    for row in reader:
        if row == [end]:
            return
        if row and row[-1].endswith(end):
            cause = "a quote opens and never closes. The file may be cut short"
            raise Refusal(code, f"{source}, line {line}: {cause}.", line=line)
        yield line, row
        line = reader.line_num + 1


def _reader(text: str, delimiter: str) -> Any:
    return csv.reader(io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True)
