"""The files of a workspace, in a folder or a zip, and the order in which they are written.

That order makes a crash at any point leave the state before or after:

1. Objects. Until a ledger line names one, it means nothing.
2. One ledger line. This is the commit.
3. Copies, swapped in by rename. The next writer finishes any that a crash left undone.
"""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from skillratchet.base import limits
from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import join_truncated
from skillratchet.base.text import check_size
from skillratchet.contracts.events import Event
from skillratchet.skill.tree import Package
from skillratchet.workspace import disk, journal, ledger, objects

OBJECTIVE = "objective.json"
BASELINE = "snapshots/baseline"
BEST = "snapshots/best"
CANDIDATES = "candidates"
_QUARANTINE = "quarantine"
_SCRATCH = ".scratch"
_LOCK = ".lock"
_EXPORT_MARK = ".export-pending"
_LARGE_BYTES, _LARGE_FILES = 10**6, 100
_GIT_FILES = {
    ".gitattributes": "* -text\n",
    ".gitignore": (
        f"/snapshots/\n/{CANDIDATES}/\n/{_QUARANTINE}/\n/{_SCRATCH}/\n"
        f"/{_LOCK}\n/{journal.LOCK}\n/{_EXPORT_MARK}\n"
    ),
}


class WorkspaceFolder:
    """The reads and writes of one workspace's folder."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.objects = objects.Objects(root)
        self._scratch = root / _SCRATCH

    def read_ledger(
        self, known: ledger.Ledger | None = None, *, strict: bool = False
    ) -> ledger.Ledger:
        path = self.root / ledger.FILE
        data = path.read_bytes() if path.is_file() else b""
        found = ledger.parse_ledger(data, known, strict=strict)
        if found.records:
            return found
        if (self.root / BASELINE).exists() and (self.root / objects.FOLDER).exists():
            raise ledger.damaged(1, "the ledger is missing or empty")
        what = f"has no {ledger.FILE}" if self.root.exists() else "does not exist"
        raise Refusal(
            "invalid_workspace",
            f"{self.root} {what}. Check the path, or create it with `start` or `init`.",
        )

    def check_unused(self) -> None:
        """A new workspace needs an empty folder, or one left by an `init` that never committed."""
        if not os.path.lexists(self.root):
            return
        if not self.root.is_dir():
            raise Refusal("workspace_exists", f"{self.root} is a file. Choose another path.")
        names = {path.name for path in self.root.iterdir()} - {".DS_Store", journal.LOCK}
        path = self.root / ledger.FILE
        if path.is_file() and b"\n" in (data := path.read_bytes()):
            raise Refusal(
                "workspace_exists",
                f"{self.root} already holds an experiment. Choose another folder; `init --from` "
                "starts a successor there.",
            )
        if _LOCK in names:
            names -= {_LOCK, _SCRATCH, objects.FOLDER, *_GIT_FILES}
            if path.is_file() and not ledger.parse_ledger(data).records:
                names.remove(ledger.FILE)
        if names:
            raise Refusal(
                "workspace_exists",
                f"{self.root} is not empty ({join_truncated(sorted(names))}). Choose a new or "
                "empty folder.",
            )

    @contextmanager
    def creating(self) -> Iterator[None]:
        """Hold the lock of a new workspace, after making its folder."""
        self.check_unused()
        self.root.mkdir(parents=True, exist_ok=True)
        with disk.locked(self.root / _LOCK):
            self.check_unused()
            self._scratch.mkdir(exist_ok=True)
            for name, text in _GIT_FILES.items():
                disk.place_file(self.root / name, text.encode(), self._scratch)
            disk.sync_folders([self.root.resolve().parent])
            yield

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Hold the lock. A folder with no ledger is refused, and gets no lock file."""
        if not (self.root / ledger.FILE).is_file():
            self.read_ledger()
        with disk.locked(self.root / _LOCK):
            disk.remove(self._scratch)
            self._scratch.mkdir(exist_ok=True)
            yield

    def commit(self, current: ledger.Ledger, event: Event) -> ledger.Ledger:
        """Store the objects that were added, then append the event over any torn line."""
        self.objects.flush(self._scratch)
        return current.append(self.root / ledger.FILE, [event], utc_now())

    def trim(self, current: ledger.Ledger) -> None:
        """Cut a torn line off the ledger."""
        disk.append(self.root / ledger.FILE, b"", len(current.data))

    def write_copy(self, name: str, content: Package | bytes) -> None:
        if isinstance(content, bytes):
            disk.place_file(self.root / name, content, self._scratch, 0o444)
        else:
            disk.replace_tree(self.root / name, content, self._scratch)

    def write_candidate(self, name: str, candidate: Package, best: Package) -> None:
        """A large skill shares its unchanged files with the best's copy, which was just checked."""
        is_large = candidate.size > _LARGE_BYTES or len(candidate.entries) > _LARGE_FILES
        same = (p for p, entry in candidate.entries.items() if best.entries.get(p) == entry)
        twins = {path: f"{self.root}/{BEST}/{path}" for path in same} if is_large else None
        disk.replace_tree(self.root / name, candidate, self._scratch, twins)

    def remove_copy(self, name: str) -> None:
        disk.replace_tree(self.root / name, None, self._scratch)
        with suppress(OSError):
            (self.root / name).parent.rmdir()

    def quarantine(self, name: str) -> str:
        """Move a changed copy aside, because the change may be somebody's work."""
        place = f"{_QUARANTINE}/{name.replace('/', '-')}-{os.urandom(3).hex()}"
        (self.root / _QUARANTINE).mkdir(exist_ok=True)
        os.rename(self.root / name, self.root / place)
        return place

    @property
    def export_pending(self) -> bool:
        return (self.root / _EXPORT_MARK).exists()

    def mark_export(self, *, pending: bool) -> None:
        if pending:
            disk.place_file(self.root / _EXPORT_MARK, b"", self._scratch)
            disk.sync_folders([self.root])
        else:
            disk.remove(self.root / _EXPORT_MARK)


@contextmanager
def unpacked(path: Path) -> Iterator[Path]:
    """The workspace at `path`: a folder as it is, or a zip unpacked until the block ends."""
    if not path.is_file():
        yield path
        return
    import tempfile
    import zipfile
    import zlib

    with tempfile.TemporaryDirectory() as folder:
        try:
            with zipfile.ZipFile(path) as archive:
                size = sum(member.file_size for member in archive.infolist())
                check_size(size, limits.ZIPPED_WORKSPACE_BYTES, f"{path}, unpacked,")
                # zipfile drops `..` and leading slashes from names, and makes no links.
                archive.extractall(folder)
        except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError) as error:
            raise Refusal(
                "invalid_workspace", f"{path} is neither a folder nor a sound zip ({error})."
            ) from None
        found = sorted(Path(folder).rglob(ledger.FILE), key=lambda file: len(file.parts))
        if not found or (found[1:] and len(found[1].parts) == len(found[0].parts)):
            what = "several workspaces. Unpack it, and name them" if found else f"no {ledger.FILE}"
            raise Refusal("invalid_workspace", f"{path} holds {what}.")
        yield found[0].parent


def named(folder: Path) -> Path:
    """The path with the folder's own name at its end, which `.` and `..` lack."""
    return folder.resolve() if folder.name in ("", "..") else folder


def successor_of(workspace: Path, *, is_first: bool) -> Path:
    """`mine` is followed by `mine-2`, and that by `mine-3`. The first's own number stays."""
    workspace = named(workspace)
    numbered = None if is_first else re.fullmatch(r"(.+)-(\d{1,3})", workspace.name)
    stem, number = numbered.groups() if numbered else (workspace.name, "1")
    return workspace.with_name(f"{stem}-{int(number) + 1}")


def candidate_copy(candidate_id: str) -> str:
    return f"{CANDIDATES}/{candidate_id}/skill"


def utc_now() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
