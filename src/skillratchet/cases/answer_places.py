"""Where on the disk a suite's answers lie, and so what its trials and proposers may not read."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from skillratchet.agents.command_files import resolved
from skillratchet.agents.kinds import AGENTS
from skillratchet.base.model import Notice
from skillratchet.base.phrases import join_truncated
from skillratchet.cases.answer_files import Answers, Files, answer_keys, is_named
from skillratchet.cases.answer_search import is_data_file
from skillratchet.cases.shared_answers import SharedAnswers
from skillratchet.cases.surroundings import Surroundings, content_of, histories_of
from skillratchet.contracts.evaluation import Settings
from skillratchet.skill.tree import ENTRY_POINT, forbidden_by
from skillratchet.trials.suite import EvalSuite

_FOLDERS_OF_CASES = ("evals", "eval", "evaluations", "evaluation")
_SETTINGS_FILES = (".json", ".yaml", ".yml", ".toml", ".ini", ".md")
"""Any other file in a command may be a log, which differs after every call."""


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
    skills = [folder for folder in known if (folder / ENTRY_POINT).is_file()]
    skills += around.skills_named(suite.skill_name)
    folders = [
        *(place for skill in dict.fromkeys(skills) for place in _withheld_in(skill, answers)),
        *(path.parent for path in case_files if _is_for_cases(path.parent, skills)),
    ]
    kept = {*needed, *_named_beside(needed), *(p for each in agents for p in _runs_on(*each))}
    entered = {*(base.resolve() for _, base in agents), *map(Path.resolve, skills)}
    certain = [
        *case_files,
        *around.copies_of(case_files),
        *(suite.attachments[name].source for name in _hidden_names(suite)),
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
    notices = _inferred([*answers.inferred, *map(os.path.relpath, excerpts)])
    suite = suite.hiding_too([*excerpts, *histories_of([*hidden, *excerpts])])
    return replace(suite, notices=(*suite.notices, *notices))


def _inferred(names: Sequence[str]) -> Iterator[Notice]:
    if names:
        message = (
            f"Hid {join_truncated(names)} from the agent, as the cases' answers seem to be there. "
            "If the agent needs such a file, name it in the agent's script or in the old SKILL.md."
        )
        yield Notice(code="answer_files_hidden", message=message)


def _is_for_cases(folder: Path, skills: Iterable[Path]) -> bool:
    """A whole project may be called `evals` too."""
    is_a_project = any(folder in skill.resolve().parents for skill in skills)
    return folder.name.lower() in _FOLDERS_OF_CASES and not is_a_project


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


def _hidden_names(suite: EvalSuite) -> set[str]:
    return {name for case in suite.cases.values() for name in case.hidden_files}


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
            if path != ENTRY_POINT and forbidden_by(path + ending, answers.patterns):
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
