"""Patches in git's format. They reproduce bytes exactly, and are themselves always UTF-8."""

import base64
import hashlib
import re
import zlib
from collections.abc import Iterator
from typing import NamedTuple

from skillratchet.formats.text import encoding_of
from skillratchet.skill.align import Hunk, hunks
from skillratchet.skill.tree import Link, Package, changed_on_disk

_CONTEXT = 3
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_BINARY_ROW = 52
_LINK_MODE = "120000"


class _Blob(NamedTuple):
    """A file or a link, as git stores it."""

    mode: str
    content: bytes


def git_patch(before: Package, after: Package, prefix: str = "") -> str:
    """`prefix` is the skill's folder within the repository that the patch is for."""
    return "".join(patch for _, patch in file_patches(before, after, prefix))


def file_patches(before: Package, after: Package, prefix: str = "") -> list[tuple[str, str]]:
    """Each changed file's path, and its part of the patch."""
    folder = "".join(f"{part}/" for part in prefix.split("/") if part not in ("", "."))
    steps: list[tuple[str, _Blob | None, _Blob | None]] = []
    for path in changed_on_disk(before, after):
        old, new = _blob(before, path), _blob(after, path)
        changes_kind = old and new and (old.mode == _LINK_MODE) != (new.mode == _LINK_MODE)
        steps += [(path, old, None), (path, None, new)] if changes_kind else [(path, old, new)]
    # Deletions go first, so that a file can give way to a folder of the same name.
    steps.sort(key=lambda step: step[2] is not None)
    return [(path, "".join(_file_patch(folder + path, old, new))) for path, old, new in steps]


def _blob(package: Package, path: str) -> _Blob | None:
    item = package.stored_at(path)
    if isinstance(item, Link):
        return _Blob(_LINK_MODE, item.text_at(path).encode())
    return None if item is None else _Blob("100755" if item.executable else "100644", item.content)


def _file_patch(path: str, old: _Blob | None, new: _Blob | None) -> Iterator[str]:
    old_name, new_name = _quoted(f"a/{path}"), _quoted(f"b/{path}")
    yield f"diff --git {old_name} {new_name}\n"
    if old and new:
        if old.mode != new.mode:
            yield f"old mode {old.mode}\nnew mode {new.mode}\n"
    elif only := old or new:
        yield f"{'new' if new else 'deleted'} file mode {only.mode}\n"
    was, now = (file.content if file else b"" for file in (old, new))
    if old and new and was == now:
        return
    yield f"index {_blob_id(old)}..{_blob_id(new)}\n"
    if not {encoding_of(was), encoding_of(now)} <= {"utf-8", "utf-8-sig"}:
        yield "GIT binary patch\n"
        yield from _literal(now)
        yield from _literal(was)
    elif was != now:
        end = "\t\n" if " " in path else "\n"
        yield f"--- {old_name}{end}" if old else "--- /dev/null\n"
        yield f"+++ {new_name}{end}" if new else "+++ /dev/null\n"
        yield from _unified(_LINE.findall(was.decode()), _LINE.findall(now.decode()))


def _unified(old: list[str], new: list[str]) -> Iterator[str]:
    groups: list[list[Hunk]] = []
    for hunk in hunks(old, new):
        if groups and hunk.old_start - groups[-1][-1].old_end <= 2 * _CONTEXT:
            groups[-1].append(hunk)
        else:
            groups.append([hunk])
    for group in groups:
        first, last = group[0], group[-1]
        lead, trail = min(_CONTEXT, first.old_start), min(_CONTEXT, len(old) - last.old_end)
        yield (
            f"@@ -{_span(first.old_start - lead, last.old_end + trail)} "
            f"+{_span(first.new_start - lead, last.new_end + trail)} @@\n"
        )
        position = first.old_start - lead
        for hunk in group:
            yield from _marked(" ", old[position : hunk.old_start])
            yield from _marked("-", old[hunk.old_start : hunk.old_end])
            yield from _marked("+", new[hunk.new_start : hunk.new_end])
            position = hunk.old_end
        yield from _marked(" ", old[position : position + trail])


def _marked(mark: str, lines: list[str]) -> Iterator[str]:
    for line in lines:
        yield mark + line + ("" if line.endswith("\n") else "\n\\ No newline at end of file\n")


def _span(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"


def _literal(content: bytes) -> Iterator[str]:
    yield f"literal {len(content)}\n"
    packed = zlib.compress(content)
    for start in range(0, len(packed), _BINARY_ROW):
        row = packed[start : start + _BINARY_ROW]
        length = chr(ord("A") + len(row) - 1 if len(row) <= 26 else ord("a") + len(row) - 27)
        yield f"{length}{base64.b85encode(row, pad=True).decode()}\n"
    yield "\n"


def _blob_id(file: _Blob | None) -> str:
    if file is None:
        return "0" * 40
    blob = b"blob %d\0" % len(file.content) + file.content
    return hashlib.sha1(blob, usedforsecurity=False).hexdigest()


def _quoted(name: str) -> str:
    escaped = "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}"
        for byte in name.encode()
    )
    return name if escaped == name else f'"{escaped}"'
