"""Cutting a skill into parts that do not overlap, and making it without some of them."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator

from skillratchet.contracts.ablation import Part, PartKind
from skillratchet.formats.text import encoding_of, lines_of
from skillratchet.skill.frontmatter import frontmatter_end
from skillratchet.skill.links import linked
from skillratchet.skill.markdown import headings, is_markdown, list_items
from skillratchet.skill.tree import ENTRY_POINT, File, Package

OPENING = "(before the first heading)"
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_MARKER = re.compile(r"^\s*(?:[-*+]|\d+[.)])\s*")
_Span = tuple[str, int, int]


def parts_of(package: Package, kind: PartKind, paths: Collection[str]) -> list[Part]:
    """Those in `paths`, with SKILL.md's first. Neither that file nor its frontmatter is one."""
    parts = []
    for path in sorted(paths, key=lambda path: (path != ENTRY_POINT, path)):
        if not isinstance(file := package.stored_at(path), File):
            continue
        if kind == "file" and path != ENTRY_POINT:
            parts.append(Part(path=path, name=path, bytes=len(file.content), lines=None))
        elif kind != "file" and is_markdown(path) and (text := package.text(path)):
            lines, raw = lines_of(text), _LINE.findall(text)
            for name, start, end in (_sections if kind == "heading" else _bullets)(lines):
                size = len("".join(raw[start:end]).encode())
                parts.append(Part(path=path, name=name, bytes=size, lines=(start + 1, end)))
    return parts


def _sections(lines: list[str]) -> Iterator[_Span]:
    """A heading and its text, up to the next heading of any level. A bare heading is no part."""
    top = frontmatter_end(lines)
    marks = [(OPENING, top, top), *headings(lines)]
    ends = [*(start for _, start, _ in marks[1:]), len(lines)]
    for (name, start, body), end in zip(marks, ends, strict=True):
        if any(line.strip() for line in lines[body:end]):
            yield name, start, end


def _bullets(lines: list[str]) -> Iterator[_Span]:
    """An outermost list item, with all that is under it."""
    for start, end in list_items(lines):
        while not lines[end - 1].strip():
            end -= 1
        yield " ".join(_MARKER.sub("", "\n".join(lines[start:end])).split()), start, end


def without(package: Package, parts: Iterable[Part]) -> Package:
    """Every other byte stays as it is."""
    items, gone = package.stored(), defaultdict[str, set[int]](set)
    for part in parts:
        if part.lines is None:
            del items[part.path]
        else:
            gone[part.path].update(range(part.lines[0], part.lines[1] + 1))
    for path, numbers in gone.items():
        content = package.content(path)
        encoding = encoding_of(content) or "utf-8"
        lines = enumerate(_LINE.findall(content.decode(encoding)), 1)
        text = "".join(line for number, line in lines if number not in numbers)
        items[path] = File(text.encode(encoding), package.entries[path].executable)
    return linked(items)
