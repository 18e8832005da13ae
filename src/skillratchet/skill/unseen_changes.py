"""Changes to a skill that steer no agent, such as a new version number."""

import re
from collections.abc import Mapping

from skillratchet.base.text import lines_with_endings
from skillratchet.skill.frontmatter import NOT_YAML, frontmatter_end, yaml_in
from skillratchet.skill.legacy_text import as_text
from skillratchet.skill.target import entry_points
from skillratchet.skill.tree import File

_CREDITS = {
    *("version", "license", "author", "authors", "maintainer", "homepage", "repository"),
    *("created", "updated", "last_updated", "last-updated", "date"),
}
"""Fields of the front matter, or of its `metadata`."""
_NOTES = re.compile(r"(?i)(?:.*/)?((?:licen[cs]e|notice|changelog)(?:\.md|\.txt)?)")


def differ_only_unseen(old: Mapping[str, File], new: Mapping[str, File]) -> bool:
    """Whether they differ, and only in credits, a licence or a changelog that no file names."""
    changed = {path for path in {*old, *new} if old.get(path) != new.get(path)}
    pages = set(entry_points(old)) & set(entry_points(new))

    def is_unseen(path: str) -> bool:
        if path in pages:
            return _seen_of(old[path]) == _seen_of(new[path])
        note = _NOTES.fullmatch(path)
        others = (str(_seen_of(f)) for p, f in new.items() if not _NOTES.fullmatch(p))
        return note is not None and not any(note[1] in text for text in others)

    return bool(changed) and all(
        map(is_unseen, sorted(changed, key=pages.__contains__, reverse=True))
    )


def _seen_of(file: File) -> object:
    lines = lines_with_endings(as_text(file.content) or "")
    end = frontmatter_end(lines)
    fields = yaml_in("".join(lines[1 : end - 1])) if end else NOT_YAML
    if not isinstance(fields, dict):
        return file.content
    if isinstance(metadata := fields.get("metadata"), dict):
        fields["metadata"] = {key: value for key, value in metadata.items() if key not in _CREDITS}
    kept = {key: value for key, value in fields.items() if key not in _CREDITS and value != {}}
    return kept, lines[end:]
