"""Salvage of JSON that is cut short, wrapped in prose, or wrong in form.

Such text never earns a pass. But a violation that it names was seen, and so it counts. Unlike
`base.model_output`, this allows a raw line break in a string. Audits replay it on stored field
reports, so what it finds must not change.
"""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

_DECODER = json.JSONDecoder(strict=False)


def nested_objects_in(text: str) -> Iterator[dict[str, Any]]:
    """Every whole object in the text, at any depth."""
    position = 0
    while (position := text.find("{", position)) >= 0:
        try:
            found, position = _DECODER.raw_decode(text, position)
        except (ValueError, RecursionError):
            position += 1
            continue
        values = [found]
        while values:
            if isinstance(value := values.pop(), dict):
                yield value
                values += reversed(value.values())
            elif isinstance(value, list):
                values += reversed(value)


def values_of(key: str, text: str) -> Iterator[Any]:
    """Each whole value that follows this key."""
    for match in re.finditer(rf'"{re.escape(key)}"\s*:\s*', text):
        with suppress(ValueError, RecursionError):
            yield _DECODER.raw_decode(text, match.end())[0]
