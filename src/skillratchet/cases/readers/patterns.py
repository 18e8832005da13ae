"""The regular expressions of JavaScript, Go and .NET, as Python's that match the same text."""

import re
from collections.abc import Callable

from skillratchet.base.phrases import clip
from skillratchet.cases.readers.reader import Unsupported

_ESCAPE = r"\\(?:x[0-9a-fA-F]{2}|u[0-9a-fA-F]{4}|c[A-Za-z]|0[0-7]{0,2}|[1-9][0-9]*|.)"
_TOKEN = re.compile(
    rf"""(?P<set>\[(?:\\.|[^\]\\])*\])
    | \\k<(?P<back>\w+)> | (?P<escape>{_ESCAPE})
    | \(\?<(?P<name>\w+)> | (?P<group>\(\?(?:[:=!]|<[=!]|i:|-i:)?)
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
_LEFT_TO_A_FLAG = {".": "s", "$": "m"}
_OPENING_FLAGS = re.compile(r"\(\?([ims]+)\)")
_OTHER_SPELLINGS = re.compile(r"\\.|\(\?<(?=\w)|\(\?i\)|\[\^?\[:|\[(?:\\.|[^\]\\])*\]", re.DOTALL)


def python_pattern(source: str, flags: str = "") -> str:
    """From JavaScript's. Its flags may also open it, as in `(?i)tea`."""
    pattern = source
    if opening := _OPENING_FLAGS.match(source):
        flags, pattern = flags + opening[1], source[opening.end() :]
    if set(flags) - set("gimsu") or ("u" in flags and re.search(r"\\[pPu]\{", pattern)):
        raise Unsupported(f"the pattern `{clip(source)}` with the flags `{flags}`")
    kept = "".join(flag for flag in "ims" if flag in flags)
    tokens = (_translated(token, kept) for token in _TOKEN.finditer(pattern))
    return _compiling(source, lambda: (f"(?{kept})" if kept else "") + "".join(tokens))


def from_go_or_dotnet(source: str, *, ignore_case: bool = False) -> str:
    """Those differ from Python's in a few spellings. One that Python lacks is `Unsupported`."""
    ignore_case |= source.startswith("(?i)")

    def respelled(found: re.Match[str]) -> str:
        if found[0].endswith("[:") and found[0] != "[:":
            raise re.error("Python has no POSIX classes")
        known = {r"\z": r"\Z", "(?<": "(?P<", **({"(?i)": ""} if ignore_case else {})}
        return known.get(found[0], found[0])

    opening = "(?i)" if ignore_case else ""
    return _compiling(source, lambda: opening + _OTHER_SPELLINGS.sub(respelled, source))


def _compiling(source: str, translate: Callable[[], str]) -> str:
    try:
        return re.compile(translate()).pattern
    except (re.error, OverflowError, RecursionError) as error:
        cause = error.msg if isinstance(error, re.error) else "it is too large"
        raise Unsupported(f"the pattern `{clip(source)}` ({cause})") from None


def _translated(token: re.Match[str], flags: str) -> str:
    text = token[0]
    if _LEFT_TO_A_FLAG.get(text, "-") in flags:
        return text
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
