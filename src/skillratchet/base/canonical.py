"""Canonical JSON, its hashes, and one spelling for each name and label."""

import hashlib
import json
import math
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import Any

_DEEPEST = 50
_LARGEST_INTEGER = 10**300


def canonical(value: object) -> bytes:
    """The one byte form of a JSON value, which is what gets hashed and stored."""
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False).encode()


def storable(value: Any, depth: int = _DEEPEST) -> Any:
    """Whatever a program reported, as JSON that can be written and read back.

    Lone surrogates are replaced, NaN becomes text, and what is nested too deep becomes a note.
    """
    if isinstance(value, dict | list | tuple) and depth == 0:
        return "[nested too deep]"
    if isinstance(value, dict):
        return {well_formed(str(key)): storable(item, depth - 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [storable(item, depth - 1) for item in value]
    if isinstance(value, int):
        return value if abs(value) < _LARGEST_INTEGER else "[a number too large]"
    if value is None or (isinstance(value, float) and math.isfinite(value)):
        return value
    return well_formed(str(value))


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def text_digest(text: str) -> str:
    """A short hash that stands for a case's text, whatever its spacing and line endings."""
    return sha256(" ".join(name_of(text).split()).encode())[:32]


def name_of(text: str) -> str:
    """Text with its accents composed, so that macOS and Windows spell a name alike."""
    return text if text.isascii() else unicodedata.normalize("NFC", well_formed(text))


def label_key(label: str) -> str:
    """What two spellings of one family or tag share: `Dates` and `dates.` are one label."""
    return " ".join(unicodedata.normalize("NFKC", label).casefold().split()).rstrip(".")


def one_spelling(labels: Iterable[str | None]) -> dict[str, str]:
    """Each label's most common spelling among `labels`."""
    uses = Counter(filter(None, labels))
    best: dict[str, str] = {}
    for label in sorted(uses, key=lambda label: (-uses[label], label)):
        best.setdefault(label_key(label), name_of(label))
    return {label: best[label_key(label)] for label in uses}


def well_formed(text: str) -> str:
    """Replace lone surrogates, which cut-off JSON strings and undecodable arguments carry."""
    return text if text.isascii() else text.encode(errors="replace").decode()
