"""Three-way merge of an edit made on an older version into the best one."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import join_truncated
from skillratchet.base.text import encode, lines_with_endings
from skillratchet.skill.diff import hunks
from skillratchet.skill.frontmatter import field_names
from skillratchet.skill.legacy_text import encoding_of
from skillratchet.skill.links import linked, with_links_of
from skillratchet.skill.markdown import Block, Zone, blocks, is_markdown, zones
from skillratchet.skill.tree import File, Link, Package, changed_on_disk, places_down_to

_Lines = Sequence[str]

_Stored = File | Link | None


class _Edit(NamedTuple):
    """The base's lines from `start` to `end` give way to `lines`."""

    start: int
    end: int
    lines: tuple[str, ...]

    @property
    def inserts(self) -> bool:
        return self.start == self.end


class _ConflictError(Exception):
    pass


def merge(base: Package, best: Package, edited: Package) -> Package:
    """Apply the changes from `base` to `edited` onto `best`, or refuse, naming the conflicts."""
    edited = with_links_of(base, edited)
    files: dict[str, _Stored] = dict(best.stored())
    conflicts = []
    for path in changed_on_disk(base, edited):
        try:
            files[path] = _merge_file(path, *(p.stored_at(path) for p in (base, best, edited)))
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


def _merge_file(path: str, base: _Stored, best: _Stored, edited: _Stored) -> _Stored:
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
    return File(_merge_text(path, base.content, best.content, edited.content), executable)


def _merge_text(path: str, *sides: bytes) -> bytes:
    """Merge by line, ignoring endings. The result keeps the best's encoding and endings."""
    encodings = [encoding for side in sides if (encoding := encoding_of(side))]
    if len(encodings) < len(sides):
        raise _ConflictError("a binary file")
    raw = [
        lines_with_endings(side.decode(name)) for side, name in zip(sides, encodings, strict=True)
    ]
    base, best, edited = ([line.rstrip("\r\n") for line in lines] for lines in raw)
    ours = _edits(base, best)
    theirs = [edit for edit in _edits(base, edited) if edit not in ours]
    if clashes := [edit.start + 1 for edit in theirs if any(_clash(edit, e) for e in ours)]:
        raise _ConflictError(f"line {join_truncated(clashes)} of the base")
    ending = (raw[1][0][len(best[0]) :] if best else "") or "\n"
    merged, ending_at, shared = list(raw[1]), {edit.end: edit for edit in ours}, []
    for edit in reversed(theirs):
        shift = sum(len(e.lines) - (e.end - e.start) for e in ours if e.end <= edit.start)
        start, end, lines = edit.start + shift, edit.end + shift, list(edit.lines)
        other = ending_at.get(edit.end)
        if other and other.inserts and edit.inserts:
            zone = _zone_at(base, edit.start) if is_markdown(path) else "code"
            lines = _both_insertions(other, edit, zone)
            start -= len(other.lines)
            shared.append(edit.start + 1)
        elif other and _repeats(edit, other):
            continue
        elif other and _repeats(other, edit):
            end += len(other.lines)
        if lines != best[start:end]:
            merged[start:end] = [line + ending for line in lines]
    result = [line.rstrip("\r\n") for line in merged]
    could_break = shared and is_markdown(path)
    if could_break and not all(_reads_as_in(side, base, result) for side in (best, edited)):
        raise _ConflictError(
            f"line {join_truncated(shared[::-1])} of the base, where the two together break the "
            "frontmatter or a code fence"
        )
    body = [line if line.endswith(("\r", "\n")) else line + ending for line in merged[:-1]]
    return encode("".join(body + merged[-1:]), encodings[1])


def _edits(old: list[str], new: list[str]) -> list[_Edit]:
    return [
        _Edit(h.old_start, h.old_end, tuple(new[h.new_start : h.new_end])) for h in hunks(old, new)
    ]


def _clash(one: _Edit, other: _Edit) -> bool:
    """Whether two edits touch the same lines. Two insertions touch none."""
    if one.inserts and other.inserts:
        return False
    return one.start == other.start or (one.start < other.end and other.start < one.end)


def _repeats(insertion: _Edit, above: _Edit) -> bool:
    """Whether an insertion only adds what the rewritten lines above it end with."""
    has_words = any(map(str.isalnum, "".join(insertion.lines)))
    last = above.lines[-len(insertion.lines) :]
    return insertion.inserts and has_words and holds(last, insertion.lines)


def _zone_at(lines: list[str], position: int) -> Zone:
    """What a line that is inserted there becomes part of."""
    return zones([*lines[:position], "text", *lines[position:]])[position]


def _reads_as_in(side: list[str], base: list[str], merged: list[str]) -> bool:
    """Whether each line that one side added is still frontmatter, code or prose, as it was."""
    was, now = zones(side), set(zip(map(str.rstrip, merged), zones(merged), strict=True))
    added = (n for hunk in hunks(base, side) for n in range(hunk.new_start, hunk.new_end))
    return all((side[n].rstrip(), was[n]) in now for n in added if side[n].strip())


def _both_insertions(ours: _Edit, theirs: _Edit, zone: Zone) -> list[str]:
    lines = _joined(ours.lines, theirs.lines, as_prose=zone == "prose")
    twice = field_names(ours.lines) & field_names(theirs.lines)
    if zone == "frontmatter" and twice and tuple(lines) not in (ours.lines, theirs.lines):
        raise _ConflictError(f"the field {join_truncated(sorted(twice))}")
    return lines


def _joined(first: _Lines, second: _Lines, *, as_prose: bool) -> list[str]:
    """Join two runs of lines that were inserted at one place.

    They keep their order, unless only the second carries on from the text above. In prose, what
    both add goes in once. Code has lines that must repeat, so it stays whole.
    """
    if holds(first, second):
        return list(first)
    if holds(second, first):
        return list(second)
    if _indent(second) > _indent(first):
        first, second = second, first
    if not as_prose:
        return [*first, *second]
    return [line for block in _united_blocks(blocks(first), blocks(second)) for line in block.lines]


def holds(whole: _Lines, part: _Lines) -> bool:
    """Whether `part` stands in `whole` unbroken, blank lines apart."""
    whole_text, part_text = (
        "".join(f"\n{line.rstrip()}" for line in lines if line.strip()) + "\n"
        for lines in (whole, part)
    )
    return part_text in whole_text


def _indent(lines: _Lines) -> int:
    return next(len(line) - len(line.lstrip()) for line in lines if line.strip())


def _united_blocks(first: list[Block], second: list[Block]) -> list[Block]:
    """The blocks of both runs, each under the heading that its author put it under."""
    (lead, sections), (more, others) = _outline(first), _outline(second)
    known = {block.text for block in lead if any(map(str.isalnum, block.text))}
    new = [block for block in more if block.text not in known]
    if not lead or any(block.text for block in new):
        lead += new
    headings = {heading.text: body for heading, body in sections}
    for heading, body in others:
        if heading.text in headings:
            headings[heading.text][:] = _united_blocks(headings[heading.text], body)
        else:
            sections.append((heading, body))
    sections.sort(key=lambda section: -section[0].level)
    return [*lead, *(block for heading, body in sections for block in (heading, *body))]


def _outline(run: list[Block]) -> tuple[list[Block], list[tuple[Block, list[Block]]]]:
    """What stands before any heading, and each outermost heading with all that is under it."""
    lead, sections = list[Block](), list[tuple[Block, list[Block]]]()
    for block in run:
        if block.level and (not sections or block.level <= sections[-1][0].level):
            sections.append((block, []))
        else:
            (sections[-1][1] if sections else lead).append(block)
    return lead, sections
