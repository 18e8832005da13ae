"""The sections, blocks and links of a skill's Markdown, and the parts that `ablate` cuts."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from itertools import pairwise
from typing import TYPE_CHECKING, Literal, NamedTuple
from urllib.parse import unquote

from skillratchet.base.text import lines_of, lines_with_endings
from skillratchet.contracts.pool import Part, PartKind
from skillratchet.skill.frontmatter import frontmatter_end
from skillratchet.skill.legacy_text import encoding_of
from skillratchet.skill.links import linked
from skillratchet.skill.target import entry_points
from skillratchet.skill.tree import File, Package

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

_NOT_A_FILE = re.compile(
    r"^(?:[a-zA-Z][a-zA-Z0-9+.-]*:|[/#~$])|[{}<>*]|^(?i:url|uri|link|href|path|\.\.\.)$"
)
_TABLE_RULE = re.compile(r"^(?=.*\|)(?=.*-)[ |:-]+$", re.MULTILINE)
Zone = Literal["frontmatter", "code", "prose"]

_OPENING = "(before the first heading)"
_MARKER = re.compile(r"^\s*(?:[-*+]|\d+[.)])\s*")
_Span = tuple[str, int, int]


class Block(NamedTuple):
    """A heading, list item, fence, table or line of a paragraph, with the blank lines before it."""

    lines: Sequence[str]
    level: int
    """A heading's level, and 0 for any other block."""

    @property
    def text(self) -> str:
        return "\n".join(line.rstrip() for line in self.lines if line.strip())


def is_markdown(path: str) -> bool:
    return path.lower().endswith((".md", ".markdown", ".mdx"))


def zones(lines: list[str]) -> list[Zone]:
    """What each line is part of."""
    found: list[Zone] = ["prose"] * len(lines)
    found[: frontmatter_end(lines)] = ["frontmatter"] * frontmatter_end(lines)
    for token in _tokens(lines):
        if token.type == "fence" and token.map:
            found[slice(*token.map)] = ["code"] * len(range(*token.map))
    return found


def blocks(lines: Sequence[str]) -> list[Block]:
    """All of `lines`, in order. A line that ends in a colon stays with what it introduces."""
    levels: dict[int, int] = {}
    for token in _parser().parse("\n".join(lines)):
        if token.map and (token.level == 0 or (token.type, token.level) == ("list_item_open", 1)):
            start, end = token.map
            levels[start] = int(token.tag[1]) if token.type == "heading_open" else 0
            if token.type == "paragraph_open" and not _TABLE_RULE.search(
                "\n".join(lines[start:end])
            ):
                levels.update(dict.fromkeys(range(start, end), 0))
    found, start, end, level = [], 0, 0, 0
    for number, line in enumerate(lines):
        if number in levels:
            if end > start and (level or levels[number] or not lines[end - 1].endswith(":")):
                found.append(Block(lines[start:end], level))
                start = end
            level = levels[number]
        end = number + 1 if line.strip() else end
    return [*found, Block(lines[start:end], level), Block(lines[end:], 0)]


def sections(package: Package, paths: list[str], heading: str) -> list[tuple[str, str]]:
    """The path and text of each section with this heading, subsections included."""
    found = []
    for path in filter(is_markdown, paths):
        lines = lines_of(package.text(path) or "")
        marks = _headings(lines)
        for index, (text, tag, start, _) in enumerate(marks):
            if _heading_key(text) == _heading_key(heading):
                later = (line for _, other, line, _ in marks[index + 1 :] if other <= tag)
                end = next(later, len(lines))
                found.append((path, "\n".join(lines[start:end]).rstrip()))
    return found


def file_links(text: str) -> Iterator[tuple[int, str]]:
    """The line and target of each link or image that points at a relative path."""
    if "](" not in text and "]:" not in text:
        return
    for block in _tokens(lines_of(text)):
        line = block.map[0] + 1 if block.map else 1
        for token in block.children or ():
            line += token.type in ("softbreak", "hardbreak")
            address = token.attrs.get("href") or token.attrs.get("src") or ""
            target = unquote(re.split("[#?]", str(address))[0])
            if target and not _NOT_A_FILE.search(target):
                yield line, target


def parts_of(package: Package, kind: PartKind, paths: Collection[str]) -> list[Part]:
    """The parts of the files in `paths`, with SKILL.md's first. No two overlap.

    SKILL.md as a whole is never a part, and nor is its frontmatter.
    """
    parts, entries = [], entry_points(package.entries)
    for path in sorted(paths, key=lambda path: (path not in entries, path)):
        if not isinstance(file := package.stored_at(path), File):
            continue
        if kind == "file" and path not in entries:
            parts.append(Part(path=path, name=path, bytes=len(file.content), lines=None))
        elif kind != "file" and is_markdown(path) and (text := package.text(path)):
            lines, raw = lines_of(text), lines_with_endings(text)
            for name, start, end in (_section_spans if kind == "heading" else _bullet_spans)(lines):
                size = len("".join(raw[start:end]).encode())
                parts.append(Part(path=path, name=name, bytes=size, lines=(start + 1, end)))
    return parts


def without(package: Package, parts: Iterable[Part]) -> Package:
    """The package without these parts. Every other byte stays as it is."""
    items, gone = package.stored(), defaultdict[str, set[int]](set)
    for part in parts:
        if part.lines is None:
            del items[part.path]
        else:
            gone[part.path].update(range(part.lines[0], part.lines[1] + 1))
    for path, numbers in gone.items():
        content = package.content(path)
        encoding = encoding_of(content) or "utf-8"
        lines = enumerate(lines_with_endings(content.decode(encoding)), 1)
        text = "".join(line for number, line in lines if number not in numbers)
        items[path] = File(text.encode(encoding), package.entries[path].executable)
    return linked(items)


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # Skills often wrap Markdown in XML-style tags, which CommonMark would take for raw HTML.
    return MarkdownIt("commonmark", {"html": False})


def _tokens(lines: list[str]) -> list["Token"]:
    start = frontmatter_end(lines)
    return _parser().parse("\n" * start + "\n".join(lines[start:]))


def _headings(lines: list[str]) -> list[tuple[str, str, int, int]]:
    """Each heading's text, tag, first line and the line after it. Lists and quotes are skipped."""
    return [
        (inline.content, token.tag, token.map[0], token.map[1])
        for token, inline in pairwise(_tokens(lines))
        if token.type == "heading_open" and token.map and token.level == 0
    ]


def _heading_key(heading: str) -> str:
    return " ".join(re.sub(r"[*_`]", "", heading.strip().lstrip("#")).casefold().split())


def _section_spans(lines: list[str]) -> Iterator[_Span]:
    """A heading and its text, up to the next heading of any level. A bare heading is no part."""
    top = frontmatter_end(lines)
    marks = [(_OPENING, "", top, top), *_headings(lines)]
    ends = [*(start for _, _, start, _ in marks[1:]), len(lines)]
    for (name, _, start, body), end in zip(marks, ends, strict=True):
        if any(line.strip() for line in lines[body:end]):
            yield name, start, end


def _bullet_spans(lines: list[str]) -> Iterator[_Span]:
    """An outermost list item, with all that is under it."""
    items = (t.map for t in _tokens(lines) if (t.type, t.level) == ("list_item_open", 1))
    for start, end in filter(None, items):
        while not lines[end - 1].strip():
            end -= 1
        yield " ".join(_MARKER.sub("", "\n".join(lines[start:end])).split()), start, end
