"""Finding JSON in what a model or a program printed, in time that is linear in its length."""

import json
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from skillratchet.contracts import limits

NOT_JSON = object()
_OPENING = re.compile(r'\{(?=\s*+["}])')
_TOKEN = re.compile(r'(?P<string>"(?:[^"\\\n]++|\\.)*+")|(?P<open>\{(?=\s*+["}]))|[{}"\\]')
_RECORD = re.compile(r'^[\ufeff \t\r]*+(\{[ \t]*+".*\}|\[[ \t]*+\{.*\])[ \t\r]*+$', re.MULTILINE)


def strict_json(text: str) -> Any:
    """The text's JSON value, with or without a Markdown fence around it.

    Raises JSONDecodeError if it is not JSON, as NaN and Infinity are not. JSON that is too deep or
    has too long a number for Python raises RecursionError or another ValueError.
    """

    def refuse(constant: str) -> None:
        raise json.JSONDecodeError(f"JSON has no {constant}", text, text.find(constant))

    fenced = re.fullmatch(r"```\w*\n(.*)```", text.strip(), re.DOTALL)
    return json.loads(fenced[1] if fenced else text, parse_constant=refuse)


def json_in(text: str) -> Any:
    """As `strict_json`, or else `NOT_JSON`."""
    try:
        return strict_json(text)
    except (ValueError, RecursionError):
        return NOT_JSON


def object_in(text: str) -> dict[str, Any]:
    """The last JSON object in a model's reply, whatever prose is around it. Empty if none."""
    return next(iter(deque(objects_in(text), maxlen=1)), {})


def objects_in(text: str) -> Iterator[dict[str, Any]]:
    """Each whole JSON object that no other whole one holds."""
    position, ends = 0, dict[int, int | None]()
    while opening := _OPENING.search(text, position):
        start, position = opening.span()
        if start not in ends:
            _pair_braces(text, start, ends)
        if end := ends.pop(start):
            try:
                found, position = json.loads(text[start:end]), end
            except (ValueError, RecursionError):
                continue
            yield found


def _pair_braces(text: str, start: int, ends: dict[int, int | None]) -> None:
    """Note where the object at `start` ends, and each one inside it. None if it cannot be JSON.

    No part of the text is passed more than twice: once inside a string, and once outside.
    """
    unclosed = deque[int](maxlen=limits.NESTING)
    for token in _TOKEN.finditer(text, start):
        if token.lastgroup == "open":
            unclosed.append(token.start())
            ends[token.start()] = None
        elif token.lastgroup != "string":
            if token[0] != "}":
                return
            ends[unclosed.pop()] = token.end()
            if not unclosed:
                return


def json_values(text: str) -> list[Any]:
    """The whole text as JSON, or else each line that is an object with keys or a list of objects.

    A program's reply is not thrown away for a NaN in it, which Python writes without a complaint.
    """
    with suppress(ValueError, RecursionError):
        return [json.loads(text.lstrip("\ufeff"))]
    values = []
    for line in _RECORD.findall(text):
        with suppress(ValueError, RecursionError):
            values.append(json.loads(line))
    return values
