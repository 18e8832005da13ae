"""Diffs between versions: their size for the edit budget, and patches in git's format.

A patch reproduces bytes exactly, and is itself always UTF-8.
"""

import base64
import hashlib
import re
import zlib
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from skillratchet.base import limits
from skillratchet.base.errors import Refusal
from skillratchet.base.text import lines_of
from skillratchet.contracts.events import DiffSummary
from skillratchet.skill.legacy_text import encoding_of
from skillratchet.skill.tree import Link, Package, changed_on_disk, edited_paths

_CONTEXT = 3
_LINE = re.compile(r"[^\n]*\n|[^\n]+")
_BINARY_ROW = 52
_LINK_MODE = "120000"


class Hunk(NamedTuple):
    """`old[old_start:old_end]` gives way to `new[new_start:new_end]`."""

    old_start: int
    old_end: int
    new_start: int
    new_end: int


@dataclass(frozen=True)
class FileChange:
    """A changed file. Lines are decoded and carry no endings; a binary side has none."""

    path: str
    old: list[str]
    new: list[str]
    hunks: list[Hunk]
    binary_bytes: int

    @property
    def deleted(self) -> list[str]:
        return [line for h in self.hunks for line in self.old[h.old_start : h.old_end]]

    @property
    def added(self) -> list[str]:
        return [line for h in self.hunks for line in self.new[h.new_start : h.new_end]]

    @property
    def changed_bytes(self) -> int:
        """Bytes removed and added, less what each hunk keeps at its start and end."""
        total = 0
        for hunk in self.hunks:
            old = "\n".join(self.old[hunk.old_start : hunk.old_end]).encode()
            new = "\n".join(self.new[hunk.new_start : hunk.new_end]).encode()
            total += len(old) + len(new) - 2 * sum(_common_ends(old, new))
        return total


class _Blob(NamedTuple):
    """A file or a link, as git stores it."""

    mode: str
    content: bytes


def file_changes(before: Package, after: Package) -> list[FileChange]:
    changes = []
    for path in edited_paths(before, after):
        if before.content(path) == after.content(path):
            changes.append(FileChange(path, [], [], [], 0))
            continue
        texts = before.text(path), after.text(path)
        old, new = (lines_of(text or "") for text in texts)
        sizes = [
            len(side.content(path))
            for side, text in zip((before, after), texts, strict=True)
            if text is None
        ]
        changes.append(FileChange(path, old, new, hunks(old, new), max(sizes, default=0)))
    return changes


def summarise(changes: list[FileChange]) -> DiffSummary:
    added = sum(len(change.added) for change in changes)
    deleted = sum(len(change.deleted) for change in changes)
    return DiffSummary(
        changed_files=len(changes),
        added_lines=added,
        deleted_lines=deleted,
        total_line_changes=added + deleted,
        changed_bytes=sum(change.changed_bytes for change in changes),
        binary_bytes=sum(change.binary_bytes for change in changes),
        paths=[change.path for change in changes],
    )


def git_patch(before: Package, after: Package, prefix: str = "") -> str:
    """The whole patch. `prefix` is the skill's folder in the repository that the patch is for."""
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


def hunks(old: Sequence[Hashable], new: Sequence[Hashable]) -> list[Hunk]:
    """A minimal diff of two sequences."""
    start, tail = _common_ends(old, new)
    # An item that only one side has can never match, so leaving it out keeps the diff minimal.
    shared = set(old[start : len(old) - tail]) & set(new[start : len(new) - tail])
    numbers = {item: number for number, item in enumerate(shared)}
    old_at = [i for i in range(start, len(old) - tail) if old[i] in shared]
    new_at = [j for j in range(start, len(new) - tail) if new[j] in shared]
    if len(old_at) * len(new_at) > limits.DIFF_CELLS:
        raise Refusal(
            "limit_exceeded",
            f"Changes in one file lie more than {min(len(old_at), len(new_at)):,} lines apart, "
            "too far to align. Stage them as separate candidates.",
        )
    kept = []
    if shared:
        from rapidfuzz.distance import Indel

        edits = Indel.editops([numbers[old[i]] for i in old_at], [numbers[new[j]] for j in new_at])
        blocks = edits.as_matching_blocks()
        kept = [(old_at[b.a + k], new_at[b.b + k]) for b in blocks for k in range(b.size)]
    found, i, j = [], start, start
    for next_i, next_j in (*kept, (len(old) - tail, len(new) - tail)):
        if next_i > i or next_j > j:
            found.append(Hunk(i, next_i, j, next_j))
        i, j = next_i + 1, next_j + 1
    return found


def _common_ends(old: Sequence[Hashable], new: Sequence[Hashable]) -> tuple[int, int]:
    """How many items the two share at the start, and then at the end."""
    most = min(len(old), len(new))
    start = next((i for i in range(most) if old[i] != new[i]), most)
    rest = most - start
    return start, next((i for i in range(rest) if old[-1 - i] != new[-1 - i]), rest)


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
        yield from _binary_literal(now)
        yield from _binary_literal(was)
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


def _binary_literal(content: bytes) -> Iterator[str]:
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
    """A path as git writes it, in quotes and with octal escapes if it needs them."""
    escaped = "".join(
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\' else f"\\{byte:03o}"
        for byte in name.encode()
    )
    return name if escaped == name else f'"{escaped}"'
