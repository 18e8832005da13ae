"""Which skills a check runs, and what each is set against."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from skillratchet.checking.discovery import find_skills, is_skill
from skillratchet.checking.history import BaseCommit
from skillratchet.contracts.canonical import well_formed
from skillratchet.contracts.checks import SkipReason
from skillratchet.contracts.errors import Refusal, join_truncated
from skillratchet.contracts.model import Notice
from skillratchet.evaluation.attachments import installed_name
from skillratchet.evaluation.named_agents import NamedAgent
from skillratchet.skill.folder import read_credentials, read_installed
from skillratchet.skill.tree import ENTRY_POINT, File, Package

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
