"""Taking secrets out of text before it is stored or shown."""

import json
import os
import re
from base64 import b64encode
from collections.abc import Iterator
from functools import lru_cache
from urllib.parse import quote

from skillratchet.contracts.canonical import well_formed
from skillratchet.skill.secret_values import (
    SHORTEST_SECRET,
    could_be_secret,
    is_named_secret,
    known_secrets,
)
from skillratchet.skill.secrets import redacted

_SECRET_SETTING = re.compile(
    r"(?:(?<!^env_)key|token|secret|password|credentials?|authorization|headers)\W*$", re.IGNORECASE
)
_MOST_KEPT = 100_000
_SHORTEST_PIECE = 12


def secret_variables() -> list[str]:
    """The environment's variables that are named like a credential, and could hold one."""
    return [name for name, value in os.environ.items() if is_named_secret(name, value)]


def secrets_among(settings: object, name: str = "") -> Iterator[str]:
    """The values at any depth that are named like a credential or a header, and could hold one."""
    if isinstance(settings, dict):
        for key, value in settings.items():
            yield from secrets_among(value, str(key))
    elif isinstance(settings, str) and _SECRET_SETTING.search(name):
        last_word = settings.strip().rpartition(" ")[2]  # as in `Bearer ...`
        yield from filter(could_be_secret, [last_word])


def scrubbed(text: str) -> str:
    """Removes what looks like a credential, and the secrets in variables and credential files."""
    if len(text) < SHORTEST_SECRET:
        return text
    values = known_secrets()
    known = (piece for value in values for piece in (*_forms(value), *_cut_off(value, text)))
    return redacted(text, known)


def without_secrets(text: str) -> str:
    """Scrubbed, and cut to a size worth keeping."""
    text = well_formed(text)
    clean = scrubbed(text[: 3 * _MOST_KEPT])
    # So much went that the first cut, and half a secret with it, could come into what is kept.
    if len(text) > 3 * _MOST_KEPT and len(clean) < 2 * _MOST_KEPT:
        clean = scrubbed(text)
    return clean[:_MOST_KEPT]


@lru_cache(maxsize=4096)
def _forms(value: str) -> set[str]:
    """As it is, as JSON, a URL or base64 has it, and line by line, since line ends change."""
    lines = (line.strip() for line in re.split(r"\n|\\n", value))
    telling = [line for line in lines if could_be_secret(line) and not line.startswith("-----")]
    forms = {value, value.replace("\n", "\r\n"), *telling}
    raw = value.encode(errors="replace")
    forms |= {quote(raw, safe=""), b64encode(raw).decode().rstrip("="), repr(value)[1:-1]}
    return forms | {json.dumps(form)[1:-1] for form in forms}


def _cut_off(value: str, text: str) -> Iterator[str]:
    """What is left of the value in the tail of a log, or in a message that was clipped."""
    if len(value) <= _SHORTEST_PIECE:
        return
    if (start := value.find(text[:_SHORTEST_PIECE])) >= 0 and len(text) >= _SHORTEST_PIECE:
        yield value[start:] if text.startswith(value[start:]) else ""
    if (start := text.rfind(value[:_SHORTEST_PIECE])) >= 0:
        piece, dots, _ = text[start : start + len(value) + 2].partition("...")
        yield piece if dots and value.startswith(piece) else ""
