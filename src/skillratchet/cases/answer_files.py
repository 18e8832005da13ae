"""Which of a skill's files hold its cases' answers, so that no agent or proposer gets them."""

import glob
import json
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice
from pathlib import Path
from posixpath import basename, dirname

from skillratchet.agents.command_files import scripts_in
from skillratchet.cases.finding import own_case_files
from skillratchet.cases.readers.case_files import CaseFile
from skillratchet.contracts.cases import Case
from skillratchet.skill.target import HERE, entry_points, skill_folders, split_withheld
from skillratchet.skill.tree import File, forbidden_by, is_evaluation_data
from skillratchet.trials.attachments import source_of

_DATA_FILE = re.compile(r"\.(json|jsonl|ndjson|yaml|yml|csv|tsv)(\.\w+|~)?$", re.IGNORECASE)
_ONLY_WORDS = bytes(c if c > 127 or chr(c).isalnum() else ord(" ") for c in range(256)).lower()
_ESCAPED_BREAK = re.compile(rb"\\[nrt]")
_WORDS_COMPARED = 40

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
        found = replace(sure.and_patterns(more), inferred=(*self.inferred, *sorted(unasked)))
        inner = (skill / folder for folder in skill_folders(edited) if folder != HERE)
        return found.and_files(skill, (path for each in inner for path in own_case_files(each)))

    def in_use(self, files: Files) -> list[str]:
        """The patterns that withhold one of these files, outside `evals/`."""
        paths = [path for path in self.split(files)[1] if not is_evaluation_data(path)]
        return sorted(set(filter(None, (forbidden_by(path, self.patterns) for path in paths))))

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
    graders |= {path: files[path].content for path in _imported_by(graders, files)}
    searched = {p: f.content for p, f in files.items() if p in baseline or dirname(p) == home}
    keys = answer_keys(searched, cases, graders.values())
    suspects = {*keys, *beside, *graders}.difference(entry_points(files))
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


def _imported_by(graders: Mapping[str, bytes], files: Files) -> Iterator[str]:
    """The scripts beside a grader's that it names, unless the skill keeps its own there."""
    for grader, content in graders.items():
        if (folder := dirname(grader)).partition("/")[0] not in ("", *_SKILLS_OWN_FOLDERS):
            for path in (path for path in files if dirname(path) == folder):
                name = basename(path).partition(".")[0]
                forms = (f"./{name}", f"import {name}", f"from {name} ")
                if name and any(is_named(form, [content]) for form in forms):
                    yield path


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


def is_data_file(name: str) -> bool:
    """A backup of one, such as `cases.json.bak`, is one too."""
    return bool(_DATA_FILE.search(name))


def vocabulary_of(content: bytes) -> Sequence[int]:
    """The hashes of its words, which are small enough to keep for the next search."""
    return array("q", map(hash, set(_words(content))))


class AnswerSearch:
    """Finds cases in a file of any format in one pass, by the rarest word of each input."""

    def __init__(self, cases: Sequence[Case], *, by_id: bool = False) -> None:
        """With `by_id`, a case's id may stand in a file in place of its input."""
        answered = [(c, a) for c in cases if (a := c.expected.strip() or next(iter(c.rubric), ""))]
        self.size = len(answered)
        asked = [
            (case.id, question, _forms(answer))
            for case, answer in answered
            for text in ((case.input, case.id) if by_id and not case.id.isdigit() else [case.input])
            for question in _forms(text)
        ]
        uses = Counter(word for _, question, _ in asked for word in set(question.split()))
        self._by_word: dict[bytes, list[tuple[str, bytes, set[bytes]]]] = defaultdict(list)
        for entry in asked:
            rarest = min(entry[1].split(), key=lambda word: (uses[word], -len(word)))
            self._by_word[rarest].append(entry)
        self._hashes = set(map(hash, self._by_word))

    def may_find(self, vocabulary: Iterable[int]) -> bool:
        return not self._hashes.isdisjoint(vocabulary)

    def finds(self, content: bytes, least: int) -> bool:
        """Whether it sets that many of the cases, or else all of them, beside their answers."""
        wanted = max(1, min(least, self.size))
        return len(list(islice(self._cases_in(_words(content)), wanted))) == wanted

    def _cases_in(self, words: list[bytes]) -> Iterator[str]:
        vocabulary, found = set(words), set[str]()
        shared = self._by_word.keys() & vocabulary
        text = _joined(words) if shared else b""
        for name, question, answers in (entry for w in shared for entry in self._by_word[w]):
            # Looking up an answer's words is far quicker than searching the whole text for it.
            possible = (answer for answer in answers if vocabulary.issuperset(answer.split()))
            if name not in found and any(a in text for a in possible) and question in text:
                found.add(name)
                yield name


def _forms(text: str) -> set[bytes]:
    """Its first words, as they are and as JSON escapes them."""
    spellings = text.encode(errors="replace"), json.dumps(text).encode()
    return {_joined(words[:_WORDS_COMPARED]) for words in map(_words, spellings) if words}


def _words(content: bytes) -> list[bytes]:
    return _ESCAPED_BREAK.sub(b" ", content).translate(_ONLY_WORDS).split()


def _joined(words: Iterable[bytes]) -> bytes:
    return b" " + b" ".join(words) + b" "
