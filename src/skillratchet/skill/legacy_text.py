"""The frozen rule for which of a skill's or a trial's files are text.

Audits replay edit sizes and package checks through it, and call keys hold text that it gave. So it
must not change, and it uses no library's guess. Input files go through `base.text.decode` instead.
"""

import codecs
import re
from contextlib import suppress

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_UNMARKED = {"cp1252": (1, 0.7), "utf-16-le": (4, 0.4), "utf-16-be": (4, 0.4)}
"""Almost any bytes decode in these, so text needs this many characters and this share of ASCII."""
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")


def as_text(data: bytes) -> str | None:
    """A file's text, or None if it is binary."""
    encoding = encoding_of(data)
    return None if encoding is None else data.decode(encoding)


def encoding_of(data: bytes) -> str | None:
    """The encoding in which `data` is text, or None if it is binary."""
    marked = [name for mark, name in _MARKS.items() if data.startswith(mark)]
    for encoding in (marked[0] if marked else "utf-8", *_UNMARKED):
        with suppress(UnicodeDecodeError):
            if _is_text(data.decode(encoding), encoding):
                return encoding
            if encoding in marked:
                break
    return None


def _is_text(text: str, encoding: str) -> bool:
    if "\0" in text or encoding not in _UNMARKED:
        return "\0" not in text
    shortest, ascii_share = _UNMARKED[encoding]
    head = text[: 4096 if encoding == "cp1252" else 2048]
    return (
        len(head) >= shortest
        and not head.startswith(("ï»¿", "ÿþ", "þÿ"))  # a marked file that is damaged
        and len(_CONTROL.findall(head)) <= len(head) // 50
        and sum(map(str.isascii, head)) >= ascii_share * len(head)
    )
