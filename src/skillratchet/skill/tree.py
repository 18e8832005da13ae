"""A skill's files in memory, with the fingerprint and the manifest that name them."""

import hashlib
import json
import posixpath
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from skillratchet.contracts.canonical import canonical, sha256
from skillratchet.contracts.events import Version
from skillratchet.formats.text import as_text
from skillratchet.skill.paths import places_down_to

ENTRY_POINT = "SKILL.md"


class Entry(NamedTuple):
    sha256: str
    size: int
    executable: bool


class File(NamedTuple):
    content: bytes
    executable: bool = False


class Link(NamedTuple):
    """A symbolic link to a file or folder of the same skill."""

    target: str
    """A path from the skill's root."""

    def text_at(self, path: str) -> str:
        """What the link holds on a disk, when it lies at `path`."""
        return posixpath.relpath(f"/{self.target}", posixpath.dirname(f"/{path}"))


@dataclass(frozen=True)
class Package:
    """Files by relative POSIX path. `load` gives the content for a hash.

    `entries` is what a reader of the folder sees, so it lists a file again under each link that
    leads to it. `links` gives each link's target, as a path from the skill's root.
    """

    entries: Mapping[str, Entry]
    load: Callable[[str], bytes]
    links: Mapping[str, str] = field(default_factory=dict)

    @staticmethod
    def of(files: Mapping[str, File]) -> "Package":
        entries, contents = {}, {}
        for path in sorted(files):
            content, executable = files[path]
            entries[path] = Entry(sha256(content), len(content), executable)
            contents[entries[path].sha256] = content
        return Package(entries, contents.__getitem__)

    @staticmethod
    def from_manifest(manifest: bytes, load: Callable[[str], bytes]) -> "Package":
        rows = json.loads(manifest)
        files = (row for row in rows if "link" not in row)
        return Package(
            {row["path"]: Entry(row["sha256"], row["size"], row["executable"]) for row in files},
            load,
            {row["path"]: row["link"] for row in rows if "link" in row},
        )

    def content(self, path: str) -> bytes:
        """A file's bytes; none for a file that is not there."""
        return self.load(self.entries[path].sha256) if path in self.entries else b""

    def file(self, path: str) -> File | None:
        entry = self.entries.get(path)
        return None if entry is None else File(self.load(entry.sha256), entry.executable)

    def files(self) -> dict[str, File]:
        return {p: File(self.load(e.sha256), e.executable) for p, e in self.entries.items()}

    def origin(self, path: str) -> str:
        """Where `path` leads once every link on the way is followed."""
        for _ in self.links:
            link = next(filter(self.links.__contains__, places_down_to(path)), None)
            if link is None:
                break
            path = self.links[link] + path.removeprefix(link)
        return path

    def stored_at(self, path: str) -> File | Link | None:
        """What the folder itself holds at `path`. It holds nothing behind a link."""
        if path in self.links:
            return Link(self.links[path])
        return self.file(path) if self.origin(path) == path else None

    def stored(self) -> dict[str, File | Link]:
        paths = (*self.entries, *self.links)
        return {path: item for path in paths if (item := self.stored_at(path))}

    def text(self, path: str) -> str | None:
        """A file's text, or None if it is binary."""
        return as_text(self.content(path))

    @property
    def size(self) -> int:
        return sum(entry.size for entry in self.entries.values())

    def manifest(self) -> bytes:
        files = [{"path": p, **self.entries[p]._asdict()} for p in sorted(self.entries)]
        return canonical(
            [*files, *({"path": p, "link": self.links[p]} for p in sorted(self.links))]
        )

    def fingerprint(self) -> str:
        digest = hashlib.sha256()
        for path in sorted(self.entries):
            for part in (path.encode(), b"\0", self.content(path), b"\0"):
                digest.update(part)
        return digest.hexdigest()

    def version(self) -> Version:
        return Version(
            fingerprint=self.fingerprint(), manifest=sha256(self.manifest()), bytes=self.size
        )


def changed_paths(before: Package, after: Package) -> list[str]:
    """Every path that reads differently, through a link or not."""
    paths = before.entries.keys() | after.entries.keys()
    return sorted(path for path in paths if before.entries.get(path) != after.entries.get(path))


def edited_paths(before: Package, after: Package) -> list[str]:
    """The files that changed, and the paths that a link newly leads from.

    A path that only shows another file's change, through a link that was there, is not among them.
    """
    behind_links = {
        path for path in {*before.entries, *after.entries} if after.origin(path) != path
    }
    relinked = {path for path in behind_links if before.origin(path) != after.origin(path)}
    return sorted({*changed_paths(before, after)} - behind_links | relinked)


def changed_on_disk(before: Package, after: Package) -> list[str]:
    """The paths at which the two folders hold another file or link, as git would list them."""
    links = {path for path, _ in before.links.items() ^ after.links.items()}
    behind = {p for p in (*before.entries, *after.entries) if links.intersection(places_down_to(p))}
    paths = sorted({*changed_paths(before, after), *links, *behind})
    return [path for path in paths if before.stored_at(path) != after.stored_at(path)]
