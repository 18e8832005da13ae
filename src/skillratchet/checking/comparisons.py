"""Which skills a check runs, and what each is set against."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from skillratchet.agents.named import NamedAgent
from skillratchet.base.canonical import well_formed
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import join_truncated
from skillratchet.cases.readers.case_files import own_case_files
from skillratchet.checking.discovery import find_skills, is_skill, skill_around
from skillratchet.checking.git_base import BaseCommit
from skillratchet.contracts.checks import SkipReason
from skillratchet.skill.folder import read_credentials, read_installed
from skillratchet.skill.tree import ENTRY_POINT, File, Package
from skillratchet.trials.attachments import installed_name

NO_SKILL = "no skill"


@dataclass(frozen=True)
class Side:
    name: str
    files: dict[str, File] = field(default_factory=dict)
    """All of them, its cases too. None for no skill."""
    folder: Path | None = None

    @staticmethod
    def of(folder: Path) -> "Side":
        package = read_installed(folder)
        name = installed_name(package, well_formed(folder.resolve().name))
        return Side(name, package.files(), folder)


@dataclass(frozen=True, kw_only=True)
class Comparison:
    folder: Path
    candidate: Side
    parent: Side
    against: str
    """The parent, in words."""
    parent_agent: NamedAgent | None = None
    only_if_changed: bool = False
    base: BaseCommit | None = None


@dataclass(frozen=True)
class Unchecked:
    """A skill that is not run. `refusal` says why, if it should have been."""

    folder: Path
    reason: SkipReason
    refusal: Refusal | None = None
    breakage: Sequence[Notice] = ()
    """What the change broke, and what it may have."""

    @property
    def path(self) -> str:
        return well_formed(str(self.folder))


Found = Comparison | Unchecked


def for_each(skills: Iterable[Path], compare: Callable[[Path], Found | None]) -> Iterator[Found]:
    """One skill's fault is kept to that skill."""
    for folder in skills:
        try:
            yield from filter(None, [compare(folder)])
        except Refusal as refusal:
            yield Unchecked(folder, "faulty", refusal)


def against_folder(paths: Sequence[Path], other: Path) -> Iterator[Found]:
    """`other` is one skill, or holds several, which are matched by name."""
    if not other.exists():
        raise Refusal(
            "file_not_found",
            f"--against {other} does not exist. Give a skill's folder or `none`; a git ref goes in "
            "--base.",
        )
    others, named = _skills_in([other]), [path.resolve() for path in paths]
    copies = {folder.resolve() for folder in others}.difference(named)
    skills = _skills_in(paths)
    skills = [folder for folder in skills if folder.resolve() not in copies] or skills
    names = {folder: name_of(folder) for folder in others}

    def partner(folder: Path) -> Path | None:
        name = name_of(folder)
        found = [place for place in others if names[place] == name or len(skills + others) == 2]
        if len(found) > 1 or (not found and is_skill(other)):
            listed = join_truncated(found or skills)
            raise Refusal(
                "usage_error", f"It is not clear which skills to pair ({listed}). Give one of each."
            )
        return next(iter(found), None)

    def compare(folder: Path) -> Comparison:
        candidate, found = Side.of(folder), partners[folder]
        parent = Side.of(found) if found else Side(candidate.name)
        if found:  # a copy often lacks the skill's `.env`, and would fail for that alone
            parent = Side(parent.name, read_credentials(folder) | parent.files)
        return Comparison(
            folder=folder,
            candidate=candidate,
            parent=parent,
            against=str(found) if found else f"{NO_SKILL}, as {other} has none of that name",
            only_if_changed=len(skills) > 1,
        )

    partners = {folder: partner(folder) for folder in skills}
    return for_each(skills, compare)


def against_nothing(paths: Sequence[Path]) -> Iterator[Found]:
    def compare(folder: Path) -> Comparison:
        side = Side.of(folder)
        return Comparison(folder=folder, candidate=side, parent=Side(side.name), against=NO_SKILL)

    return for_each(_skills_in(paths), compare)


def against_agent(paths: Sequence[Path], agent: NamedAgent) -> Iterator[Found]:
    def compare(folder: Path) -> Comparison:
        side, against = Side.of(folder), f"the same skill under {agent.name}"
        return Comparison(
            folder=folder, candidate=side, parent=side, against=against, parent_agent=agent
        )

    return for_each(_skills_in(paths), compare)


def name_of(folder: Path) -> str:
    """From its SKILL.md alone, so that a fault in another file does not matter."""
    package = Package.of({ENTRY_POINT: File((folder / ENTRY_POINT).read_bytes())})
    return installed_name(package, well_formed(folder.resolve().name))


def _skills_in(paths: Sequence[Path]) -> list[Path]:
    if skills := find_skills(paths):
        return skills
    raise no_skills(paths)


def no_skills(paths: Sequence[Path]) -> Refusal:
    return Refusal(
        "invalid_skill_root",
        f"There is no SKILL.md in or under {join_truncated(paths)}. Give a skill's folder, or one "
        "that holds skills.",
    )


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
        if earlier != place:
            against += f", where it was {os.path.relpath(earlier)}"
        return Comparison(
            folder=folder,
            candidate=candidate,
            parent=Side(installed_name(package, candidate.name), files),
            against=against,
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
