"""The sections, blocks and links of a Markdown file."""

import re
from collections.abc import Iterator, Sequence
from functools import cache
from typing import TYPE_CHECKING, Literal, NamedTuple
from urllib.parse import unquote

from skillratchet.formats.text import lines_of
from skillratchet.skill.frontmatter import frontmatter_end
from skillratchet.skill.tree import Package

if TYPE_CHECKING:
    from markdown_it import MarkdownIt
    from markdown_it.token import Token

_NOT_A_FILE = re.compile(
    r"^(?:[a-zA-Z][a-zA-Z0-9+.-]*:|[/#~$])|[{}<>*]|^(?i:url|uri|link|href|path|\.\.\.)$"
)
_TABLE_RULE = re.compile(r"^(?=.*\|)(?=.*-)[ |:-]+$", re.MULTILINE)
Zone = Literal["frontmatter", "code", "prose"]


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


@cache
def _parser() -> "MarkdownIt":
    from markdown_it import MarkdownIt

    # Skills often wrap Markdown in XML-style tags, which CommonMark would take for raw HTML.
    return MarkdownIt("commonmark", {"html": False})


def _tokens(lines: list[str]) -> list["Token"]:
    start = frontmatter_end(lines)
    return _parser().parse("\n" * start + "\n".join(lines[start:]))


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


def headings(lines: list[str]) -> list[tuple[str, int, int]]:
    """Each one's text, its first line and the line after it. Those in lists and quotes are not."""
    tokens = _tokens(lines)
    return [
        (tokens[index + 1].content, token.map[0], token.map[1])
        for index, token in enumerate(tokens)
        if token.type == "heading_open" and token.map and token.level == 0
    ]


def list_items(lines: list[str]) -> list[tuple[int, int]]:
    """Each outermost one's first line, and the line after it."""
    items = (t.map for t in _tokens(lines) if (t.type, t.level) == ("list_item_open", 1))
    return [(span[0], span[1]) for span in items if span]


def heading_key(heading: str) -> str:
    return " ".join(re.sub(r"[*_`]", "", heading.strip().lstrip("#")).casefold().split())


def sections(package: Package, paths: list[str], heading: str) -> list[tuple[str, str]]:
    """The path and text of each section with this heading, subsections included."""
    found = []
    for path in filter(is_markdown, paths):
        lines = lines_of(package.text(path) or "")
        tokens = _tokens(lines)
        marks = [
            (token.map[0], token.tag, heading_key(tokens[index + 1].content))
            for index, token in enumerate(tokens)
            if token.type == "heading_open" and token.map and token.level == 0
        ]
        for index, (start, level, key) in enumerate(marks):
            if key == heading_key(heading):
                end = next((m[0] for m in marks[index + 1 :] if m[1] <= level), len(lines))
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
