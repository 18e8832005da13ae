"""Shortening text and JSON to a size, with a mark wherever something is cut.

`shortened` and `fitted` cut in the middle and keep the shape. The journal stores their results.
"""

import json
from collections.abc import Callable, Mapping, Sequence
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


_NOTE_KEY = "..."
_NOTE_ROOM = 40
_USEFUL_TEXT, _USEFUL_GROUP = 80, 240
"""A text, and a list or object, is dropped if it would have fewer characters than this."""


def dumped(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def fitted_by_weight(value: Any, room: int, weights: Mapping[str, float]) -> Any:
    """The value, with a dump of at most `room` characters, which must be 80 or more.

    A text keeps its start and end, and a list its first items. An object's keys share the room by
    their `weights`, which default to 1, and the lightest are dropped first.
    """
    if len(dumped(value)) <= room:
        return value
    if not isinstance(value, dict | list):
        return _cut(str(value), room)
    is_object = isinstance(value, dict)
    items = dict(value.items() if isinstance(value, dict) else enumerate(value))
    weight = {key: weights.get(str(key), 1) if is_object else 1 for key in items}
    spare, sizes, least = room - _NOTE_ROOM, {}, {}
    per_weight = spare / sum(weight.values())
    for key in sorted(items, key=lambda key: -weight[key]):
        size, label = len(dumped(items[key])), len(dumped(key)) + 4 if is_object else 2
        useful = min(size, _USEFUL_GROUP if isinstance(items[key], dict | list) else _USEFUL_TEXT)
        if label + useful > spare:
            break
        sizes[key] = size
        least[key] = max(useful, min(size, min(int(per_weight * weight[key]), spare) - label))
        spare -= label + least[key]
    if not least:
        return _cut(dumped(value), room)
    more = shares([sizes[k] - least[k] for k in least], [weight[k] for k in least], spare)
    rooms = {key: least[key] + extra for key, extra in zip(least, more, strict=True)}
    kept = {key: fitted_by_weight(items[key], rooms[key], weights) for key in items if key in rooms}
    if len(kept) < len(items):
        kept[_NOTE_KEY] = f"[{len(items) - len(kept)} more left out]"
    return kept if is_object else list(kept.values())


def shares(wants: Sequence[int], weights: Sequence[float], room: int) -> list[int]:
    """Divide the room by weight. What one item does not want goes to the others."""
    given, weight_left = [0] * len(wants), sum(weights)
    for n in sorted(range(len(wants)), key=lambda n: wants[n] / weights[n]):
        given[n] = min(wants[n], room, int(room * weights[n] / weight_left))
        room, weight_left = room - given[n], weight_left - weights[n]
    return given


def _cut(text: str, room: int) -> str:
    """The start and end of the text, so that its JSON takes at most `room` characters."""
    keep = min(len(text), room)
    while True:
        head, tail = text[: keep - keep // 4], text[len(text) - keep // 4 :]
        short = f"{head}[{len(text) - keep} characters left out]{tail}"
        if (size := len(dumped(short))) <= room or not keep:
            return short
        keep = keep * room // size  # an escape takes more than one character
