"""Finding the skills under a path, and the skill or plug-in around one."""

import glob
import os
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from skillratchet.base.canonical import well_formed
from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import join_truncated
from skillratchet.skill.project import top_of
from skillratchet.skill.target import PLUGIN_MANIFEST, name_in
from skillratchet.skill.tree import ENTRY_POINT
from skillratchet.workspace import ledger

_NOT_SEARCHED = frozenset({".git", ".venv", "venv", "node_modules", "__pycache__"})
_DEPTHS = ("skills/", "*/skills/", "*/*/skills/")


def find_skills(paths: Iterable[Path]) -> list[Path]:
    """Each skill once, however many links lead to it. A path inside a skill means that skill."""
    found: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise Refusal("file_not_found", f"{path} does not exist. Give a skill's folder.")
        is_data = "evals" in path.resolve().parts and not is_skill(path)
        for skill in (
            (is_data and skill_around(path)) or list(skills_under(path)) or skill_around(path)
        ):
            if skill.resolve() not in found or skill.resolve() == skill.absolute():
                found[skill.resolve()] = skill
    return sorted(found.values())


def is_skill(folder: Path) -> bool:
    return os.path.isfile(folder / ENTRY_POINT)


def name_of(folder: Path) -> str:
    """From its SKILL.md alone, so that a fault in another file does not matter."""
    return name_in((folder / ENTRY_POINT).read_bytes()) or well_formed(folder.resolve().name)


def plugin_around(path: Path) -> Path | None:
    above = path.resolve().parents
    return next((folder for folder in above if (folder / PLUGIN_MANIFEST).is_file()), None)


def skill_for_suite(suite: Path) -> Path | None:
    """The skill that a suite lies in, or else the one that its folder is named after."""
    folder = suite.resolve().parent
    named = (top_of(folder).glob(f"{depth}{glob.escape(folder.name)}") for depth in _DEPTHS)
    return next(filter(is_skill, chain(skill_around(suite.resolve()), *named)), None)


def skills_under(path: Path) -> Iterator[Path]:
    """A skill inside a skill is one of its files. Workspaces hold only copies."""
    for name, folders, files in os.walk(path):
        folder = Path(name)
        if is_skill(folder):
            yield folder
        if is_skill(folder) or ledger.FILE in files or _is_skill_creators(folder):
            folders.clear()
        folders[:] = [n for n in folders if n not in _NOT_SEARCHED and not _is_worktree(folder / n)]
        for link in filter(Path.is_symlink, (folder / each for each in folders)):
            inside = link.glob("*") if link.name == "skills" else ()
            yield from filter(is_skill, (link, *inside))


def _is_worktree(folder: Path) -> bool:
    """Another checkout that lies inside a repository, as those in `.claude/worktrees` do."""
    if not os.path.isfile(mark := folder / ".git") or b"/worktrees/" not in mark.read_bytes():
        return False
    is_submodule = b"/modules/" in mark.read_bytes().rpartition(b"/worktrees/")[2]
    return not is_submodule and any((up / ".git").exists() for up in folder.absolute().parents)


def _is_skill_creators(folder: Path) -> bool:
    """skill-creator keeps snapshots of the skill `x` in `x-workspace`, beside it."""
    skill = folder.name.removesuffix("-workspace")
    return skill != folder.name and is_skill(folder.parent / skill)


def skill_around(path: Path) -> list[Path]:
    above = [folder for folder in Path(os.path.abspath(path)).parents if is_skill(folder)][:1]
    return above if path.is_absolute() else [Path(os.path.relpath(folder)) for folder in above]


def no_skills(paths: Sequence[Path]) -> Refusal:
    return Refusal(
        "invalid_skill_root",
        f"There is no SKILL.md in or under {join_truncated(paths)}. Give a skill's folder, one "
        "that holds skills, a plug-in, or a file such as AGENTS.md.",
    )
