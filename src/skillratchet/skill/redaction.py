"""Secrets written out in settings, and the removal of secrets from text that is stored or shown."""

import json
import os
import re
from base64 import b64encode
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise
from urllib.parse import quote

from skillratchet.base.arguments import words
from skillratchet.base.canonical import well_formed
from skillratchet.base.errors import Refusal
from skillratchet.skill.secret_values import (
    SHORTEST_SECRET,
    could_be_secret,
    is_named_secret,
    known_secrets,
    looks_generated,
    settings_in,
)
from skillratchet.skill.secrets import is_documented_example, redacted, secrets_in

_SURELY_SECRET = re.compile(
    r"(?i).*(?:password|passwd|passphrase|secret|(?:api|access|auth)[_-]?(?:key|token)|[_-]pass)"
)
_STANDS_FOR_ONE = re.compile(
    r"[A-Z]+(?:_[A-Z0-9]+)+|.*\.[a-z]{3,4}|[-@$].*|.*\{\w+\}.*"
    r"|(?i:.*(?:dummy|fake|unused|not?[_-](?:key|needed|required)).*)"
)
"""A variable's or a file's name, the next flag, or a filler for a server that needs no key."""
_FLAG_AND_VALUE = re.compile(r"""(?<!\S)(--?[\w-]+)[ \t]+["']?([^\s"'-][^\s"']*)""")
_TYPED = re.compile(
    r"""(?<![\w.-])([\w.-]++)["']?[ \t]*[=:][ \t]*(?=("[^"\n]+"|'[^'\n]+'|[^\s,;]{1,200}))"""
)
"""The value is only looked at, since it may be the next name, as in `Note: PASS=...`."""
_IN_WORDS = re.compile(r"(?i)\b(pass(?:word|phrase)|secret|key|token) (?:is|was):? (\S*[^\s.,;])")
_CODE = re.compile(r"[A-Za-z_]+(?:\.[A-Za-z_]+)+|[\w.]+[(\[].*")

_SECRET_SETTING = re.compile(
    r"(?:(?<!^env_)key|token|secret|password|credentials?|authorization|headers)\W*$", re.IGNORECASE
)
_MOST_KEPT = 100_000
_SHORTEST_PIECE = 12


def scrubbed(text: str) -> str:
    """The text without what looks like a credential, and without the known secrets."""
    if len(text) < SHORTEST_SECRET:
        return text
    values = known_secrets()
    known = (
        piece for value in values for piece in (*_spellings(value), *_clipped_pieces(value, text))
    )
    return redacted(text, known)


def without_secrets(text: str) -> str:
    """The scrubbed text, cut to a size worth keeping."""
    text = well_formed(text)
    clean = scrubbed(text[: 3 * _MOST_KEPT])
    # So much went that the first cut, and half a secret with it, could come into what is kept.
    if len(text) > 3 * _MOST_KEPT and len(clean) < 2 * _MOST_KEPT:
        clean = scrubbed(text)
    return clean[:_MOST_KEPT]


def public_words(value: str | None) -> str | None:
    """Free text to record, with any credential taken out. None if there is nothing in it."""
    return words(scrubbed(value or ""))


def require_no_secret(settings: object, source: str) -> None:
    """Refuse settings that hold a secret, such as `--api-key VALUE`, before they are stored."""
    for key, _ in literal_secrets(settings):
        raise Refusal(
            "invalid_objective",
            f"{source} has a key or password in `{key}`, and the workspace would store it. Take it "
            "out, and have the program read it from an environment variable.",
            key=key,
        )


def literal_secrets(settings: object, key: str = "") -> Iterator[tuple[str, str]]:
    """Each secret that is written out in a JSON value, after the dotted key that holds it."""
    if isinstance(settings, dict):
        for name, value in settings.items():
            yield from literal_secrets(value, f"{key}.{name}".removeprefix("."))
    elif isinstance(settings, list):
        for flag, value in pairwise(map(str, settings)):
            if re.fullmatch(r"--?[\w-]+", flag) and _is_secret(flag, value):
                yield key, value
        for item in settings:
            yield from literal_secrets(item, key)
    elif isinstance(settings, str):
        named = [(key.rpartition(".")[2], settings), *settings_in(settings)]
        named += _FLAG_AND_VALUE.findall(settings)
        found = [*secrets_in(settings), *(text for name, text in named if _is_secret(name, text))]
        yield from ((key, value) for value in found if not is_documented_example(value))


def secrets_typed_in(text: str) -> Iterator[str]:
    """The passwords that a conversation or a file gives by name, as in `DB_PASS=...`.

    Code that only handles one, as `password = self.password` does, gives none.
    """
    text = re.sub(r"\\+[nr]", "\n", text).replace('\\"', '"')  # a tool's input is JSON
    said = [(name, value) for name, value in _IN_WORDS.findall(text) if not value.isalpha()]
    for name, value in (*_TYPED.findall(text), *_FLAG_AND_VALUE.findall(text), *said):
        value = value[1:-1] if value[0] == value[-1] in "\"'`" else value.rstrip(".,;)]}\"'`")
        if _is_secret(name, value) and not _CODE.fullmatch(value):
            yield value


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


def _is_secret(name: str, value: str) -> bool:
    """A stricter test than logs get, since `--sort-key created_at` must not be refused."""
    if not is_named_secret(name, value) or _STANDS_FOR_ONE.fullmatch(value):
        return False
    return looks_generated(value) or bool(_SURELY_SECRET.fullmatch(name))


@lru_cache(maxsize=4096)
def _spellings(value: str) -> set[str]:
    """A secret as it is, in JSON, in a URL, in base64, and line by line, since line ends change."""
    lines = (line.strip() for line in re.split(r"\n|\\n", value))
    long_lines = [line for line in lines if could_be_secret(line) and not line.startswith("-----")]
    forms = {value, value.replace("\n", "\r\n"), *long_lines}
    raw = value.encode(errors="replace")
    forms |= {quote(raw, safe=""), b64encode(raw).decode().rstrip("="), repr(value)[1:-1]}
    return forms | {json.dumps(form)[1:-1] for form in forms}


def _clipped_pieces(value: str, text: str) -> Iterator[str]:
    """What is left of the value in the tail of a log, or in a message that was clipped."""
    if len(value) <= _SHORTEST_PIECE:
        return
    if (start := value.find(text[:_SHORTEST_PIECE])) >= 0 and len(text) >= _SHORTEST_PIECE:
        yield value[start:] if text.startswith(value[start:]) else ""
    if (start := text.rfind(value[:_SHORTEST_PIECE])) >= 0:
        piece, dots, _ = text[start : start + len(value) + 2].partition("...")
        yield piece if dots and value.startswith(piece) else ""
