"""Where a target and its setting go in a trial's folder.

Files keep their places relative to the skills, so `../../shared/times.md` still leads to that file.
Where one has to move, the references to it are rewritten.
"""

import posixpath
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

from skillratchet.skill.plugin_manifest import plugin_name
from skillratchet.skill.references import PLUGIN_ROOT, Origin, may_refer, with_references
from skillratchet.skill.target import (
    HERE,
    Target,
    inside,
    is_instructions,
    is_within,
    joined,
    named_skills,
    path_from,
)
from skillratchet.skill.tree import File, places_down_to

_PLUGIN = ".plugin"
"""For an agent whose skills folder has no hidden folder above it."""
_TOO_FAR = ".linked"
"""For a file whose relative place would be above the trial's folder."""


class Conventions(NamedTuple):
    """Where one kind of agent looks."""

    skills_folder: str
    plugin_folder: str | None = None
    """Where to put a plug-in as it is, if the agent loads plug-ins by itself."""
    instruction_files: tuple[str, ...] = ()
    """The names that it obeys, in lower case, with its usual one first. With none, any will do."""


@dataclass(frozen=True)
class Installation:
    """All paths start at the trial's folder."""

    files: Mapping[str, File] = field(default_factory=dict)
    skills: Mapping[str, str] = field(default_factory=dict)
    """Each skill's folder, by its name."""
    skills_folder: str = HERE
    own: str = HERE
    """The folder of the skill under test, or else `skills_folder`."""
    plugin: str | None = None
    plugin_name: str = ""

    @property
    def beside_the_skills(self) -> list[str]:
        """The files that are in no skill."""
        folders = set(self.skills.values())
        return [path for path in self.files if folders.isdisjoint(places_down_to(path))]

    def with_plugin_root(self, root: str) -> dict[str, File]:
        """Its files, with `${CLAUDE_PLUGIN_ROOT}` filled in where only a model would read it."""
        files = dict(self.files)
        for path, file in self.files.items():
            if path.endswith(".md") and may_refer(file.content):
                text = PLUGIN_ROOT.sub(lambda _: root, _text_of(file))
                files[path] = _with_text(file, text)
        return files


def install(
    target: Target, siblings: Mapping[str, Mapping[str, File]], agent: Conventions
) -> Installation:
    """`siblings` are further skills, by name. One is left out if its name is taken."""
    setting = target.setting
    files = {**setting.files, **{joined(setting.place, p): f for p, f in target.files.items()}}
    skills = named_skills(setting.files)
    skills |= {name: joined(setting.place, folder) for name, folder in target.skills.items()}
    plugin = setting.place if target.kind == "plugin" else setting.plugin
    mover = _Mover.of(target, skills, plugin, agent)
    installed = {mover.place_of(path): file for path, file in files.items()}
    if setting.files or target.kind != "skill":
        installed |= mover.with_mended_references(files)
    folders = {name: mover.place_of(folder) for name, folder in skills.items()}
    for name in siblings.keys() - skills.keys():
        folders[name] = joined(mover.skills_folder, name)
        installed |= {joined(folders[name], path): file for path, file in siblings[name].items()}
    return Installation(
        files=installed,
        skills=dict(sorted(folders.items())),
        skills_folder=mover.skills_folder,
        own=folders[target.name] if target.kind == "skill" else mover.skills_folder,
        plugin=plugin and mover.place_of(plugin),
        plugin_name=plugin_name(inside(files, plugin)) if plugin else "",
    )


@dataclass(frozen=True)
class _Mover:
    """Maps the project's paths to the trial's."""

    moved: Mapping[str, str]
    """The files and folders that have a place of their own."""
    anchor: str
    home: str
    """Any other path keeps its place relative to `anchor`, which goes here."""
    skills_folder: str
    skills: frozenset[str]
    plugin: str | None

    @staticmethod
    def of(
        target: Target, skills: Mapping[str, str], plugin: str | None, agent: Conventions
    ) -> "_Mover":
        place, folder = target.setting.place, agent.skills_folder
        moved: dict[str, str] = {}
        if plugin:
            anchor, home = plugin, agent.plugin_folder or posixpath.dirname(folder) or _PLUGIN
            if agent.plugin_folder or home == _PLUGIN:
                folder = f"{home}/skills"
        elif target.kind == "instructions":
            anchor, home = place, HERE
            entries = filter(is_instructions, target.files)
            moved = {joined(place, name): _as_obeyed(name, agent) for name in entries}
        else:
            anchor, home = joined(place, "..") if target.kind == "skill" else place, folder
        for name, source in skills.items():
            if not (plugin and agent.plugin_folder and is_within(source, plugin)):
                moved[source] = joined(folder, name)
        return _Mover(moved, anchor, home, folder, frozenset(skills.values()), plugin)

    def place_of(self, path: str) -> str:
        for source in (*places_down_to(path), HERE):
            if source in self.moved:
                return joined(self.moved[source], path_from(source, path))
        place = joined(self.home, path_from(self.anchor, path))
        return place if is_within(place, HERE) else joined(_TOO_FAR, path)

    def with_mended_references(self, files: Mapping[str, File]) -> dict[str, File]:
        """The files with a reference that would otherwise lead nowhere, by their new paths."""
        present = {place for path in files for place in places_down_to(path)}
        mended = {}
        for path, file in files.items():
            if may_refer(file.content):
                skill = next(filter(self.skills.__contains__, places_down_to(path)), None)
                origin, text = Origin(path, skill, self.plugin), _text_of(file)
                new = with_references(text, origin, partial(self._reference, origin, present))
                if new != text:
                    mended[self.place_of(path)] = _with_text(file, new)
        return mended

    def _reference(
        self, origin: Origin, present: set[str], places: list[str], written: str
    ) -> str | None:
        """None if it can stay as it is written."""
        starts, prefix = [posixpath.dirname(self.place_of(origin.path)) or HERE], ""
        if origin.skill:
            starts.append(self.place_of(origin.skill))
        if self.plugin and PLUGIN_ROOT.match(written):
            starts, prefix = [self.place_of(self.plugin)], written.partition("/")[0] + "/"
        for start, place in zip(starts, places, strict=False):
            if place in present:
                if joined(start, written.removeprefix(prefix)) == self.place_of(place):
                    return None
                return prefix + path_from(start, self.place_of(place))
        return None


def _as_obeyed(name: str, agent: Conventions) -> str:
    """Claude Code reads `CLAUDE.md`, so an `AGENTS.md` goes there."""
    if not agent.instruction_files or name.lower() in agent.instruction_files:
        return name
    stem, _, suffix = agent.instruction_files[0].rpartition(".")
    return f"{stem.upper()}.{suffix}"


def _text_of(file: File) -> str:
    return file.content.decode(errors="surrogateescape")


def _with_text(file: File, text: str) -> File:
    return File(text.encode(errors="surrogateescape"), file.executable)
