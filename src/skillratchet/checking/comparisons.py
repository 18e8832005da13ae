"""Which skills a check runs, and what each is set against."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from skillratchet.checking.discovery import find_skills, is_skill
from skillratchet.checking.history import BaseCommit
from skillratchet.contracts.canonical import well_formed
from skillratchet.contracts.checks import SkippedSkill, SkipReason
from skillratchet.contracts.errors import Refusal, join_truncated
from skillratchet.evaluation.attachments import installed_name
from skillratchet.evaluation.named_agents import NamedAgent
from skillratchet.skill.folder import read_skill
from skillratchet.skill.frontmatter import declared_name
from skillratchet.skill.tree import File

NO_SKILL = "no skill"


@dataclass(frozen=True)
class Side:
    name: str
    files: dict[str, File] = field(default_factory=dict)
    """All of them, its cases too. None for no skill."""

    @staticmethod
    def of(folder: Path) -> "Side":
        package = read_skill(folder)
        return Side(installed_name(package, well_formed(folder.resolve().name)), package.files())


@dataclass(frozen=True, kw_only=True)
class Comparison:
    folder: Path
    candidate: Side
    parent: Side
    against: str
    """The parent, in words."""
    parent_agent: NamedAgent | None = None
    only_if_changed: bool = False


Found = Comparison | SkippedSkill


def skipped(folder: Path, reason: SkipReason) -> SkippedSkill:
    return SkippedSkill(path=well_formed(str(folder)), reason=reason)


def since(paths: Sequence[Path], ref: str) -> Iterator[Found]:
    """Each skill against what it was at a commit. A new one is set against no skill."""
    skills, named = find_skills(paths), [path.resolve() for path in paths]
    bases: list[BaseCommit] = []
    for folder in (*(path if path.is_dir() else path.parent for path in paths), *skills):
        if not any(_is_in(base, folder.resolve()) for base in bases):
            bases.append(BaseCommit.of(folder, ref))
    moved = set()
    for folder in skills:
        place = folder.resolve()
        base = next(base for base in bases if _is_in(base, place))
        if place not in base.skills and place not in named and base.is_ignored(place):
            continue
        if place in base.skills and not base.has_changed(place):
            yield skipped(folder, "unchanged")
            continue
        earlier = base.earlier_place(place, declared_name(read_skill(folder)))
        moved.add(earlier)
        yield _since(base, ref, folder, earlier)
    removed = [
        old
        for base in bases
        for old in base.removed
        if old not in moved and any(map(old.is_relative_to, named))
        if not any(map(is_skill, old.parents))
    ]
    if not skills and not removed:
        raise _no_skills(paths)
    yield from (skipped(Path(os.path.relpath(old)), "removed") for old in removed)


def _is_in(base: BaseCommit, place: Path) -> bool:
    """A repository inside another has its own history."""
    tops = (folder for folder in (place, *place.parents) if (folder / ".git").exists())
    return next(tops, base.top) == base.top and place.is_relative_to(base.top)


def _since(base: BaseCommit, ref: str, folder: Path, earlier: Path | None) -> Comparison:
    candidate = Side.of(folder)
    if earlier is None:
        against = f"{NO_SKILL}, as it is new since {ref}"
        return Comparison(
            folder=folder, candidate=candidate, parent=Side(candidate.name), against=against
        )
    package = base.read(earlier, folder)
    # Files that git ignores are no part of the change, so both sides get them.
    ignored = {n: candidate.files[n] for n in base.ignored_in(folder) if n in candidate.files}
    short = base.commit[:10]
    return Comparison(
        folder=folder,
        candidate=candidate,
        parent=Side(installed_name(package, candidate.name), ignored | package.files()),
        against=short if ref.startswith(short[:7]) else f"{ref} ({short})",
        only_if_changed=True,
    )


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
    parents = {folder: Side.of(folder) for folder in others}
    for folder in skills:
        candidate = Side.of(folder)
        found = [place for place, side in parents.items() if side.name == candidate.name]
        if len(skills) == len(others) == 1:
            found = others
        if len(found) > 1 or (not found and is_skill(other)):
            names = join_truncated(found or skills)
            raise Refusal(
                "usage_error", f"It is not clear which skills to pair ({names}). Give one of each."
            )
        yield Comparison(
            folder=folder,
            candidate=candidate,
            parent=parents[found[0]] if found else Side(candidate.name),
            against=str(found[0]) if found else f"{NO_SKILL}, as {other} has none of that name",
            only_if_changed=len(skills) > 1,
        )


def against_nothing(paths: Sequence[Path]) -> Iterator[Found]:
    for folder in _skills_in(paths):
        side = Side.of(folder)
        yield Comparison(folder=folder, candidate=side, parent=Side(side.name), against=NO_SKILL)


def against_agent(paths: Sequence[Path], agent: NamedAgent) -> Iterator[Found]:
    for folder in _skills_in(paths):
        side, against = Side.of(folder), f"the same skill under {agent.name}"
        yield Comparison(
            folder=folder, candidate=side, parent=side, against=against, parent_agent=agent
        )


def _skills_in(paths: Sequence[Path]) -> list[Path]:
    if skills := find_skills(paths):
        return skills
    raise _no_skills(paths)


def _no_skills(paths: Sequence[Path]) -> Refusal:
    return Refusal(
        "invalid_skill_root",
        f"There is no SKILL.md in or under {join_truncated(paths)}. Give a skill's folder, or one "
        "that holds skills.",
    )
