"""Content-addressed objects: `objects/ab/cdef...` holds the bytes whose SHA-256 is `abcdef...`."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import TypeVar

from skillratchet.base import limits
from skillratchet.base.canonical import sha256
from skillratchet.base.errors import ErrorCode, Refusal
from skillratchet.base.model import Model
from skillratchet.contracts.calls import KeptCase, KeptCases
from skillratchet.contracts.events import CallsCharged, Version
from skillratchet.skill.folder import read_regular
from skillratchet.skill.tree import Package
from skillratchet.workspace import disk

FOLDER = "objects"
_NAME = re.compile("[0-9a-f]{64}")
_M = TypeVar("_M", bound=Model)


def place_of(name: str) -> str:
    return f"{FOLDER}/{name[:2]}/{name[2:]}"


class Objects:
    """The object store. `add` holds objects in memory until `flush`, so a refusal leaves none."""

    def __init__(self, root: Path) -> None:
        self._root = root
        self._held: dict[str, bytes] = {}

    def add(self, data: bytes, name: str | None = None) -> str:
        name = name or sha256(data)
        self._held[name] = data
        return name

    def add_package(self, package: Package, stored: Package | None = None) -> Version:
        """Add a package's manifest, and those of its files that `stored` does not have."""
        for path, entry in package.entries.items():
            if stored is None or stored.entries.get(path) != entry:
                self.add(package.content(path), entry.sha256)
        self.add(package.manifest())
        return package.version()

    def flush(self, scratch: Path) -> None:
        folders: set[Path] = set()
        for name, data in self._held.items():
            path = self._root / place_of(name)
            if not path.is_file() or path.read_bytes() != data:
                disk.place_file(path, data, scratch, 0o444)
            folders.update((path.parent, path.parent.parent))
        disk.sync_folders(folders)
        self._held.clear()

    def discard(self) -> None:
        self._held.clear()

    def get(self, name: str, code: ErrorCode = "ledger_damaged") -> bytes:
        """An object's bytes, checked against its name."""
        if name in self._held:
            return self._held[name]
        file = None
        with suppress(FileNotFoundError, NotADirectoryError):
            file = read_regular(f"{self._root}/{place_of(name)}") if _NAME.fullmatch(name) else None
        if file is None or sha256(file.content) != name:
            raise Refusal(
                code,
                f"{place_of(name)} {'is missing' if file is None else 'was changed'}. Restore it "
                "from version control or a backup.",
                path=place_of(name),
            )
        return file.content

    def read(self, model: type[_M], name: str, code: ErrorCode = "ledger_damaged") -> _M:
        try:
            return model.model_validate_json(self.get(name, code))
        except ValueError:
            raise Refusal(
                "upgrade_required",
                f"{place_of(name)} is not a {model.__name__} that this version can read. If a "
                "newer version wrote this workspace, upgrade.",
                path=place_of(name),
            ) from None

    def package(self, version: Version) -> Package:
        package = Package.from_manifest(self.get(version.manifest), self.get)
        for path in (*package.entries, *package.links, *package.links.values()):
            if {"", ".", ".."} & set(path.split("/")):
                raise Refusal(
                    "ledger_damaged",
                    f"{place_of(version.manifest)} lists {path!r}, which lies outside the skill. "
                    "No version of this tool writes that.",
                )
        return package

    def stored(self) -> Iterator[str]:
        for path in sorted((self._root / FOLDER).glob("??/*")):
            if _NAME.fullmatch(name := path.parent.name + path.name):
                yield name


def cases_in(objects: Objects, charges: Iterable[CallsCharged]) -> Iterator[KeptCase]:
    """The texts of the cases that were run, from the objects that these charges name."""
    for charge in charges:
        for name in charge.cases or []:
            yield from objects.read(KeptCases, name).cases


def add_cases(objects: Objects, cases: Iterable[KeptCase]) -> list[str]:
    """Add the cases in batches, and return the objects' names. The next commit stores them."""
    batches: list[list[KeptCase]] = []
    room = 0
    for case in cases:
        size = len(case.to_bytes())
        if size > room:
            batches.append([])
            room = limits.KEPT_CASES_OBJECT_BYTES
        batches[-1].append(case)
        room -= size
    return [objects.add(KeptCases(cases=batch).to_bytes()) for batch in batches]
