"""Which files belong to a skill's cases. They hold answers, so no agent or proposer gets them."""

import glob
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from posixpath import basename, dirname

from skillratchet.contracts.cases import Case
from skillratchet.evaluation.commands import scripts_in
from skillratchet.importers.attached import source_of
from skillratchet.importers.case_files import CaseFile
from skillratchet.skill.paths import forbidden_by, is_evaluation_data
from skillratchet.skill.tree import ENTRY_POINT, File

Files = dict[str, File]
DATA_SUFFIXES = (".json", ".jsonl", ".ndjson", ".yaml", ".yml", ".csv", ".tsv")
_CONFIGS = "promptfooconfig.*"
_SKILLS_OWN_FOLDERS = ("scripts", "references", "assets")
_FOR_TESTS = re.compile(r"[._]*(eval|test|golden|bench|fixture|qa/)", re.IGNORECASE)
_CASES_TRIED, _CASES_IN_A_KEY = 24, 3


@dataclass(frozen=True)
class Answers:
    """The files of a skill that are left out of the agent's copy and the proposer's."""

    patterns: tuple[str, ...] = (_CONFIGS,)
    """From the skill's root. `evals/` always counts."""

    def and_patterns(self, patterns: Iterable[str]) -> "Answers":
        return Answers((*self.patterns, *sorted(patterns)))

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
        return sure.and_patterns(_companions(files, baseline, read.cases, home, linked))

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


def _companions(
    files: Files, baseline: Files, cases: Sequence[Case], home: str | None, linked: list[str]
) -> list[str]:
    """Patterns for the answer keys, the `linked` files, and the rest of the case file's folder."""
    folder = f"{home}/" if home and home not in _SKILLS_OWN_FOLDERS else None
    beside = {path for path in files if folder and path.startswith(folder)}
    graders = {path: file.content for path, file in files.items() if forbidden_by(path, linked)}
    keys = {
        path
        for path, file in files.items()
        if path in baseline or dirname(path) == home
        if is_answer_key(path, file.content, cases, graders.values())
    }
    suspects = {*keys, *beside, *graders} - {ENTRY_POINT}
    own = [baseline[path].content for path in (files.keys() & baseline.keys()) - suspects]
    used = {path for path in suspects if is_named(basename(path), own)}
    if folder and _FOR_TESTS.match(folder):
        used -= {path for path in beside if path in keys or not is_named(path, own)}
    elif folder and is_named(folder, own):  # a folder that the skill works with, such as `data/`
        used |= beside - keys
    if folder and used.isdisjoint(beside):
        return [glob.escape(path) for path in (folder, *suspects - beside - used)]
    return [glob.escape(path) for path in suspects - used]


def is_answer_key(
    name: str, content: bytes, cases: Sequence[Case], graders: Iterable[bytes] = ()
) -> bool:
    """Whether a data file is read by a grader's script, or sets several cases beside answers."""
    if not name.lower().endswith(DATA_SUFFIXES):
        return False
    return is_named(basename(name), graders) or holds_answers(content, cases, by_id=True)


def holds_answers(content: bytes, cases: Sequence[Case], *, by_id: bool) -> bool:
    """Whether it has the inputs and answers of several cases. A sample of them is looked for."""
    text, found, tried = content.decode(errors="replace"), 0, 0
    for case in cases[:: max(1, len(cases) // _CASES_TRIED)]:
        if answer := case.expected.strip() or next(iter(case.rubric), ""):
            is_asked = _is_in(text, case.input) or (by_id and f'"{case.id}"' in text)
            found, tried = found + (is_asked and _is_in(text, answer)), tried + 1
    return found >= min(_CASES_IN_A_KEY, max(1, tried))


def _is_in(text: str, passage: str) -> bool:
    """Its first line, as it is or as JSON writes it."""
    line = passage.strip().partition("\n")[0]
    forms = {line, *(json.dumps(line, ensure_ascii=plain)[1:-1] for plain in (True, False))}
    return bool(line) and any(form in text for form in forms)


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
