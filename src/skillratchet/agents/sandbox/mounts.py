"""Mount rules: what a confined program sees of each path, as arguments for bubblewrap.

The rule for the nearest folder decides, and a path under no rule is not there. Rules are about real
paths, and everything is mounted at its real path, so no link leads round one.
"""

import os
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from pathlib import Path

_MOST_LINKS = 40


class Access(IntEnum):
    """Of two rules for one path, the higher holds."""

    READ = 1
    WRITE = 2
    HIDDEN = 3
    PRIVATE = 4
    """An empty folder that it can write in, and that goes when it ends."""


_SHOWN = (Access.READ, Access.WRITE)


@dataclass
class Mounts:
    rules: dict[str, Access] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    """The links on the way to those paths, each with its target."""

    def copy(self) -> "Mounts":
        return Mounts(dict(self.rules), dict(self.links))

    def add(self, path: Path, access: Access) -> None:
        if access in _SHOWN and not os.path.exists(path):
            return
        real = os.path.realpath(path)
        self.rules[real] = max(access, self.rules.get(real, access))
        if access != Access.HIDDEN:
            self.add_links_to(path)

    def add_links_to(self, path: Path) -> None:
        self.links.update(links_to(path))

    def ruling(self, real: str) -> str | None:
        """The path whose rule decides about this one."""
        while real not in self.rules:
            if real == (real := os.path.dirname(real)):
                return None
        return real

    def access(self, real: str) -> Access | None:
        return self.rules.get(self.ruling(real) or "")

    def arguments(self, present: Path) -> list[str]:
        """`present` is a folder that must be there, even if nothing in it is shown."""
        words, masks = [], []
        for path, access in sorted(self.rules.items()):  # each folder before what it holds
            around = self.access(os.path.dirname(path))
            if path == "/" or (around in _SHOWN and not os.path.exists(path)):
                continue
            if access == Access.PRIVATE:
                words += ["--tmpfs", path]
            elif access in _SHOWN and access != around:
                words += ["--bind" if access == Access.WRITE else "--ro-bind", path, path]
            elif access == Access.HIDDEN and around in _SHOWN:
                if os.path.isdir(path):
                    words += ["--tmpfs", path]
                    masks += ["--remount-ro", path]
                else:
                    words += ["--ro-bind", os.devnull, path]
        for link, target in self.links.items():
            if self.access(os.path.dirname(link)) not in _SHOWN:
                words += ["--symlink", target, link]
        return [*words, "--dir", os.path.realpath(present), *masks, "--remount-ro", "/"]


def links_to(path: Path) -> Iterator[tuple[str, str]]:
    """Each link that opening a path goes through, and its target."""
    here, ahead, followed = "/", list(path.absolute().parts), 0
    while ahead and followed < _MOST_LINKS:
        step = os.path.normpath(os.path.join(here, ahead.pop(0)))
        if os.path.islink(step):
            yield step, (target := os.readlink(step))
            ahead[:0], followed = Path(target).parts, followed + 1
        else:
            here = step
