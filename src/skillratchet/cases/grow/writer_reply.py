"""Finding the cases in a writer's reply, in whichever shape it chose."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from skillratchet.base.canonical import storable
from skillratchet.base.errors import Refusal
from skillratchet.base.model_output import objects_in
from skillratchet.base.yaml_text import parse_yaml
from skillratchet.cases.readers.records import has_input

_LONGEST_REPLY = 2_000_000
_LONGEST_YAML = 200_000
_MOST_CASES = 2_000
_FENCE = re.compile(r"^```[\w-]*[ \t\r]*$", re.MULTILINE)
_LISTS = ("cases", "evals", "tests")
_OTHER_INPUTS = ("request", "task", "message", "user")


def records_in(reply: str) -> list[Any]:
    """Whatever stands where a case should. A reply that was cut off gives its whole cases."""
    text = reply[:_LONGEST_REPLY].lstrip("\ufeff")
    blocks = _FENCE.split(text)[1::2]
    found = (
        _from_json([text])
        or _from_json(blocks)
        or [record for value in objects_in(text) for record in _cases_in(value, listed=False)]
        or _from_yaml(blocks or [text])
    )
    return [_with_an_input(storable(record)) for record in found[:_MOST_CASES]]


def _from_json(texts: list[str]) -> list[Any]:
    """The records, if every text is JSON. A model may leave a line break inside a string."""
    try:
        return [r for text in texts for r in _cases_in(json.loads(text, strict=False))]
    except (ValueError, RecursionError):
        return []


def _from_yaml(texts: list[str]) -> list[Any]:
    """A list in prose is YAML too, so it counts only if it has a case in it."""
    found: list[Any] = []
    for text in texts:
        with suppress(Refusal):
            found += _cases_in(parse_yaml(text[:_LONGEST_YAML], "the reply", "invalid_cases"))
    return found if any(map(_is_a_case, found)) else []


def _cases_in(value: Any, *, listed: bool = True) -> Iterator[Any]:
    """Every item of a list of cases counts, so that a broken one is reported."""
    if isinstance(value, list):
        yield from value if listed or any(map(_is_a_case, value)) else ()
    elif isinstance(value, dict):
        if _is_a_case(value) and not any(isinstance(value.get(key), list) for key in _LISTS):
            yield value
            return
        for key, inner in value.items():
            if key != "checks":
                yield from _cases_in(inner, listed=key in _LISTS)


def _is_a_case(value: Any) -> bool:
    """A `tool_used` check has an `input` too."""
    is_a_check = isinstance(value, dict) and value.get("kind") == "tool_used"
    return has_input(_with_an_input(value)) and not is_a_check


def _with_an_input(record: Any) -> Any:
    if not isinstance(record, dict) or has_input(record):
        return record
    key = next((key for key in _OTHER_INPUTS if isinstance(record.get(key), str)), None)
    return {"input" if name == key else name: value for name, value in record.items()}
