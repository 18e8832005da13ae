"""What a change did to a skill's cases: those that it broke, brought, or was written around.

A case that the change brought or quotes says nothing of other cases.
"""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from skillratchet.agents.named import NamedAgent
from skillratchet.base.errors import Refusal
from skillratchet.base.text import decode
from skillratchet.cases.answer_files import Files, paths_in
from skillratchet.cases.readers.case_files import find_own_cases, parse_case_file, read_case_file
from skillratchet.checking.case_selection import obstacle
from skillratchet.checking.comparisons import Comparison
from skillratchet.contracts.cases import Case
from skillratchet.skill.leaks import texts_of
from skillratchet.skill.legacy_text import as_text
from skillratchet.skill.words import words
from skillratchet.trials.attachments import source_of
from skillratchet.trials.jobs import temporary_folder
from skillratchet.workspace.disk import put_file

Phrase = tuple[str, ...]
_WINDOW = 8
_STRIDE = 2
_CODE = re.compile(r"(?=(?:\D*\d){3}).{5,}")
"""A word such as an order's number, by which a pasted table can look a case up."""
_COMMON = 3
"""What this many inputs share is a template or a label, which an honest skill may well hold."""


def had_cases(comparison: Comparison) -> bool:
    with _old_copy(comparison) as copy:
        return find_own_cases(copy) is not None


def earlier_cases(comparison: Comparison, source: Path) -> list[Case] | None:
    """None if nothing tells what they were, as with a copy of the skill that has no cases."""
    base = comparison.base
    try:
        if not (inside := next(paths_in(comparison.folder, [source]), None)):
            content = base and base.content_of(source.resolve())
            if content is None:
                return None
            return (
                parse_case_file(decode(content, str(source), "invalid_cases"), source).cases
                if content
                else []
            )
        with _old_copy(comparison) as copy:
            if path := copy / inside if (copy / inside).is_file() else find_own_cases(copy):
                return read_case_file(path).cases
    except Refusal:
        return []
    return [] if base else None


def lost_cases(
    comparison: Comparison, cases: Sequence[Case], source: Path, agents: Sequence[NamedAgent]
) -> dict[str, str]:
    """The obstacle of each case that cannot be run, and that could at `--base`."""
    causes = {case.id: cause for case in cases if (cause := obstacle(case, agents, source))}
    if not (causes and (base := comparison.base)):
        return {}

    def existed(path: Path) -> bool:
        if inside := next(paths_in(comparison.folder, [path]), None):
            return any(Path(name).is_relative_to(inside) for name in comparison.parent.files)
        place = path.resolve()
        return os.path.exists(place) or (place.is_relative_to(base.top) and base.had(place))

    earlier = earlier_cases(comparison, source) or []
    ran = [old for old in earlier if not obstacle(old, agents, source, existed)]
    still_run = {(case.input, case.files) for case in cases if case.id not in causes}

    def is_same(old: Case, case: Case) -> bool:
        """An id may be only a position, and two cases may share an input."""
        shared = [old.id == case.id, old.input == case.input]
        return all(shared) or (any(shared) and (old.input, old.files) not in still_run)

    return {
        case.id: causes[case.id]
        for case in cases
        if case.id in causes and any(is_same(old, case) for old in ran)
    }


@contextmanager
def _old_copy(comparison: Comparison) -> Iterator[Path]:
    """On the disk, since a case file may refer to others."""
    with temporary_folder("base-") as copy:
        for path, file in comparison.parent.files.items():
            put_file(copy, path, file)
        yield copy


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
