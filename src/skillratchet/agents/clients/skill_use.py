"""Detection of the skills and files that reached the model, by what its tools gave back.

A command does not tell: `cat SKILL.md | wc -l` shows nothing, and any program can print a file.
Texts are compared as runs of a few words, so line numbers, JSON escapes and cuts do not matter.
"""

import glob
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import chain, islice
from pathlib import Path

from skillratchet.agents.clients.client_events import ClientToolCall, unique
from skillratchet.base.text import lines_of
from skillratchet.skill.frontmatter import frontmatter_end
from skillratchet.skill.tree import ENTRY_POINT

_Phrase = tuple[str, ...]
_PHRASE_WORDS = 4
_OPENING_LETTERS = 800
"""This much from the top is a fair part of any text. Claude Code cuts a long result to 2 KB."""
_DISTINCTIVE_LETTERS = 20
"""Fewer could be in a result by chance."""
_MOST_BYTES = 1 << 18
_MOST_MATCHES = 200
_KEPT_VERSIONS = 4
"""Each trial of a version has the same texts, and twenty skills' take over a second to read."""
_ESCAPE = re.compile(r"\\+(?:u([0-9a-f]{4})|[nrt])")
_PRINTERS = ("cat", "sed", "head", "tail", "nl", "awk", "less", "more", "bat")


def texts_of(skills: Iterable[Path]) -> dict[Path, str]:
    return {skill: _text_at(skill / ENTRY_POINT) for skill in skills}


def loaded_by(
    calls: Sequence[ClientToolCall], installed: Mapping[Path, str], invoked: Sequence[str]
) -> tuple[list[str], list[Path]]:
    """The skills and the files, in order. `invoked` are the skills that the prompt loaded."""
    pages = tuple(installed.values())
    entries = dict(zip((skill / ENTRY_POINT for skill in installed), _bodies(pages), strict=True))
    held = (path for skill in installed for path in sorted(skill.rglob("*")))
    resources = _resources((p for p in held if calls and p not in entries), pages)
    skills, files, seen = [*invoked], list[Path](), set[_Phrase]()
    for call in (call for call in calls if not call.denied):
        if call.skill and not call.failed:
            skills.append(call.skill)
        named = _named_by(call)
        others = _resources(path for path in named if path not in resources and path not in entries)
        texts = entries | resources | others
        shown = _shown_by(call, texts.values())
        seen |= shown
        for path, text in texts.items():
            if all(map(shown.isdisjoint, text.lines)):
                continue
            is_looked_at = named.get(path, False) and path not in entries
            is_meant = path in named or text.is_distinctive or _is_titled(path, installed, shown)
            if is_looked_at or (is_meant and text.is_read_in(seen)):
                files.append(path)
                if path in entries:
                    skills.append(path.parent.name)
        if call.file and not call.failed:  # the tool also reads pictures, which give no text
            files.append(call.file)
    return unique(skills), files


@dataclass(frozen=True)
class _KnownText:
    """The phrases by which a file is recognised."""

    lines: list[list[_Phrase]]
    is_distinctive: bool
    """Whether it is enough by itself to know the file by."""
    ends_in_a_word: bool

    def is_read_in(self, seen: set[_Phrase]) -> bool:
        """Whether half of it or its opening was shown. One line of several is a search's match."""
        found = [[phrase for phrase in line if phrase in seen] for line in self.lines]
        if sum(map(bool, found)) < min(2, len(found)):
            return False
        opening = 0
        for phrase in (phrase for line in self.lines for phrase in line):
            if phrase not in seen:
                break
            opening += _letters([[phrase]])
        return opening >= _OPENING_LETTERS or 2 * _letters(found) >= _letters(self.lines)


def _shown_by(call: ClientToolCall, texts: Iterable[_KnownText]) -> set[_Phrase]:
    """The last word of a file with no final newline runs into whatever was printed next."""
    words = _words((call.result or "") if call.shown is None else call.shown)
    endings = {text.lines[-1][-1] for text in texts if text.ends_in_a_word and text.lines}
    joined = " ".join(words)
    return _phrases_in(words) | {ending for ending in endings if " ".join(ending) in joined}


@lru_cache(maxsize=_KEPT_VERSIONS)
def _bodies(pages: tuple[str, ...]) -> list[_KnownText]:
    """Of each, what neither its frontmatter nor a sibling says, if there is enough of that."""
    counts = Counter(phrase for page in pages for phrase in _phrases_in(_words(page)))
    bodies = []
    for page in pages:
        lines = lines_of(page)
        end = frontmatter_end(lines)
        body = _phrases_by_line(lines[end:]) or _phrases_by_line(lines)
        shared = {phrase for phrase in chain(*body) if counts[phrase] > 1}
        shared |= _phrases_in(_words("\n".join(lines[:end])))
        bodies.append(_distinct_part(body, shared, page))
    return bodies


def _is_titled(path: Path, installed: Mapping[Path, str], shown: set[_Phrase]) -> bool:
    """Whether the line that gives a skill's name was shown too."""
    lines = lines_of(installed.get(path.parent, "") if path.name == ENTRY_POINT else "")
    frontmatter = lines[: frontmatter_end(lines)]
    title = _phrases_by_line(line for line in frontmatter if line.startswith("name:"))
    return bool(title) and shown.issuperset(title[0])


def _resources(paths: Iterable[Path], beside: tuple[str, ...] = ()) -> dict[Path, _KnownText]:
    texts = {path: text for path in paths if (text := _text_at(path))}
    tell_apart = _remembered if beside else _told_apart  # a trial's own files never come again
    return dict(zip(texts, tell_apart(tuple(texts.values()), beside), strict=True))


def _told_apart(texts: tuple[str, ...], beside: tuple[str, ...]) -> list[_KnownText]:
    """Each is known by what neither the others nor the texts `beside` them say."""
    phrased = [_phrases_by_line(lines_of(text)) for text in texts]
    counts = Counter(part for lines in phrased for part in set(chain(*lines)))
    shared = _phrases_in(_words("\n".join(beside))) | {part for part, n in counts.items() if n > 1}
    return [_distinct_part(lines, shared, text) for lines, text in zip(phrased, texts, strict=True)]


_remembered = lru_cache(maxsize=_KEPT_VERSIONS)(_told_apart)


def _distinct_part(lines: list[list[_Phrase]], shared: set[_Phrase], whole: str) -> _KnownText:
    own = [left for line in lines if (left := [part for part in line if part not in shared])]
    return _KnownText(own or lines, _letters(own) >= _DISTINCTIVE_LETTERS, whole[-1:].isalnum())


def _named_by(call: ClientToolCall) -> dict[Path, bool]:
    """The files that it names, and whether it asks to see them, so that any part counts."""
    named = {call.file: True} if call.file else {}
    for program in call.programs:
        for word in (*program.words[1:], *program.opened):
            is_a_pattern = "*" in word and not re.search(r"\s", word)
            matches = glob.iglob(word, root_dir=program.folder) if is_a_pattern else [word]
            for place in map(program.place, sorted(islice(matches, _MOST_MATCHES))):
                named[place] = named.get(place, False) or program.program in _PRINTERS
    return named


def _text_at(path: Path) -> str:
    if os.path.isfile(path):
        with suppress(OSError), path.open("rb") as stream:
            data = stream.read(_MOST_BYTES)
            return "" if b"\0" in data else data.decode("utf-8-sig", "replace")
    return ""


def _words(text: str) -> list[str]:
    plain = _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else " ", text)
    return re.findall(r"\w+", plain)


def _phrases_by_line(lines: Iterable[str]) -> list[list[_Phrase]]:
    """Each line that has words, as phrases that cover it."""
    return [list(_covering(words)) for line in lines if (words := _words(line))]


def _covering(words: list[str]) -> Iterator[_Phrase]:
    for end in range(_PHRASE_WORDS, len(words) + _PHRASE_WORDS, _PHRASE_WORDS):
        yield tuple(words[max(0, min(end, len(words)) - _PHRASE_WORDS) : end])


def _phrases_in(words: list[str]) -> set[_Phrase]:
    runs = ([words[start:] for start in range(size)] for size in range(1, _PHRASE_WORDS + 1))
    return {phrase for shifted in runs for phrase in zip(*shifted, strict=False)}


def _letters(lines: Iterable[Iterable[_Phrase]]) -> int:
    return sum(len(word) for line in lines for phrase in line for word in phrase)
