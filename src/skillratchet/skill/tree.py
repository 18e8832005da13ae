"""A skill's files in memory, with the fingerprint and the manifest that name them."""

import hashlib
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from skillratchet.contracts.canonical import canonical, sha256
from skillratchet.contracts.events import Version
from skillratchet.formats.text import as_text

ENTRY_POINT = "SKILL.md"


class Entry(NamedTuple):
    sha256: str
    size: int
    executable: bool


class File(NamedTuple):
    content: bytes
    executable: bool = False


@dataclass(frozen=True)
class Package:
    """Files by relative POSIX path. `load` gives the content for a hash."""

    entries: Mapping[str, Entry]
    load: Callable[[str], bytes]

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
        return Package(
            {row["path"]: Entry(row["sha256"], row["size"], row["executable"]) for row in rows},
            load,
        )

    def content(self, path: str) -> bytes:
        """A file's bytes; none for a file that is not there."""
        return self.load(self.entries[path].sha256) if path in self.entries else b""

    def file(self, path: str) -> File | None:
        entry = self.entries.get(path)
        return None if entry is None else File(self.load(entry.sha256), entry.executable)

    def files(self) -> dict[str, File]:
        return {p: File(self.load(e.sha256), e.executable) for p, e in self.entries.items()}

    def text(self, path: str) -> str | None:
        """A file's text, or None if it is binary."""
        return as_text(self.content(path))

    @property
    def size(self) -> int:
        return sum(entry.size for entry in self.entries.values())

    def manifest(self) -> bytes:
        return canonical([{"path": p, **self.entries[p]._asdict()} for p in sorted(self.entries)])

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
    paths = before.entries.keys() | after.entries.keys()
    return sorted(path for path in paths if before.entries.get(path) != after.entries.get(path))
