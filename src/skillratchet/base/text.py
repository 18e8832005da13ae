"""Reading a file within a size limit, and decoding it."""

import math
import re
import stat
from pathlib import Path

from skillratchet.base import limits
from skillratchet.base.errors import ErrorCode, Refusal

# The encodings that we read, most trusted first. UTF-8 and a byte order mark prove themselves.
_CERTAIN = ("utf_8", "utf_16", "utf_32")
# Almost any bytes decode in these, so text must have this many characters, and this share of ASCII.
_UNMARKED = {"cp1252": (1, 0.7), "utf_16_le": (4, 0.4), "utf_16_be": (4, 0.4)}
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")
_NEWLINE = re.compile(r"\r\n|\r|\n")
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")


def read_bytes(path: Path, code: ErrorCode, limit: int = limits.DATA_BYTES) -> bytes:
    """A regular file's content. A pipe is refused, because reading one can wait for ever."""
    try:
        status = path.stat()
    except (FileNotFoundError, NotADirectoryError):
        raise Refusal(
            "file_not_found", f"{path}: no such file. Check the path.", path=str(path)
        ) from None
    if not stat.S_ISREG(status.st_mode):
        kind = "a folder" if stat.S_ISDIR(status.st_mode) else "a pipe or device"
        raise Refusal(code, f"{path} is {kind}. Give a regular file.", path=str(path))
    check_size(status.st_size, limit, str(path))
    return path.read_bytes()


def check_size(size: int, limit: int, source: str) -> None:
    if size > limit:
        raise Refusal(
            "limit_exceeded",
            f"{source} holds more than the limit of {limit // limits.MIB} MiB.",
            limit=limit,
        )


def encoding_of(data: bytes) -> str | None:
    """The encoding in which `data` is text, or None if it is binary.

    Our order decides, not the library's scores. Those turn down tables as messy and can change
    with its version, while an audit replays which of a skill's files were text.
    """
    from charset_normalizer import from_bytes

    encodings = [*_CERTAIN, *_UNMARKED]
    matches = from_bytes(
        data, cp_isolation=encodings, threshold=math.inf, preemptive_behaviour=False
    )
    found = {each.encoding: each for match in matches for each in (match, *match.submatch)}
    for name in encodings:
        if name in found and _is_text(str(found[name]), name):
            return "utf-8-sig" if name == "utf_8" and found[name].bom else name.replace("_", "-")
    return None


def _is_text(text: str, encoding: str) -> bool:
    """False for a binary file, and for text in an encoding that we would garble."""
    if "\0" in text or encoding in _CERTAIN:
        return "\0" not in text
    shortest, ascii_share = _UNMARKED[encoding]
    head = text[: 4096 if encoding == "cp1252" else 2048]
    return (
        len(head) >= shortest
        and not head.startswith(("ï»¿", "ÿþ", "þÿ"))  # a marked file that is damaged
        and len(_CONTROL.findall(head)) <= len(head) // 50
        and sum(map(str.isascii, head)) >= ascii_share * len(head)
    )


def as_text(data: bytes) -> str | None:
    encoding = encoding_of(data)
    return None if encoding is None else data.decode(encoding)


def decode(data: bytes, source: str, code: ErrorCode) -> str:
    """The text of an input file, which must hold something."""
    text = as_text(data)
    if text is None:
        raise not_text(source, code)
    return unwrapped(text, source, code)


def not_text(source: str, code: ErrorCode) -> Refusal:
    return Refusal(
        code,
        f"{source} is not text in UTF-8, UTF-16 or Windows-1252: it is binary, holds NUL "
        "bytes, is cut short or is in another encoding. Save it as UTF-8.",
    )


def unwrapped(text: str, source: str, code: ErrorCode) -> str:
    """An input's text without the marks and the fence that tools put around it."""
    # A DOS end-of-file mark and a doubled BOM are left by older Windows tools.
    text = text.lstrip("\ufeff").rstrip("\x1a")
    if text.startswith("```") and text.rstrip().endswith("\n```"):  # pasted from a chat
        text = text.rstrip()[text.index("\n") : -3]
    if not text or text.isspace():
        raise Refusal(code, f"{source} is empty.")
    return text


def lines_of(text: str) -> list[str]:
    """Lines without their endings. Unlike `splitlines`, a form feed or U+2028 ends none."""
    lines = _NEWLINE.split(text) if "\r" in text else text.split("\n")
    return lines[:-1] if lines[-1] == "" else lines


def lines_with_endings(text: str) -> list[str]:
    """The lines that `lines_of` gives, each with its own ending."""
    return _LINE.findall(text)


def encode(text: str, encoding: str) -> bytes:
    """Edited text in its file's encoding, or in UTF-8 if that encoding lacks a character."""
    try:
        return text.encode(encoding)
    except UnicodeEncodeError:
        return text.encode()
