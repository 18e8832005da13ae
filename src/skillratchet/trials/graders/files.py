"""Graders of the files that an agent left."""

import os
import re
from pathlib import Path

from skillratchet.base import limits
from skillratchet.base.json_text import text_of
from skillratchet.base.phrases import clip
from skillratchet.contracts.cases import Case
from skillratchet.contracts.evaluation import FileContainsGrader, FileExistsGrader
from skillratchet.skill.legacy_text import as_text
from skillratchet.skill.tree import is_allowed, places_down_to
from skillratchet.trials.attachments import place_of
from skillratchet.trials.graders.comparing import is_in, require_a_pattern
from skillratchet.trials.graders.grader import Grade, Grader, Work
from skillratchet.trials.graders.matching import search

_LARGEST_FILE = 32 * limits.MIB


class FileExists(Grader):
    """Passes if the agent left a file at the path."""

    settings: FileExistsGrader
    reads_rubric = False
    needs_tools = True

    def check_case(self, case: Case) -> None:
        if place_of(self.settings.path) in map(place_of, case.hidden_files):
            raise ValueError(f"{self.settings.path} is a hidden file, so it always exists")

    def grade(self, work: Work) -> Grade:
        path, found = self.settings.path, _paths_like(self.settings.path, work)
        if self.settings.new:
            made = {place for each in new_files(work) for place in places_down_to(each)}
            is_new = not made.isdisjoint(map(place_of, found))
            return Grade(passed=is_new, feedback=f"{path} was {'' if is_new else 'not '}created.")
        state = "exists" if found else "does not exist"
        return Grade(passed=bool(found), feedback=f"{path} {state}.")


class FileContains(Grader):
    """Passes if a file that the agent left holds the expected text, or each of a list."""

    settings: FileContainsGrader
    reads_rubric = False
    needs_tools = True

    def applies_to(self, case: Case) -> bool:
        return any(map(str.strip, self._parts(case)))

    def check_case(self, case: Case) -> None:
        if not self.applies_to(case):
            raise ValueError("it has no `expected`, which the file_contains grader needs")
        for part in self._parts(case) if self.settings.regex else ():
            require_a_pattern(part)

    def grade(self, work: Work) -> Grade:
        """Of several files, one that holds it settles the matter, and else one that was read."""
        pattern = self.settings.path
        grades = [self._graded(path, work) for path in _paths_like(pattern, work)]
        best = max(grades, key=lambda grade: (grade.passed, not grade.undecided), default=None)
        return best or _unread(pattern, "does not exist")

    def _graded(self, path: str, work: Work) -> Grade:
        place = work.folder / path
        if not place.is_file() or not os.access(place, os.R_OK):
            return _unread(path, "is not a file that can be read")
        if place.stat().st_size > _LARGEST_FILE:
            return _unread(path, f"is over {_LARGEST_FILE // limits.MIB} MiB")
        content = place.read_bytes()
        if (text := as_text(content) if content else "") is None:
            return _unread(path, "is not text")
        parts = self._parts(work.case)
        if self.settings.regex:
            flags = re.IGNORECASE if self.settings.ignore_case else re.NOFLAG
            grades = {part: search(part, flags, text) for part in parts}
            if open_ := next((grade for grade in grades.values() if grade.undecided), None):
                return open_
            lacking = [part for part in parts if not grades[part].passed]
        else:
            lacking = self.lacking(work.case, parts, text)
        listing = clip(", ".join(map(repr, lacking or parts)), 300)
        feedback = f"{path} {'lacks' if lacking else 'holds'} {listing}."
        return Grade(passed=not lacking, feedback=feedback)

    def _parts(self, case: Case) -> list[str]:
        wanted = case.wanted if self.settings.expected is None else self.settings.expected
        return list(map(text_of, wanted if isinstance(wanted, list) else [wanted]))

    def lacking(self, case: Case, parts: list[str], content: str) -> list[str]:
        return [p for p in parts if not is_in(p, content, case, self.settings.ignore_case)]


def new_files(work: Work) -> list[str]:
    return [file.path.rstrip("/") for file in work.output.files or [] if file.change == "added"]


def _unread(path: str, why: str) -> Grade:
    return Grade(passed=False, feedback=f"{path} {why}.", undecided=True)


def _paths_like(pattern: str, work: Work) -> list[str]:
    """The path if anything is there, or else the files that a pattern finds outside the skills."""
    if "*" not in pattern:
        return [pattern] if _is_inside(work.folder, pattern) else []
    skipped, found = {".git", *work.installed()}, list[str]()
    for parent, folders, files in os.walk(work.folder):
        above = Path(parent).relative_to(work.folder)
        folders[:] = [name for name in folders if (above / name).as_posix() not in skipped]
        found += ((above / name).as_posix() for name in files)
    return [
        path
        for path in sorted(set(found) - skipped)
        if is_allowed(path, [pattern.removeprefix("./")]) and _is_inside(work.folder, path)
    ]


def _is_inside(folder: Path, path: str) -> bool:
    """A link out of the folder is not the agent's work."""
    place = Path(os.path.realpath(folder / path))
    return place.is_relative_to(folder.resolve()) and os.path.exists(place)
