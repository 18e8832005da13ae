"""Numbers in table cells, whichever decimal and grouping marks they use."""

import re
import unicodedata
from collections.abc import Iterable
from decimal import Decimal

_SPACING = re.compile(r"[\s'\u2019$\u20ac\u00a3\u00a5]")
_PLAIN = re.compile(r"[-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d{1,3})?")
_GROUPED = {
    ",": re.compile(r"[-+]?[1-9]\d{0,2}(?:,\d{2,3})*,\d{3}(?:\.\d*)?"),
    ".": re.compile(r"[-+]?[1-9]\d{0,2}(?:\.\d{3})+(?:,\d*)?"),
}
BLANKS = frozenset({"", "-", "--", "\u2013", "\u2014", "na", "n/a", "#n/a", "null", "none"})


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


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The decimal mark of the first cell that can be read only one way."""
    for cell in cells:
        if "." in cell or "," in cell:
            marks = [mark for mark in ".," if _reading(cell, mark) is not None]
            if len(marks) == 1:
                return marks[0]
    return None


def read_number(cell: str, mark: str | None, *, whole: bool = False) -> float:
    """Read a cell, given its column's or file's decimal mark if that is known.

    Raises ValueError with the cause. `whole` settles `1,234` in a column of counts.
    """
    if cell.isascii() and cell.isdigit():
        return float(cell)
    if mark == "." and not whole and _PLAIN.fullmatch(cell):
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
