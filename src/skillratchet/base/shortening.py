"""Shortening text and JSON to a size, with a mark wherever something is cut.

`shortened` and `fitted` cut in the middle and keep the shape. The journal stores their results.
"""

from collections.abc import Callable
from functools import cache
from typing import Any

from skillratchet.base.canonical import canonical

Clean = Callable[[str], str]
_CLEANED_END, _EDGE = 200_000, 10_000
"""Of a huge string only the ends are cleaned. Their inner edges, which may split a secret, go."""
_FIELDS = 100
"""An object with this few keys is a record, which loses none."""
_STEPS = (
    *((64_000 >> halvings, 2_000) for halvings in range(9)),
    *((250, items) for items in (1_000, 500, 250, 120, 60, 30, 14, 6, 2)),
)
"""Characters of a string and items of a list, from the mildest cut to the hardest."""


def mark(number: int, what: str) -> str:
    """The note that stands in for what was cut."""
    return f"[... {number:,} {what} cut ...]"


def shortened(text: str, most: int, clean: Clean = str) -> str:
    """The text in at most `most` characters. `clean` runs first, so no cut splits a secret."""
    if len(text) > 2 * _CLEANED_END:
        start, end = clean(text[:_CLEANED_END])[:-_EDGE], clean(text[-_CLEANED_END:])[_EDGE:]
    else:
        start = end = text = clean(text)
        if len(text) <= most:
            return text
    each = (most - len(mark(len(text), "characters"))) // 2
    start, end = start[:each], end[-each:]
    return start + mark(len(text) - len(start) - len(end), "characters") + end


def fitted(value: Any, room: int, clean: Clean = str) -> Any:
    """A JSON value within `room` bytes, its strings cleaned. Long strings go before any item does.

    A list that is cut keeps as many items before its mark as after it.
    """
    if value is None:
        return None
    clean = cache(clean)
    whole = [(room, room)] if len(canonical(value)) <= room else []
    for characters, items in (*whole, *_STEPS):
        kept = _within(value, characters, items, clean)
        if len(canonical(kept)) <= room:
            return kept
    gone = mark(len(value), "items")
    return [gone] if isinstance(value, list) else {gone: None}


def _within(value: Any, characters: int, items: int, clean: Clean) -> Any:
    def inner(item: Any) -> Any:
        return _within(item, characters, items, clean)

    if isinstance(value, str):
        return shortened(value, characters, clean)
    if isinstance(value, list):
        half = items // 2
        if len(value) > items:
            value = [*value[:half], mark(len(value) - 2 * half, "items"), *value[-half:]]
        return list(map(inner, value))
    if isinstance(value, dict):
        pairs, half = list(value.items()), max(items, _FIELDS) // 2
        if len(pairs) > 2 * half:
            pairs[half:-half] = [(mark(len(pairs) - 2 * half, "items"), None)]
        return {inner(name): inner(item) for name, item in pairs}
    return value
