"""The cases of all the skills in a folder or a plug-in, as one suite for the whole."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from skillratchet.cases.finding import find_own_cases, read_own_cases
from skillratchet.cases.readers.case_files import seen_from
from skillratchet.contracts.cases import Case, skill_tag
from skillratchet.trials.graders.actions import is_routing


def gathered_cases(root: Path, skills: Mapping[str, str], folder: Path) -> list[Case]:
    """For a file in `folder`. `skills` gives each skill's folder, from `root`, by its name."""
    return [
        case
        for name, place in skills.items()
        if (source := find_own_cases(root / place))
        for case in _cases_of(name, root / place, source, folder)
    ]


def gathered_id(skill: str, case_id: str) -> str:
    return f"{skill}-{case_id}"


def _cases_of(skill: str, place: Path, source: Path, folder: Path) -> Iterator[Case]:
    """Each says which skill it is about, since `should_trigger` would now mean any of them."""
    for case in read_own_cases(place, source).cases:
        is_for_another = case.should_trigger is False or case.expected_skill not in (None, skill)
        yield replace(
            seen_from(case, source, folder),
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
