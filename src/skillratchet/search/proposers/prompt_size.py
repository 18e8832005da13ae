"""Fitting JSON into a proposer's prompt. Its keys share the room by weight."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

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
