"""`check --base`: the skills that a change can affect, each set against what it was.

Those are the skills that changed, those that use a changed file, and those whose prompts a new
description could take. Of any other skill, little more than its name is read.
"""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import count, join_truncated
from skillratchet.cases.answer_files import paths_in
from skillratchet.cases.finding import find_own_cases, is_a_suite_of, is_for_tests, own_case_files
from skillratchet.cases.skill_search import is_skill, no_skills, skill_around
from skillratchet.checking.base_commit import BaseCommit
from skillratchet.checking.comparisons import (
    NO_SKILL,
    Comparison,
    Found,
    Side,
    Unchecked,
    for_each,
    targets_in,
)
from skillratchet.skill.habitat import Habitat, most_alike
from skillratchet.skill.tree import ENTRY_POINT, File
from skillratchet.trials.attachments import installed_name

MOST_RIVALS = 8
"""How many neighbours have their trigger cases run for one new description."""


def changed_since(
    paths: Sequence[Path], ref: str, *, as_wholes: bool, with_rivals: bool
) -> list[Found]:
    """Each target against what it was at a commit. A new one is set against no skill."""
    changes = _Changes(ref, named=[path.resolve() for path in paths])
    # A path that the change deleted stands for the skill that it was in, if that is still there.
    deleted = [path for path in paths if not path.exists() and changes.had(path)]
    present = [path for path in paths if path not in deleted]
    around = [skill for path in deleted for skill in skill_around(path)]
    skills = targets_in([*present, *around], as_wholes=as_wholes)
    for path in present:
        changes.base_of(path)
    found = [*for_each(skills, changes.compare), *changes.removed()]
    if skills and not found:
        raise Refusal(
            "usage_error",
            f"git ignores {join_truncated(skills)}, so --base has nothing to compare with. Use "
            "--against DIR or --against none.",
        )
    if not found and not deleted:
        raise no_skills(paths)
    return _with_rivals(found, changes) if with_rivals else found


def _with_rivals(found: Sequence[Found], changes: "_Changes") -> list[Found]:
    """With the skills whose prompts a new description could take, if either of the two is named."""
    results = {each.folder.resolve(): each for each in found}
    named = set(results)
    pages = (base.top / path for base in changes.bases.values() for path in sorted(base.changed))
    others = [page.parent for page in pages if page.name == ENTRY_POINT and page.is_file()]
    beside = for_each([skill for skill in others if skill not in named], changes.compare)
    for new in [*found, *beside]:
        if not (isinstance(new, Comparison) and _is_redescribed(new)):
            continue
        base, habitat, is_named = new.base, new.candidate.habitat, new.folder.resolve() in named
        assert base and habitat
        tested = (n for n in habitat.all_neighbours if own_case_files(base.top / n))
        ranked = most_alike(habitat.description_of(habitat.place), habitat.descriptions_of(tested))
        for neighbour in ranked[:MOST_RIVALS]:
            place = (base.top / neighbour).resolve()
            if not (is_named or place in named):
                continue
            known = results.get(place, Unchecked(Path(os.path.relpath(place)), "unchanged"))
            if isinstance(known, Unchecked) and known.reason == "unchanged":
                [known] = for_each([known.folder], changes.for_triggers)
            if isinstance(known, Comparison):
                results[place] = replace(known, rivals=(*known.rivals, habitat.place))
        if is_named and len(ranked) > MOST_RIVALS:
            own = results[new.folder.resolve()]
            assert isinstance(own, Comparison)
            notices = (*own.notices, _too_many_rivals(new.folder, len(ranked)))
            results[new.folder.resolve()] = replace(own, notices=notices)
    return list(results.values())


def _touches_its_suite(skill: Path, base: BaseCommit) -> bool:
    """For one that lies outside it. No suite is looked for unless some tests have changed."""
    if not any(map(is_for_tests, base.changed_outside_skills)):
        return False
    if not (source := find_own_cases(skill)):
        named = (path for path in base.changed_outside_skills if is_a_suite_of(skill, path))
        return not all((base.top / path).exists() for path in named)
    return not any(paths_in(skill, [source])) and base.touches_suite(source)


def _is_redescribed(comparison: Comparison) -> bool:
    old, new = comparison.parent.habitat, comparison.candidate.habitat
    if new is None or new.kind != "skill":
        return False
    return old is None or old.description_of(old.place) != new.description_of(new.place)


def _too_many_rivals(skill: Path, neighbours: int) -> Notice:
    message = (
        f"{skill} has a new description. Of {count(neighbours, 'neighbour')} with cases, only the "
        f"{MOST_RIVALS} most like it are checked for lost prompts. `portfolio` checks them all."
    )
    return Notice(code="rivals_left_out", message=message)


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
        is_known = place in base.skills or (not is_skill(place) and base.had(place))
        if is_known and _touches_its_suite(folder, base):
            return replace(self._comparison(folder, base, is_known=True), touches_its_suite=True)
        if is_known and not base.changes_in(place) and not base.may_be_affected(place):
            return Unchecked(folder, "unchanged")
        comparison = self._comparison(folder, base, is_known=is_known)
        old, new = comparison.parent, comparison.candidate
        if old.files == new.files and old.used == new.used:  # so that its files are not held
            return Unchecked(folder, "unchanged")
        return comparison

    def for_triggers(self, folder: Path) -> Comparison:
        base = self.base_of(folder)
        comparison = self._comparison(folder, base, is_known=folder.resolve() in base.skills)
        return replace(comparison, only_triggers=True)

    def _comparison(self, folder: Path, base: BaseCommit, *, is_known: bool) -> Comparison:
        place, candidate = folder.resolve(), Side.of(folder, base.now)
        new_skill = Comparison(
            folder=folder,
            candidate=candidate,
            parent=Side(candidate.name),
            against=f"{NO_SKILL}, as it is new since {self.ref}",
            only_if_changed=True,
            base=base,
        )
        earlier = place if is_known else base.earlier_place(place) if is_skill(place) else None
        if earlier is None:
            return new_skill
        self.moved.add(earlier)
        package, now = base.read(earlier, folder), candidate.files
        changed = base.changes_in(place) if is_known else set()
        # What git sees as no part of the change is on both sides as it is on the disk.
        files = {path: now[path] for path in base.ignored_in(folder) if path in now}
        for path, file in package.files().items():
            is_same = path in now and path not in changed and _is_alike(file, now[path])
            files[path] = now[path] if is_same else file
        if folder.is_file():  # a link to the instructions has a name of its own
            files = dict(zip(now, files.values(), strict=True))
        short = base.commit[:10]
        against = short if self.ref.startswith(short[:7]) else f"{self.ref} ({short})"
        if earlier != place:
            against += f", where it was {os.path.relpath(earlier)}"
        habitat = Habitat.of(base.then, folder if folder.is_file() else earlier, files)
        parent = Side(installed_name(package, candidate.name), files, habitat=habitat)
        return replace(new_skill, parent=parent, against=against)

    def removed(self) -> Iterator[Unchecked]:
        return (
            _removed(old, base)
            for base in self.bases.values()
            for old in base.removed
            if old not in self.moved and not any(map(is_skill, old.parents))
            if any(old.is_relative_to(path) or path.is_relative_to(old) for path in self.named)
        )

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
    left = (path for path in (*misnamed, *own_case_files(place)) if path.exists())
    if (kept := next((path for path in left if not base.is_ignored(path)), None)) is None:
        return Unchecked(folder, "removed")
    message = (
        f"{folder} has lost its {ENTRY_POINT}, so no client will load it, but still holds "
        f"{kept.relative_to(place)}. Put {ENTRY_POINT} back, or remove the rest."
    )
    return Unchecked(folder, "faulty", Refusal("invalid_skill_root", message))


def _is_alike(one: File, other: File) -> bool:
    return one.content.replace(b"\r\n", b"\n") == other.content.replace(b"\r\n", b"\n")
