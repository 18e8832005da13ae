"""Where on the disk a suite's answers lie, and so what its trials and proposers may not read."""

import filecmp
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from skillratchet.contracts.evaluation import Settings
from skillratchet.evaluation.agents import AGENTS
from skillratchet.evaluation.answers import (
    DATA_SUFFIXES,
    Answers,
    Files,
    holds_answers,
    is_answer_key,
    is_named,
)
from skillratchet.evaluation.commands import resolved
from skillratchet.evaluation.companions import companions_of
from skillratchet.evaluation.quoted_answers import SharedAnswers
from skillratchet.evaluation.suite import EvalSuite
from skillratchet.skill.frontmatter import declared_name
from skillratchet.skill.paths import forbidden_by
from skillratchet.skill.tree import ENTRY_POINT, File, Package
from skillratchet.workspace.surroundings import Surroundings, histories_of

_FOLDERS_OF_CASES = ("evals", "eval", "evaluations", "evaluation")
_LARGEST_KEY = _MOST_SEARCHED = 32 * 2**20
_TELLING_INPUT = 20


def with_answers_hidden(
    suite: EvalSuite,
    baseline: Files,
    answers: Answers,
    known: Sequence[Path],
    surroundings: Surroundings | None = None,
    other_agents: Iterable[tuple[Settings, Path]] = (),
) -> EvalSuite:
    """`known` has the skill's folders and any workspace. Their copies nearby are found too."""
    if suite.hiding is None:
        return suite
    case_files = [path.resolve() for path in suite.case_files]
    around = (surroundings or Surroundings()).survey([*known, *case_files])
    agents = [(suite.evaluation.agent_or_suite, suite.folder), *other_agents]
    needed = {path.resolve() for agent, base in agents for path in _own_files(agent, base)}
    # What the agent or the skill names is theirs to read, unless it is a case's file.
    texts = [*map(_content, needed), *(file.content for file in baseline.values())]
    skills = [folder for folder in known if (folder / ENTRY_POINT).is_file()]
    skills += (folder for folder in around.skills if _name_of(folder) == suite.skill_name)
    folders = [
        *(place for skill in dict.fromkeys(skills) for place in _withheld_in(skill, answers)),
        *(path.parent for path in case_files if path.parent.name.lower() in _FOLDERS_OF_CASES),
    ]
    shown = {*needed, *(base.resolve() for _, base in agents), *map(Path.resolve, skills)}
    shown |= {folder / name for folder in shown for name in _names_in(folder, needed)}
    keys = [*_keys(suite, case_files), *_excerpts(suite, around.files)]
    hidden = [
        *case_files,
        *_copies_of(case_files, around.files),
        *(suite.attachments[name].source for name in _hidden_names(suite)),
        *(place for folder in folders for place in _all_but(shown, folder.resolve())),
        *(path for path in keys if not _is_used(path, needed, texts)),
        *(folder for folder in known if folder not in skills),
        *around.workspaces,
    ]
    hidden = [Path(os.path.realpath(place)) for place in hidden]
    return suite.hiding_too([*hidden, *histories_of(hidden)])


def _own_files(agent: Settings, base: Path) -> list[Path]:
    words = getattr(agent, "command", None)
    named = [Path(w) for w in resolved(words, base)[1:] if os.path.isabs(w)] if words else []
    names = [*AGENTS.create(agent).scripts(base), *companions_of(agent, base)]
    return [*filter(os.path.isfile, named), *(base / name for name in names)]


def _names_in(folder: Path, scripts: set[Path]) -> list[str]:
    """The entries of the folder that an agent's script in it names, or that it runs on."""
    texts = [_content(script) for script in scripts if script.parent == folder]
    names = os.listdir(folder) if texts else []
    installed = ("node_modules", ".venv", "venv")
    return [name for name in names if name in installed or is_named(name, texts)]


def _hidden_names(suite: EvalSuite) -> set[str]:
    return {name for case in suite.cases.values() for name in case.hidden_files}


def _keys(suite: EvalSuite, case_files: Sequence[Path]) -> Iterator[Path]:
    """The graders' scripts, and the answer keys that lie beside those or beside the cases."""
    scripts = suite.grading_scripts
    yield from scripts
    texts, cases = list(map(_content, scripts)), list(suite.cases.values())
    for folder in {path.parent for path in (*case_files, *scripts)}:
        for path in folder.glob("*"):
            is_data = path.suffix.lower() in DATA_SUFFIXES and path not in case_files
            if is_data and is_answer_key(path.name, _content(path), cases, texts):
                yield path


def shared_answers(suite: EvalSuite) -> SharedAnswers:
    """The files that grade held-out cases, and so could be quoted when a train case fails."""
    held_out = (case for case in suite.cases.values() if case.split != "train")
    hidden = {file.content for case in held_out for file in suite.hidden_files_of(case).values()}
    keys = _keys(suite, [path.resolve() for path in suite.case_files])
    return SharedAnswers.of([*hidden, *map(_content, keys)])


def _is_used(path: Path, needed: set[Path], texts: Iterable[bytes]) -> bool:
    return path in needed or is_named(path.name, texts)


def _withheld_in(skill: Path, answers: Answers) -> Iterator[Path]:
    for folder, folders, files in os.walk(skill):
        for name in (*folders, *files):
            path = Path(folder, name).relative_to(skill).as_posix()
            ending = "/" if name in folders else ""
            if path != ENTRY_POINT and forbidden_by(path + ending, answers.patterns):
                yield skill / path
                folders[:] = (other for other in folders if other != name)
        folders[:] = (name for name in folders if name not in (".git", "node_modules", ".venv"))


def _all_but(shown: set[Path], place: Path) -> Iterator[Path]:
    """The place, or its parts if it holds something that must stay in sight."""
    if any(place in path.parents or (place == path and path.is_dir()) for path in shown):
        if place.name not in ("node_modules", ".venv", "venv"):
            for entry in sorted(place.glob("*")):
                yield from _all_but(shown, entry)
    elif place not in shown:
        yield place


def _copies_of(originals: Sequence[Path], files: Iterable[str]) -> Iterator[Path]:
    suffixes = tuple(path.suffix for path in originals if path.suffix)
    for name in files:
        with suppress(OSError):
            if name.endswith(suffixes) and any(filecmp.cmp(name, o, False) for o in originals):
                yield Path(name)


def _excerpts(suite: EvalSuite, files: Iterable[str]) -> Iterator[Path]:
    """Files with some of the cases in them, such as a split, an older suite or a run's results."""
    # A short input, such as a country, also stands beside its answer in data that the agent needs.
    cases = [case for case in suite.cases.values() if len(case.input) >= _TELLING_INPUT]
    room = _MOST_SEARCHED
    for path in (Path(name) for name in files if name.lower().endswith(DATA_SUFFIXES)):
        if not cases or room <= 0:
            return
        room -= len(content := _content(path))
        if holds_answers(content, cases, by_id=False):
            yield path


def _name_of(skill: Path) -> str:
    page = File(_content(skill / ENTRY_POINT), False)
    return declared_name(Package.of({ENTRY_POINT: page})) or skill.name


def _content(path: Path) -> bytes:
    """Nothing, for a file that cannot be read or is too large to be a script or a key."""
    with suppress(OSError):
        if path.is_file() and path.stat().st_size <= _LARGEST_KEY:
            return path.read_bytes()
    return b""
