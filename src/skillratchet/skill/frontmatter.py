"""SKILL.md's frontmatter: its fields, their checks, and edits that keep to some of them.

The fields are those of agentskills.io/specification and of code.claude.com/docs/en/skills. Where
the two differ about a value, the wider reading holds.
"""

import difflib
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from typing import Any, NamedTuple

from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import clip, join_truncated
from skillratchet.base.text import lines_of
from skillratchet.base.yaml_text import parse_yaml
from skillratchet.skill.legacy_text import encoding_of
from skillratchet.skill.tree import ENTRY_POINT, Package, PackageFinding

_MAX_LENGTH = {"name": 64, "description": 1024, "compatibility": 500}
_POWERS = {
    "allowed-tools": "the tools that run without asking",
    "disallowed-tools": "the tools that the agent is denied",
    "hooks": "commands that run by themselves",
    "model": "the model that does the work",
    "effort": "how hard the model works",
    "agent": "the subagent that does the work",
}
"""Fields that do more than instruct the agent, and what each one sets."""

NOT_YAML = object()
_FIELD_LINE = re.compile(r"([^\s:#][^:]*):(?:\s+(.*))?$")


class _Shape(NamedTuple):
    """A kind of value. `wording` completes "it must be"."""

    wording: str
    fits: Callable[[object], bool]


def _is_text(value: object) -> bool:
    return isinstance(value, str) and bool(value.strip())


def _is_text_or_list(value: object) -> bool:
    return all(map(_is_text, value)) if isinstance(value, list) else _is_text(value)


def _one_of(*words: str) -> _Shape:
    return _Shape(f"one of {', '.join(words)}", lambda value: str(value).lower() in words)


_TEXT = _Shape("a string with something in it", _is_text)
_LIST = _Shape("a string or a list of strings", _is_text_or_list)
_MAP = _Shape("a map of names to values", lambda value: isinstance(value, dict))
_FLAG = _one_of("true", "false", "yes", "no", "on", "off", "1", "0")
# Without quotes, YAML takes a hint such as `[file]` or `[mode: fast]` for a list.
_HINT = _Shape("a string", lambda value: isinstance(value, str | list))

_STANDARD_FIELDS = {
    "name": _TEXT,
    "description": _TEXT,
    "license": _TEXT,
    "compatibility": _TEXT,
    "metadata": _MAP,
    "allowed-tools": _LIST,
}
_CLAUDE_CODE_FIELDS = {
    "when_to_use": _TEXT,
    "argument-hint": _HINT,
    "arguments": _LIST,
    "disable-model-invocation": _FLAG,
    "user-invocable": _FLAG,
    "disallowed-tools": _LIST,
    "model": _TEXT,
    "effort": _TEXT,
    "context": _TEXT,
    "agent": _TEXT,
    "background": _FLAG,
    "hooks": _MAP,
    "paths": _LIST,
    "shell": _one_of("bash", "powershell"),
}
FIELDS = _STANDARD_FIELDS | _CLAUDE_CODE_FIELDS


def frontmatter_findings(content: bytes, folder: str) -> Iterator[PackageFinding]:
    """The faults in the frontmatter of a SKILL.md that lies in a folder of this name."""
    encoding = encoding_of(content)
    if encoding != "utf-8":
        what = "starts with a byte-order mark" if encoding == "utf-8-sig" else "is not UTF-8"
        yield _finding(what, f"the file {what}, which some clients cannot read")
    lines = lines_of(content.decode(encoding or "utf-8", errors="replace"))
    end = frontmatter_end(lines)
    if not end:
        yield _finding("absent", "it does not open with frontmatter between two `---` lines")
        return
    block = lines[1 : end - 1]
    try:
        fields = parse_yaml("\n".join(["", *block]), "frontmatter", "invalid_skill_root")
    except Refusal as refusal:
        yield _yaml_finding(block, refusal)
        fields = read_loosely(block)
    yield from _field_findings(fields if isinstance(fields, dict) else {}, folder)


def frontmatter_cautions(old_page: str, new_page: str) -> Iterator[PackageFinding]:
    """Changes that are valid, but that a person should see before the skill ships."""
    before, after = fields_in(old_page), fields_in(new_page)
    added = [f"`{key}`" for key in after if key in _CLAUDE_CODE_FIELDS]
    if added and before.keys().isdisjoint(_CLAUDE_CODE_FIELDS):
        yield _finding(
            "portability",
            f"the edit adds {join_truncated(added)}, which Claude Code defines and the Agent "
            "Skills format does not",
            "An upload to claude.ai or the Skills API will now be refused.",
        )
    for key, power in _POWERS.items():
        if before.get(key) != after.get(key):
            yield _finding(
                f"power {key}",
                f"the edit changes `{key}`, which sets {power}",
                "Check that you want this.",
            )


def changed_besides(fields: Collection[str], before: str, after: str) -> str | None:
    """The first part other than `fields` that differs, as a phrase. Line endings do not count."""
    (old, old_body), (new, new_body) = _parts(before), _parts(after)
    if old_body != new_body:
        return "the text below the frontmatter"
    # A quote that is left open, or a line break that only YAML knows, reaches beyond its own lines.
    for view in (_other_lines, _other_values):
        if view(old, fields) != view(new, fields):
            return "the rest of the frontmatter"
    return None


def declared_name(package: Package) -> str | None:
    """The skill's `name`, if it can serve as a folder's."""
    name = fields_in(package.text(ENTRY_POINT) or "").get("name")
    return name if isinstance(name, str) and re.fullmatch(r"\w[\w-]{0,63}", name) else None


def fields_in(text: str) -> dict[str, Any]:
    """The fields of a SKILL.md, as a lenient client reads them."""
    return read_loosely(_parts(text)[0])


def without_field(text: str, name: str) -> str:
    block, body = _parts(text)
    return "\n".join(["---", *_other_lines(block, [name]), "---", *body, ""])


def frontmatter_end(lines: list[str]) -> int:
    """How many lines the frontmatter takes, fences included; 0 if there is none."""
    if not lines or lines[0].rstrip() != "---":
        return 0
    return next((n + 1 for n in range(1, len(lines)) if lines[n].rstrip() == "---"), 0)


def field_names(lines: Iterable[str]) -> set[str]:
    return {found[1].strip("\"' ") for line in lines if (found := _FIELD_LINE.match(line))}


def yaml_in(text: str) -> Any:
    """The text's value, or `NOT_YAML` where `parse_yaml` refuses it."""
    try:
        return parse_yaml(text, "", "invalid_skill_root")
    except Refusal:
        return NOT_YAML


def read_loosely(block: list[str]) -> dict[str, Any]:
    """Read each field alone, as lenient clients do, so that one bad line hides no other fault."""
    entries: list[list[str]] = []
    for line in block:
        if _FIELD_LINE.match(line):
            entries.append([line])
        elif entries:
            entries[-1].append(line)
    fields: dict[str, Any] = {}
    for entry in entries:
        try:
            fields.update(parse_yaml("\n".join(entry), "", "invalid_skill_root"))
        except (Refusal, TypeError, ValueError):
            key, _, value = " ".join(map(str.strip, entry)).partition(":")
            fields[key] = value.strip()
    return fields


def _finding(subject: str, message: str, advice: str | None = None) -> PackageFinding:
    return PackageFinding("frontmatter", subject, f"SKILL.md: {message}", advice)


def _yaml_finding(block: list[str], refusal: Refusal) -> PackageFinding:
    """A hint such as `[file] [format]` is not YAML, but Claude Code's manual writes it so."""
    rest = [line for line in block if not line.startswith("argument-hint:")]
    if yaml_in("\n".join(rest)) is NOT_YAML:
        return _finding("yaml", f"{refusal.message} Quote any value that holds `: `")
    return _finding(
        "hint yaml",
        "the `argument-hint` line is not valid YAML",
        "Put its value in quotes, or a strict client will read none of the fields.",
    )


def _field_findings(fields: dict[str, Any], folder: str) -> Iterator[PackageFinding]:
    for key in ("name", "description"):
        if key not in fields:
            yield _finding(f"{key} value", f"the frontmatter has no `{key}`")
    for key, value in fields.items():
        if key not in FIELDS:
            close = difflib.get_close_matches(str(key).lower(), FIELDS, n=1, cutoff=0.8)
            mend = f"did you mean `{close[0]}`?" if close else "put it under `metadata`"
            yield _finding(
                f"field {key}",
                f"`{key}` is not a field of the Agent Skills format or of Claude Code ({mend})",
            )
        elif not FIELDS[key].fits(value):
            yield _finding(f"{key} value", f"`{key}` must be {FIELDS[key].wording}")
        elif key in _MAX_LENGTH and len(value.strip()) > _MAX_LENGTH[key]:
            yield _finding(
                f"{key} length",
                f"`{key}` has {len(value.strip()):,} characters; the limit is {_MAX_LENGTH[key]:,}",
            )
    name = fields.get("name")
    if isinstance(name, str) and name.strip():
        if name != name.lower() or not all(part.isalnum() for part in name.split("-")):
            yield _finding(
                "name form", f"`name` ({clip(name)}) must be lower-case words joined by hyphens"
            )
        if name != folder:
            yield _finding("name folder", f"`name` ({clip(name)}) is not the folder's ({folder})")


def _parts(text: str) -> tuple[list[str], list[str]]:
    """The lines between the frontmatter's fences, and the lines after them."""
    lines = lines_of(text)
    end = frontmatter_end(lines)
    return lines[1 : max(1, end - 1)], lines[end:]


def _other_lines(block: list[str], fields: Collection[str]) -> list[str]:
    """The lines outside `fields`. A field includes the indented or blank lines after its own."""
    kept, is_open = [], False
    for line in block:
        if line[:1].strip():
            is_open = not field_names([line]).isdisjoint(fields)
        if not is_open:
            kept.append(line)
    return kept


def _other_values(block: list[str], fields: Collection[str]) -> dict[str, str]:
    values = yaml_in("\n".join([*block, ""]))
    values = values if isinstance(values, dict) else read_loosely(block)
    return {key: repr(value) for key, value in values.items() if key not in fields}
