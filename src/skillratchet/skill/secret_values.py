"""Secrets in variables and settings, told by their names and by the look of their values.

A doubt counts as a secret. Graders see the work as it was, so a needless blank costs no verdict.
"""

import os
import re
from collections.abc import Iterable, Iterator
from functools import lru_cache
from urllib.parse import unquote

SHORTEST_SECRET = 6
_SECRET_WORD = re.compile(
    r"\w*(?:KEY|TOKEN|SECRET|CREDENTIAL|COOKIE)S?\d*|PAT|CREDS?|O?AUTH|AUTHORIZATION|BEARER|JWT|SALT"
    r"|PEPPER|SIG|SIGNATURE|MNEMONIC|\w*(?:SECRET|APIKEY)\w*"
)
_PASSWORD_WORD = re.compile(r"\w*(?<!BY)(?<!COM)(?:PASS(?:WORD|WD|PHRASE|CODE)?|PWD)S?\d*|PW|PIN")
_DESCRIPTION = re.compile(
    r"MODELS?|MODEL_ID|DEPLOYMENT|VERSION|TAG|IMAGE|BRANCH|REF|REGION|ZONE|NAME|USER|USERNAME|EMAIL"
    r"|HOST|HOSTNAME|DOMAIN|PORT|URL|URI|ENDPOINT|PATH|FILE|DIR|HOME|ROOT|SOCK|TYPE|METHOD|MODE|FORMAT"
    r"|PROVIDER|BACKEND|SCHEME|ALGORITHM|LAYOUT|LEVEL|PREFIX|LIMIT|TTL|TIMEOUT|LANG|LOCALE|TZ"
    r"|ENV|PROJECT|BUCKET|REPOSITORY|COLORS|OPTS|OPTIONS|FLAGS|SHA|SHA256|COMMIT|DIGEST|REVISION"
)
"""A name that ends so describes something, and its value as a whole is no secret."""
_NOT_A_PASSWORD = re.compile(
    r"(?i)password|postgres|changeme|disabled|required|optional|undefined|\$\{?\w+\}?|<.*>|your[-_].*"
    r"|(.)\1*"
)
_PATH = re.compile(r"(?:~|\.\.?)?/|[A-Za-z]:[\\/]")
_BASE64 = re.compile(r"(?=.*[A-Z].*[A-Z].*[A-Z])(?=.*[0-9+=])[A-Za-z0-9+/=]+")
_ADDRESS = re.compile(r"://(?:(?P<login>[^\s\"']*)@)?[^\s/?#\"']*(?P<rest>[^\s\"']*)")
_SETTING = re.compile(
    r"""(?<![\w.-])([\w.-]++)["']?[ \t]*[=:][ \t]*(?!//)"""
    r"""("[^"]*"|'[^']*'|(?:Bearer |Basic )?[^\s;&,{]+)"""
)
_RUN = re.compile(r"[A-Za-z0-9]{10,}")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|[0-9]+")
_UNPRONOUNCEABLE = re.compile(r"(?i)[b-df-hj-np-tv-xz]{7}")
_UUID = re.compile(r"(?i)[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_IN_GROUPS = re.compile(r"(?=.*[0-9])(?=.*[A-Za-z])(?:[A-Za-z0-9]{4,6}-){3,}[A-Za-z0-9]{4,6}")
_CHOSEN = re.compile(r"(?=.*[A-Za-z])(?=.*[0-9])(?=.*[!#$%&*?^@])(?!.*@.*\.[a-z]{2})[^\s\\<>|]{8,}")
"""A password as people make one up, such as Summer2024!"""

_PASSPHRASE = re.compile(r"[A-Za-z_-]{12,}|[A-Za-z0-9]{12,}")
"""Not a path, a host or a model's name, which have dots, slashes, or both dashes and digits."""

_remembered: frozenset[str] = frozenset()


def remember(secrets: Iterable[str]) -> None:
    """Count these among the known secrets. Like the environment's, they belong to the process."""
    global _remembered
    _remembered |= frozenset(secrets)


def known_secrets() -> frozenset[str]:
    """The secrets in the environment, and in each credential file that has been read."""
    # `os.environ` decodes each entry as it is read, which costs more than scrubbing most texts.
    undecoded = dict(getattr(os.environ, "_data", os.environ))
    return _secrets_in_variables(tuple(undecoded.items())) | _remembered


def secrets_in_setting(name: str, value: str, *, is_private: bool = False) -> Iterator[str]:
    """The value, if it is a secret, and each secret inside it, such as an address's password.

    A setting `is_private` if it comes from a `.env` file, where a long word is suspect too.
    """
    value = value.strip()
    for address in _ADDRESS.finditer(value):
        yield from _secrets_in_address(address["login"] or "", address["rest"])
    for inner, text in settings_in(value):
        if is_named_secret(inner, text):
            yield from _with_its_parts(text)
    if is_named_secret(name, value):
        yield from _with_its_parts(value)
    elif not (_describes(name) or _is_path(value) or "://" in value):
        if _UUID.fullmatch(value) and _words(name)[-1:] == ["ID"] and not _says_secret(name):
            return
        for word in value.split():
            is_suspect = is_private and word == value and _PASSPHRASE.fullmatch(word)
            if is_suspect or (looks_generated(word) and not _is_path(word)):
                yield from _with_its_parts(word)


def settings_in(text: str) -> Iterator[tuple[str, str]]:
    """Each `name=value` and `name: value`, as in a connection string, a header or JSON."""
    for name, value in _SETTING.findall(text):
        yield name, value[1:-1] if value[0] == value[-1] in "\"'" else value


def is_named_secret(name: str, value: str) -> bool:
    """Whether the name says that it is a secret, and the value could be one."""
    if not _says_secret(name) or _is_path(value) or _NOT_A_PASSWORD.fullmatch(value):
        return False
    if _describes(name):  # AUTH_MODE describes a secret, and API_KEY_EU_REGION may be one
        return "://" not in value and looks_generated(value)
    if any(map(_PASSWORD_WORD.fullmatch, _words(name))):
        return _could_be_a_password(value)
    is_amount = value.isdigit() and len(value) < 12
    return could_be_secret(value) and not is_amount


def could_be_secret(value: str) -> bool:
    is_long = len(value) >= (8 if any(map(str.isdigit, value)) else 12)
    return is_long and not _is_path(value)


def looks_generated(word: str) -> bool:
    """Whether a word looks like a key, which mixes case and digits more than a name does."""
    if _UUID.fullmatch(word) or _IN_GROUPS.fullmatch(word) or _CHOSEN.fullmatch(word):
        return True
    joined = re.sub("[+/_-]", "", word)
    # Base64 has few of those signs. A model's name has one every few characters.
    is_base64 = len(word) >= max(16, 7 * (len(word) - len(joined))) and not word.islower()
    return any(map(_is_random, _RUN.findall(f"{word} {joined}" if is_base64 else word)))


def _is_random(run: str) -> bool:
    pieces, inner_numbers = len(_PIECE.findall(run)), len(re.findall("[0-9][A-Za-z]", run))
    is_mixed = pieces >= 5 and (len(run) < 3 * pieces or inner_numbers >= 2 or len(run) >= 32)
    return is_mixed or (len(run) >= 12 and bool(_UNPRONOUNCEABLE.search(run)))


@lru_cache(maxsize=1)
def _secrets_in_variables(variables: tuple[tuple[str | bytes, ...], ...]) -> frozenset[str]:
    decoded = (map(os.fsdecode, variable) for variable in variables)
    return frozenset(secret for setting in decoded for secret in secrets_in_setting(*setting))


def _secrets_in_address(login: str, rest: str) -> Iterator[str]:
    """The secrets in a URL. A webhook has its key in the path, and some services as the user."""
    user, _, password = login.partition(":")
    if _could_be_a_password(password) and not _NOT_A_PASSWORD.fullmatch(password):
        yield from (password, unquote(password))
    elif password:
        yield login + "@"
    yield from filter(looks_generated, [user, *re.findall(r"[\w-]{16,}", rest)])


def _with_its_parts(secret: str) -> Iterator[str]:
    """The secret and the parts that may be printed alone, such as what follows `Bearer`."""
    yield secret
    last = re.split(r"^(?:Bearer|Basic|Token) |:(?!//)", secret, maxsplit=1)[-1]
    if not last.isalpha() and _could_be_a_password(last):
        yield last
    yield from filter(looks_generated, re.split(r"[\s,;:=\"']+", secret))


def _could_be_a_password(value: str) -> bool:
    """A short word or number would be blanked wherever it stands."""
    is_plain = value.isalpha() or value.replace(".", "").isdigit()
    return len(value) >= (8 if is_plain else SHORTEST_SECRET)


def _words(name: str) -> list[str]:
    return [word.upper() for word in re.findall(r"[A-Z]?[a-z0-9]+|[A-Z][A-Z0-9]*(?![a-z])", name)]


def _says_secret(name: str) -> bool:
    return any(_SECRET_WORD.fullmatch(w) or _PASSWORD_WORD.fullmatch(w) for w in _words(name))


def _describes(name: str) -> bool:
    words = _words(name)
    return any(_DESCRIPTION.fullmatch("_".join(words[start:])) for start in (-1, -2))


def _is_path(value: str) -> bool:
    """A path to a key is no secret, but a key in base64 may start with a slash."""
    return bool(_PATH.match(value)) and (not _BASE64.fullmatch(value) or os.path.exists(value))
