"""The criteria in a Markdown task file, and where each one's box is in its bytes."""

import codecs
import os
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import NamedTuple

from markdown_it import MarkdownIt
from markdown_it.token import Token

from skillratchet.base.canonical import canonical, sha256
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice, parse
from skillratchet.base.phrases import join_truncated
from skillratchet.base.text import lines_of
from skillratchet.importers.documents import read_settings
from skillratchet.release.verify.verify_contracts import TaskProject
from skillratchet.skill.frontmatter import frontmatter_end
from skillratchet.skill.legacy_text import encoding_of
from skillratchet.skill.words import words

_BOX = re.compile(r"(?P<indent>\s*)(?:(?:[-*+]|\d{1,9}[.)])[ \t]+)+\[(?P<mark>[ xX\xa0])\](?=\s|$)")
_DECLARATION = re.compile(r"(?P<indent>[ \t]*)- enumerate:(?P<rest>.*)")
_LOOKS_DECLARED = re.compile(r"\s*(?:[-*+]\s*)?\W{0,2}enumerate\W{0,2}\s*:", re.IGNORECASE)
_LOOKS_BOXED = re.compile(r"\s*(?:[-*+]|\d+[.)])\s*\[\s*\](?!\()\s*\S")
_LITERAL_HTML = re.compile(r"<!--.*?-->|<(pre|script|style|textarea)\b.*?</\1>", re.I | re.DOTALL)
_SPAN = re.compile(r"(`+).+?\1")
_DEEPEST = 100
_WITH_BOM = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
    codecs.BOM_UTF8: "utf-8",
}

_FILES = ("projects.yaml", "add-task-projects.yaml")


@dataclass(frozen=True)
class AcceptanceCriterion:
    key: str
    """Stays the same when the box is ticked or the line moves."""
    text: str
    details: str
    """What is nested under it."""
    headings: tuple[str, ...]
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
    criteria: list[AcceptanceCriterion]
    notices: list[Notice]


class _Item(NamedTuple):
    start: int
    paragraph_end: int
    end: int
    paragraph: str
    headings: tuple[str, ...]
    parents: tuple[str, ...]


def read_task(data: bytes, source: str) -> Task:
    if (encoding := encoding_of(data)) is None:
        raise Refusal("invalid_task", f"{source} is not text. Save it as UTF-8.")
    bom, encoding = next(
        ((b, e) for b, e in _WITH_BOM.items() if data.startswith(b)), (b"", encoding)
    )
    text = data[len(bom) :].decode(encoding)
    lines, starts = lines_of(text), [0, *(m.end() for m in re.finditer(r"\r\n|\r|\n", text))]
    tokens = _parsed(lines, literal := _literal_lines(lines))
    accounted = literal | _covered(tokens, "fence", "blockquote_open")
    criteria, seen, tick = list[AcceptanceCriterion](), Counter[bytes](), "x".encode(encoding)
    for item in _items(tokens):
        box = _BOX.match(lines[item.start])
        if item.start in accounted or not box or not item.paragraph[3:].strip():
            continue
        declared = _declaration(lines, item, len(box["indent"].expandtabs(4)))
        accounted |= {item.start, declared[0] if declared else item.start}
        wording = " ".join(_prose(item.paragraph[3:].split("\n")).split())
        details = _prose(lines[item.paragraph_end : item.end])
        context = (*item.headings[-1:], *item.parents)
        identity = canonical([wording, details, context, declared and declared[1]])
        seen[identity] += 1
        criteria.append(
            AcceptanceCriterion(
                key=sha256(identity + b"%d" % seen[identity])[:16],
                text=wording,
                details=details,
                context=context,
                headings=item.headings,
                line=item.start + 1,
                ticked=box["mark"] in "xX",
                offset=len(bom)
                + len(text[: starts[item.start] + box.start("mark")].encode(encoding)),
                mark=tick if len(box["mark"].encode(encoding)) == len(tick) else b"",
                command=declared[1] if declared else None,
            )
        )
    notices = list(_ignored(lines, accounted, source))
    if not criteria:
        hints = "".join(f" {notice.message}" for notice in notices[:1])
        raise Refusal("invalid_task", f"{source} has no `- [ ]` criteria, outside examples.{hints}")
    return Task(text, criteria, notices)


def under(task: Task, heading: str | None) -> list[AcceptanceCriterion]:
    """The criteria under this heading, or all of them with no heading."""
    if heading is None:
        return task.criteria
    found = [c for c in task.criteria if words(heading) in map(words, c.headings)]
    if not found:
        headings = dict.fromkeys(h for c in task.criteria for h in c.headings)
        known = join_truncated(headings, 12) or "none"
        raise Refusal("invalid_task", f"No criterion is under {heading!r}. The headings: {known}.")
    return found


def _parsed(lines: list[str], literal: set[int]) -> list[Token]:
    """HTML is off, so that a list inside a tag such as <details> counts."""
    source = "\n".join("" if n in literal else line for n, line in enumerate(lines))
    return MarkdownIt("commonmark", {"html": False, "maxNesting": _DEEPEST}).parse(source)


def _covered(tokens: list[Token], *kinds: str) -> set[int]:
    return {n for token in tokens if token.map and token.type in kinds for n in range(*token.map)}


def _literal_lines(lines: list[str]) -> set[int]:
    """Frontmatter, and what lies in a comment or <pre>."""
    has_keys = lines[1:] and re.match(r"[\w-]+:", lines[1])
    literal = set(range(frontmatter_end(lines) if has_keys else 0))
    fenced = _covered(_parsed(lines, literal), "fence")
    text = "\n".join("" if n in fenced else _SPAN.sub("", line) for n, line in enumerate(lines))
    for match in _LITERAL_HTML.finditer(text):
        first = text.count("\n", 0, match.start())
        shares_its_line = bool(text[text.rfind("\n", 0, match.start()) + 1 : match.start()].strip())
        literal.update(range(first + shares_its_line, first + match[0].count("\n") + 1))
    return literal


def _items(tokens: list[Token]) -> Iterator[_Item]:
    headings: dict[str, str] = {}
    parents: list[str] = []
    for position, token in enumerate(tokens):
        if token.type == "heading_open" and token.level == 0:
            headings = {tag: text for tag, text in headings.items() if tag < token.tag}
            headings[token.tag] = tokens[position + 1].content
        elif token.type == "list_item_close":
            parents.pop()
        elif token.type == "list_item_open" and token.map:
            opening = tokens[position + 1]
            has_text = opening.type in ("paragraph_open", "heading_open")
            text = tokens[position + 2].content if has_text else ""
            if text and opening.map:
                (start, stop), above = opening.map, tuple(headings.values())
                yield _Item(start, stop, token.map[1], text, above, tuple(parents))
            parents.append(re.sub(r"^\[.\]\s*", "", " ".join(text.split())))


def _declaration(lines: list[str], item: _Item, indent: int) -> tuple[int, str] | None:
    """The line and command of an item's `enumerate:`, if it has one.

    To Markdown, a declaration that is indented far is part of the paragraph.
    """
    wrapped = [n for n in range(item.start + 1, item.paragraph_end) if _DECLARATION.match(lines[n])]
    later = (n for n in range(item.paragraph_end, len(lines)) if lines[n].strip())
    number = next(chain(wrapped, later), None)
    match = _DECLARATION.match(lines[number]) if number else None
    if not number or not match or len(match["indent"].expandtabs(4)) < indent + 2:
        return None
    parts = MarkdownIt("commonmark").parseInline(match["rest"])[0].children or []
    spans = [part.content for part in parts if part.type == "code_inline"]
    return number, spans[0].strip() if len(spans) == 1 else ""


def _prose(lines: list[str]) -> str:
    """The text without commands or ticks, which would tell an agent what others found."""
    kept = (line for line in lines if line.strip() and not _LOOKS_DECLARED.match(line))
    return re.sub(r"(?m)^(\s*\S+\s+)\[[ xX]\] ", r"\1", "\n".join(kept))


def _ignored(lines: list[str], accounted: set[int], source: str) -> Iterator[Notice]:
    for number, line in enumerate(lines):
        if number in accounted:
            continue
        place = f"{source}, line {number + 1}"
        if _LOOKS_DECLARED.match(line):
            message = (
                f"{place}: this was not run. A declaration comes straight after its criterion, is "
                "indented two more spaces, and begins `- enumerate:`."
            )
            yield Notice(code="enumerate_ignored", message=message)
        elif _LOOKS_BOXED.match(line):
            message = (
                f"{place}: Markdown makes no `- [ ] ` list item of this, so it was not checked."
            )
            yield Notice(code="box_ignored", message=message)


def locate_task(given: Path, start: Path, projects: Path | None) -> tuple[Path, Path]:
    """The task's file and its tree. `given` is a path, or an id that a projects file resolves."""
    for path in (given, start / given):
        if path.is_file():
            return path, start
    is_id = len(given.parts) == 1 and not given.suffix
    listing = (projects or _default_projects(start)) if is_id else None
    if listing is None:
        advice = "For a task id, give --projects FILE." if is_id else ""
        raise Refusal("file_not_found", f"{given} is not a task file.", advice)
    return _find_task(str(given), start, listing)


def _default_projects(start: Path) -> Path | None:
    if named := os.environ.get("SKILLRATCHET_PROJECTS"):
        return Path(named).expanduser()
    places = (folder / name for folder in (start, *start.parents) for name in _FILES)
    return next((place for place in places if place.is_file()), None)


def _projects(path: Path) -> list[TaskProject]:
    document = read_settings(path, "invalid_task")
    listed = document.get("projects") if isinstance(document, dict) else None
    entries = dict(enumerate(listed, 1)) if isinstance(listed, list) else listed
    if not isinstance(entries, dict) or not entries:
        raise Refusal("invalid_task", f"{path} has no `projects`.")
    return [
        parse(TaskProject, e, f"{path}, project {name}", "invalid_task")
        for name, e in entries.items()
    ]


def _find_task(task: str, start: Path, path: Path) -> tuple[Path, Path]:
    """The task's file and its project's root. The longest path that holds `start` wins."""

    def placed(written: str) -> Path:
        return (path.parent / os.path.expanduser(written)).resolve()

    matches = [(placed(p), project) for project in _projects(path) for p in project.match_paths]
    holding = [match for match in matches if start.is_relative_to(match[0])]
    if not holding:
        known = join_truncated(place for place, _ in matches)
        raise Refusal("invalid_task", f"{start} is in no project of {path}, which has {known}.")
    place, project = max(holding, key=lambda match: len(match[0].parts))
    pattern = rf"(?:{re.escape(project.prefix)}[-_ ]?|#)?([0-9]{{1,18}})"
    if not (given := re.fullmatch(pattern, task.strip(), re.IGNORECASE)):
        example = f"{project.prefix}-{1:0{project.number_digits}d}"
        raise Refusal("invalid_task", f"{task!r} is no file, and no task id such as {example}.")
    number = f"{int(given[1]):0{project.number_digits}d}"
    tokens = {
        "nnn": number,
        "prefix_lower": project.prefix_in_filename or project.prefix.lower(),
        "ID": f"{project.prefix}-{number}",
    }
    name = re.sub(r"\{(\w+)\}", lambda m: tokens.get(m[1], m[0]), project.task_filename_template)
    if unknown := re.findall(r"\{\w*\}", name):
        known = join_truncated(f"{{{token}}}" for token in tokens)
        raise Refusal("invalid_task", f"{path}: the template has {unknown[0]}. It may use {known}.")
    root = placed(project.project_root) if project.project_root else place
    if not (file := root / project.task_dir / name).is_file():
        raise Refusal(
            "file_not_found", f"{tokens['ID']} has no task file at {file}. Write it first."
        )
    return file, root
