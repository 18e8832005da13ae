"""Keys and passwords that are written out in settings, such as `--api-key VALUE` in a command."""

import re
from collections.abc import Iterator
from itertools import pairwise

from skillratchet.contracts.errors import Refusal
from skillratchet.skill.secret_values import is_named_secret, looks_generated, settings_in
from skillratchet.skill.secrets import is_documented_example, secrets_in

_SURELY_SECRET = re.compile(
    r"(?i).*(?:password|passwd|passphrase|secret|(?:api|access|auth)[_-]?(?:key|token)|[_-]pass)"
)
_STANDS_FOR_ONE = re.compile(
    r"[A-Z]+(?:_[A-Z0-9]+)+|.*\.[a-z]{3,4}|[-@$].*|.*\{\w+\}.*"
    r"|(?i:.*(?:dummy|fake|unused|not?[_-](?:key|needed|required)).*)"
)
"""A variable's or a file's name, the next flag, or a filler for a server that needs no key."""
_FLAG_AND_VALUE = re.compile(r"""(?<!\S)(--?[\w-]+)[ \t]+["']?([^\s"'-][^\s"']*)""")


def literal_secrets(settings: object, key: str = "") -> Iterator[tuple[str, str]]:
    """Each one in a JSON value, after the dotted key that holds it."""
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


def require_no_secret(settings: object, source: str) -> None:
    """For settings that a workspace is about to store."""
    for key, _ in literal_secrets(settings):
        raise Refusal(
            "invalid_objective",
            f"{source} has a key or password in `{key}`, and the workspace would store it. Take it "
            "out, and have the program read it from an environment variable.",
            key=key,
        )


def _is_secret(name: str, value: str) -> bool:
    """Surer than what is blanked in a log, since `--sort-key created_at` must not be refused."""
    if not is_named_secret(name, value) or _STANDS_FOR_ONE.fullmatch(value):
        return False
    return looks_generated(value) or bool(_SURELY_SECRET.fullmatch(name))
