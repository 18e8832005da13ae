"""Whether an edit to SKILL.md keeps to some fields of its frontmatter."""

from collections.abc import Collection
from typing import Any

from skillratchet.contracts.errors import Refusal
from skillratchet.formats.text import lines_of
from skillratchet.formats.yaml_text import parse_yaml
from skillratchet.skill.frontmatter import field_names, frontmatter_end, read_loosely


def changed_besides(fields: Collection[str], before: str, after: str) -> str | None:
    """The first other part that differs, as a phrase. Line endings make no difference."""
    (old, old_body), (new, new_body) = _parts(before), _parts(after)
    if old_body != new_body:
        return "the text below the frontmatter"
    # A quote that is left open, or a line break that only YAML knows, reaches beyond its own lines.
    for view in (_other_lines, _other_values):
        if view(old, fields) != view(new, fields):
            return "the rest of the frontmatter"
    return None


def _parts(text: str) -> tuple[list[str], list[str]]:
    lines = lines_of(text)
    end = frontmatter_end(lines)
    return lines[1 : max(1, end - 1)], lines[end:]


def _other_lines(block: list[str], fields: Collection[str]) -> list[str]:
    """A field's lines are its own, and the indented or blank ones after it."""
    kept, is_open = [], False
    for line in block:
        if line[:1].strip():
            is_open = not field_names([line]).isdisjoint(fields)
        if not is_open:
            kept.append(line)
    return kept


def _other_values(block: list[str], fields: Collection[str]) -> dict[str, str]:
    try:
        values: Any = parse_yaml("\n".join([*block, ""]), "", "invalid_skill_root")
    except Refusal:
        values = None
    values = values if isinstance(values, dict) else read_loosely(block)
    return {key: repr(value) for key, value in values.items() if key not in fields}
