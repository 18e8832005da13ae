"""Small JSON objects as a model writes them, slips and all.

A slip is a stray or missing comma, another kind of quotation mark or none, a bad escape, a comment,
a quotation mark or line break inside a string, or a remark after one. An object that does not close
is never completed.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass

_QUOTE = "[\"'\u201c\u201d\u2018\u2019]"
_KEY = rf"{_QUOTE}?+(\w{{1,40}}+){_QUOTE}?+\s*+:\s*+"
_GAP = r"(?:[\s,;\uff0c]|(?://|# )[^\n]*+|/\*[^*]{0,500}+\*/)*+"
_NEXT = rf"(?={_GAP}(?:\}}|{_QUOTE}\w++{_QUOTE}\s*+:)|\s*+[,\n]{_GAP}\w++:)"
_STRING = r'"(?:[^"\\]|\\.)*+"'
_BRACED = r"\{(?:[^{}]|\{[^{}]{0,2000}+\}){0,2000}+\}"
_REMARK = rf"[ (\]](?:(?!{_QUOTE})[^{{}}\n]){{0,200}}?"
_NAME = re.compile(rf"{_KEY}\Z")
_OPENING = re.compile(rf"\{{{_GAP}(?={_KEY})")
_FIELD = re.compile(
    rf"{_KEY}(?:(?P<strict>{_STRING}){_NEXT}"
    rf"|{_QUOTE}(?P<loose>(?:[^{{}}]|{_BRACED}){{0,5000}}?){_QUOTE}"
    rf"(?P<remark>{_REMARK})??{_NEXT}"
    rf"|\"(?P<unclosed>[^{{}}\"]*+)(?=\}})"
    rf"|(?P<nested>\[(?:{_STRING}|[^][{{}}\"])*+\]|{_BRACED})"
    rf"|(?!{_QUOTE})(?P<bare>[^][{{}},\uff0c\n\"/]++)){_GAP}",
    re.DOTALL,
)


@dataclass(frozen=True)
class Record:
    fields: dict[str, str]
    """Keys and bare words are in lower case. A key that has two values has neither."""
    name: str
    """The key whose value it is, if any."""
    start: int
    end: int


def records_in(text: str, key: str) -> Iterator[Record]:
    """Each object that has this key, at any depth, but none that is inside another such."""
    position = 0
    while opening := _OPENING.search(text, position):
        position = end = opening.end()
        fields: dict[str, str] = {}
        while found := _FIELD.match(text, end):
            name, value, end = found[1].lower(), _value(found), found.end()
            fields[name] = value if fields.get(name, value) == value else ""
        if key in fields and text.startswith("}", end):
            position = end + 1
            named = _NAME.search(text, max(opening.start() - 80, 0), opening.start())
            yield Record(fields, named[1].lower() if named else "", opening.start(), position)


def ends_inside_an_object(text: str) -> bool:
    return _OPENING.search(text, text.rfind("}") + 1) is not None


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
