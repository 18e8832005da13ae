"""Path rules. Patterns are anchored at the skill's root; `*` stays in a folder, `**` crosses."""

import re
from collections.abc import Iterable
from functools import cache

ALWAYS_FORBIDDEN = "evals/**"
_TOKEN = re.compile(r"(?:\*\*/)+|\*{2,}|\*|\?|\[!?[^\]/]+\]|.", re.DOTALL)


@cache
def _compiled(pattern: str, flags: int = 0) -> re.Pattern[str]:
    if pattern.endswith("/"):
        pattern += "**"
    return re.compile("".join(map(_translate, _TOKEN.findall(pattern))), flags | re.DOTALL)


def _translate(token: str) -> str:
    if token.startswith("**"):
        return "(?:.*/)?" if token.endswith("/") else ".*"
    if len(token) > 2:
        members = re.sub(r"[^\w-]", lambda m: "\\" + m[0], token[1:-1].removeprefix("!"))
        group = f"[^/{members}]" if token[1] == "!" else f"[{members}]"
        try:
            return f"(?:{re.compile(group).pattern}|{re.escape(token)})"
        except re.error:
            return re.escape(token)
    return {"*": "[^/]*", "?": "[^/]"}.get(token, re.escape(token))


def is_allowed(path: str, patterns: Iterable[str]) -> bool:
    return any(_compiled(pattern).fullmatch(path) for pattern in patterns)


def is_evaluation_data(path: str) -> bool:
    return forbidden_by(path, ()) is not None


def forbidden_by(path: str, patterns: Iterable[str]) -> str | None:
    """The pattern that covers `path` or a folder above it, in any letter case."""
    parts = path.split("/")
    places = ["/".join(parts[:depth]) for depth in range(1, len(parts) + 1)]
    for pattern in (ALWAYS_FORBIDDEN, *patterns):
        if any(map(_compiled(pattern, re.IGNORECASE).fullmatch, places)):
            return pattern
    return None
