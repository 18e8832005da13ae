"""The cases that a change was written around. They say nothing of other cases."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from skillratchet.checking.comparisons import Comparison
from skillratchet.checking.old_cases import earlier_cases
from skillratchet.contracts.cases import Case
from skillratchet.evaluation.answers import Files, paths_in
from skillratchet.formats.text import as_text
from skillratchet.importers.attached import source_of
from skillratchet.skill.leaks import texts_of
from skillratchet.skill.words import words

Phrase = tuple[str, ...]
_WINDOW = 8
_STRIDE = 2
_CODE = re.compile(r"(?=(?:\D*\d){3}).{5,}")
"""A word such as an order's number, by which a pasted table can look a case up."""
_COMMON = 3
"""What this many inputs share is a template or a label, which an honest skill may well hold."""


def quoted_by(cases: Sequence[Case], parent: Files, candidate: Files) -> set[str]:
    """Those whose input, answer or criterion the new side holds more often than the old one."""
    owners: dict[Phrase, list[Case]] = defaultdict(list)
    for case in cases:
        for phrase in {phrase for _, text in texts_of(case) for phrase in _phrases(text)}:
            owners[phrase].append(case)
    added = _counts(owners, candidate, parent) - _counts(owners, parent, candidate)
    telling = (owners[p] for p in added if len({case.input for case in owners[p]}) < _COMMON)
    return {case.id for own in telling for case in own}


def _counts(phrases: Collection[Phrase], files: Files, other: Files) -> Counter[Phrase]:
    """In the files that differ from the other side's."""
    text = " ".join(as_text(f.content) or "" for path, f in files.items() if other.get(path) != f)
    # In a script's strings, accents and line breaks may be escaped.
    text = re.sub(r"\\u([0-9a-fA-F]{4})", lambda found: chr(int(found[1], 16)), text)
    parts = tuple(words(re.sub(r"\\[nrt]", " ", text)))
    sizes = set(map(len, phrases))
    runs = (parts[n : n + size] for size in sizes for n in range(len(parts) - size + 1))
    return Counter(run for run in runs if run in phrases)


def _phrases(text: str) -> Iterator[Phrase]:
    if parts := tuple(words(text)):
        last = max(0, len(parts) - _WINDOW)
        for start in (*range(0, last, _STRIDE), last):
            yield parts[start : start + _WINDOW]
        yield from ((word,) for word in parts if _CODE.fullmatch(word))


def brought_by(comparison: Comparison, cases: Sequence[Case], source: Path) -> set[str]:
    """Those that the old side lacked, or had with another answer or other files."""
    if (earlier := earlier_cases(comparison, source)) is None:
        return set()
    known = set(map(_task, earlier))
    old, new = comparison.parent.files, comparison.candidate.files
    changed = [Path(path) for path in {*old, *new} if old.get(path) != new.get(path)]

    def has_other_files(case: Case) -> bool:
        sources = (source_of(name, source) for name in (*case.files, *case.hidden_files))
        places = list(paths_in(comparison.folder, sources))
        return any(path.is_relative_to(place) for place in places for path in changed)

    return {case.id for case in cases if _task(case) not in known or has_other_files(case)}


def _task(case: Case) -> Case:
    return replace(case, id="", family=None, tags=(), split=None)
