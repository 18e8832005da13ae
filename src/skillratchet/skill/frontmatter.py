"""The Agent Skills rules for SKILL.md's frontmatter (agentskills.io/specification)."""

import re
from collections.abc import Iterator
from typing import Any

from skillratchet.contracts.errors import Refusal, clip
from skillratchet.formats.text import encoding_of, lines_of
from skillratchet.formats.yaml_text import parse_yaml
from skillratchet.skill.findings import PackageFinding
from skillratchet.skill.tree import ENTRY_POINT, Package

_FIELDS = ("name", "description", "license", "compatibility", "metadata", "allowed-tools")
_MAX_LENGTH = {"name": 64, "description": 1024, "compatibility": 500}
_FIELD_LINE = re.compile(r"([^\s:#][^:]*):(?:\s+(.*))?$")


def frontmatter_end(lines: list[str]) -> int:
    """How many lines the frontmatter takes, fences included; 0 if there is none."""
    if not lines or lines[0].rstrip() != "---":
        return 0
    return next((n + 1 for n in range(1, len(lines)) if lines[n].rstrip() == "---"), 0)


def _finding(subject: str, message: str) -> PackageFinding:
    return PackageFinding("frontmatter", subject, f"SKILL.md: {message}")


def frontmatter_findings(content: bytes, folder: str) -> Iterator[PackageFinding]:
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
        yield _finding("yaml", f"{refusal.message} Quote any value that holds `: `")
        fields = _read_loosely(block)
    yield from _field_findings(fields if isinstance(fields, dict) else {}, folder)


def declared_name(package: Package) -> str | None:
    """The skill's `name`, if it can serve as a folder's."""
    lines = lines_of(package.text(ENTRY_POINT) or "")
    name = _read_loosely(lines[1 : max(1, frontmatter_end(lines) - 1)]).get("name")
    return name if isinstance(name, str) and re.fullmatch(r"\w[\w-]{0,63}", name) else None


def _read_loosely(block: list[str]) -> dict[str, Any]:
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


def _field_findings(fields: dict[str, Any], folder: str) -> Iterator[PackageFinding]:
    for key in ("name", "description"):
        if key not in fields:
            yield _finding(f"{key} value", f"the frontmatter has no `{key}`")
    for key, value in fields.items():
        if key not in _FIELDS:
            yield _finding(f"field {key}", f"`{key}` is not a field of the Agent Skills format")
        elif key == "metadata":
            if not isinstance(value, dict) or not all(isinstance(v, str) for v in value.values()):
                yield _finding("metadata", "`metadata` must map names to strings")
        elif not isinstance(value, str) or not value.strip():
            yield _finding(f"{key} value", f"`{key}` must be a string with something in it")
        elif len(value.strip()) > _MAX_LENGTH.get(key, len(value)):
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
