"""Finding a skill's cases: inside it, under its name elsewhere, or in a suite that it shares."""

import glob
import os
from collections.abc import Iterator
from contextlib import suppress
from itertools import chain, takewhile
from pathlib import Path

from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import count, join_truncated
from skillratchet.cases.readers import case_files
from skillratchet.cases.readers.case_files import CaseFile, read_case_file
from skillratchet.cases.readers.case_folder import FOR_CASES, suite_in
from skillratchet.cases.readers.plugin_eval import is_a_case
from skillratchet.cases.readers.reader import SUFFIXES, SUITE_NAME
from skillratchet.cases.skill_search import is_skill, name_of, plugin_around, skills_under
from skillratchet.contracts.cases import Case, skills_in_tags
from skillratchet.skill.project import top_of

_FOR_TESTS = (*FOR_CASES, "tests", "test", "testing")
_GROUPS = (*_FOR_TESTS, "skills", "suites", "cases")
"""The folders that may lie between one for tests and one with a skill's name."""


def find_own_cases(skill: Path) -> Path | None:
    """The file or folder of cases that the author keeps for a skill, or for another target."""
    for place, found in _found_by_place(skill):
        if len(found) > 1:
            raise Refusal(
                "invalid_cases",
                f"{place.parent} holds {join_truncated(path.name for path in found)}. Say which "
                "has the cases with --cases.",
            )
        if found:
            return found[0]
    shared = (suite for _, suite in _shared_suites(skill) if _has_some_for(skill, suite))
    return next(chain(shared, _files_named_after(skill)), None)


def own_cases(skill: Path) -> Path:
    if found := find_own_cases(skill):
        return found
    raise no_cases(skill)


def read_cases_for(skill: Path, named: Path | None) -> CaseFile:
    """All that are `named`, or else the skill's own."""
    return read_case_file(named) if named else read_own_cases(skill, own_cases(skill))


def read_own_cases(skill: Path, source: Path) -> CaseFile:
    """Of a suite that the skill shares, only the cases that are meant for it."""
    return own_share(skill, source)[0]


def own_share(skill: Path, source: Path) -> tuple[CaseFile, list[Notice]]:
    """The same, with a warning of any case there that is no skill's."""
    read = read_case_file(source)
    holder = next((f for f, suite in _shared_suites(skill) if suite.samefile(source)), None)
    if holder is None or len(skills := list(skills_under(holder))) < 2:
        return read, []
    names, plugin = {name_of(each).lower() for each in skills}, plugin_around(skill)
    # A plug-in's case that names no skill runs with them all, and any of them could break it.
    is_of_its_plugin = plugin is not None and set(map(plugin_around, skills)) == {plugin}
    owners = {case.id: names.intersection(map(str.lower, owners_of(case))) for case in read.cases}
    own_name = name_of(skill).lower()
    own = {name for name, its in owners.items() if own_name in its}
    stray = [name for name, its in owners.items() if not its]
    if is_of_its_plugin or not stray:
        return read.only({*own, *stray}), []
    message = (
        f"{source} has {count(len(stray), 'case')} ({join_truncated(stray)}) for none of the "
        "skills that share it. To have one run with a skill, name that under `skill`."
    )
    return read.only(own), [Notice(code="cases_of_no_skill", message=message)]


def is_shared_out(target: Path) -> bool:
    """Whether its suite says, of every case, which of its skills that is for."""
    with suppress(Refusal):
        names, cases = set(map(name_of, skills_under(target))), read_cases_for(target, None).cases
        return all(names.intersection(case.owners) for case in cases)
    return False


def no_cases(skill: Path) -> Refusal:
    return Refusal(
        "invalid_cases",
        f"{skill} has no cases. Have a model draft some with `optimize-skill cases grow {skill} "
        "--writer AGENT`, write them in evals/evals.json there, or name a file with --cases.",
    )


def is_for_tests(path: str) -> bool:
    return not set(_FOR_TESTS).isdisjoint(path.split("/")[:-1])


def is_a_suite_of(skill: Path, path: str) -> bool:
    """By its names alone, for a file that is gone."""
    *folders, name = path.split("/")
    return (
        is_for_tests(path) and skill.resolve().name in folders and bool(SUITE_NAME.fullmatch(name))
    )


def own_case_files(skill: Path) -> list[Path]:
    """Everything that could be taken for the cases of this skill alone."""
    return list(dict.fromkeys(path for _, found in _found_by_place(skill) for path in found))


def displaced_by(path: Path, skill: Path) -> Path | None:
    """The skill's own cases that a new file at `path` would be used in place of, or clash with."""
    if path.suffix.lower() not in SUFFIXES:
        return None
    own_place, is_passed = (path.parent.resolve(), path.stem.lower()), False
    for place, found in _found_by_place(skill):
        is_passed |= (place.parent.resolve(), place.name) == own_place
        if found:
            return found[0].resolve() if is_passed else None
    return find_own_cases(skill) if is_passed else None


def _found_by_place(skill: Path) -> Iterator[tuple[Path, list[Path]]]:
    """The cases of a file of instructions lie beside it."""
    yield from _places_in(skill.parent if skill.is_file() else skill)
    for folder in _folders_named_after(skill):
        inner = _places_in(folder) if (folder / "evals").is_dir() else [(folder, suite_in(folder))]
        yield from inner


def _places_in(folder: Path) -> Iterator[tuple[Path, list[Path]]]:
    return ((p, kind.suites_at(p)) for kind in case_files.READERS for p in kind.places(folder))


def _shared_suites(skill: Path) -> Iterator[tuple[Path, Path]]:
    """Each folder above the skill that has cases, with those. A skill among tests shares none."""
    for folder in takewhile(lambda above: above.resolve().name not in _FOR_TESTS, _above(skill)):
        if suite := next((found[0] for _, found in _places_in(folder) if found), None):
            yield folder, suite


def _above(skill: Path) -> list[Path]:
    """The folders from the skill's parent up to its project's top, spelt as the skill was."""
    if not is_skill(skill):
        return []
    top = top_of(skill)
    folders = [folder for folder in skill.resolve().parents if folder.is_relative_to(top)]
    return folders if skill.is_absolute() else [Path(os.path.relpath(each)) for each in folders]


def _folders_named_after(skill: Path) -> Iterator[Path]:
    """Such as `evals/NAME` and `tests/PLUGIN/NAME`."""
    homes = [
        home for above in _above(skill) for name in _FOR_TESTS if (home := above / name).is_dir()
    ]
    if homes:
        names = dict.fromkeys([skill.resolve().name, name_of(skill)])
        groups = dict.fromkeys([".", *(above.resolve().name for above in _above(skill)), *_GROUPS])
        places = (home / group / name for home in homes for group in groups for name in names)
        yield from (p for p in places if p.is_dir() and not is_skill(p) and not is_a_case(p))


def _files_named_after(skill: Path) -> Iterator[Path]:
    """Such as `evals/NAME.json` and `evals/NAME.eval.yaml`."""
    for home in (above / name for above in _above(skill) for name in FOR_CASES):
        for ending in ("", ".eval", ".evals", "-eval", "-evals"):
            place = home / f"{skill.resolve().name}{ending}".lower()
            found = sorted(home.glob(f"{glob.escape(place.name)}.*"))
            yield from (p for p in found if p.stem == place.name and p.suffix in SUFFIXES)


def _has_some_for(skill: Path, suite: Path) -> bool:
    """A suite that cannot be read may have some, and reading it will say what is wrong."""
    try:
        return bool(read_own_cases(skill, suite).cases)
    except Refusal:
        return True


def owners_of(case: Case) -> set[str]:
    return set(case.owners or skills_in_tags(case.tags) or filter(None, [case.expected_skill]))
