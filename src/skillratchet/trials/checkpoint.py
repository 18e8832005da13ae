"""The journal of a command that has no workspace, kept until that command has finished.

After a kill, a cap or a full disk, the same command finds it, and pays for no call again.
"""

import os
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from skillratchet.base.canonical import sha256
from skillratchet.base.errors import Refusal
from skillratchet.trials.call_cache import CallCache
from skillratchet.workspace import disk
from skillratchet.workspace.disk import cache_root, make_private
from skillratchet.workspace.journal import Journal, only_caller

_FOLDER = "unfinished"
_KEPT_S = 30 * 24 * 3600
_ROOM = 200_000
"""Bytes that must be free before the first call."""


@dataclass
class Checkpoint:
    folder: Path
    journal: Journal
    calls: CallCache
    is_finished: bool = False
    """Once this is set, the folder goes as the command ends."""

    def note_output(self, digest: str) -> None:
        """Before it is written, so that the next run may replace it."""
        disk.write_file(self.folder / f"wrote-{digest}", b"")

    def wrote(self, digest: str) -> bool:
        return (self.folder / f"wrote-{digest}").exists()


@contextmanager
def open_checkpoint(command: str, inputs: bytes, otherwise: Path) -> Iterator[Checkpoint]:
    """`inputs` tell this run from others. They name no folder, since a project may be moved.

    With no cache to write in, it goes in `otherwise`.
    """
    name = sha256(command.encode() + inputs)[:24]
    try:
        make_private(folder := cache_root() / _FOLDER / name)
        os.utime(folder)
        _remove_old(folder.parent)
    except (OSError, RuntimeError):
        make_private(folder := otherwise / f".skillratchet-{name}")
    with held(folder, f"The same `{command}` is running already. Wait for it to end."):
        disk.require_room(folder, _ROOM)
        try:
            journal = Journal(folder, None)
        except Refusal as refusal:
            message = f"The calls kept in {folder} cannot be read. Delete it to start afresh."
            raise Refusal(refusal.code, message) from None
        checkpoint = Checkpoint(folder, journal, CallCache(journal))
        try:
            yield checkpoint
        finally:
            if checkpoint.is_finished or not journal.entries:
                disk.remove(folder)


@contextmanager
def held(folder: Path, if_busy: str) -> Iterator[None]:
    """Lock a folder of stored calls, which git ignores. If it is locked, refuse with `if_busy`."""
    with ExitStack() as stack:
        try:
            stack.enter_context(only_caller(folder))
        except Refusal as refusal:
            raise Refusal(refusal.code, if_busy) from None
        disk.write_file(folder / ".gitignore", b"*\n")
        yield


def _remove_old(home: Path) -> None:
    for folder in home.iterdir():
        with suppress(OSError):
            if time.time() - folder.stat().st_mtime > _KEPT_S:
                disk.remove(folder)


@contextmanager
def kept_calls(command: str, inputs: bytes, otherwise: Path) -> Iterator[CallCache]:
    """A cache that outlasts a cap or a kill, and goes once the block ends normally."""
    with open_checkpoint(command, inputs, otherwise) as checkpoint:
        yield checkpoint.calls
        checkpoint.is_finished = True
