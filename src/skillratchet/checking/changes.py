"""Which skills changed since a git ref, and what each was then."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from skillratchet.checking.comparisons import (
    NO_SKILL,
    Comparison,
    Found,
    Side,
    Unchecked,
    for_each,
    no_skills,
)
from skillratchet.checking.discovery import find_skills, is_skill, skill_around
from skillratchet.checking.history import BaseCommit
from skillratchet.contracts.errors import Refusal, join_truncated
from skillratchet.evaluation.attachments import installed_name
from skillratchet.importers.own_cases import own_case_files
from skillratchet.skill.tree import ENTRY_POINT, File


def changed_since(paths: Sequence[Path], ref: str) -> Iterator[Found]:
    """Each skill against what it was at a commit. A new one is set against no skill."""
    changes = _Changes(ref, named=[path.resolve() for path in paths])
    # A path that the change deleted stands for the skill that it was in, if that is still there.
    deleted = [path for path in paths if not path.exists() and changes.had(path)]
    present = [path for path in paths if path not in deleted]
    skills = find_skills([*present, *(skill for path in deleted for skill in skill_around(path))])
    for path in present:
        changes.base_of(path)
    found = list(for_each(skills, changes.compare))
    found += changes.removed()
    if skills and not found:
        raise Refusal(
            "usage_error",
            f"git ignores {join_truncated(skills)}, so --base has nothing to compare with. Use "
            "--against DIR or --against none.",
        )
    if not found and not deleted:
        raise no_skills(paths)
    return iter(found)


@dataclass
class _Changes:
    ref: str
    named: list[Path]
    bases: dict[Path, BaseCommit] = field(default_factory=dict)
    """By the top of each repository. One inside another has its own history."""
    moved: set[Path] = field(default_factory=set)

    def base_of(self, path: Path) -> BaseCommit:
        folder = next(place for place in (path, *path.parents) if place.is_dir())
        above = (folder.resolve(), *folder.resolve().parents)
        top = next((place for place in above if (place / ".git").exists()), above[0])
        if top not in self.bases:
            self.bases[top] = BaseCommit.of(folder, self.ref)
        return self.bases[top]

    def had(self, path: Path) -> bool:
        return self.base_of(path).had(path.resolve())

    def compare(self, folder: Path) -> Found | None:
        place = folder.resolve()
        if place not in self.named and self._is_ignored(folder):
            return None
        base = self.base_of(folder)
        changed = base.changes_in(place) if place in base.skills else None
        if changed == set() and not base.lost_a_target(place):
            return Unchecked(folder, "unchanged")
        candidate = Side.of(folder)
        if (earlier := base.earlier_place(place)) is None:
            against = f"{NO_SKILL}, as it is new since {self.ref}"
            return Comparison(
                folder=folder,
                candidate=candidate,
                parent=Side(candidate.name),
                against=against,
                only_if_changed=True,
                base=base,
            )
        self.moved.add(earlier)
        package, now = base.read(earlier, folder), candidate.files
        # What git sees as no part of the change is on both sides as it is on the disk.
        files = {path: now[path] for path in base.ignored_in(folder) if path in now}
        for path, file in package.files().items():
            is_same = path in now and path not in (changed or ()) and _is_alike(file, now[path])
            files[path] = now[path] if is_same else file
        short = base.commit[:10]
        against = short if self.ref.startswith(short[:7]) else f"{self.ref} ({short})"
        return Comparison(
            folder=folder,
            candidate=candidate,
            parent=Side(installed_name(package, candidate.name), files),
            against=against + f", where it was {os.path.relpath(earlier)}" * (earlier != place),
            only_if_changed=True,
            base=base,
        )

    def removed(self) -> list[Unchecked]:
        return [
            _removed(old, base)
            for base in self.bases.values()
            for old in base.removed
            if old not in self.moved and not any(map(is_skill, old.parents))
            if any(old.is_relative_to(path) or path.is_relative_to(old) for path in self.named)
        ]

    def _is_ignored(self, folder: Path) -> bool:
        """By a repository that was named, though it may be another's clone or a link to one."""
        place = folder.parent.resolve() / folder.name if folder.is_symlink() else folder.resolve()
        return any(
            base.is_ignored(place if folder.is_symlink() else place / ENTRY_POINT)
            for base in self.bases.values()
            if place.is_relative_to(base.top) and place not in base.skills
        )


def _removed(place: Path, base: BaseCommit) -> Unchecked:
    """A skill that leaves its cases or a misnamed SKILL.md behind was not removed on purpose."""
    folder = Path(os.path.relpath(place))
    misnamed = [path for path in place.glob("*") if path.stem.casefold() in ("skill", "skills")]
    left = (path for path in (*misnamed, *own_case_files(place)) if path.is_file())
    if (kept := next((path for path in left if not base.is_ignored(path)), None)) is None:
        return Unchecked(folder, "removed")
    message = (
        f"{folder} has lost its {ENTRY_POINT}, so no client will load it, but still holds "
        f"{kept.relative_to(place)}. Put {ENTRY_POINT} back, or remove the rest."
    )
    return Unchecked(folder, "faulty", Refusal("invalid_skill_root", message))


def _is_alike(one: File, other: File) -> bool:
    return one.content.replace(b"\r\n", b"\n") == other.content.replace(b"\r\n", b"\n")
