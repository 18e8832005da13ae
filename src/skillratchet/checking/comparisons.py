"""Which targets a check runs, and what each is set against."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from skillratchet.agents.named import NamedAgent
from skillratchet.base.canonical import well_formed
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import join_truncated
from skillratchet.cases.finding import is_shared_out, own_case_files
from skillratchet.cases.skill_search import find_skills, is_skill, name_of, no_skills, skill_around
from skillratchet.checking.base_commit import BaseCommit
from skillratchet.contracts.checks import SkipReason
from skillratchet.skill.folder import is_target, read_credentials, read_installed
from skillratchet.skill.habitat import Habitat
from skillratchet.skill.project import Project, Projects
from skillratchet.skill.target import PLUGIN_MANIFEST
from skillratchet.skill.tree import File
from skillratchet.trials.attachments import installed_name

NO_SKILL = "no skill"


@dataclass(frozen=True)
class Side:
    name: str
    files: dict[str, File] = field(default_factory=dict)
    """All of them, its cases too. None for no skill."""
    folder: Path | None = None
    habitat: Habitat | None = None

    @staticmethod
    def of(folder: Path, project: Project) -> "Side":
        package = read_installed(folder, project.follower(project.path_of(folder)))
        name, files = installed_name(package, well_formed(folder.resolve().name)), package.files()
        return Side(name, files, folder, Habitat.of(project, folder, files))

    @property
    def used(self) -> Mapping[str, File]:
        """The files outside it that it depends on."""
        return self.habitat.used if self.habitat else {}


@dataclass(frozen=True, kw_only=True)
class Comparison:
    folder: Path
    """Or a file of instructions."""
    candidate: Side
    parent: Side
    against: str
    """The parent, in words."""
    parent_agent: NamedAgent | None = None
    only_if_changed: bool = False
    base: BaseCommit | None = None
    touches_its_suite: bool = False
    """Whether the change may have altered cases of its own that lie outside it."""
    rivals: Collection[str] = ()
    """The neighbours with a new description, by their folders in its project."""
    only_triggers: bool = False
    """Whether it is run only to see if those take its prompts."""
    notices: Sequence[Notice] = ()


@dataclass(frozen=True)
class Unchecked:
    """A skill that is not run. `refusal` says why, if it should have been."""

    folder: Path
    reason: SkipReason
    refusal: Refusal | None = None
    breakage: Sequence[Notice] = ()
    """What the change broke, and what it may have."""
    lacks_cases: bool = False
    """Whether it has none at all, so that some could be drafted."""
    change: str = ""
    """Then, the patch that they should be aimed at."""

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


def targets_in(paths: Sequence[Path], *, as_wholes: bool) -> list[Path]:
    """The skills under the paths, and each path that is to be checked as a whole.

    That is a file of instructions, or a plug-in or a folder of skills that has cases of its own.
    Its skills are then checked alone only if they have cases too. With `as_wholes`, the cases are
    named elsewhere, and a plug-in or a folder of skills is only checked as a whole.
    """
    found = []
    for path in paths:
        is_whole = is_target(path) and not is_skill(path) and not skill_around(path)
        if is_whole and (as_wholes or path.is_file()):
            found.append(path)
        elif is_whole and own_case_files(path) and not is_shared_out(path):
            found += [path, *filter(own_case_files, find_skills([path]))]
        elif is_whole and not find_skills([path]):  # a plug-in of hooks, agents or commands
            found.append(path)
        else:
            found += find_skills([path])
    wholes = dict.fromkeys(path for path in found if not is_skill(path))
    return [*wholes, *find_skills(path for path in found if path not in wholes)]


def is_plugin(path: Path) -> bool:
    return os.path.isfile(path / PLUGIN_MANIFEST)


def against_folder(paths: Sequence[Path], other: Path, *, as_wholes: bool) -> Iterator[Found]:
    """`other` is one target, or holds several skills, which are matched by name."""
    if not other.exists():
        raise Refusal(
            "file_not_found",
            f"--against {other} does not exist. Give a skill's folder or `none`; a git ref goes in "
            "--base.",
        )
    projects, skills = Projects(), _some_in(paths, as_wholes=as_wholes)
    wholes = [path for path in skills if not is_skill(path)]
    others = [] if wholes == skills else find_skills([other])
    if not others and wholes != skills:
        raise no_skills([other])
    copies = {folder.resolve() for folder in others}.difference(path.resolve() for path in paths)
    skills = [folder for folder in skills if folder.resolve() not in copies] or skills
    names = {folder: name_of(folder) for folder in others}

    def partner(folder: Path) -> Path | None:
        if folder in wholes:
            return other
        name = name_of(folder)
        found = [place for place in others if names[place] == name or len(skills + others) == 2]
        if len(found) > 1 or (not found and is_skill(other)):
            listed = join_truncated(found or skills)
            raise Refusal(
                "usage_error", f"It is not clear which skills to pair ({listed}). Give one of each."
            )
        return next(iter(found), None)

    def compare(folder: Path) -> Comparison:
        project, found = projects.around(folder), partners[folder]
        candidate = Side.of(folder, project)
        parent = Side(candidate.name)
        if found:  # a copy often lacks the skill's `.env`, and would fail for that alone
            copy = Side.of(found, projects.around(found))
            _require_one_kind(candidate, copy)
            files = read_credentials(folder, project.follower(project.path_of(folder))) | copy.files
            name = candidate.name if folder in wholes else copy.name
            parent = Side(name, files, habitat=copy.habitat)
        return Comparison(
            folder=folder,
            candidate=candidate,
            parent=parent,
            against=str(found) if found else f"{NO_SKILL}, as {other} has none of that name",
            only_if_changed=len(skills) > 1,
        )

    partners = {folder: partner(folder) for folder in skills}
    return for_each(skills, compare)


def _require_one_kind(new: Side, old: Side) -> None:
    if new.habitat and old.habitat and new.habitat.kind != old.habitat.kind:
        raise Refusal(
            "usage_error",
            f"{new.folder} is checked as a whole, and {old.folder} is not a copy of such a whole. "
            "Give --against another version of it.",
        )


def against_nothing(paths: Sequence[Path], *, as_wholes: bool) -> Iterator[Found]:
    def compare(folder: Path) -> Comparison:
        side = Side.of(folder, projects.around(folder))
        return Comparison(folder=folder, candidate=side, parent=Side(side.name), against=NO_SKILL)

    projects = Projects()
    return for_each(_some_in(paths, as_wholes=as_wholes), compare)


def against_agent(
    paths: Sequence[Path], agent: NamedAgent | None, *, as_wholes: bool
) -> Iterator[Found]:
    """With no agent, each stands against itself, which is all that a dry run needs."""

    def compare(folder: Path) -> Comparison:
        side = Side.of(folder, projects.around(folder))
        against = f"the same skill under {agent.name}" if agent else "itself"
        return Comparison(
            folder=folder, candidate=side, parent=side, against=against, parent_agent=agent
        )

    projects = Projects()
    return for_each(_some_in(paths, as_wholes=as_wholes), compare)


def _some_in(paths: Sequence[Path], *, as_wholes: bool) -> list[Path]:
    if found := targets_in(paths, as_wholes=as_wholes):
        return found
    raise no_skills(paths)
