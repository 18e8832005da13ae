"""Which of a skill's files belong to its cases. They hold answers, so the agent never gets them."""

import glob
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path

from skillratchet.importers.attached import source_of
from skillratchet.importers.case_files import CaseFile
from skillratchet.skill.paths import forbidden_by, is_evaluation_data
from skillratchet.skill.tree import ENTRY_POINT, File

Files = dict[str, File]
_CONFIGS = "promptfooconfig.*"


@dataclass(frozen=True)
class Answers:
    patterns: tuple[str, ...] = (_CONFIGS,)
    """From the skill's root. `evals/` always counts."""

    def and_file(self, skill: Path, path: Path | None) -> "Answers":
        return Answers((*self.patterns, *map(glob.escape, paths_in(skill, [path]))))

    def and_linked(self, skill: Path, source: Path, read: CaseFile, text: bytes) -> "Answers":
        """With what the cases refer to, but for a file that `text`, the skill's own, sends the
        agent to. A bare name there may be an output's, so it frees no hidden file."""
        tests = paths_in(skill, (source.parent / name for name in read.test_files()))
        linked = paths_in(skill, (source.parent / name for name in read.linked_files()))
        names = {name for case in read.cases for name in case.hidden_files}
        hidden = paths_in(skill, (source_of(name, source) for name in sorted(names)))
        found = [
            *tests,
            *(path for path in linked if path.encode() not in text),
            *(glob.escape(p) for p in hidden if "/" not in p or p.encode() not in text),
        ]
        return Answers((*self.patterns, *found))

    def in_use(self, files: Files) -> list[str]:
        """The patterns that withhold one of these files, outside `evals/`."""
        paths = [path for path in self.split(files)[1] if not is_evaluation_data(path)]
        return sorted({forbidden_by(path, self.patterns) or path for path in paths})

    def split(self, files: Files) -> tuple[Files, Files]:
        """What the agent gets, and what it does not."""
        kept = {
            path: file
            for path, file in files.items()
            if path == ENTRY_POINT or not forbidden_by(path, self.patterns)
        }
        return kept, {path: file for path, file in files.items() if path not in kept}


def paths_in(skill: Path, paths: Iterable[Path | None]) -> Iterator[str]:
    """Those that lie in the skill, from its root."""
    root = skill.resolve()
    for place in (path.resolve() for path in paths if path):
        if root in place.parents:
            yield place.relative_to(root).as_posix()
