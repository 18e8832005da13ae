"""One byte form for each JSON value, and the hashes taken of it."""

import hashlib
import json


def canonical(value: object) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False).encode()


def sha256(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def text_digest(text: str) -> str:
    """A short hash that stands for a case's text, whatever its spacing and line endings."""
    return sha256(" ".join(text.split()).encode(errors="replace"))[:32]


def well_formed(text: str) -> str:
    """Replace lone surrogates, which cut-off JSON strings and undecodable arguments carry."""
    return text if text.isascii() else text.encode(errors="replace").decode()
