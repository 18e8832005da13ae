"""Taking secrets out of text before it is stored or shown."""

import os
import re

from skillratchet.contracts.canonical import well_formed
from skillratchet.skill.secrets import REDACTED, redacted

_SECRET_NAME = re.compile("KEY|TOKEN|SECRET|PASSWORD|CREDENTIAL", re.IGNORECASE)
_MOST_KEPT = 100_000
_SHORTEST_SECRET = 8


def secret_variables() -> list[str]:
    """The environment's variables that are named like a credential, and could hold one."""
    named = {name: os.environ[name] for name in filter(_SECRET_NAME.search, os.environ)}
    return [
        name
        for name, value in named.items()
        if len(value) >= (_SHORTEST_SECRET if any(map(str.isdigit, value)) else 12)
        and not os.path.isabs(value)
    ]


def scrubbed(text: str) -> str:
    """Removes what looks like a credential, and the values of such variables."""
    if len(text) < _SHORTEST_SECRET:
        return text
    for name in secret_variables():
        text = text.replace(os.environ[name], REDACTED)
    return redacted(text)


def without_secrets(text: str) -> str:
    """Scrubbed, and cut to a size worth keeping."""
    return scrubbed(well_formed(text)[: 2 * _MOST_KEPT])[:_MOST_KEPT]


def may_be_altered(stored: str) -> bool:
    """Whether `without_secrets` can have changed the text that it made this from."""
    return REDACTED in stored or len(stored) >= _MOST_KEPT
