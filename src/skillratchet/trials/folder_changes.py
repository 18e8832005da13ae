"""What an agent changed in its folder, within limits, and making those changes again."""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import islice
from pathlib import Path

from skillratchet.base import limits
from skillratchet.base.canonical import well_formed
from skillratchet.contracts.calls import ChangedFile
from skillratchet.skill.folder import read_regular
from skillratchet.skill.legacy_text import as_text
from skillratchet.skill.tree import File
from skillratchet.workspace.disk import cleared_place, put_file

_MOST_BYTES_READ = 4 * limits.KEPT_CHARACTERS
_MOST_BYTES_LEFT = 100 * limits.MIB
_MOST_ENTRIES = 50_000
_NOT_OPENED = frozenset({".git", ".venv", "node_modules"})
_CACHES = frozenset({"__pycache__", ".pytest_cache"})
_MORE = "(more files)"

Stamps = Mapping[str, tuple[int, int]]
"""The size of each entry of a folder, and the time of its last change."""


def stamps_of(folder: Path) -> Stamps:
    entries = islice(_entries(str(folder)), _MOST_ENTRIES)
    return {path: _stamp(path, entry) for path, entry in entries}


def _stamp(path: str, entry: os.DirEntry[str]) -> tuple[int, int]:
    """A folder that is not opened, such as `.git`, never counts as changed."""
    with suppress(OSError):
        if not path.endswith("/"):
            status = entry.stat(follow_symlinks=False)
            return status.st_size, status.st_ctime_ns
    return 0, 0


def changes_in(
    folder: Path, before: Mapping[str, File], set_up: Stamps | None = None
) -> list[ChangedFile]:
    """How the folder differs from the files `before`, and from what a case's `setup` left.

    No link is followed and no pipe is read.
    """
    set_up = set_up or {}
    found = dict(islice(_entries(str(folder)), _MOST_ENTRIES))
    gone = [path for path in {*before, *set_up} if not os.path.lexists(folder / path)]
    changes, room = list[ChangedFile](), limits.KEPT_CHARACTERS_OF_FILES
    for path in sorted([*found, *gone], key=lambda path: (path.count("/"), path)):
        change: ChangedFile | None = ChangedFile(path=well_formed(path), change="deleted")
        if path in found:
            is_untouched = path in set_up and set_up[path] == _stamp(path, found[path])
            change = None if is_untouched else _change(path, found[path], before.get(path), room)
        if change is None:
            continue
        if path in set_up and change.change == "added":
            change = change.model_copy(update={"change": "changed"})
        if len(changes) == limits.KEPT_FILES - 1:
            break
        changes.append(change)
        room -= len(change.text or "")
    else:
        if len(found) < _MOST_ENTRIES:
            return changes
    return [*changes, ChangedFile(path=_MORE, change="added", whole=False)]


def _entries(folder: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Everything but folders, and those folders that are empty or not opened, with a last `/`."""
    waiting: list[tuple[str, os.DirEntry[str] | None]] = [("", None)]
    while waiting:
        prefix, parent = waiting.pop()
        listed = []
        if parent is None or parent.name not in _NOT_OPENED:
            with suppress(OSError), os.scandir(parent or folder) as listing:
                listed = list(islice(listing, _MOST_ENTRIES))
        if parent and not listed:
            yield prefix, parent
        for entry in listed:
            if not entry.is_dir(follow_symlinks=False):
                yield prefix + entry.name, entry
            elif entry.name not in _CACHES:
                waiting.append((f"{prefix}{entry.name}/", entry))


def _change(path: str, entry: os.DirEntry[str], old: File | None, room: int) -> ChangedFile | None:
    change = ChangedFile(path=well_formed(path), change="changed" if old else "added", whole=False)
    if path.endswith("/"):
        is_empty = entry.name not in _NOT_OPENED and os.access(entry, os.R_OK)
        return change.model_copy(update={"whole": is_empty and change.path == path})
    size, file = 0, None
    with suppress(OSError):
        size = entry.stat(follow_symlinks=False).st_size
        may_be_same = old is not None and size == len(old.content)
        if entry.is_file(follow_symlinks=False) and (may_be_same or size <= _MOST_BYTES_READ):
            file = read_regular(entry.path, getattr(os, "O_NOFOLLOW", 0))
    if file is None:
        return change.model_copy(update={"bytes": size})
    if file == old:
        return None
    text = None
    if size <= _MOST_BYTES_READ:
        text = as_text(file.content) if size else ""
    kept = None if text is None else text[: min(room, limits.KEPT_CHARACTERS)]
    whole = kept is not None and kept.encode() == file.content and change.path == path
    return change.model_copy(
        update={"bytes": size, "text": kept, "whole": whole, "executable": file.executable}
    )


def files_left(changes: Sequence[ChangedFile], folder: Path) -> dict[str, File]:
    """What was added or changed. Only what `changes` do not hold whole is read from `folder`."""
    files, room = {}, _MOST_BYTES_LEFT
    for change in changes:
        if change.whole and change.text is not None:
            files[change.path] = File(change.text.encode(), change.executable)
        elif 0 < change.bytes <= room:
            with suppress(OSError):
                if file := read_regular(str(folder / change.path), getattr(os, "O_NOFOLLOW", 0)):
                    files[change.path], room = file, room - change.bytes
    return files


def apply_changes(changes: Sequence[ChangedFile], folder: Path) -> None:
    """Makes the changes again in a folder as the agent found it. Each must be whole."""
    for change in sorted(changes, key=lambda change: change.change != "deleted"):
        if change.change == "deleted":
            cleared_place(folder, change.path)
        elif change.path.endswith("/"):
            cleared_place(folder, change.path).mkdir()
        else:
            put_file(folder, change.path, File((change.text or "").encode(), change.executable))
