"""The criteria in a Markdown task file, and where each one's box is in its bytes."""

import codecs
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from markdown_it import MarkdownIt
from markdown_it.token import Token

from skillratchet.contracts.canonical import canonical, sha256
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.model import Notice
from skillratchet.formats.text import encoding_of, lines_of
from skillratchet.package.frontmatter import frontmatter_end
from skillratchet.package.markdown import heading_key

_BOX = re.compile(r"(?P<indent>\s*)(?:(?:[-*+]|\d{1,9}[.)])[ \t]+)+\[(?P<mark>[ xX\xa0])\](?=\s|$)")
_DECLARATION = re.compile(r"(?P<indent>[ \t]*)- enumerate:(?P<rest>.*)")
_LOOKS_DECLARED = re.compile(r"\s*(?:[-*+]\s*)?\W{0,2}enumerate\W{0,2}\s*:", re.IGNORECASE)
_LITERAL_HTML = re.compile(r"\s*<(?:!--|pre\b|script\b|style\b|textarea\b)", re.IGNORECASE)
_WITH_BOM = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}


@dataclass(frozen=True)
class Criterion:
    key: str
    """Stays the same when the box is ticked or the line moves."""
    text: str
    context: tuple[str, ...]
    """The heading and the items that it is under."""
    line: int
    ticked: bool
    offset: int
    mark: bytes
    """What to write at `offset` to tick it. Empty if that would move other bytes."""
    command: str | None
    """Empty for a declaration that is malformed."""


@dataclass(frozen=True)
class Task:
    text: str
    criteria: list[Criterion]
    notices: list[Notice]


def _tokens(lines: list[str]) -> tuple[list[Token], set[int]]:
    """The tokens, and the lines that are code, comments or frontmatter."""
    literal = set(range(frontmatter_end(lines)))
    # A list inside a tag such as <details> counts, but one inside a comment does not.
    for html in (True, False):
        source = "\n".join(
            "" if n in literal and not html else line for n, line in enumerate(lines)
        )
        tokens = MarkdownIt("commonmark", {"html": html}).parse(source)
        for token in tokens:
            is_comment = token.type == "html_block" and _LITERAL_HTML.match(token.content)
            if token.map and (is_comment or (not html and token.type in ("fence", "code_block"))):
                literal.update(range(*token.map))
    return tokens, literal


def _items(tokens: list[Token], section: str | None) -> Iterator[tuple[int, str, tuple[str, ...]]]:
    """Each list item's first line, first paragraph and context. A quotation has none."""
    headings: dict[str, str] = {}
    parents, quoted = list[str](), 0
    for position, token in enumerate(tokens):
        if token.type == "heading_open" and token.level == 0:
            headings = {tag: text for tag, text in headings.items() if tag < token.tag}
            headings[token.tag] = tokens[position + 1].content
        elif token.type.startswith("blockquote_"):
            quoted += token.nesting
        elif token.type == "list_item_close":
            parents.pop()
        elif token.type == "list_item_open":
            opening = tokens[position + 1]
            has_text = opening.type in ("paragraph_open", "heading_open")
            text = tokens[position + 2].content if has_text else ""
            wanted = section is None or heading_key(section) in map(heading_key, headings.values())
            if text and opening.map and wanted and not quoted:
                yield opening.map[0], text, (*list(headings.values())[-1:], *parents)
            parents.append(re.sub(r"^\[.\]\s*", "", " ".join(text.split())))


def _declaration(lines: list[str], number: int, indent: int) -> tuple[int, str] | None:
    following = next((n for n in range(number + 1, len(lines)) if lines[n].strip()), None)
    match = _DECLARATION.match(lines[following]) if following else None
    if not following or not match or len(match["indent"].expandtabs(4)) < indent + 2:
        return None
    parts = MarkdownIt("commonmark").parseInline(match["rest"])[0].children or []
    spans = [part.content for part in parts if part.type == "code_inline"]
    return following, spans[0].strip() if len(spans) == 1 else ""


def read_task(data: bytes, source: str, section: str | None = None) -> Task:
    if (encoding := encoding_of(data)) is None:
        raise Refusal("invalid_task", f"{source} is not text. Save it as UTF-8.")
    bom, encoding = next(
        ((b, e) for b, e in _WITH_BOM.items() if data.startswith(b)), (b"", encoding)
    )
    text = data[len(bom) :].decode(encoding)
    lines, starts = lines_of(text), [0, *(m.end() for m in re.finditer(r"\r\n|\r|\n", text))]
    tokens, accounted = _tokens(lines)
    criteria, seen, tick = list[Criterion](), Counter[bytes](), "x".encode(encoding)
    for number, paragraph, context in _items(tokens, section):
        box = _BOX.match(lines[number])
        if not box or not paragraph.startswith(f"[{box['mark']}]") or not paragraph[3:].strip():
            continue
        declared = _declaration(lines, number, len(box["indent"].expandtabs(4)))
        accounted |= {declared[0]} if declared else set()
        # A declaration that is indented far becomes, to Markdown, part of the paragraph.
        own = [line for line in paragraph[3:].split("\n") if not _DECLARATION.match(line)]
        wording = " ".join(" ".join(own).split())
        identity = canonical([wording, context, declared and declared[1]])
        seen[identity] += 1
        criteria.append(
            Criterion(
                key=sha256(identity + b"%d" % seen[identity])[:16],
                text=wording,
                context=context,
                line=number + 1,
                ticked=box["mark"] in "xX",
                offset=len(bom) + len(text[: starts[number] + box.start("mark")].encode(encoding)),
                mark=tick if len(box["mark"].encode(encoding)) == len(tick) else b"",
                command=declared[1] if declared else None,
            )
        )
    if not criteria:
        where = f" under the heading {section!r}" if section else ""
        raise Refusal("invalid_task", f"{source} has no `- [ ]` criteria{where}, outside examples.")
    return Task(text, criteria, [] if section else list(_ignored(lines, accounted, source)))


def _ignored(lines: list[str], accounted: set[int], source: str) -> Iterator[Notice]:
    for number, line in enumerate(lines):
        if number not in accounted and _LOOKS_DECLARED.match(line):
            message = (
                f"{source}, line {number + 1}: this was not run. A declaration is the next line "
                "under its box, indented two more spaces, and begins `- enumerate:`."
            )
            yield Notice(code="enumerate_ignored", message=message)
