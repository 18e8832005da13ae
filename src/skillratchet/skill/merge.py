"""Carrying an edit made on an older version over to the best one."""

import re

from skillratchet.contracts.errors import Refusal, join_truncated
from skillratchet.formats.text import encoding_of
from skillratchet.skill.align import hunks
from skillratchet.skill.links import linked, with_links_of
from skillratchet.skill.paths import places_down_to
from skillratchet.skill.tree import File, Link, Package, changed_on_disk

_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_Stored = File | Link | None
_Edit = tuple[int, int, tuple[str, ...]]


class _ConflictError(Exception):
    pass


def merge(base: Package, best: Package, edited: Package) -> Package:
    """Apply the changes from `base` to `edited` onto `best`, or refuse, naming the conflicts."""
    edited = with_links_of(base, edited)
    files: dict[str, _Stored] = dict(best.stored())
    conflicts = []
    for path in changed_on_disk(base, edited):
        try:
            files[path] = _merge_file(*(side.stored_at(path) for side in (base, best, edited)))
        except _ConflictError as conflict:
            conflicts.append(f"{path} ({conflict})")
    kept = {path: file for path, file in files.items() if file is not None}
    conflicts += _clashing_paths(list(kept)) + _stranded_links(kept)
    if conflicts:
        raise Refusal(
            "merge_conflict",
            f"The edit and the best version both change {join_truncated(conflicts)}. Run "
            "`checkout best`, make the edit there, and stage that.",
            conflicts=conflicts,
        )
    return linked(kept)


def _clashing_paths(paths: list[str]) -> list[str]:
    folded = {path.casefold(): path for path in paths}
    return [
        f"{path} (its name clashes with another path)"
        for path in paths
        if folded[path.casefold()] != path
        or any(path[: slash.start()].casefold() in folded for slash in re.finditer("/", path))
    ]


def _stranded_links(items: dict[str, File | Link]) -> list[str]:
    return [
        f"{path} (the link's target, {item.target}, is gone)"
        for path, item in items.items()
        if isinstance(item, Link) and not any(item.target in places_down_to(p) for p in items)
    ]


def _merge_file(base: _Stored, best: _Stored, edited: _Stored) -> _Stored:
    if best in (base, edited):
        return edited
    if base is None or best is None or edited is None:
        raise _ConflictError("added on both sides" if base is None else "deleted on one side")
    if isinstance(base, Link) or isinstance(best, Link) or isinstance(edited, Link):
        raise _ConflictError("a symbolic link")
    executable = best.executable if edited.executable == base.executable else edited.executable
    if best.content in (base.content, edited.content):
        return File(edited.content, executable)
    if edited.content == base.content:
        return File(best.content, executable)
    return File(_merge_text(base.content, best.content, edited.content), executable)


def _merge_text(*sides: bytes) -> bytes:
    """Merges by line, ignoring endings. The result keeps the best's encoding and endings."""
    encodings = [encoding for side in sides if (encoding := encoding_of(side))]
    if len(encodings) < len(sides):
        raise _ConflictError("a binary file")
    raw = [_LINE.findall(side.decode(name)) for side, name in zip(sides, encodings, strict=True)]
    base, best, edited = ([line.rstrip("\r\n") for line in lines] for lines in raw)
    ours, theirs = _edits(base, best), _edits(base, edited)
    theirs = [edit for edit in theirs if edit not in ours]
    clashes = [start + 1 for start, end, _ in theirs if any(_overlap(start, end, e) for e in ours)]
    if clashes:
        raise _ConflictError(f"line {join_truncated(clashes)} of the base")
    ending = (raw[1][0][len(best[0]) :] if best else "") or "\n"
    merged = list(raw[1])
    for start, end, lines in reversed(theirs):
        shift = sum(len(new) - (stop - begin) for begin, stop, new in ours if stop <= start)
        merged[start + shift : end + shift] = [line + ending for line in lines]
    body = [line if line.endswith(("\r", "\n")) else line + ending for line in merged[:-1]]
    text = "".join(body + merged[-1:])
    try:
        return text.encode(encodings[1])
    except UnicodeEncodeError:
        return text.encode()


def _edits(old: list[str], new: list[str]) -> list[_Edit]:
    return [(h.old_start, h.old_end, tuple(new[h.new_start : h.new_end])) for h in hunks(old, new)]


def _overlap(start: int, end: int, other: _Edit) -> bool:
    """Whether two edits touch the same lines, or insert at the same place."""
    begin, stop, _ = other
    return start == begin or (start < stop and begin < end)
