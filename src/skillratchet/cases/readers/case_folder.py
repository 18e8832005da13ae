"""The reader of a folder of case files, such as one with a case in each file."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from skillratchet.base import limits
from skillratchet.base.errors import Refusal
from skillratchet.base.json_text import dig
from skillratchet.base.tables import column_key
from skillratchet.cases.readers.own_format import listing_of_cases, unreadable
from skillratchet.cases.readers.plugin_eval import case_folders
from skillratchet.cases.readers.promptfoo import config_that_names
from skillratchet.cases.readers.reader import (
    SUITE_NAME,
    CaseReader,
    CaseSource,
    InvalidCases,
    Listing,
    has_input,
)
from skillratchet.cases.readers.waza import TRIGGER_FILE
from skillratchet.contracts.cases import MODEL_LABELLED, Case
from skillratchet.skill.target import PLUGIN_MANIFEST

FOR_CASES = ("evals", "evaluations", "eval", "evaluation")
"""The names of folders that hold nothing else."""
_DATA = re.compile(r"(?i)[^._].*\.(?:jsonl?|ya?ml)")
_NOT_CASES = re.compile(
    r"(?i)[._].*|node_modules|files|fixtures?|inputs?|mocks?|assets|data|splits?|.*-(?:files|workspace)"
    r"|(?:.*[._-])?(?:results?|grading|benchmark|reports?|history|outputs?|metadata)(?:[._-].*)?"
)
_GRADING = re.compile(
    r"expect\w*|assert\w*|rubric|checks|\w*criteria|should_trigger|graders|answer|must_\w+"
)
_INPUTS = ("prompt", "query", "input")
_OF_A_RUNNER = ("stimuli", "should_trigger_prompts", "should_not_trigger_prompts")


class FolderReader(CaseReader):
    @staticmethod
    def places(skill: Path) -> list[Path]:
        named = None
        with suppress(Refusal):
            if (manifest := skill / PLUGIN_MANIFEST).is_file():
                named = dig(CaseSource(manifest).document, "experimental", "evals")
        names = [named] if isinstance(named, str) else []
        return [skill / name for name in (*names, *FOR_CASES, "tests/evals", "tests", ".")]

    @staticmethod
    def suites_at(place: Path) -> list[Path]:
        """The folder, or its only suite. One that is not just for cases must name its suite so."""
        if not place.is_dir():
            return []
        if place.name not in FOR_CASES and not (place.name != "tests" and _has_cases(place)):
            return _named_suites(place)[:1]
        return suite_in(place)

    @staticmethod
    def listing_of(source: CaseSource) -> Listing | None:
        if not (folder := source.path).is_dir():
            return None
        cases, asked, held = list[Case](), set[str](), set[Path]()
        for file in _members(folder):
            if file not in held:
                own = [case for case in _cases_in(file, folder) if case.input not in asked]
                asked |= {case.input for case in own if case.input}
                held |= {Path(path) for case in own for path in case.sources}
                cases += own
        if not cases:
            raise InvalidCases(str(folder), "no file in this folder holds a case")
        return listing_of_cases(folder, cases)


def suite_in(folder: Path) -> list[Path]:
    """What to read for the folder's cases, if it has any: its only suite, or else all of it."""
    if any(case_folders(folder)):
        return [folder]
    members = _members(folder)
    if folder / "eval.yaml" in members and folder / TRIGGER_FILE in members:
        members.remove(folder / TRIGGER_FILE)  # waza's suite brings them
    if len(members) == 1 and SUITE_NAME.fullmatch(members[0].name):
        return members
    return [folder] if members else []


def _has_cases(folder: Path) -> bool:
    """For a folder that a plug-in's manifest names, and never for the plug-in itself."""
    is_named = any((above / PLUGIN_MANIFEST).is_file() for above in folder.absolute().parents)
    is_a_target = any((folder / name).exists() for name in (PLUGIN_MANIFEST, "SKILL.md", "skills"))
    return is_named and not is_a_target and any(case_folders(folder))


def _named_suites(folder: Path) -> list[Path]:
    """The shortest name first, as `eval.yaml` before `eval.vally.yaml`."""
    named = (path for path in folder.iterdir() if SUITE_NAME.fullmatch(path.name))
    own = (path for path in named if path.is_file() and not _NOT_CASES.fullmatch(path.name))
    return sorted(own, key=lambda path: (len(path.name), path.name))


def _members(folder: Path) -> list[Path]:
    """Beside a suite that is named so, the folders hold its fixtures and tasks."""
    named, others = _named_suites(folder), list[Path]()
    for parent, folders, files in os.walk(folder):
        is_deep = bool(named) or Path(parent) != folder
        folders[:] = [] if is_deep else sorted(n for n in folders if not _NOT_CASES.fullmatch(n))
        names = (n for n in sorted(files) if _DATA.fullmatch(n) and not _NOT_CASES.fullmatch(n))
        others += (path for path in map(Path(parent).joinpath, names) if path not in named)
    is_for_cases = not named and folder.name in FOR_CASES
    return [*named, *(p for p in others if _holds_cases(p, is_for_cases and p.parent == folder))]


def _holds_cases(file: Path, if_unreadable: bool) -> bool:
    """A grown file does not count, since it repeats its seeds and has yet to be reviewed."""
    try:
        if file.stat().st_size > limits.YAML_BYTES:
            return False
        source = CaseSource(file)
        if MODEL_LABELLED in source.plain_text:
            return False
        if any(dig(source.document, key) for key in _OF_A_RUNNER):
            return True
    except (Refusal, OSError):
        return if_unreadable
    records = [source.document]
    with suppress(Refusal):
        records += (entry.record for entry in source.listing().entries)
    return any(
        _asks_something(record) and any(_GRADING.fullmatch(column_key(str(key))) for key in record)
        for record in records
    )


def _asks_something(record: Any) -> bool:
    """A slip such as `promt` counts, so that the case is left out by name."""
    keys = [column_key(str(key)) for key in record] if isinstance(record, dict) else []
    return has_input(record) or any(get_close_matches(k, _INPUTS, cutoff=0.8) for k in keys)


def _cases_in(file: Path, folder: Path) -> Iterator[Case]:
    """With the paths of their files and scripts as seen from beside the folder."""
    from skillratchet.cases.readers.case_files import read_case_file, seen_from

    config = config_that_names(file)
    try:
        cases = read_case_file(config or file).cases
    except Refusal as refusal:
        yield unreadable(file, refusal)
        return
    for case in cases:
        if config and os.path.realpath(file) not in map(os.path.realpath, case.sources):
            continue
        is_alone = len(cases) == 1 and not SUITE_NAME.fullmatch(file.name)
        yield replace(
            seen_from(case, config or file, folder.parent),
            id=file.stem if is_alone else case.id,
            sources=(*map(str, filter(None, [file, config])), *case.sources),
        )
