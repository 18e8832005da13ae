"""Telling credentials from the ids and keys that a field trial is full of."""

import os
import re

from skillratchet.evaluation.redaction import secret_variables
from skillratchet.skill.secrets import secrets_in, without_values

_UUID = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_BUSINESS = re.compile("IDEMPOTEN|BUSINESS|PRIMARY|PARTITION|PUBLIC", re.IGNORECASE)


def credentials(text: str) -> dict[str, str]:
    """Each one's value, and a name for it that is safe to show."""
    found = {
        value: kind for value, (kind, _) in secrets_in(text).items() if not _UUID.fullmatch(value)
    }
    named = (name for name in secret_variables() if not _BUSINESS.search(name))
    return found | {
        os.environ[name]: f"the value of {name}" for name in named if os.environ[name] in text
    }


def without_credentials(text: str) -> str:
    return without_values(text, credentials(text))
