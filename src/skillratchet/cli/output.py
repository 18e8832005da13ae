"""Output of a result or a refusal: one JSON object for programs, or a view for people."""

import json
import sys
from collections.abc import Sequence
from itertools import pairwise
from typing import Any

from skillratchet.contracts.outputs import Output


def wants_json(arguments: Sequence[str]) -> bool:
    """Whether to print JSON. It is read from the raw arguments, which may fail to parse."""
    joined = [f"{flag}={value}" for flag, value in pairwise(arguments) if flag == "--format"]
    chosen = [a for a in (*arguments, *joined) if a in ("--format=json", "--format=text")]
    return chosen[-1].endswith("json") if chosen else not sys.stdout.isatty()


def print_result(result: Output, *, as_json: bool) -> None:
    if as_json:
        body = result.model_dump(by_alias=True)
        print(json.dumps({"ok": True, "event": result.event, **body}, allow_nan=False))
    else:
        from skillratchet.release import release_views
        from skillratchet.report.terminal.printer import show

        show(result, release_views.VIEWS)


def print_error(code: str, message: str, details: dict[str, Any], *, as_json: bool) -> None:
    if as_json:
        error = {"code": code, "message": message, "details": details}
        print(json.dumps({"ok": False, "error": error}, default=str))
    else:
        from skillratchet.report.terminal.printer import show_error

        show_error(code, message)
