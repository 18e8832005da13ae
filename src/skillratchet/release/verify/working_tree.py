"""A task's working tree: what git says of it, and throwaway copies of one snapshot.

Nothing is run in the snapshot itself.
"""

import hashlib
import os
import queue
import shutil
import stat
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from skillratchet.base.errors import Refusal
from skillratchet.base.text import lines_of
from skillratchet.release.verify.outcome import TreeChange
from skillratchet.skill.git import git, git_line, names_in
from skillratchet.skill.legacy_text import as_text
from skillratchet.skill.tree import ENTRY_POINT
from skillratchet.workspace.disk import remove

_BASES = ("origin/HEAD", "main", "master", "HEAD")
_CACHES = (".git", "__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache")
_MOST_READ = 32 * 1024 * 1024


def changes(root: Path, base: str | None, wanted: Callable[[str], bool]) -> list[TreeChange] | None:
    """The working tree, new files included, against where it branched from `base`."""
    starts = (
        git_line(root, "merge-base", "--end-of-options", name, "HEAD")
        for name in ([base] if base else _BASES)
    )
    if (start := next(filter(None, starts), None)) is None:
        if base:
            raise Refusal("usage_error", f"--base {base} is no commit that {root} branched from.")
        return None
    diff = ("diff", "--no-renames", "--no-ext-diff", "--no-textconv", "--relative", "-z")
    if (listed := git(root, *diff, "--numstat", start, "--")) is None:
        return None
    raw = names_in(git(root, *diff, "--raw", start, "--"))
    edited = {
        path
        for meta, path in zip(raw[::2], raw[1::2], strict=True)
        if meta[1:7] == meta[8:14] != "120000"
    }
    found = []
    for added, deleted, path in (row.split("\t", 2) for row in names_in(listed)):
        if not wanted(path):
            continue
        before = after = None
        if path in edited and added != "-":
            before = as_text(git(root, "show", f"{start}:./{path}") or b"")
            after = as_text((root / path).read_bytes())
        lines = 0 if added == "-" else int(added) + int(deleted)
        in_skill = any((root / folder / ENTRY_POINT).is_file() for folder in Path(path).parents)
        if lines or before is None:
            found.append(TreeChange(path, lines, before, after, in_skill))
    for path in filter(
        wanted, names_in(git(root, "ls-files", "--others", "--exclude-standard", "-z"))
    ):
        text = as_text((root / path).read_bytes()) if (root / path).is_file() else None
        found.append(TreeChange(path, len(lines_of(text or "")), None, None, False))
    return found


@dataclass
class BorrowedCopy:
    folder: Path
    changed: list[str] = field(default_factory=list)
    """The files that were changed in it. This is known once it is given back."""


class TreeCopies:
    """A snapshot of a tree, and copies of that for commands and agents to work in."""

    def __init__(self, root: Path, scratch: Path, left_out: set[Path]) -> None:
        self.root, self.scratch = root, scratch
        self.dropped: list[str] = []
        """What could not be copied."""
        self._top = scratch / "snapshot"
        self._top.mkdir()
        self.snapshot = _repository_for(root, self._top)
        self._copy(root, self.snapshot, {*left_out, scratch, root / ".git"})
        self._idle: queue.SimpleQueue[Path] = queue.SimpleQueue()

    def _copy(self, source: Path, target: Path, left_out: set[Path]) -> None:
        target.mkdir(parents=True, exist_ok=True)
        for path in source.iterdir():
            if path in left_out:
                continue
            # A submodule's `.git` is a file, which leads to the real repository.
            if path.name == ".git" and not path.is_dir():
                _repository_for(source, target)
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
    def borrowed(self) -> Iterator[BorrowedCopy]:
        """A copy to work in. One that was changed is not used again."""
        try:
            top = self._idle.get_nowait()
        except queue.Empty:
            top = Path(tempfile.mkdtemp(dir=self.scratch)) / self.root.name
            shutil.copytree(self._top, top, symlinks=True)
        copy = top / self.snapshot.relative_to(self._top)
        before, borrowed = _file_stamps(copy), BorrowedCopy(copy)
        yield borrowed
        after = _file_stamps(copy)
        borrowed.changed = sorted(p for p in {*before, *after} if before.get(p) != after.get(p))
        if borrowed.changed:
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
        """A hash of the tree's files, so that no stored opinion outlives what it was about."""
        whole = hashlib.sha256()
        for path in sorted(self.paths()):
            with (self.snapshot / path).open("rb") as file:
                whole.update(os.fsencode(path) + hashlib.file_digest(file, "sha256").digest())
        return whole.hexdigest()

    def paths(self) -> list[str]:
        files = (e.path for e in _entries(self.snapshot) if e.is_file(follow_symlinks=False))
        return [Path(path).relative_to(self.snapshot).as_posix() for path in files]


def _repository_for(root: Path, folder: Path) -> Path:
    """Gives `folder` its own repository, with `root`'s history and index. Returns `root`'s place.

    It borrows the objects and has no remote, so nothing done in it reaches the real one.
    """
    top, prefix = (
        git_line(root, "rev-parse", flag) for flag in ("--show-toplevel", "--show-prefix")
    )
    place = folder / ".git"
    if (
        top is None
        or git(root, "clone", "--quiet", "--mirror", "--shared", top, str(place)) is None
    ):
        return folder
    git(place, "config", "--remove-section", "remote.origin")
    # Copying keeps a file's size and time but not its inode, so git must look only at those.
    settings = ["core.bare\nfalse", "core.checkStat\nminimal", "core.trustctime\nfalse"]
    carried = r"^(submodule\..*\.(url|active)|core\.(autocrlf|filemode|ignorecase))$"
    for setting in (
        *settings,
        *names_in(git(root, "config", "--local", "-z", "--get-regexp", carried)),
    ):
        git(place, "config", *setting.split("\n", 1))
    index, exclude = (
        root / (git_line(root, "rev-parse", "--git-path", name) or "")
        for name in ("index", "info/exclude")
    )
    sources = {place / file.name: file for file in (index, *index.parent.glob("sharedindex.*"))}
    sources[place / "info/exclude"] = exclude
    for parent in Path(prefix or "").parents:
        sources |= {
            folder / parent / n: Path(top, parent, n) for n in (".gitignore", ".gitattributes")
        }
    for target, source in sources.items():
        if source.is_file():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy2(source, target)
    if prefix:
        absent = [n for n in names_in(git(folder, "ls-files", "-z")) if not n.startswith(prefix)]
        given = b"".join(os.fsencode(name) + b"\0" for name in absent)
        git(folder, "update-index", "--skip-worktree", "-z", "--stdin", given=given)
    return folder / (prefix or "")


def _entries(folder: Path) -> Iterator[os.DirEntry[str]]:
    with os.scandir(folder) as listing:
        found = sorted((e for e in listing if e.name not in _CACHES), key=lambda e: e.name)
    for entry in found:
        if entry.is_dir(follow_symlinks=False):
            yield from _entries(Path(entry.path))
        else:
            yield entry


def _file_stamps(folder: Path) -> dict[str, tuple[int, ...]]:
    """A stamp for each file. Any write changes it, even one that puts the time back."""
    entries = _entries(folder) if folder.is_dir() else ()
    found = {entry.path: entry.stat(follow_symlinks=False) for entry in entries}
    return {
        os.path.relpath(p, folder): (s.st_ino, s.st_size, s.st_ctime_ns) for p, s in found.items()
    }
