"""The files around a skill, as they are on the disk or as they were at a commit."""

import os
import posixpath
from collections.abc import Callable, Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from skillratchet.base import limits
from skillratchet.skill.folder import LEFT_OUT, FollowLink, read_regular
from skillratchet.skill.target import HERE, PLUGIN_MANIFEST, inside, is_within, joined
from skillratchet.skill.tree import ENTRY_POINT, File

MOST_FILES, MOST_BYTES = 2000, 32 * limits.MIB
"""Of one folder that is installed beside a skill, which every trial copies."""
_MOST_LINKS = 40
_SIGNS_OF_A_WORKSPACE = {"ledger.jsonl", "objects"}


def top_of(path: Path) -> Path:
    """The folder that no link of a skill is followed out of: its repository, if it has one."""
    own = [path.resolve()] if path.is_dir() else []
    above = list((own[0] if own else path.parent.resolve() / path.name).parents)
    for folder in (*own, *above):
        if (folder / ".git/HEAD").exists() or (folder / ".git").is_file():
            return folder
    plugins = (folder for folder in above if (folder / PLUGIN_MANIFEST).is_file())
    holders = (folder.parent for folder in (*own, *above[:2]) if folder.name == "skills")
    return next(plugins, None) or next(holders, None) or (above or own)[0]


@dataclass(eq=False)
class Project:
    """Paths start at `top`. Symbolic links are followed, but never out of it.

    Each file is read once, however many skills use it.
    """

    top: Path
    changed: Collection[str] = ()
    earlier: Callable[[str], File | str | None] = lambda path: None
    """For a path in `changed`: what it was at the commit. Text is a symbolic link's."""
    _files: dict[str, File | None] = field(default_factory=dict)
    _folders: dict[str, dict[str, File] | None] = field(default_factory=dict)
    _links: dict[str, str | None] = field(default_factory=dict)

    def path_of(self, place: Path) -> str:
        """Of a folder, or of the folder that holds a file."""
        return (
            (place.parent if place.is_file() else place).resolve().relative_to(self.top).as_posix()
        )

    def real(self, path: str) -> str | None:
        """Where a path leads. None if that is outside, or is never a part of a skill."""
        here, ahead = HERE, path.split("/")
        for _ in range(_MOST_LINKS):
            while ahead and (link := self._link_at(step := joined(here, ahead[0]))) is None:
                if not is_within(step, HERE):
                    return None
                here, ahead = step, ahead[1:]
            if not ahead:
                return here if LEFT_OUT.isdisjoint(here.split("/")) else None
            assert link is not None
            if os.path.isabs(link):
                here, link = HERE, os.path.relpath(link, self.top)
            ahead = [*link.split("/"), *ahead[1:]]
        return None

    def file(self, path: str) -> File | None:
        if (real := self.real(path)) is None:
            return None
        if real not in self._files:
            found = self.earlier(real) if real in self.changed else _read(self.top / real)
            self._files[real] = found if isinstance(found, File) else None
        return self._files[real]

    def names_in(self, folder: str) -> list[str]:
        """Those of a folder's entries. A workspace has none, since it holds only copies."""
        if (real := self.real(folder)) is None:
            return []
        names = set[str]()
        with suppress(OSError):
            names.update(os.listdir(self.top / real))
        start = 0 if real == HERE else len(real) + 1
        names.update(p[start:].partition("/")[0] for p in self.changed if is_within(p, real))
        if names >= _SIGNS_OF_A_WORKSPACE:
            return []
        return sorted(name for name in names - LEFT_OUT if name and not name.endswith(".pyc"))

    def skills_in(self, folder: str) -> list[str]:
        places = (joined(folder, name) for name in self.names_in(folder))
        return [place for place in places if self.file(joined(place, ENTRY_POINT))]

    def files_under(self, path: str) -> dict[str, File] | None:
        """A file, or those in a folder, without any in an `evals`. None if they pass the limits."""
        if path not in self._folders:
            self._folders[path] = self._within_the_limits(path)
        return self._folders[path]

    def _within_the_limits(self, path: str) -> dict[str, File] | None:
        files, size = {}, 0
        for name, file in self._walk(path, ()):
            files[name], size = file, size + len(file.content)
            if len(files) > MOST_FILES or size > MOST_BYTES:
                return None
        return files

    def follower(self, folder: str) -> FollowLink:
        """For reading `folder`: a link that leaves it stands for the files that it leads to."""

        def follow(path: str) -> dict[str, File]:
            link = joined(folder, path)
            is_above = is_within(folder, self.real(link) or HERE)
            files = {} if is_above else self.files_under(link) or {}
            return inside(files, folder)

        return follow

    def _walk(self, path: str, trail: tuple[str, ...]) -> Iterator[tuple[str, File]]:
        real = self.real(path)
        if real is None or real in trail or "evals" in f"{path}/{real}".lower().split("/"):
            return
        if file := self.file(real):
            yield path, file
        elif len(trail) < limits.PACKAGE_DEPTH:
            for name in self.names_in(real):
                yield from self._walk(posixpath.normpath(f"{path}/{name}"), (*trail, real))

    def _link_at(self, path: str) -> str | None:
        if path not in self._links:
            if path in self.changed:
                found = self.earlier(path)
                self._links[path] = found if isinstance(found, str) else None
            else:
                is_link = is_within(path, HERE) and os.path.islink(self.top / path)
                self._links[path] = os.readlink(self.top / path) if is_link else None
        return self._links[path]


class Projects(dict[Path, Project]):
    """One for each top, so that skills which lie together share what is read."""

    def around(self, path: Path) -> Project:
        top = top_of(path)
        return self.setdefault(top, Project(top))


def _read(place: Path) -> File | None:
    with suppress(OSError):
        if place.stat().st_size <= MOST_BYTES:
            return read_regular(str(place))
    return None
