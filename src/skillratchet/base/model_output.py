"""Finding JSON in what a model or a program printed.

`objects_in` finds valid objects among prose, in time that is linear in the text's length.

`records_in` reads small objects that are not valid JSON, and gives their values as text. It allows
for a stray or missing comma, another kind of quotation mark or none, a bad escape, a comment, a
quotation mark or line break inside a string, and a remark after one. An object that does not close
is never completed.
"""

import json
import re
from collections import deque
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from skillratchet.base import limits

# The grammar of an object with slips in it.
_QUOTE = "[\"'\u201c\u201d\u2018\u2019]"
_KEY = rf"{_QUOTE}?+(\w{{1,40}}+){_QUOTE}?+\s*+:\s*+"
_GAP = r"(?:[\s,;\uff0c]|(?://|# )[^\n]*+|/\*[^*]{0,500}+\*/)*+"
_NEXT = rf"(?={_GAP}(?:\}}|{_QUOTE}\w++{_QUOTE}\s*+:)|\s*+[,\n]{_GAP}\w++:)"
_STRING = r'"(?:[^"\\]|\\.)*+"'
_BRACED = r"\{(?:[^{}]|\{[^{}]{0,2000}+\}){0,2000}+\}"
_REMARK = rf"[ (\]](?:(?!{_QUOTE})[^{{}}\n]){{0,200}}?"
_NAME = re.compile(rf"{_KEY}\Z")
_LOOSE_OPENING = re.compile(rf"\{{{_GAP}(?={_KEY})")
_FIELD = re.compile(
    rf"{_KEY}(?:(?P<strict>{_STRING}){_NEXT}"
    rf"|{_QUOTE}(?P<loose>(?:[^{{}}]|{_BRACED}){{0,5000}}?){_QUOTE}"
    rf"(?P<remark>{_REMARK})??{_NEXT}"
    rf"|\"(?P<unclosed>[^{{}}\"]*+)(?=\}})"
    rf"|(?P<nested>\[(?:{_STRING}|[^][{{}}\"])*+\]|{_BRACED})"
    rf"|(?!{_QUOTE})(?P<bare>[^][{{}},\uff0c\n\"/]++)){_GAP}",
    re.DOTALL,
)

NOT_JSON = object()
_OPENING = re.compile(r'\{(?=\s*+["}])')
_TOKEN = re.compile(r'(?P<string>"(?:[^"\\]++|\\.)*+")|(?P<open>\{(?=\s*+["}]))|[{}"\\]')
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
    """The result of `strict_json`, or `NOT_JSON` where that raises."""
    try:
        return strict_json(text)
    except (ValueError, RecursionError):
        return NOT_JSON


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


def object_in(text: str) -> dict[str, Any]:
    """The last JSON object in a model's reply, whatever prose is around it. Empty if none."""
    return next(iter(deque(objects_in(text), maxlen=1)), {})


def objects_in(text: str, *, strict: bool = True) -> Iterator[dict[str, Any]]:
    """Each whole JSON object that no other whole one holds.

    Unless `strict`, its strings may hold raw line breaks and other control characters.
    """
    position, ends = 0, dict[int, int | None]()
    while opening := _OPENING.search(text, position):
        start, position = opening.span()
        if start not in ends:
            _pair_braces(text, start, ends)
        if end := ends.pop(start):
            try:
                found, position = json.loads(text[start:end], strict=strict), end
            except (ValueError, RecursionError):
                continue
            yield found


def objects_at_any_depth(text: str) -> Iterator[dict[str, Any]]:
    """Each whole object in damaged JSON, followed by the objects inside it."""
    for outermost in objects_in(text, strict=False):
        pending: list[object] = [outermost]
        while pending:
            if isinstance(value := pending.pop(), dict):
                yield value
                pending += reversed(value.values())
            elif isinstance(value, list):
                pending += reversed(value)


def values_of(key: str, text: str) -> Iterator[Any]:
    """Each whole value that follows `key` in damaged JSON."""
    decoder = json.JSONDecoder(strict=False)
    for match in re.finditer(rf'"{re.escape(key)}"\s*:\s*', text):
        with suppress(ValueError, RecursionError):
            yield decoder.raw_decode(text, match.end())[0]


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


@dataclass(frozen=True)
class LooseObject:
    """An object that `records_in` found, and its place in the text."""

    fields: dict[str, str]
    """Keys and bare words are in lower case. A key that has two values has neither."""
    name: str
    """The key whose value it is, if any."""
    start: int
    end: int


def records_in(text: str, key: str) -> Iterator[LooseObject]:
    """Each object that has this key, at any depth, but none that is inside another such."""
    position = 0
    while opening := _LOOSE_OPENING.search(text, position):
        position = end = opening.end()
        fields: dict[str, str] = {}
        while found := _FIELD.match(text, end):
            name, value, end = found[1].lower(), _value(found), found.end()
            fields[name] = value if fields.get(name, value) == value else ""
        if key in fields and text.startswith("}", end):
            position = end + 1
            named = _NAME.search(text, max(opening.start() - 80, 0), opening.start())
            yield LooseObject(fields, named[1].lower() if named else "", opening.start(), position)


def ends_inside_an_object(text: str) -> bool:
    return _LOOSE_OPENING.search(text, text.rfind("}") + 1) is not None


def _value(field: re.Match[str]) -> str:
    if field["strict"]:
        with suppress(ValueError):
            return str(json.loads(field["strict"], strict=False))
    if field["bare"]:
        return field["bare"].strip().lower()
    if field["remark"]:
        written = f'"{field["loose"]}"{field["remark"]}'
    else:
        written = field["strict"][1:-1] if field["strict"] else field[field.lastgroup or 0]
    return re.sub(rf"\\({_QUOTE})", r"\1", written).strip()
