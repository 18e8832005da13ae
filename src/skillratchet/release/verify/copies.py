"""Throwaway copies of a working tree. All are of one snapshot, which nothing is run in."""

import hashlib
import os
import queue
import shutil
import stat
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from skillratchet.formats.text import as_text, lines_of
from skillratchet.release.verify.git import repository_for
from skillratchet.workspace.disk import remove

_CACHES = (".git", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache")
_MOST_READ = 32 * 1024 * 1024


def _entries(folder: Path) -> Iterator[os.DirEntry[str]]:
    with os.scandir(folder) as listing:
        found = sorted((e for e in listing if e.name not in _CACHES), key=lambda e: e.name)
    for entry in found:
        if entry.is_dir(follow_symlinks=False):
            yield from _entries(Path(entry.path))
        else:
            yield entry


def _marks(folder: Path) -> dict[str, tuple[int, ...]]:
    """A write, even one that puts the time back, moves the time of change."""
    found = (
        {e.path: e.stat(follow_symlinks=False) for e in _entries(folder)} if folder.is_dir() else {}
    )
    return {
        os.path.relpath(p, folder): (s.st_ino, s.st_size, s.st_ctime_ns) for p, s in found.items()
    }


@dataclass
class Loan:
    folder: Path
    changed: list[str] = field(default_factory=list)
    """The files that were changed in it. This is known once it is given back."""


class Copies:
    def __init__(self, root: Path, scratch: Path, left_out: set[Path]) -> None:
        self.root, self.scratch = root, scratch
        self.dropped: list[str] = []
        """What could not be copied."""
        self._top = scratch / "snapshot"
        self._top.mkdir()
        self.snapshot = repository_for(root, self._top)
        self._copy(root, self.snapshot, {*left_out, scratch, root / ".git"})
        self._idle: queue.SimpleQueue[Path] = queue.SimpleQueue()

    def _copy(self, source: Path, target: Path, left_out: set[Path]) -> None:
        target.mkdir(parents=True, exist_ok=True)
        for path in source.iterdir():
            if path in left_out:
                continue
            if (
                path.name == ".git" and not path.is_dir()
            ):  # a submodule's, which leads to the real one
                repository_for(source, target)
                continue
            place, real = target / path.name, Path(os.path.realpath(path))
            try:
                if path.is_symlink() and real.is_relative_to(self.root):
                    place.symlink_to(os.path.relpath(real, source))
                elif path.is_symlink() and not real.exists():
                    place.symlink_to(self.scratch / "nowhere" / path.name)
                elif path.is_dir() and not path.is_symlink():
                    self._copy(path, place, left_out)
                elif path.is_file():
                    shutil.copy2(path, place)
                else:
                    self.dropped.append(path.relative_to(self.root).as_posix())
            except (PermissionError, FileNotFoundError):
                self.dropped.append(path.relative_to(self.root).as_posix())

    @contextmanager
    def borrowed(self) -> Iterator[Loan]:
        """A copy to work in. One that was changed is not used again."""
        try:
            top = self._idle.get_nowait()
        except queue.Empty:
            top = Path(tempfile.mkdtemp(dir=self.scratch)) / self.root.name
            shutil.copytree(self._top, top, symlinks=True)
        copy = top / self.snapshot.relative_to(self._top)
        before, loan = _marks(copy), Loan(copy)
        yield loan
        after = _marks(copy)
        loan.changed = sorted(p for p in {*before, *after} if before.get(p) != after.get(p))
        if loan.changed:
            remove(top)
        else:
            self._idle.put(top)

    def inside(self, cited: str) -> str | None:
        """A path in the tree or any copy of it, from the root. None if it leads elsewhere."""
        path, depth = Path(cited), len(self.snapshot.relative_to(self._top).parts)
        try:
            if path.is_relative_to(self.scratch):
                path = Path(*path.relative_to(self.scratch).parts[2 + depth :])
            elif path.is_relative_to(self.root):
                path = path.relative_to(self.root)
            return (self.snapshot / path).resolve().relative_to(self.snapshot).as_posix()
        except (ValueError, OSError, RuntimeError):
            return None

    def lines(self, path: str) -> list[str]:
        place = self.snapshot / path
        readable = stat.S_ISREG((status := place.stat()).st_mode) and status.st_size <= _MOST_READ
        return lines_of(as_text(place.read_bytes()) or "") if readable else []

    def is_opaque(self, path: str) -> bool:
        """Whether it is a file with content that `lines` cannot show: binary, or too large."""
        place = self.snapshot / path
        return os.path.isfile(place) and place.stat().st_size > 0 and not self.lines(path)

    def digest(self) -> str:
        """Of the tree's files, so that no opinion outlives what it was of."""
        whole = hashlib.sha256()
        for path in sorted(self.paths()):
            with (self.snapshot / path).open("rb") as file:
                whole.update(os.fsencode(path) + hashlib.file_digest(file, "sha256").digest())
        return whole.hexdigest()

    def paths(self) -> list[str]:
        files = (e.path for e in _entries(self.snapshot) if e.is_file(follow_symlinks=False))
        return [Path(path).relative_to(self.snapshot).as_posix() for path in files]


@contextmanager
def copies_of(root: Path, left_out: set[Path]) -> Iterator[Copies]:
    with tempfile.TemporaryDirectory(prefix="verify-", ignore_cleanup_errors=True) as name:
        yield Copies(root, Path(name).resolve(), left_out)
