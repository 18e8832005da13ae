"""Small phrases for messages: counts, amounts, short lists and clipped text."""

from collections.abc import Iterable
from decimal import Decimal
from fractions import Fraction

OPERATOR_WORDS = {
    "<": "below",
    "<=": "at most",
    "==": "exactly",
    "!=": "other than",
    ">=": "at least",
    ">": "above",
}


def join_truncated(items: Iterable[object], most: int = 5) -> str:
    """The first few items, for a message."""
    names = [clip(str(item)) for item in items]
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def one_of(items: Iterable[str]) -> str:
    """As in "a, b or c"."""
    *others, last = items
    return f"{', '.join(others)} or {last}" if others else last


def clip(text: str, most: int = 120) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def count(number: int, noun: str, plural: str | None = None) -> str:
    return f"{number:,} {noun if number == 1 else plural or noun + 's'}"


def points(share: float, digits: int = 1) -> str:
    """A share in percentage points, to at most `digits` decimals: "2.5 points", or "1 point"."""
    number = f"{round(100 * share, digits):g}"
    return f"{number} {'point' if number == '1' else 'points'}"


def format_number(value: float | Fraction, *, signed: bool = False) -> str:
    sign = "+" if signed else ""
    number = float(value)
    return f"{number:{sign},.0f}" if abs(number) >= 1000 else f"{number:{sign}.4g}"


def dollars(cost: float) -> str:
    """Such as $0.31. Under a cent it has two significant digits, so that it is never $0.00."""
    if 0 < cost < 0.01:
        return f"${Decimal(f'{cost:.2g}'):f}"
    return f"${cost:,.2f}"
