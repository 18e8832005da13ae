"""Which of a skill's files hold its cases' answers, so that no agent or proposer gets them."""

import glob
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from posixpath import basename, dirname

from skillratchet.agents.command_files import scripts_in
from skillratchet.cases.answer_search import AnswerSearch, is_data_file
from skillratchet.cases.readers.case_files import CaseFile
from skillratchet.contracts.cases import Case
from skillratchet.skill.target import split_withheld
from skillratchet.skill.tree import ENTRY_POINT, File, forbidden_by, is_evaluation_data
from skillratchet.trials.attachments import source_of

Files = dict[str, File]
_CONFIGS = "promptfooconfig.*"
_SKILLS_OWN_FOLDERS = ("scripts", "references", "assets")
_FOR_TESTS = re.compile(r"[._]*(eval|test|golden|bench|fixture|qa/)", re.IGNORECASE)
_CASES_IN_A_KEY = 3


@dataclass(frozen=True)
class Answers:
    """The files of a skill that are left out of the agent's copy and the proposer's."""

    patterns: tuple[str, ...] = (_CONFIGS,)
    """From the skill's root. `evals/` always counts."""
    inferred: tuple[str, ...] = ()
    """Those of the patterns that no case names, and that a user may not expect."""

    def and_patterns(self, patterns: Iterable[str]) -> "Answers":
        return replace(self, patterns=(*self.patterns, *sorted(patterns)))

    def and_files(self, skill: Path, paths: Iterable[Path | None]) -> "Answers":
        return self.and_patterns(map(glob.escape, paths_in(skill, paths)))

    def and_cases(
        self,
        skill: Path,
        source: Path,
        read: CaseFile,
        baseline: Files,
        edited: Files,
        scripts: Iterable[Path] = (),
    ) -> "Answers":
        """With the case file, its hidden files, and whatever else goes with it.

        A file of the last kind stays in the skill if the baseline names it. No edit can free one.
        `scripts` are those of any grader that the cases do not name themselves.
        """
        names = sorted({name for case in read.cases for name in case.hidden_files})
        sure = self.and_files(skill, [source, *(source_of(name, source) for name in names)])
        sure = sure.and_patterns(paths_in(skill, (source.parent / n for n in read.test_files())))
        files, _ = sure.split({**edited, **baseline})
        graders = paths_in(skill, [*scripts, *_scripts_of_checks(read.cases, source)])
        linked = [
            *paths_in(skill, (source.parent / name for name in read.linked_files())),
            *map(glob.escape, graders),
        ]
        home = next((dirname(path) for path in paths_in(skill, [source])), None)
        more = _companions(files, baseline, read.cases, home, linked)
        unasked = (p for p in more if p not in linked and not _FOR_TESTS.match(p))
        return replace(sure.and_patterns(more), inferred=(*self.inferred, *sorted(unasked)))

    def in_use(self, files: Files) -> list[str]:
        """The patterns that withhold one of these files, outside `evals/`."""
        paths = [path for path in self.split(files)[1] if not is_evaluation_data(path)]
        return sorted({forbidden_by(path, self.patterns) or path for path in paths})

    def split(self, files: Files) -> tuple[Files, Files]:
        """What the agent gets, and what it does not."""
        return split_withheld(files, self.patterns)


def _companions(
    files: Files, baseline: Files, cases: Sequence[Case], home: str | None, linked: list[str]
) -> list[str]:
    """Patterns for the answer keys, the `linked` files, and the rest of the case file's folder."""
    folder = f"{home}/" if home and home not in _SKILLS_OWN_FOLDERS else None
    beside = {path for path in files if folder and path.startswith(folder)}
    graders = {path: file.content for path, file in files.items() if forbidden_by(path, linked)}
    searched = {p: f.content for p, f in files.items() if p in baseline or dirname(p) == home}
    keys = answer_keys(searched, cases, graders.values())
    suspects = {*keys, *beside, *graders} - {ENTRY_POINT}
    own = [baseline[path].content for path in (files.keys() & baseline.keys()) - suspects]
    used = {path for path in suspects if is_named(basename(path), own)}
    used |= {p for p in keys if dirname(p) not in (home, "") and is_named(f"{dirname(p)}/", own)}
    if folder and _FOR_TESTS.match(folder):
        used -= {path for path in beside if path in keys or not is_named(path, own)}
    elif folder:  # perhaps one that the skill works with, such as `data/`
        used |= beside - keys if is_named(folder, own) else beside - keys - baseline.keys()
    if folder and used.isdisjoint(beside):
        return [glob.escape(path) for path in (folder, *suspects - beside - used)]
    return [glob.escape(path) for path in suspects - used]


def answer_keys(
    files: Mapping[str, bytes], cases: Sequence[Case], graders: Collection[bytes]
) -> set[str]:
    """The data files that a grader's script names, or that set several cases beside answers."""
    data = {path: content for path, content in files.items() if is_data_file(path)}
    search = AnswerSearch(cases if data else [], by_id=True)
    return {
        path
        for path, content in data.items()
        if is_named(basename(path), graders) or search.finds(content, _CASES_IN_A_KEY)
    }


def is_named(name: str, texts: Iterable[bytes]) -> bool:
    return any(name.encode(errors="replace") in text for text in texts)


def _scripts_of_checks(cases: Iterable[Case], source: Path) -> Iterator[Path]:
    commands = {
        tuple(map(str, check["command"]))
        for case in cases
        for check in case.checks
        if isinstance(check.get("command"), list) and check["command"]
    }
    for command in sorted(commands):
        places = [str(source_of(word, source)) if len(word) < 256 else word for word in command]
        yield from map(Path, scripts_in(places, source.parent))


def paths_in(skill: Path, paths: Iterable[Path | None]) -> Iterator[str]:
    """Those that lie in the skill, from its root."""
    root = skill.resolve()
    for place in (path.resolve() for path in paths if path):
        if root in place.parents:
            yield place.relative_to(root).as_posix()
