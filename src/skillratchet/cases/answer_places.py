"""Where on the disk a suite's answers lie, and so what its trials and proposers may not read."""

import os
import re
import shutil
import sys
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from skillratchet.agents.command_files import resolved
from skillratchet.agents.kinds import AGENTS
from skillratchet.agents.named import NamedAgent
from skillratchet.base.model import Notice
from skillratchet.base.phrases import join_truncated
from skillratchet.cases.answer_files import (
    Answers,
    AnswerSearch,
    Files,
    answer_keys,
    is_data_file,
    is_named,
    vocabulary_of,
)
from skillratchet.cases.readers.case_folder import FOR_CASES
from skillratchet.contracts.cases import Case
from skillratchet.contracts.clients import clients
from skillratchet.contracts.evaluation import Settings
from skillratchet.skill.folder import is_target
from skillratchet.skill.frontmatter import declared_name
from skillratchet.skill.project import Project
from skillratchet.skill.target import Setting, joined
from skillratchet.skill.tree import ENTRY_POINT, File, Package, forbidden_by
from skillratchet.trials.arms import GuestAgent
from skillratchet.trials.suite import EvalSuite
from skillratchet.workspace import ledger, objects

_MOST_FOLDERS = 5000
"""From each starting point, nearest first. A home folder can hold millions."""
_INSTALLED = (".git", "node_modules", "site-packages", "__pycache__", ".cache")
_LARGEST_FILE = _MOST_SEARCHED = 32 * 2**20
_TELLING_INPUT = 20
_USUAL_FOLDER = "workspaces"
_PERSONAL_SKILLS = [folder for spec in clients().values() for folder in spec.personal_skills]

_MARGIN = re.compile(r"^(?:[\s>+\-<|?]|E(?=\s)|\d+\s*[|:](?!\d))*")
"""What test runners and diffs put before a line that they quote."""
_VALUE = re.compile(r"""["']([^"'\n]+)["']|(\w*\d[\w.-]*)""")
_CELL = re.compile(r"[^,;\t|]+")
_VALUES_IN_A_LIST = 2

_SETTINGS_FILES = (".json", ".yaml", ".yml", ".toml", ".ini", ".md")
"""Any other file in a command may be a log, which differs after every call."""


@dataclass
class Surroundings:
    """The workspaces, skills and data files near what is surveyed. Nothing is read twice."""

    workspaces: list[Path] = field(default_factory=list)
    skills: list[Path] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    _seen: set[str] = field(default_factory=set)
    _names: dict[Path, str] = field(default_factory=dict)
    _sizes: dict[str, int] = field(default_factory=dict)
    """Of the data files."""
    _vocabularies: dict[str, Sequence[int]] = field(default_factory=dict)
    _listed: int = 0

    def survey(self, paths: Iterable[Path]) -> Self:
        """Looks beside each path, in its repository's work trees, and in `workspaces` above it."""
        here = Path.cwd()
        folders = [*(Path(os.path.realpath(path)).parent for path in paths), here]
        above = list(dict.fromkeys(f for folder in folders for f in (folder, *folder.parents)))
        for start in (
            *(folder / _USUAL_FOLDER for folder in above),
            *(folder for folder in folders if folder != folder.parent),
            *(tree for folder in above for tree in _work_trees(folder)),
            *(Path.home() / name for name in _PERSONAL_SKILLS),
        ):
            self._walk(os.path.realpath(start))
        return self

    def _walk(self, start: str) -> None:
        waiting, limit = deque([start]), len(self._seen) + _MOST_FOLDERS
        while waiting and len(self._seen) < limit:
            if (folder := waiting.popleft()) in self._seen:
                continue
            self._seen.add(folder)
            try:
                entries = {entry.name: entry for entry in os.scandir(folder)}
            except OSError:
                continue
            if ledger.FILE in entries and objects.FOLDER in entries:
                self.workspaces.append(Path(folder))
            elif "pyvenv.cfg" not in entries:
                if ENTRY_POINT in entries:
                    self.skills.append(Path(folder))
                for name, entry in sorted(entries.items()):
                    if entry.is_file(follow_symlinks=False):
                        self.files.append(entry.path)
                    elif name not in _INSTALLED and entry.is_dir(follow_symlinks=False):
                        waiting.append(entry.path)

    def skills_named(self, name: str) -> list[Path]:
        for skill in self.skills[len(self._names) :]:
            page = File(content_of(skill / ENTRY_POINT), False)
            self._names[skill] = declared_name(Package.of({ENTRY_POINT: page})) or skill.name
        return [skill for skill in self.skills if self._names[skill] == name]

    def copies_of(self, originals: Iterable[Path]) -> Iterator[Path]:
        for original in filter(None, map(content_of, originals)):
            alike = (Path(name) for name, size in self._data_files() if size == len(original))
            yield from (path for path in alike if content_of(path) == original)

    def excerpts_of(self, cases: Iterable[Case]) -> Iterator[Path]:
        """Files with any of the cases in them, such as a split, an older suite or results."""
        # A short input, such as a country, also stands beside its answer in the agent's own data.
        search = AnswerSearch([case for case in cases if len(case.input) >= _TELLING_INPUT])
        room = _MOST_SEARCHED if search.size else 0
        for name, size in self._data_files():
            if size <= room:
                room -= size
                if name not in self._vocabularies:
                    self._vocabularies[name] = vocabulary_of(content_of(Path(name)))
                is_possible = search.may_find(self._vocabularies[name])
                if is_possible and search.finds(content_of(Path(name)), 1):
                    yield Path(name)

    def _data_files(self) -> Iterable[tuple[str, int]]:
        for name in filter(is_data_file, self.files[self._listed :]):
            with suppress(OSError):
                self._sizes[name] = os.path.getsize(name)
        self._listed = len(self.files)
        return self._sizes.items()


def histories_of(places: Iterable[Path]) -> list[Path]:
    """The `.git` of each repository that holds one of them."""
    folders = {folder for place in places for folder in place.parents}
    return sorted(filter(None, map(_history_of, folders)))


def _work_trees(folder: Path) -> Iterator[Path]:
    """The folder, if it is the root of one, and the others of its repository."""
    if history := _history_of(folder):
        yield folder
        if (history := history.resolve()).name == ".git":
            yield history.parent
        for pointer in history.glob("worktrees/*/gitdir"):
            with suppress(OSError):
                yield (pointer.parent / pointer.read_text(errors="replace").strip()).parent


def _history_of(folder: Path) -> Path | None:
    """A work tree's `.git` is a file that points to it. An empty one is no repository's."""
    history = folder / ".git"
    with suppress(OSError):
        if history.is_file():
            history = folder / history.read_text(errors="replace").removeprefix("gitdir:").strip()
        if (common := history / "commondir").is_file():
            history /= common.read_text(errors="replace").strip()
        if (history / "objects").is_dir():
            return history
    return None


def content_of(path: Path) -> bytes:
    """Nothing, for a file that cannot be read or is too large to be a script or a key."""
    with suppress(OSError):
        if path.is_file() and path.stat().st_size <= _LARGEST_FILE:
            return path.read_bytes()
    return b""


@dataclass(frozen=True)
class SharedAnswers:
    """The text of files that grade many cases, to keep out of what a proposer is told.

    A failed test quotes its own source and prints its values, held-out answers among them.
    """

    lines: frozenset[str]
    values: frozenset[str]
    """Their quoted texts, numbers and table cells."""

    @staticmethod
    def of(contents: Iterable[bytes]) -> "SharedAnswers":
        texts = (content.decode(errors="replace") for content in contents if b"\0" not in content)
        lines = frozenset(filter(None, (_bare(line) for t in texts for line in t.splitlines())))
        cells = (cell.strip() for line in lines for cell in _CELL.findall(line))
        return SharedAnswers(lines, frozenset([*cells, *(v for n in lines for v in _values(n))]))

    def are_in(self, line: str, own: str) -> bool:
        """Whether the line quotes them. `own` is the train case's text and the agent's reply."""
        bare = _bare(line)
        if bare in self.lines and any(word not in own for word in re.findall(r"\w+", bare)):
            return True
        foreign = {value for value in _values(line) if value in self.values and value not in own}
        return len(foreign) >= _VALUES_IN_A_LIST


def _bare(line: str) -> str:
    return _MARGIN.sub("", line).strip()


def _values(line: str) -> list[str]:
    return [quoted or word for quoted, word in _VALUE.findall(line)]


@dataclass(frozen=True, kw_only=True)
class AnswerSources:
    """What the builder needs to know, besides a suite, to find every copy of its answers."""

    baseline: Files
    """The old skill's files. A file that those name is the agent's to read."""
    answers: Answers
    known: Sequence[Path]
    """The skill's folders and any workspace. Their copies nearby are found too."""
    around: Surroundings = field(default_factory=Surroundings)
    other_agents: Sequence[tuple[Settings, Path]] = ()
    """Those that run besides the suite's own, each with its folder."""


def with_answers_hidden(suite: EvalSuite, sources: AnswerSources) -> EvalSuite:
    if suite.hiding is None:
        return suite
    answers, known = sources.answers, sources.known
    baseline, _ = answers.split(sources.baseline)
    case_files = [path.resolve() for path in suite.case_files]
    around = sources.around.survey([*known, *case_files])
    agents = [(suite.evaluation.agent_or_suite, suite.folder), *sources.other_agents]
    needed = {path.resolve() for agent, base in agents for path in _own_files(agent, base)}
    # What the agent or the skill names is theirs to read, unless it is a case's file.
    texts = [*map(content_of, needed), *(file.content for file in baseline.values())]
    skills = list(filter(is_target, known))
    skills += around.skills_named(suite.skill_name)
    folders = [
        *(place for skill in dict.fromkeys(skills) for place in _withheld_in(skill, answers)),
        *(path.parent for path in case_files if _is_for_cases(path.parent, skills)),
        *(Path(path) for case in suite.cases.values() for path in case.sources),
    ]
    kept = {*needed, *_named_beside(needed), *(p for each in agents for p in _runs_on(*each))}
    entered = {*(base.resolve() for _, base in agents), *map(Path.resolve, skills)}
    hidden_names = {name for case in suite.cases.values() for name in case.hidden_files}
    certain = [
        *case_files,
        *around.copies_of(case_files),
        *(suite.attachments[name].source for name in hidden_names),
        *(place for folder in folders for place in _all_but(kept, entered, folder.resolve())),
        *(path for path in _keys(suite) if path not in needed and not is_named(path.name, texts)),
        *(folder for folder in known if folder not in skills),
        *around.workspaces,
    ]
    suite = suite.hiding_too(certain)
    hidden = set(suite.hiding.places if suite.hiding else ())
    watched = {(suite.folder / name).resolve() for name in suite.evaluation.watch}
    in_use = {*needed, *watched}
    excerpts = [
        path
        for path in around.excerpts_of(suite.cases.values())
        if hidden.isdisjoint((path, *path.parents)) and path not in in_use
        if not is_named(path.name, texts) and not is_named(f"{path.parent.name}/", texts)
    ]
    suite = suite.hiding_too([*excerpts, *histories_of([*hidden, *excerpts])])
    if not (names := [*answers.inferred, *map(os.path.relpath, excerpts)]):
        return suite
    message = (
        f"Hid {join_truncated(names)} from the agent, as the cases' answers seem to be there. "
        "If the agent needs such a file, name it in the agent's script or in the old SKILL.md."
    )
    notice = Notice(code="answer_files_hidden", message=message)
    return replace(suite, notices=(*suite.notices, notice))


def without_answers(
    setting: Setting, project: Project | None, used: Iterable[str], suite: EvalSuite
) -> Setting:
    """Without all that is hidden from the suite's trials, and without any other key to its cases.

    `used` are the baseline's linked files, so that no edit can free one by naming it. Those stay,
    unless they are case files or hidden files. With no `project`, only contents tell.
    """
    hidden_names = {name for case in suite.cases.values() for name in case.hidden_files}
    sources = (*suite.case_files, *(suite.attachments[name].source for name in hidden_names))
    certain = {source.resolve() for source in sources}
    likely = {
        suite.objective_file.resolve(),
        *suite.grading_scripts,
        *(suite.hiding.places if suite.hiding else ()),
    }
    contents = {path: file.content for path, file in setting.files.items()}
    keys = answer_keys(contents, list(suite.cases.values()), [])
    if project is None:
        return replace(setting, files={p: f for p, f in setting.files.items() if p not in keys})
    used = {joined(setting.place, path) for path in used}

    def is_an_answer(path: str) -> bool:
        places = (place := project.top / (project.real(path) or path), *place.parents)
        if not certain.isdisjoint(places) or forbidden_by(place.name, Answers().patterns):
            return True
        return path not in used and (path in keys or not likely.isdisjoint(places))

    files = {path: file for path, file in setting.files.items() if not is_an_answer(path)}
    return replace(setting, files=files)


def _is_for_cases(folder: Path, skills: Iterable[Path]) -> bool:
    """A whole project may be called `evals` too."""
    is_a_project = any(folder in skill.resolve().parents for skill in skills)
    names = {*FOR_CASES, *(skill.resolve().name.lower() for skill in skills)}
    is_a_skill = any(folder == skill.resolve() for skill in skills)
    return folder.name.lower() in names and not (is_a_project or is_a_skill)


def _own_files(agent: Settings, base: Path) -> list[Path]:
    words = getattr(agent, "command", None)
    named = [Path(w) for w in resolved(words, base)[1:] if os.path.isabs(w)] if words else []
    names = [*AGENTS.create(agent).scripts(base), *companions_of(agent, base)]
    return [*filter(os.path.isfile, named), *(base / name for name in names)]


def _named_beside(scripts: set[Path]) -> Iterator[Path]:
    """The files and folders that an agent's script names in its own folder."""
    for script in scripts:
        text = [content_of(script)]
        entries = script.parent.glob("*")
        yield from (e for e in entries if e.name == "node_modules" or is_named(e.name, text))


def _runs_on(agent: Settings, base: Path) -> Iterator[Path]:
    """Its program, and the virtual environments of that and of this tool."""
    program = resolved(getattr(agent, "command", None) or [sys.executable], base)[0]
    place = Path(shutil.which(program) or program)
    yield from (place.resolve(), Path(sys.prefix).resolve())
    yield from (f.resolve() for f in place.parents[1:2] if (f / "pyvenv.cfg").is_file())


def _keys(suite: EvalSuite) -> list[Path]:
    """The graders' scripts, and the answer keys that lie beside those or beside the cases."""
    scripts, case_files = suite.grading_scripts, [path.resolve() for path in suite.case_files]
    folders = {path.parent for path in (*case_files, *scripts)}
    beside = (path for folder in folders for path in folder.glob("*") if path not in case_files)
    files = {str(path): content_of(path) for path in beside if is_data_file(path.name)}
    keys = answer_keys(files, list(suite.cases.values()), list(map(content_of, scripts)))
    return [*scripts, *map(Path, sorted(keys))]


def shared_answers(suite: EvalSuite) -> SharedAnswers:
    """The files that grade held-out cases, and so could be quoted when a train case fails."""
    held_out = (case for case in suite.cases.values() if case.split != "train")
    hidden = {file.content for case in held_out for file in suite.hidden_files_of(case).values()}
    return SharedAnswers.of([*hidden, *map(content_of, _keys(suite))])


def _withheld_in(skill: Path, answers: Answers) -> Iterator[Path]:
    for folder, folders, files in os.walk(skill):
        for name in (*folders, *files):
            path = Path(folder, name).relative_to(skill).as_posix()
            ending = "/" if name in folders else ""
            is_of_a_skill = ending and name.lower() == "evals" and ENTRY_POINT in files
            if is_of_a_skill or (
                path != ENTRY_POINT and forbidden_by(path + ending, answers.patterns)
            ):
                yield skill / path
                folders[:] = (other for other in folders if other != name)
        folders[:] = (name for name in folders if name not in (".git", "node_modules", ".venv"))


def _all_but(kept: set[Path], entered: set[Path], place: Path) -> Iterator[Path]:
    """The place, or its parts if it holds something that is kept, or a folder that is entered."""
    if place in kept:
        return
    if place in entered or any(place in path.parents for path in (*kept, *entered)):
        for entry in sorted(place.glob("*")):
            yield from _all_but(kept, entered, entry)
    else:
        yield place


def guest_of(agent: NamedAgent) -> GuestAgent:
    guest = GuestAgent.of(agent.settings, agent.folder)
    more = companions_of(agent.settings, agent.folder)
    return replace(guest, script_names=(*guest.script_names, *more))


def companions_of(agent: Settings, base: Path) -> list[str]:
    """The files that a user's own agent relies on besides its scripts, as far as names show.

    They are the settings files in its command and the modules that its scripts name, from `base`.
    """
    words = (getattr(agent, "command", None) or [])[1:]
    files = {base / w for w in words if w.endswith(_SETTINGS_FILES) and os.path.isfile(base / w)}
    waiting = [base / name for name in AGENTS.create(agent).scripts(base)]
    scripts = set(waiting)
    while waiting:
        found = set(_modules_named_in(waiting.pop())) - files - scripts
        files |= found
        waiting += found
    return sorted(os.path.relpath(path.resolve(), base.resolve()) for path in files)


def _modules_named_in(script: Path) -> Iterator[Path]:
    """Those beside it, in its own language."""
    if script.suffix and script.is_file():
        names = set(re.findall(r"[\w-]+", script.read_text(errors="replace")))
        beside = script.parent.glob(f"*{script.suffix}")
        yield from (path for path in beside if path.stem in names and path.is_file())
