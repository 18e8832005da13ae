"""Credentials that should never be in a package."""

import re
from collections.abc import Iterable, Iterator

from skillratchet.contracts.canonical import text_digest
from skillratchet.skill.findings import PackageFinding, line_at

REDACTED = "[secret]"
_ASSIGNED = "a password or key"
_PATTERNS = {
    "a private key": r"-----BEGIN (?:[A-Z]+ )*PRIVATE KEY(?: BLOCK)?-----(?P<value>[^-]{0,200})",
    "an AWS access key": r"\b(?P<value>(?:AKIA|ASIA)[0-9A-Z]{16})\b",
    "a GitHub token": r"\b(?P<value>gh[pousr]_[A-Za-z0-9]{30,}|github_pat_\w{40,})",
    "a GitLab token": r"\b(?P<value>glpat-[\w-]{20,})",
    "a model provider's key": r"(?<![\w-])(?P<value>sk-(?=[\w-]{0,200}[A-Za-z0-9]{16})[\w-]{20,})",
    "a Hugging Face token": r"\b(?P<value>hf_[A-Za-z0-9]{30,})",
    "a Slack token": r"\b(?P<value>xox[abprs]-[0-9]+-[A-Za-z0-9-]{10,})",
    "a Google API key": r"\b(?P<value>AIza[\w-]{35})",
    "a Stripe key": r"\b(?P<value>[sr]k_live_[A-Za-z0-9]{16,})",
    "a signed token (JWT)": r"(?<![\w-])(?P<value>eyJ[\w-]{10,}\.eyJ[\w-]{10,}\.[\w-]{20,})",
    "a password in an address": r"://[^\s:/@]{1,64}:(?P<value>[^\s:/@]{8,128})@(?!localhost|127\.)[\w.-]",
    _ASSIGNED: (
        r"(?i:(?:api|access|secret|private|auth)[_ -]?key|secret|token|passwd|password|bearer)"
        r"[\"']?[ \t]*[:= ][ \t]*[\"']?"
        r"(?P<value>[A-Za-z0-9+/_-]{20,200})(?![\w(.])"
    ),
}
_PLACEHOLDER = re.compile(r"(?i)x{8}|your[-_]|placeholder|changeme|password|redacted|[$<{*]|\.\.\.")


def secrets_in(text: str) -> dict[str, tuple[str, int]]:
    """Each secret's value, with its kind and position."""
    found: dict[str, tuple[str, int]] = {}
    for kind, pattern in _PATTERNS.items():
        for match in re.finditer(pattern, text):
            value = match["value"]
            if not _PLACEHOLDER.search(value[:64]) and (kind != _ASSIGNED or _looks_random(value)):
                found.setdefault(value, (kind, match.start()))
    return found


def secret_findings(path: str, text: str) -> Iterator[PackageFinding]:
    for value, (kind, position) in secrets_in(text).items():
        yield PackageFinding(
            "secret",
            text_digest(value),
            f"{path}, line {line_at(text, position)}: this looks like {kind}. Take it out, and "
            "revoke it if it is real",
        )


def redacted(text: str) -> str:
    return without_values(text, secrets_in(text))


def without_values(text: str, values: Iterable[str]) -> str:
    """The longest go first, so that no part of one is left where another lies inside it."""
    for value in sorted(filter(str.strip, values), key=len, reverse=True):
        text = text.replace(value, REDACTED)
    return text


def _looks_random(value: str) -> bool:
    """Words and names switch between letters and digits rarely; generated keys do so often."""
    return len(re.findall(r"[A-Za-z][0-9]|[0-9][A-Za-z]", value)) >= 4 and len(set(value)) >= 10
