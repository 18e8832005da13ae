"""A trial's folder as a value that can go to another machine, whatever an agent left in it."""

import os
import stat
from collections.abc import Container
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from skillratchet.contracts import limits
from skillratchet.evaluation.jobs import unpack
from skillratchet.skill.folder import read_regular
from skillratchet.skill.tree import File

_MOST_BYTES = 512 * limits.MIB


@dataclass(frozen=True)
class Shipment:
    folders: list[str] = field(default_factory=list)
    files: dict[str, File] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    """Pipes and sockets, what cannot be read, and the largest files if all do not fit."""

    @staticmethod
    def of(root: Path, but: Container[str] = ()) -> "Shipment":
        """No link is followed, and the paths in `but` stay behind."""
        shipment, sizes = Shipment(folders=[""]), list[tuple[int, str]]()
        for folder in shipment.folders:  # which grows meanwhile
            try:
                sizes += shipment._list(root, folder, but)
            except OSError:
                shipment.left_out.append(folder)
        room = _MOST_BYTES
        for size, name in sorted(sizes):
            file = None
            with suppress(OSError):
                file = read_regular(str(root / name), os.O_NOFOLLOW) if size <= room else None
            if file is None:
                shipment.left_out.append(name)
            else:
                shipment.files[name], room = file, room - size
        return shipment

    def unpack(self, root: Path) -> None:
        """Links come last, so that nothing is written through one."""
        for name in self.folders:
            (root / name).mkdir(exist_ok=True)
        unpack(self.files, root)
        for name, target in self.links.items():
            (root / name).symlink_to(target)

    def _list(self, root: Path, folder: str, but: Container[str]) -> list[tuple[int, str]]:
        """Notes what a folder holds, and gives its files with their sizes."""
        sizes = []
        for name in (os.path.join(folder, name) for name in os.listdir(root / folder)):
            if name in but:
                continue
            status = os.lstat(root / name)
            if stat.S_ISDIR(status.st_mode):
                self.folders.append(name)
            elif stat.S_ISLNK(status.st_mode):
                self.links[name] = _portable(root / name, root)
            elif stat.S_ISREG(status.st_mode):
                sizes.append((status.st_size, name))
            else:
                self.left_out.append(name)
        return sizes


def _portable(link: Path, root: Path) -> str:
    """Its target. One that names a place in the folder in full is made relative."""
    target = os.readlink(link)
    for home in (root, root.resolve()):
        if Path(target).is_relative_to(home):
            return os.path.relpath(root / Path(target).relative_to(home), link.parent)
    return target
