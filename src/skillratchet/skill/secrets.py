"""Detection of credentials and private keys in text."""

import re
from collections.abc import Iterable, Iterator

from skillratchet.base.canonical import text_digest
from skillratchet.skill.secret_values import known_secrets
from skillratchet.skill.tree import PackageFinding

# The parts of a PEM or PGP private key.
_MARKER = re.compile(r"-----(BEGIN|END) (?:[A-Z0-9]++ )*?PRIVATE KEY(?: BLOCK)?-----")
_LINE = r"[A-Za-z0-9+/=]{24,}+"
_SHORT_LINE = r"(?:\\++[nr]|\+\s|[^A-Za-z+/=\[-]){1,40}+[A-Za-z0-9+/=]++(?=$|[\r\n\\\"']|\.\.\.)"
# Headers may stand before the first line. Only quotes, escapes and numbers stand between two.
_LINES = re.compile(rf".{{0,400}}?{_LINE}(?:.{{1,60}}?{_LINE})*+(?:{_SHORT_LINE})?", re.DOTALL)
_BASE64 = re.compile(r"(?<![A-Za-z0-9+/])(?=[A-Za-z+/]*+[0-9]|MII)[A-Za-z0-9+/]{8}")

REDACTED = "[secret]"
_PRIVATE_KEY, _ASSIGNED = "a private key", "a password or key"
_ASSIGNMENT = (
    r"(?i:(?:api|access|secret|private|auth)[_ -]?key|secret|token|passwd|password|bearer)"
    r"{quote}(?:[ \t]*+[:=]|\t*+ )[ \t]*+{quote}"
)
_PATTERNS = {
    _PRIVATE_KEY: r"-----BEGIN (?:[A-Z]+ )*PRIVATE KEY(?: BLOCK)?-----(?P<value>[^-]{0,200})",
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
        _ASSIGNMENT.format(quote="[\"']?") + r"(?P<value>[A-Za-z0-9+/_-]{20,200})(?![\w(.])"
    ),
}
"""What package checks find. Workspaces record those findings, so what these match stays."""
_WHOLE = {
    "a login": r"(?i:authorization)\W{1,8}(?i:basic) (?P<value>[A-Za-z0-9+/]{12,}+={0,2})",
    "a Google API key": r"\b(?P<value>AIza[\w-]{35,})",
    "a password in an address": r"://[^\s:/@]*+:(?P<value>[^\s:/@]{8,}+)@(?!localhost|127\.)[\w.-]",
    _ASSIGNED: (
        _ASSIGNMENT.format(quote=r"(?:\\{0,7}[\"'])?")
        + r"(?P<value>(?:[A-Za-z0-9]{1,8}\.)?[A-Za-z0-9+/_-]{20,}+(?:[.~][A-Za-z0-9+/_-]++)*+)"
        + r"(?![\w(])"
    ),
}
"""For removal, these add to those, or replace one that stops short of a long secret's end."""
_HINTS = {
    "a login": ("authorization",),
    "an AWS access key": ("akia", "asia"),
    "a GitHub token": ("ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"),
    "a GitLab token": ("glpat-",),
    "a model provider's key": ("sk-",),
    "a Hugging Face token": ("hf_",),
    "a Slack token": ("xox",),
    "a Google API key": ("aiza",),
    "a Stripe key": ("k_live_",),
    "a signed token (JWT)": ("eyj",),
    "a password in an address": ("://",),
    _ASSIGNED: ("key", "secret", "token", "passw", "bearer"),
}
"""A pattern can match only where one of these is, and looking for them is far quicker."""
_MOST_SOUGHT = 200
"""How many of a text's secrets are also sought where nothing marks them. Each takes one pass."""
_PLACEHOLDER = re.compile(r"(?i)x{8}|your[-_]|placeholder|changeme|password|redacted|[$<{*]|\.\.\.")


def secret_findings(path: str, text: str) -> Iterator[PackageFinding]:
    """The secrets in a file, each known by its pattern's `value`, which may be only its start."""
    found: dict[str, tuple[str, int]] = {}
    for kind, pattern in _PATTERNS.items():
        line, counted = 1, 0
        for match in re.finditer(pattern, text):
            line, counted = line + text.count("\n", counted, match.start()), match.start()
            if _is_real(kind, match["value"]):
                found.setdefault(match["value"], (kind, line))
    for value, (kind, line) in found.items():
        fault = f"{path}, line {line}: this looks like {kind}"
        mend = "Take it out, and revoke it if it is real"
        yield PackageFinding("secret", text_digest(value), f"{fault}. {mend}")


def secrets_in(text: str) -> dict[str, tuple[str, int]]:
    """Each secret's whole value, with its kind and position."""
    found: dict[str, tuple[str, int]] = {}
    for kind, start, end in _secret_spans(text):
        found.setdefault(text[start:end], (kind, start))
    return found


def is_documented_example(value: str) -> bool:
    """AWS marks the keys in its manuals, and the usual sample JWT has the subject 1234567890."""
    return "EXAMPLE" in value or ".eyJzdWIiOiIxMjM0NTY3ODkw" in value


def redacted(text: str, known: Iterable[str] | None = None) -> str:
    """The text without what looks like a secret, wherever it stands, and the `known` values.

    By default those are the secrets in variables and credential files.
    """
    known = known_secrets() if known is None else known
    spans = [(start, end) for _, start, end in _secret_spans(text)]
    values = list(dict.fromkeys(text[start:end] for start, end in spans))
    return _blanked(text, spans + _spans_of(text, [*known, *values[:_MOST_SOUGHT]]))


def without_values(text: str, values: Iterable[str]) -> str:
    return _blanked(text, _spans_of(text, values))


def _secret_spans(text: str) -> Iterator[tuple[str, int, int]]:
    if "PRIVATE KEY" in text:
        yield from ((_PRIVATE_KEY, *span) for span in _key_bodies(text))
    lower = text.lower()
    for kind, pattern in (_PATTERNS | _WHOLE).items():
        if kind == _PRIVATE_KEY or not any(map(lower.__contains__, _HINTS[kind])):
            continue
        for match in re.finditer(pattern, text):
            if _is_real(kind, match["value"]):
                yield kind, *match.span("value")


def _key_bodies(text: str) -> Iterator[tuple[int, int]]:
    """The start and end of each private key's body, however the text around it is written.

    Its lines may be escaped, quoted, indented or numbered, and a cut may have taken either end
    away.
    """
    start, is_open = 0, False
    for marker in _MARKER.finditer(text):
        end, closes = marker.start(), marker[1] == "END"
        if is_open and closes:
            if _BASE64.search(text, start, end) or _LINES.match(text, start, end):
                yield start, end
        elif is_open and (lines := _LINES.match(text, start, end)):
            yield lines.span()
        elif closes and (lines := _LINES.match(text[start:end][::-1])):
            yield end - lines.end(), end
        start, is_open = marker.end(), not closes
    if is_open and (lines := _LINES.match(text, start)):
        yield lines.span()


def _spans_of(text: str, values: Iterable[str]) -> list[tuple[int, int]]:
    spans = []
    for value in filter(str.strip, values):
        end = 0
        while (start := text.find(value, end)) >= 0:
            spans.append((start, end := start + len(value)))
    return spans


def _blanked(text: str, spans: list[tuple[int, int]]) -> str:
    """The text with a mark for each span. Spans that overlap go as one, so that no part is left."""
    parts, kept_from = [], 0
    for start, end in sorted(spans):
        if start >= kept_from:
            parts += [text[kept_from:start], REDACTED]
        kept_from = max(kept_from, end)
    return "".join(parts) + text[kept_from:]


def _is_real(kind: str, value: str) -> bool:
    return not _PLACEHOLDER.search(value[:64]) and (kind != _ASSIGNED or _looks_random(value))


def _looks_random(value: str) -> bool:
    """Words and names switch between letters and digits rarely; generated keys do so often."""
    return len(re.findall(r"[A-Za-z][0-9]|[0-9][A-Za-z]", value)) >= 4 and len(set(value)) >= 10
