"""Reading a file within a size limit, and decoding it."""

import codecs
import re
import stat
from pathlib import Path

from skillratchet.contracts import limits
from skillratchet.contracts.errors import ErrorCode, Refusal

_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF8, "utf-8-sig"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_CONTROL = re.compile(rb"[\x00-\x08\x0e-\x19\x1c-\x1f]")
_NEWLINE = re.compile(r"\r\n|\r|\n")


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
    """The encoding in which `data` is text, or None if it is binary."""
    for encoding in _likely_encodings(data):
        try:
            if "\0" not in data.decode(encoding):
                return encoding
        except UnicodeDecodeError:
            continue
    return None


def _likely_encodings(data: bytes) -> list[str]:
    for bom, encoding in _BOMS:
        if data.startswith(bom):
            return [encoding]
    head = data[:4096]
    if b"\0" in head:
        even, odd = head[0::2], head[1::2]
        for high, low, encoding in ((odd, even, "utf-16-le"), (even, odd, "utf-16-be")):
            if len(head) >= 8 and high.count(0) > 0.7 * len(high) and _is_plain(low):
                return [encoding]
        return []
    return ["utf-8", "cp1252"] if _is_plain(head) else ["utf-8"]


def _is_plain(sample: bytes) -> bool:
    controls = len(_CONTROL.findall(sample))
    return controls <= len(sample) // 50 and sum(b < 128 for b in sample) >= 0.7 * len(sample)


def as_text(data: bytes) -> str | None:
    encoding = encoding_of(data)
    return None if encoding is None else data.decode(encoding)


def decode(data: bytes, source: str, code: ErrorCode) -> str:
    """The text of an input file, which must hold something."""
    text = as_text(data)
    if text is None:
        raise Refusal(
            code,
            f"{source} is not text in UTF-8, UTF-16 or Windows-1252: it is binary, holds NUL "
            "bytes, is cut short or is in another encoding. Save it as UTF-8.",
        )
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
