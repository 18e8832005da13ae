"""Which paths an edit may touch.

A pattern is anchored at the skill's root, `*` stays in a folder, and `**` crosses folders. A
forbidden pattern can also be read in its widest sense, so that a doubt counts for protection.
"""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import cache
from itertools import combinations

_EVALS = "evals"
ALWAYS_FORBIDDEN = f"{_EVALS}/**"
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


def places_down_to(path: str) -> list[str]:
    """The folders above `path`, outermost first, and then `path` itself."""
    parts = path.split("/")
    return ["/".join(parts[:depth]) for depth in range(1, len(parts) + 1)]


def is_allowed(path: str, patterns: Iterable[str]) -> bool:
    return any(_compiled(pattern).fullmatch(path) for pattern in patterns)


def is_evaluation_data(path: str) -> bool:
    return forbidden_by(path, ()) is not None


def forbidden_by(path: str, patterns: Iterable[str]) -> str | None:
    """The pattern that covers `path` or a folder above it, in any letter case."""
    places = places_down_to(path)
    for pattern in (ALWAYS_FORBIDDEN, *patterns):
        if any(map(_compiled(pattern, re.IGNORECASE).fullmatch, places)):
            return pattern
    return None


def forbidden_at_any_depth_by(path: str, patterns: Iterable[str]) -> str | None:
    """Like `forbidden_by`, but a match may start in any folder, and `*` may cross folders."""
    parts = path.split("/")
    stretches = [parts[start:end] for start, end in combinations(range(len(parts) + 1), 2)]
    for pattern in (ALWAYS_FORBIDDEN, _EVALS, *patterns):
        if any(_could_mean(pattern, stretch) for stretch in stretches):
            return pattern
    return None


def _could_mean(pattern: str, names: list[str]) -> bool:
    """Whether `pattern` matches by our rules, as one shell pattern, or one name at a time."""
    path = "/".join(names)
    steps = [step for step in pattern.split("/") if step not in ("", ".")]
    return bool(
        _compiled(pattern, re.IGNORECASE).fullmatch(path)
        or _shell_match(path, pattern)
        or (len(steps) == len(names) and all(map(_shell_match, names, steps)))
    )


def _shell_match(text: str, pattern: str) -> bool:
    # Both are tried, because `[!a]` matches `A` only as it is written.
    return fnmatchcase(text, pattern) or fnmatchcase(text.lower(), pattern.lower())
