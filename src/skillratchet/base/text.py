"""Reading a file within a size limit, and decoding it."""

import re
import stat
from pathlib import Path

from skillratchet.base import limits
from skillratchet.base.errors import ErrorCode, Refusal

_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_TERMINAL_CODES = bytes.maketrans(b"\a\b\x1a\x1b", b"    ")
"""Logs hold these, as in a colour code, and chardet would take them for a sign of a binary file."""
_GARBLED = {
    # A damaged file with a byte order mark, or a word in another alphabet.
    "cp1252": r"^(?:ï»¿|ÿþ|þÿ)|([^\0-\x7f\xa0])(?!\1)[^\0-\x7f\xa0]{3}",
    # Binary numbers, which give no ASCII character at all.
    **dict.fromkeys(("utf-16-le", "utf-16-be"), r"\A[^\0-\x7f]*\Z"),
}
"""Almost any bytes decode in these encodings. A result that matches is refused."""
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


def decode(data: bytes, source: str, code: ErrorCode) -> str:
    """The text of an input file, which must hold something."""
    return decode_with_encoding(data, source, code)[0]


def decode_with_encoding(data: bytes, source: str, code: ErrorCode) -> tuple[str, str]:
    """The text of an input file, and the encoding in which to save it again."""
    import chardet

    encoding = chardet.detect(
        data.translate(_TERMINAL_CODES),
        max_bytes=limits.DATA_BYTES,
        include_encodings=_ENCODINGS,
        no_match_encoding=None,
        compat_names=False,
    )["encoding"]
    if encoding is None:
        raise not_text(source, code)
    try:
        text = data.decode(encoding)
    except UnicodeDecodeError:
        raise not_text(source, code) from None
    if "\0" in text or (encoding in _GARBLED and re.search(_GARBLED[encoding], text)):
        raise not_text(source, code)
    return unwrapped(text, source, code), "utf-8" if encoding == "ascii" else encoding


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
