"""The cases of all the skills in a folder or a plug-in, as one suite for the whole."""

import json
import os
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

from skillratchet.base.canonical import storable
from skillratchet.base.errors import Refusal
from skillratchet.base.json_text import map_strings
from skillratchet.base.phrases import clip
from skillratchet.cases.grow.grown_file import record_of
from skillratchet.cases.readers.case_files import find_own_cases, no_cases, read_case_file
from skillratchet.cases.suite_builder import with_scripts_found
from skillratchet.contracts.cases import Case, skill_tag
from skillratchet.trials.attachments import leads_outside, place_of, source_of
from skillratchet.trials.graders.actions import is_routing


def gathered_cases(root: Path, skills: Mapping[str, str], file: Path) -> str:
    """The text of `file`. `skills` gives each skill's folder, from `root`, by its name."""
    cases = [
        case
        for name, folder in skills.items()
        if (source := find_own_cases(root / folder))
        for case in _cases_of(name, source, file.parent)
    ]
    if not cases:
        raise no_cases(root)
    records = [storable(record_of(case, in_lines=False)) for case in cases]
    return json.dumps({"cases": records}, ensure_ascii=False, indent=2) + "\n"


def gathered_id(skill: str, case_id: str) -> str:
    return f"{skill}-{case_id}"


def _cases_of(skill: str, source: Path, folder: Path) -> Iterator[Case]:
    """Each says which skill it is about, since `should_trigger` would now mean any of them."""
    for case in read_case_file(source).cases:
        if case.unsupported:
            raise Refusal(
                "invalid_cases",
                f"{source}, case {clip(case.id)}: we cannot run {', '.join(case.unsupported)}. "
                "Mend or remove that, or name other cases with --cases.",
            )
        is_for_another = case.should_trigger is False or case.expected_skill not in (None, skill)
        yield replace(
            _seen_from(with_scripts_found(case, source, folder), source, folder),
            id=gathered_id(skill, case.id),
            family=case.family and f"{skill}-{case.family}",
            tags=case.tags
            if is_routing(case) and is_for_another
            else (*case.tags, skill_tag(skill)),
            should_trigger=None,
            expected_skill=case.expected_skill or (skill if case.should_trigger else None),
            forbidden_skills=(
                *case.forbidden_skills,
                *([skill] if case.should_trigger is False else []),
            ),
        )


def _seen_from(case: Case, source: Path, folder: Path) -> Case:
    """A file from another folder lies at the top of a trial's, so the case's texts follow it."""
    names = {
        name: _from_outside(source_of(name, source).resolve(), folder.resolve())
        for name in (*case.files, *case.hidden_files)
    }

    def moved(text: str) -> str:
        for name in sorted(names, key=len, reverse=True):
            text = text.replace(place_of(name), place_of(names[name]))
        return text

    texts = ("input", "prompt", "context", "rubric", "checks", "setup", "turns", "written")
    values = {key: getattr(case, key) for key in texts}
    changed: dict[str, Any] = {
        key: tuple(map_strings(list(value), moved))
        if isinstance(value, tuple)
        else map_strings(value, moved)
        for key, value in values.items()
    }
    return replace(
        case,
        **changed,
        files=tuple(map(names.__getitem__, case.files)),
        hidden_files=tuple(map(names.__getitem__, case.hidden_files)),
    )


def _from_outside(place: Path, folder: Path) -> str:
    """A path that leads out of the folder, even if it then comes back."""
    path = os.path.relpath(place, folder)
    return path if leads_outside(path) else f"../{folder.name}/{path}"
