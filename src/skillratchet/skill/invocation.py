"""What keeps a client from offering a skill to its model, so that no edit to it could count."""

from collections.abc import Iterable, Mapping

from skillratchet.base.json_text import dig
from skillratchet.skill.frontmatter import fields_in, without_field, yaml_in
from skillratchet.skill.legacy_text import as_text
from skillratchet.skill.target import Target, joined
from skillratchet.skill.tree import ENTRY_POINT, File, is_allowed

CODEX_SETTINGS = "agents/openai.yaml"
_YES = ("true", "yes", "on", "1")


def is_for_users_only(page: str) -> bool:
    """`page` is the text of a SKILL.md."""
    fields = fields_in(page)
    is_hidden = str(fields.get("disable-model-invocation")).lower() in _YES
    return is_hidden and str(fields.get("user-invocable", True)).lower() in _YES


def forbids_implicit_use(codex_settings: bytes) -> bool:
    settings = yaml_in(as_text(codex_settings) or "")
    return dig(settings, "policy", "allow_implicit_invocation") is False


def restrictions_of(target: Target) -> dict[str, frozenset[str]]:
    """Those of each of its skills that has any, in words that differ if the restrictions do."""
    found = {}
    for name, folder in target.skills.items():
        page, settings = (
            target.files.get(joined(folder, path), File(b"")).content
            for path in (ENTRY_POINT, CODEX_SETTINGS)
        )
        text = as_text(page) or ""
        own = {
            "users only": is_for_users_only(text),
            "no implicit use": bool(settings) and forbids_implicit_use(settings),
            f"paths {_paths_in(text)}": bool(_paths_in(text)),
        }
        if any(own.values()):
            found[name] = frozenset(filter(own.get, own))
    return found


def as_after_a_matching_file(
    files: Mapping[str, File], skill: str, present: Iterable[str]
) -> Mapping[str, File]:
    """`files`, with the skill's `paths` taken out if none of the `present` files has such a path.

    Claude Code offers such a skill only once it has touched a matching file.
    """
    place = f"{skill}/{ENTRY_POINT}"
    text = as_text(files[place].content) if place in files else None
    patterns = [form for path in _paths_in(text or "") for form in (path, f"**/{path}")]
    if not text or not patterns or any(is_allowed(path, patterns) for path in present):
        return files
    return {**files, place: File(without_field(text, "paths").encode())}


def _paths_in(page: str) -> list[str]:
    written = fields_in(page).get("paths") or []
    listed = written if isinstance(written, list) else str(written).split(",")
    return [str(pattern).strip() for pattern in listed]
