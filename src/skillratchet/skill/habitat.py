"""What a skill runs with where it lives: its plug-in, its neighbours and the files it names."""

import math
import posixpath
import re
from collections import deque
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from skillratchet.base.model import Notice
from skillratchet.base.phrases import join_truncated
from skillratchet.skill import plugin_manifest
from skillratchet.skill.credentials import without_credentials
from skillratchet.skill.markdown import file_links, is_markdown
from skillratchet.skill.plugin_manifest import is_code, may_be_imported
from skillratchet.skill.project import MOST_FILES, Project
from skillratchet.skill.references import PLUGIN_ROOT, Origin, may_refer, references_in
from skillratchet.skill.target import (
    HERE,
    PLUGIN_MANIFEST,
    Setting,
    TargetKind,
    description_in,
    inside,
    is_within,
    joined,
    kind_of,
    name_in,
    path_from,
    skill_folders,
    split_withheld,
)
from skillratchet.skill.tree import ENTRY_POINT, File, places_down_to
from skillratchet.skill.words import FILLERS, words

MOST_NEIGHBOURS = 20
"""Outside a plug-in. Each one's description is paid for in every call."""
_PARTS_OF_A_PLUGIN = (
    *(PLUGIN_MANIFEST, ".mcp.json", ".lsp.json", "settings.json"),
    *("agents", "commands", "hooks", "bin", "scripts"),
)
_NAMED_DOCUMENT = re.compile(r"(?<![\w./-])[\w./-]+\.md\b")
_SPACED_PATH = re.compile(r"`(\.\./[\w./-]+ [\w ./-]+\.\w+)`")

Files = Mapping[str, File]


@dataclass(frozen=True)
class Habitat:
    """Where one version of a target lives. Paths start at the project's top, but for `files`."""

    project: Project
    place: str
    """The target's folder."""
    files: Files
    """The target's own, from that folder."""

    @staticmethod
    def of(project: Project, path: Path, files: Files) -> "Habitat":
        """`path` is the target's place on the disk. What its cases name is none of its own."""
        return Habitat(project, project.path_of(path), split_withheld(files, ())[0])

    @cached_property
    def kind(self) -> TargetKind:
        return kind_of(self.files)

    @cached_property
    def plugin(self) -> str | None:
        """The folder of the plug-in that it is a part of."""
        if self.kind in ("plugin", "instructions") or self.place == HERE:
            return None
        for folder in reversed([HERE, *places_down_to(self.place)[:-1]]):
            if manifest := self.project.file(joined(folder, PLUGIN_MANIFEST)):
                held = plugin_manifest.skills_folders({PLUGIN_MANIFEST: manifest})
                is_part = any(is_within(self.place, joined(folder, each)) for each in held)
                return folder if is_part else None
        # The manifest is optional, and only a plug-in's skill has a use for the variable.
        holder = posixpath.dirname(self.place) if self.kind == "skill" else self.place
        page = self.files.get(ENTRY_POINT, File(b"")).content.decode(errors="replace")
        if posixpath.basename(holder) == "skills" and PLUGIN_ROOT.search(page):
            return joined(holder, "..")
        return None

    @cached_property
    def named(self) -> set[str]:
        """The places outside it that it refers to, or that those do in turn. Some may not exist."""
        own = {joined(self.place, path): file for path, file in self.files.items()}
        return self._reached_from(own)

    @cached_property
    def needed(self) -> set[str]:
        """Those, and the places that its plug-in's hooks and servers refer to."""
        startup = plugin_manifest.startup_files(self._declarations)
        files = {joined(self.plugin or HERE, path): self._declarations[path] for path in startup}
        return self.named | self._reached_from(files)

    @cached_property
    def used(self) -> dict[str, File]:
        """The files outside it whose change would change its work, by paths from its folder."""
        files = self._used_in_the_plugin()
        if self.plugin and (manifest := self._declarations.get(PLUGIN_MANIFEST)):
            files[joined(self.plugin, PLUGIN_MANIFEST)] = plugin_manifest.without_credits(manifest)
        files |= self._files_at(self.named)
        return {self.relative(path): file for path, file in sorted(files.items())}

    def relative(self, path: str) -> str:
        return path_from(self.place, path)

    @cached_property
    def all_neighbours(self) -> list[str]:
        """The other skills of its plug-in, or those beside it in a repository or in `skills`.

        One of its own name is a copy. Skills that merely lie in one folder are not installed
        together.
        """
        if self.kind != "skill" or self.place == HERE:
            return []
        holder, project = joined(self.place, ".."), self.project
        if self.plugin:
            held = plugin_manifest.skills_folders(self._files_of_the_plugin(PLUGIN_MANIFEST))
            folders = [joined(self.plugin, each) for each in held]
        else:
            is_a_set = "skills" in holder.split("/")[-2:] or (project.top / ".git").exists()
            folders = [holder] if is_a_set else []
        own = self.name_of(self.place)
        found = dict.fromkeys(skill for folder in folders for skill in project.skills_in(folder))
        return [skill for skill in found if skill != self.place and self.name_of(skill) != own]

    def neighbours(self, first: Collection[str] = (), instead: Path | None = None) -> list[str]:
        """Of too many, those in `first` and then those whose descriptions are most like its own.

        `instead` is a folder that the user named. Outside a plug-in, its skills take their place.
        """
        found, holder = self.all_neighbours, (self.project.top / self.place).parent
        if instead and not self.plugin and instead.resolve() != holder:
            return []
        if self.plugin or len(found) <= MOST_NEIGHBOURS:
            return found
        ranked = most_alike(self.description_of(self.place), self.descriptions_of(found))
        return sorted(ranked, key=lambda skill: skill not in first)[:MOST_NEIGHBOURS]

    def setting(self, neighbours: Iterable[str]) -> Setting:
        """Without credential files, and without any skill's `evals/`."""
        files = self._files_at(self.named)
        if self.plugin:
            whole = self.project.files_under(self.plugin)
            files |= whole or self._files_at(joined(self.plugin, p) for p in _PARTS_OF_A_PLUGIN)
            files |= self._used_in_the_plugin()
        for skill in neighbours:
            page = joined(skill, ENTRY_POINT)
            own = self.project.files_under(skill) or self.project.files_under(page) or {}
            files |= own | self._files_at(self._reached_from(own))
        files = {path: file for path, file in files.items() if self._is_outside(path)}
        return Setting(without_credentials(files, self.project.top), self.place, self.plugin)

    def notices(self, mocked: Collection[str] | None, *, has_siblings: bool) -> Iterator[Notice]:
        """What a user would expect to be there, and is not.

        `mocked` are the servers that some case mocks, or None if no case could need one.
        """
        servers = plugin_manifest.declared_servers(
            self.files if self.kind == "plugin" else self._declarations
        )
        remote = [name for name in servers if plugin_manifest.is_remote(servers[name])]
        if left_out := [name for name in remote if mocked is not None and name not in mocked]:
            message = (
                f"No trial connects to the plug-in's remote MCP servers "
                f"({join_truncated(left_out)}), where it could act on your account. Give such a "
                "server `mocks` in the cases that need it."
            )
            yield Notice(code="remote_servers_left_out", message=message)
        more = 0 if self.plugin or has_siblings else len(self.all_neighbours) - MOST_NEIGHBOURS
        if more > 0:
            message = (
                f"Its {MOST_NEIGHBOURS} most similar neighbours are installed beside the skill, "
                f"and not the other {more:,}. --siblings installs a whole folder."
            )
            yield Notice(code="neighbours_left_out", message=message)
        if self.plugin and self.project.files_under(self.plugin) is None:
            message = (
                f"The plug-in has over {MOST_FILES:,} files or 32 MiB, so a trial gets only its "
                "skills, agents, commands, hooks, servers and scripts, and the files they name."
            )
            yield Notice(code="plugin_too_large", message=message)

    def name_of(self, skill: str) -> str:
        return name_in(self._page_of(skill)) or posixpath.basename(skill)

    def description_of(self, skill: str) -> str:
        return description_in(self._page_of(skill))

    def descriptions_of(self, skills: Iterable[str]) -> dict[str, str]:
        return {skill: self.description_of(skill) for skill in skills}

    def _page_of(self, skill: str) -> bytes:
        own = self.files.get(ENTRY_POINT) if skill == self.place else None
        return (own or self.project.file(joined(skill, ENTRY_POINT)) or File(b"")).content

    def _is_outside(self, path: str) -> bool:
        if self.kind == "instructions":
            return self.relative(path) not in self.files
        return not is_within(path, self.place)

    def _files_at(self, places: Iterable[str]) -> dict[str, File]:
        found = (self.project.files_under(place) or {} for place in places)
        return {path: file for files in found for path, file in files.items()}

    def _reached_from(self, start: Files) -> set[str]:
        """A folder above the target, as in `cd ../..`, is no reference to all that it holds."""
        reached, waiting, seen = set[str](), deque(start.items()), set(start)
        skills = set(skill_folders(start))
        while waiting and len(seen) < MOST_FILES + len(start):
            path, file = waiting.popleft()
            skill = next(filter(skills.__contains__, places_down_to(path)), None)
            for place in self._named_in(Origin(path, skill, self.plugin), file):
                is_above = is_within(self.place, place) or (skill and is_within(skill, place))
                is_its_own = skill and is_within(place, skill)
                if place in reached or is_above or is_its_own or not is_within(place, HERE):
                    continue
                if self._is_outside(place):
                    reached.add(place)
                    found = self.project.files_under(place) or {}
                    waiting += ((name, each) for name, each in found.items() if name not in seen)
                    seen.update(found)
        return reached

    def _named_in(self, origin: Origin, file: File) -> Iterator[str]:
        """Outside a skill, a document names others by plain paths, and a script its modules."""
        path, is_loose = origin.path, origin.skill is None
        if not (may_refer(file.content) or (is_loose and (is_markdown(path) or is_code(path)))):
            return
        text, folder = file.content.decode(errors="replace"), joined(origin.path, "..")
        choices = list(references_in(text, origin))
        if is_markdown(path):
            links = [target for _, target in file_links(text)] if "%" in text or "<" in text else []
            plain = _NAMED_DOCUMENT.findall(text) if is_loose else []
            names = (*links, *plain, *_SPACED_PATH.findall(text))
            choices += (origin.places(name) for name in names if name[0] != "/")
        for places in filter(None, choices):
            yield next(filter(self._exists, places), places[0])
        if is_loose and is_code(path):
            named, suffix = set(re.findall(r"[\w-]+", text)), posixpath.splitext(path)[1]
            modules = (name for name in self.project.names_in(folder) if name.endswith(suffix))
            yield from (joined(folder, m) for m in modules if m.removesuffix(suffix) in named)

    def _exists(self, place: str) -> bool:
        return bool(self.project.file(place) or self.project.names_in(place))

    def _files_of_the_plugin(self, *parts: str) -> dict[str, File]:
        if not self.plugin:
            return {}
        return inside(self._files_at(joined(self.plugin, part) for part in parts), self.plugin)

    @cached_property
    def _declarations(self) -> Files:
        manifest = self._files_of_the_plugin(PLUGIN_MANIFEST)
        return self._files_of_the_plugin(*plugin_manifest.declaring_paths(manifest))

    def _used_in_the_plugin(self) -> dict[str, File]:
        """Its hooks and servers with their code, and the agents and commands that it names."""
        if not (plugin := self.plugin):
            return {}
        startup = plugin_manifest.startup_files(self._declarations)
        used = {path: self._declarations[path] for path in startup}
        if startup:
            whole = inside(self.project.files_under(plugin) or {}, plugin)
            used |= {p: f for p, f in whole.items() if may_be_imported(p)}
        pages = b"\n".join(file.content for path, file in self.files.items() if is_markdown(path))
        for path, file in self._files_of_the_plugin("agents", "commands", "bin").items():
            if posixpath.splitext(posixpath.basename(path))[0].encode(errors="replace") in pages:
                used[path] = file
        files = {joined(plugin, path): file for path, file in used.items()}
        files |= self._files_at(self._reached_from(files))
        return {path: file for path, file in files.items() if self._is_outside(path)}


def most_alike(text: str, others: Mapping[str, str]) -> list[str]:
    """The keys of `others`, from the text that shares the most with this one. Rare words count."""
    terms = {key: set(words(other)) - FILLERS for key, other in others.items()}
    own = set(words(text)) - FILLERS
    weights = {word: 1 / max(1, sum(word in each for each in terms.values())) for word in own}
    shared = {key: math.fsum(weights[word] for word in own & terms[key]) for key in others}
    return sorted(others, key=lambda key: (-shared[key], key))
