"""The workspaces, skills and data files in the projects around some paths."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Self

from skillratchet.cases.answer_search import AnswerSearch, is_data_file, vocabulary_of
from skillratchet.contracts.cases import Case
from skillratchet.contracts.clients import clients
from skillratchet.skill.frontmatter import declared_name
from skillratchet.skill.tree import ENTRY_POINT, File, Package
from skillratchet.workspace import ledger, objects

_MOST_FOLDERS = 5000
"""From each starting point, nearest first. A home folder can hold millions."""
_INSTALLED = (".git", "node_modules", "site-packages", "__pycache__", ".cache")
_LARGEST_FILE = _MOST_SEARCHED = 32 * 2**20
_TELLING_INPUT = 20
_USUAL_FOLDER = "workspaces"
_PERSONAL_SKILLS = [folder for spec in clients().values() for folder in spec.personal_skills]


@dataclass
class Surroundings:
    """It grows with each `survey`, and reads nothing twice, however many suites it serves."""

    workspaces: list[Path] = field(default_factory=list)
    skills: list[Path] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    _seen: set[str] = field(default_factory=set)
    _names: dict[Path, str] = field(default_factory=dict)
    _sizes: dict[str, int] = field(default_factory=dict)
    """Of the data files."""
    _vocabularies: dict[str, Sequence[int]] = field(default_factory=dict)
    _listed: int = 0

    def survey(self, paths: Iterable[Path]) -> Self:
        """Looks beside each path, in its repository's work trees, and in `workspaces` above it."""
        here = Path.cwd()
        folders = [*(Path(os.path.realpath(path)).parent for path in paths), here]
        above = list(dict.fromkeys(f for folder in folders for f in (folder, *folder.parents)))
        for start in (
            *(folder / _USUAL_FOLDER for folder in above),
            *(folder for folder in folders if folder != folder.parent),
            *(tree for folder in above for tree in _work_trees(folder)),
            *(Path.home() / name for name in _PERSONAL_SKILLS),
        ):
            self._walk(os.path.realpath(start))
        return self

    def _walk(self, start: str) -> None:
        waiting, limit = deque([start]), len(self._seen) + _MOST_FOLDERS
        while waiting and len(self._seen) < limit:
            if (folder := waiting.popleft()) in self._seen:
                continue
            self._seen.add(folder)
            try:
                entries = {entry.name: entry for entry in os.scandir(folder)}
            except OSError:
                continue
            if ledger.FILE in entries and objects.FOLDER in entries:
                self.workspaces.append(Path(folder))
            elif "pyvenv.cfg" not in entries:
                if ENTRY_POINT in entries:
                    self.skills.append(Path(folder))
                for name, entry in sorted(entries.items()):
                    if entry.is_file(follow_symlinks=False):
                        self.files.append(entry.path)
                    elif name not in _INSTALLED and entry.is_dir(follow_symlinks=False):
                        waiting.append(entry.path)

    def skills_named(self, name: str) -> list[Path]:
        for skill in self.skills[len(self._names) :]:
            page = File(content_of(skill / ENTRY_POINT), False)
            self._names[skill] = declared_name(Package.of({ENTRY_POINT: page})) or skill.name
        return [skill for skill in self.skills if self._names[skill] == name]

    def copies_of(self, originals: Iterable[Path]) -> Iterator[Path]:
        for original in filter(None, map(content_of, originals)):
            alike = (Path(name) for name, size in self._data_files() if size == len(original))
            yield from (path for path in alike if content_of(path) == original)

    def excerpts_of(self, cases: Iterable[Case]) -> Iterator[Path]:
        """Files with any of the cases in them, such as a split, an older suite or results."""
        # A short input, such as a country, also stands beside its answer in the agent's own data.
        search = AnswerSearch([case for case in cases if len(case.input) >= _TELLING_INPUT])
        room = _MOST_SEARCHED if search.size else 0
        for name, size in self._data_files():
            if size <= room:
                room -= size
                if name not in self._vocabularies:
                    self._vocabularies[name] = vocabulary_of(content_of(Path(name)))
                is_possible = search.may_find(self._vocabularies[name])
                if is_possible and search.finds(content_of(Path(name)), 1):
                    yield Path(name)

    def _data_files(self) -> Iterable[tuple[str, int]]:
        for name in filter(is_data_file, self.files[self._listed :]):
            with suppress(OSError):
                self._sizes[name] = os.path.getsize(name)
        self._listed = len(self.files)
        return self._sizes.items()


def histories_of(places: Iterable[Path]) -> list[Path]:
    """The `.git` of each repository that holds one of them."""
    folders = {folder for place in places for folder in place.parents}
    return sorted(filter(None, map(_history_of, folders)))


def _work_trees(folder: Path) -> Iterator[Path]:
    """The folder, if it is the root of one, and the others of its repository."""
    if history := _history_of(folder):
        yield folder
        if (history := history.resolve()).name == ".git":
            yield history.parent
        for pointer in history.glob("worktrees/*/gitdir"):
            with suppress(OSError):
                yield (pointer.parent / pointer.read_text(errors="replace").strip()).parent


def _history_of(folder: Path) -> Path | None:
    """A work tree's `.git` is a file that points to it. An empty one is no repository's."""
    history = folder / ".git"
    with suppress(OSError):
        if history.is_file():
            history = folder / history.read_text(errors="replace").removeprefix("gitdir:").strip()
        if (common := history / "commondir").is_file():
            history /= common.read_text(errors="replace").strip()
        if (history / "objects").is_dir():
            return history
    return None


def content_of(path: Path) -> bytes:
    """Nothing, for a file that cannot be read or is too large to be a script or a key."""
    with suppress(OSError):
        if path.is_file() and path.stat().st_size <= _LARGEST_FILE:
            return path.read_bytes()
    return b""
