"""JavaScript's text forms and regular expressions in Python, for reading promptfoo's tests."""

import json
import re
from decimal import Decimal

from jinja2 import Undefined

from skillratchet.base.phrases import clip
from skillratchet.cases.readers.promptfoo_references import Unsupported

_ESCAPE = r"\\(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|c[A-Za-z]|0[0-7]{0,2}|[1-9][0-9]*|.)"
_TOKEN = re.compile(
    rf"""(?P<set>\[(?:\\.|[^\]\\])*\])
    | \\k<(?P<back>\w+)> | (?P<escape>{_ESCAPE})
    | \(\?<(?P<name>\w+)> | (?P<group>\(\?(?:[:=!]|<[=!])?)
    | (?P<repeat>(?:[*+?]|\{{[0-9]+(?:,[0-9]*)?\}})[?+]?) | .""",
    re.VERBOSE | re.DOTALL,
)
_MEMBER = re.compile(rf"({_ESCAPE}|.)(?:-({_ESCAPE}|.))?", re.DOTALL)
# JavaScript's digits and words are ASCII.
_CLASSES = {
    r"\d": "0-9",
    r"\D": r"\x00-/:-\U0010ffff",
    r"\w": "0-9A-Za-z_",
    r"\W": r"\x00-/:-@\[-^`{-\U0010ffff",
    r"\s": r"\s",
    r"\S": r"\S",
}
_OUTSIDE_SETS = {
    ".": r"[^\n\r\u2028\u2029]",
    "$": r"\Z",
    "{": r"\{",
    " ": r"\ ",
    "[]": r"[^\s\S]",
    "[^]": r"[\s\S]",
    r"\b": r"(?a:\b)",
    r"\B": r"(?a:\B)",
    **{name: f"[{members}]" for name, members in _CLASSES.items()},
}


def javascript_text(value: object) -> str:
    """What JavaScript's `String` gives, but nothing for a missing value."""
    if value is None or isinstance(value, Undefined):
        return ""
    if isinstance(value, list):
        return ",".join(map(javascript_text, value))
    if isinstance(value, float) and (not value or 1e-6 <= abs(value) < 1e21):
        return format(Decimal(repr(value)).normalize(), "f")
    if isinstance(value, dict):
        return "[object Object]"
    return str(value).lower() if isinstance(value, bool) else str(value)


def compact_json(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"))


def python_pattern(source: str) -> str:
    """A Python pattern that matches the same text as a JavaScript one with no flags."""
    try:
        pattern = "".join(map(_translated, _TOKEN.finditer(source)))
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        cause = error.msg if isinstance(error, re.error) else "it is too large"
        raise Unsupported(f"the pattern `{clip(source)}` ({cause})") from None
    return pattern


def _translated(token: re.Match[str]) -> str:
    text = token[0]
    if text in _OUTSIDE_SETS:
        return _OUTSIDE_SETS[text]
    if text == "(?" or (token["repeat"] and text[1:].endswith("+")):
        raise re.error(f"JavaScript has no such `{text}`")
    if text == "[":
        raise re.error("a `[` is never closed")
    if token["set"]:
        opening = "[^" if text[1] == "^" else "["
        return opening + _MEMBER.sub(_members, text[len(opening) : -1]) + "]"
    if token["name"]:
        return f"(?P<{token['name']}>"
    # A reference to a group that took no part matches the empty text.
    if name := token["back"]:
        return f"(?({name})(?P={name}))"
    if token["escape"] and text[1] in "123456789":
        return f"(?({text[1:]}){text})"
    return _character(text) if token["escape"] else text


def _members(found: re.Match[str]) -> str:
    ends = [end for end in found.groups() if end]
    dash = r"\-" if any(end in _CLASSES for end in ends) else "-"
    return dash.join(_CLASSES.get(end) or _character(end) for end in ends)


def _character(text: str) -> str:
    if re.fullmatch(r"\\u[dD][89a-fA-F]..", text):
        raise re.error("it matches half of a UTF-16 pair")
    if text[:2] == r"\c":
        return rf"\x{ord(text[2]) % 32:02x}" if text[2:] else r"\\c"
    if len(text) > 2 or text[1:] in tuple("bfnrtv01234567"):
        return text
    return re.escape(text[-1])  # any other escape, `\A` and `\p` too, is the character itself
