"""`Target`: what is under test, and what lies around it when it runs.

It is a skill, a folder of skills, a plug-in, or a file of instructions such as `AGENTS.md`. Its
files tell which. Its version is that of those files, whatever lies around them.
"""

import posixpath
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property, lru_cache
from typing import Literal

from skillratchet.base.json_text import dig
from skillratchet.contracts.clients import instruction_files
from skillratchet.contracts.events import Version
from skillratchet.skill.tree import (
    ENTRY_POINT,
    File,
    Package,
    forbidden_by,
    is_evaluation_data,
    places_down_to,
)

TargetKind = Literal["skill", "skills", "plugin", "instructions"]
PLUGIN_MANIFEST = ".claude-plugin/plugin.json"
HERE = "."


@dataclass(frozen=True)
class Setting:
    """What is installed with a target and is not under test: its plug-in, neighbours and links.

    Paths start at the top of the project that holds them all.
    """

    files: Mapping[str, File] = field(default_factory=dict)
    place: str = HERE
    """The target's folder."""
    plugin: str | None = None
    """The folder of the plug-in that the target is a part of."""


@dataclass(frozen=True)
class Target:
    name: str
    files: Mapping[str, File]
    """What the agent gets of it. The side that runs with no skill has none."""
    version: Version
    """It may cover more than `files`, such as cases that the agent is not given."""
    setting: Setting = field(default_factory=Setting)

    @staticmethod
    def of(name: str, files: Mapping[str, File]) -> "Target":
        return Target(name, files, Package.of(files).version())

    @cached_property
    def kind(self) -> TargetKind:
        return kind_of(self.files)

    @cached_property
    def skills(self) -> dict[str, str]:
        """The folder of each of its own skills, by the skill's name."""
        return {self.name: HERE} if self.kind == "skill" else named_skills(self.files)

    @property
    def is_empty(self) -> bool:
        return not self.files

    def with_credentials(self, credentials: Mapping[str, File]) -> "Target":
        if self.is_empty or not credentials:
            return self
        return replace(self, files={**self.files, **credentials})


def kind_of(paths: Collection[str]) -> TargetKind:
    if ENTRY_POINT in paths:
        return "skill"
    if PLUGIN_MANIFEST in paths:
        return "plugin"
    if skill_folders(paths):
        return "skills"
    return "instructions" if any(map(is_instructions, paths)) else "skill"


def is_instructions(path: str) -> bool:
    """Whether a client obeys a file of this name at the top of a project."""
    return path.lower() in instruction_files() - {ENTRY_POINT.lower()}


def skill_folders(paths: Iterable[str]) -> list[str]:
    """The folders that hold a skill. A skill inside another, or among cases, is only a file."""
    entries = [path for path in paths if posixpath.basename(path) == ENTRY_POINT]
    if ENTRY_POINT in entries:
        return [HERE]
    folders = {posixpath.dirname(path) for path in entries if not is_evaluation_data(path)}
    return sorted(each for each in folders if folders.isdisjoint(places_down_to(each)[:-1]))


def entry_points(paths: Collection[str]) -> list[str]:
    """The files that an agent reads first: each skill's SKILL.md, or else the instructions."""
    if folders := skill_folders(paths):
        return [joined(folder, ENTRY_POINT) for folder in folders]
    return sorted(filter(is_instructions, paths))


def is_entry_point(path: str) -> bool:
    """As `entry_points`, going by one path alone."""
    return posixpath.basename(path) == ENTRY_POINT or is_instructions(path)


def heirs_in(target: Target) -> dict[str, set[str]]:
    """For a merged or split skill's name: the skills whose `metadata.continues` names it."""
    from skillratchet.skill.frontmatter import fields_in  # it loads YAML

    heirs = defaultdict(set)
    for name, folder in target.skills.items() if target.kind != "skill" else ():
        page = target.files[joined(folder, ENTRY_POINT)].content
        if b"continues" in page:
            named = dig(fields_in(page.decode(errors="replace")), "metadata", "continues")
            for old in re.findall(r"\w[\w-]*", str(named or "")):
                heirs[old].add(name)
    return dict(heirs)


def named_skills(files: Mapping[str, File]) -> dict[str, str]:
    """Each skill's folder, by the skill's name. Of two with one name, the first is given."""
    found: dict[str, str] = {}
    for folder in skill_folders(files):
        name = name_in(files[joined(folder, ENTRY_POINT)].content)
        found.setdefault(name or posixpath.basename(folder), folder)
    return found


def skills_of(package: Package) -> dict[str, str]:
    """Each skill's folder by its name, for a folder of skills or a plug-in. Else there are none."""
    if ENTRY_POINT in package.entries:
        return {}
    entries = (path for path in package.entries if path.endswith(f"/{ENTRY_POINT}"))
    return named_skills({path: File(package.content(path)) for path in entries})


@lru_cache(maxsize=4096)
def name_in(entry_point: bytes) -> str | None:
    from skillratchet.skill.frontmatter import declared_name  # it loads YAML

    return declared_name(Package.of({ENTRY_POINT: File(entry_point)}))


@lru_cache(maxsize=4096)
def description_in(entry_point: bytes) -> str:
    """All that a model is told of a skill before it loads it."""
    from skillratchet.skill.frontmatter import fields_in  # it loads YAML

    fields = fields_in(entry_point.decode(errors="replace"))
    return " ".join(str(fields[k]) for k in ("name", "description", "when_to_use") if k in fields)


def joined(*parts: str) -> str:
    return posixpath.normpath(posixpath.join(*parts))


def path_from(folder: str, path: str) -> str:
    """A relative path that does not depend on the current folder."""
    return posixpath.relpath(joined("/top", path), joined("/top", folder))


def is_within(path: str, folder: str) -> bool:
    if folder == HERE:
        return path.partition("/")[0] != ".."
    return path == folder or path.startswith(f"{folder}/")


def inside(files: Mapping[str, File], folder: str) -> dict[str, File]:
    """The files under a folder, by their paths from it."""
    start = 0 if folder == HERE else len(folder) + 1
    return {path[start:]: file for path, file in files.items() if is_within(path, folder)}


def split_withheld(
    files: Mapping[str, File], patterns: Sequence[str]
) -> tuple[dict[str, File], dict[str, File]]:
    """The files that an agent gets, and those that an `evals/` or a pattern withholds."""
    entries, folders = entry_points(files), skill_folders(files)
    own_cases = tuple(f"{folder}/evals/".lower() for folder in folders)
    given = {
        path: file
        for path, file in files.items()
        if path in entries
        or not (forbidden_by(path, patterns) or path.lower().startswith(own_cases))
    }
    return given, {path: file for path, file in files.items() if path not in given}
