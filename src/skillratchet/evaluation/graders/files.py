"""Graders that look at one file in the folder that the agent left."""

import os
from pathlib import Path

from skillratchet.contracts import limits
from skillratchet.contracts.cases import Case
from skillratchet.contracts.errors import clip
from skillratchet.contracts.evaluation import FileContainsGrader, FileExistsGrader
from skillratchet.evaluation.graders.interface import Grade, Grader, Work
from skillratchet.evaluation.graders.text import comparable
from skillratchet.formats.text import as_text
from skillratchet.importers.attached import place_of
from skillratchet.importers.interface import text_of

_LARGEST = 32 * limits.MIB


class FileExists(Grader):
    settings: FileExistsGrader
    reads_rubric = False
    needs_tools = True

    def check_case(self, case: Case) -> None:
        if place_of(self.settings.path) in map(place_of, case.hidden_files):
            raise ValueError(f"{self.settings.path} is a hidden file, so it always exists")

    def grade(self, work: Work) -> Grade:
        exists = place_in(work.folder, self.settings.path) is not None
        state = "exists" if exists else "does not exist"
        return Grade(passed=exists, feedback=f"{self.settings.path} {state}.")


class FileContains(Grader):
    settings: FileContainsGrader
    reads_rubric = False
    needs_tools = True

    def applies_to(self, case: Case) -> bool:
        return any(map(str.strip, self._parts(case)))

    def check_case(self, case: Case) -> None:
        if not self.applies_to(case):
            raise ValueError("it has no `expected`, which the file_contains grader needs")

    def grade(self, work: Work) -> Grade:
        path = self.settings.path
        try:
            text = text_at(work.folder, path)
        except ValueError as problem:
            return Grade(passed=False, feedback=f"{path} {problem}.", undecided=True)
        parts = self._parts(work.case)
        lacking = self.lacking(work.case, parts, text)
        listing = clip(", ".join(map(repr, lacking or parts)), 300)
        feedback = f"{path} {'lacks' if lacking else 'holds'} {listing}."
        return Grade(passed=not lacking, feedback=feedback)

    def _parts(self, case: Case) -> list[str]:
        wanted = case.wanted if self.settings.expected is None else self.settings.expected
        return list(map(text_of, wanted if isinstance(wanted, list) else [wanted]))

    def lacking(self, case: Case, parts: list[str], content: str) -> list[str]:
        def holds(part: str) -> bool:
            wanted, text = comparable(part, content, case, self.settings.ignore_case)
            return wanted in text

        return [part for part in parts if not holds(part)]


def place_in(folder: Path, path: str) -> Path | None:
    """None if nothing is there. A link that leads out of the folder is not the agent's work."""
    place = Path(os.path.realpath(folder / path))
    return place if place.is_relative_to(folder.resolve()) and os.path.exists(place) else None


def text_at(folder: Path, path: str) -> str:
    """Raises ValueError with the end of a sentence about the file, if it cannot be read as text."""
    place = place_in(folder, path)
    if place is None:
        raise ValueError("does not exist")
    if not place.is_file() or not os.access(place, os.R_OK):
        raise ValueError("is not a file that can be read")
    if place.stat().st_size > _LARGEST:
        raise ValueError(f"is over {_LARGEST // limits.MIB} MiB")
    content = place.read_bytes()
    if (text := as_text(content) if content else "") is None:
        raise ValueError("is not text")
    return text
