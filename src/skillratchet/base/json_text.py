"""Strict JSON parsing, and reading values out of JSON of unknown shape.

Strict means no duplicate keys, no NaN and no runaway nesting.
"""

import json
import re
from collections.abc import Callable, Iterator
from typing import Any

from skillratchet.base import limits
from skillratchet.base.canonical import canonical, well_formed
from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import clip
from skillratchet.base.text import lines_of

_OPENING = re.compile(r'\s*(?:(?://|#)[^\n]*\n\s*)*(?:\{|\[\s*(?:[\[\]{"\d]|$))')


def _unique_keys(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(pairs)
    if len(result) != len(pairs):
        seen: set[str] = set()
        for key, _ in pairs:
            if key in seen:
                raise ValueError(f"the key {clip(key)!r} appears twice in one object. Keep one")
            seen.add(key)
    return result


def _refuse_constant(name: str) -> float:
    raise ValueError(f"{name} is not a JSON number. Write a finite number, or leave the value out")


_STRICT = json.JSONDecoder(object_pairs_hook=_unique_keys, parse_constant=_refuse_constant)
_WITH_NAN = json.JSONDecoder(object_pairs_hook=_unique_keys)


def parse_json(
    text: str,
    source: str,
    *,
    allow_nan: bool = False,
    parse_float: Callable[[str], Any] | None = None,
    line: int = 1,
) -> Any:
    """Parse one value. `allow_nan` is for evaluators' logs, which hold NaN in unused fields."""
    decoder = _WITH_NAN if allow_nan else _STRICT
    if parse_float:
        decoder = json.JSONDecoder(
            object_pairs_hook=_unique_keys, parse_constant=_refuse_constant, parse_float=parse_float
        )
    try:
        value = decoder.decode(text)
    except json.JSONDecodeError as error:
        raise Refusal(
            "invalid_json",
            f"{source}, line {error.lineno + line - 1}, column {error.colno}: {_cause(error)}.",
            line=error.lineno + line - 1,
        ) from None
    except ValueError as error:
        place = f"{source}, line {line}" if line > 1 else source
        raise Refusal("invalid_json", f"{place}: {clip(str(error), 200)}.") from None
    except RecursionError:
        raise too_deep(source) from None
    if text.count("[") + text.count("{") > limits.NESTING:
        _check_depth(value, source)
    return value


def json_lines(text: str, source: str, *, allow_nan: bool = False) -> Iterator[tuple[int, Any]]:
    """The line number and the value of each line that is not blank."""
    for number, line in enumerate(lines_of(text), 1):
        # Files joined with `cat` keep a BOM at each seam.
        if content := line.strip().lstrip("\ufeff"):
            yield number, parse_json(content, source, allow_nan=allow_nan, line=number)


def _cause(error: json.JSONDecodeError) -> str:
    """What is wrong with the JSON and how to mend it, for the file's author."""
    rest = error.doc[error.pos :].lstrip()
    if not rest or (error.msg.startswith("Unterminated") and "\n" not in rest.rstrip()):
        return "the JSON is cut short. Write or copy the file again"
    if rest.startswith(("//", "/*", "#")):
        return "JSON has no comments. Remove this one"
    if rest[0] in "]}" and error.doc[: error.pos].rstrip().endswith(","):
        return "JSON allows no comma before a closing bracket. Remove it"
    if rest[0] in "'\u201c\u201d":
        return 'JSON strings take straight double quotes (")'
    return f"not valid JSON ({error.msg.removesuffix(' at')})"


def looks_like_json(text: str) -> bool:
    """Whether the text opens as JSON does, as a table's title in brackets does not.

    Comments may come first, so that the parser gets to name them as the fault.
    """
    return bool(_OPENING.match(text[:4096]))


def is_json_lines(text: str) -> bool:
    """Whether the first line is a whole object and more lines follow it."""
    first, _, rest = text.strip().replace("\r", "\n", 1).partition("\n")
    if not rest or not first.startswith("{"):
        return False
    try:
        json.loads(first)
    except (ValueError, RecursionError):
        return False
    return True


def _check_depth(value: object, source: str) -> None:
    level = [value]
    for _ in range(limits.NESTING + 1):
        level = [
            child
            for item in level
            if isinstance(item, dict | list)
            for child in (item.values() if isinstance(item, dict) else item)
            if isinstance(child, dict | list)
        ]
        if not level:
            return
    raise too_deep(source)


def too_deep(source: str) -> Refusal:
    return Refusal(
        "limit_exceeded",
        f"{source} is nested more than {limits.NESTING} levels deep.",
        limit=limits.NESTING,
    )


def numbers(**values: object) -> dict[str, float]:
    """Those of the values that are finite numbers, by name."""
    return {
        name: float(value)
        for name, value in values.items()
        if isinstance(value, int | float) and abs(value) <= limits.MAGNITUDE
    }


def dig(value: object, *keys: str) -> Any:
    """A nested value, or None where any level is absent or null."""
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def text_of(value: object) -> str:
    """Any JSON value as text. A one-item list is its item, as Inspect's targets are."""
    if isinstance(value, list) and len(value) == 1:
        value = value[0]
    if value is None or value in ([], {}):
        return ""
    return well_formed(value) if isinstance(value, str) else canonical(value).decode()


def compact_json(value: object) -> str:
    """As JavaScript writes it."""
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def strings_in(value: object) -> Iterator[str]:
    """The strings inside a JSON value, at any depth. Keys are left out."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in value.values() if isinstance(value, dict) else value:
            yield from strings_in(item)


def map_strings(value: Any, change: Callable[[str], Any]) -> Any:
    if isinstance(value, dict):
        return {key: map_strings(item, change) for key, item in value.items()}
    if isinstance(value, list):
        return [map_strings(item, change) for item in value]
    return change(value) if isinstance(value, str) else value
