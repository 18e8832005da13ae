"""Finding JSON in what a model or a program printed."""

import json
import re
from typing import Any

NOT_JSON = object()


def json_in(text: str) -> Any:
    """The text's JSON value, with or without a Markdown fence around it, or else `NOT_JSON`."""
    fenced = re.fullmatch(r"```\w*\n(.*)```", text.strip(), re.DOTALL)
    try:
        return json.loads(fenced[1] if fenced else text)
    except (ValueError, RecursionError):
        return NOT_JSON


def object_in(text: str) -> dict[str, Any]:
    """The last JSON object in a model's reply, whatever prose is around it. Empty if none."""
    found, position = dict[str, Any](), 0
    while (position := text.find("{", position)) >= 0:
        try:
            found, position = json.JSONDecoder().raw_decode(text, position)
        except (ValueError, RecursionError):
            position += 1
    return found


def json_values(text: str) -> list[Any]:
    """The whole text as JSON, or else each of its lines that is."""
    values = []
    for part in (text, *text.split("\n")):
        try:
            values.append(json.loads(part.lstrip("\ufeff")))
        except (ValueError, RecursionError):
            continue
        if part is text:
            break
    return values
