"""A check's result as Markdown, for a pull request. Users' text goes in code spans."""

from collections.abc import Iterator
from typing import get_args

from skillratchet.base.phrases import count
from skillratchet.contracts.checks import UNCHECKED, CheckedCase, CheckResult, SkillCheck
from skillratchet.report.markdown_text import cell, code
from skillratchet.report.sentences.activity import spend
from skillratchet.report.sentences.check_verdicts import TITLES, faults_sentence
from skillratchet.report.terminal import check_view
from skillratchet.trials.outages import Silence

MARK = "<!-- skillratchet check -->"
_MOST_BYTES = 55_000
"""GitHub takes 65,536 characters, and the action adds a little."""
_MOST_CASES = 25
_MOST_CRITERIA = 15
_MOST_NOTES = 15
_SCOPES = {"these_cases": " on these cases", "cases_like_these": " on cases like these", None: ""}


def comment(result: CheckResult) -> str:
    opening = [f"{MARK}\n## {_title(result)}"]
    if len(result.skills) != 1:
        opening.append(f"**{result.summary}**")
    elif result.faults:
        opening.append(f"**{faults_sentence(result.faults)}**")
    ending = list(_ending(result))
    sections, room = [], _MOST_BYTES - len("".join(opening + ending).encode())
    skills = sorted(result.skills, key=lambda s: (s.verdict != "worse", not s.harmed_cases))
    for position, skill in enumerate(skills):
        section = "\n\n".join(_skill(skill))
        if len(section.encode()) > room:
            section = "\n\n".join(_verdict(skill))
        if (room := room - len(section.encode()) - 2) < 0:
            sections.append(f"The JSON result has {count(len(skills) - position, 'more skill')}.")
            break
        sections.append(section)
    return "\n\n".join([*opening, *sections, *ending]) + "\n"


def _title(result: CheckResult) -> str:
    if not result.skills and result.passed:
        return "Skill check: nothing to run"
    if result.passed and any(notice.code in get_args(Silence) for notice in result.warnings):
        return "Skill check: the set-up may be broken"
    if result.passed and (rest := sum(each.reason in UNCHECKED for each in result.skipped)):
        return f"Skill check passed, with {count(rest, 'skill')} not checked"
    return f"Skill check {'passed' if result.passed else 'failed'}"


def _verdict(skill: SkillCheck) -> Iterator[str]:
    title = TITLES[skill.verdict] + _SCOPES[skill.scope]
    if skill.harmed_cases and skill.verdict != "worse":
        title += f", but {count(len(skill.harmed_cases), 'case')} got worse"
    yield f"### {code(skill.path)}: {title}"
    yield skill.summary


def _skill(skill: SkillCheck) -> Iterator[str]:
    yield from _verdict(skill)
    if cases := check_view.listed_cases(skill):
        head = "| Case | Task | Passed before | Passed now | |\n|---|---|---|---|---|"
        yield "\n".join([head, *map(_row, cases[:_MOST_CASES])])
    if rest := len(cases[_MOST_CASES:]):
        yield f"The JSON result has the other {rest:,} that moved."
    criteria = [
        f"- {code(case.id, 80)}, {code(each.text)}: {check_view.criterion_change(case, each)}."
        + (
            f" {code(each.reason, 240)}"
            if each.reason and each.candidate_met < each.parent_met
            else ""
        )
        for case in cases
        for each in case.criteria
    ]
    if criteria:
        rest = len(criteria[_MOST_CRITERIA:])
        more = [f"- and {rest:,} more"] if rest else []
        yield "\n".join(["Criteria that moved:\n", *criteria[:_MOST_CRITERIA], *more])
    against = f"Against {code(skill.against)}."
    yield f"{against} {skill.cache}" if skill.reused_trials else against


def _row(case: CheckedCase) -> str:
    movement = check_view.movement(case)
    cells = [
        cell(case.id, 80),
        cell(case.task, 50),
        *check_view.side_cells(case),
        f"**{movement}**" if case.clear else movement,
    ]
    return f"| {' | '.join(cells)} |"


def _ending(result: CheckResult) -> Iterator[str]:
    notes = [f"- Warning: {code(notice.message, 400)}" for notice in result.warnings]
    for why, paths in check_view.not_run(result.skipped).items():
        rest = f" and {len(paths) - 5:,} more" if paths[5:] else ""
        notes.append(f"- Not run: {', '.join(code(path, 80) for path in paths[:5])}{rest}: {why}.")
    if left_out := len(notes[_MOST_NOTES:]):
        notes[_MOST_NOTES:] = [f"- and {left_out:,} more, in the JSON result"]
    if notes:
        yield "\n".join(notes)
    if result.skills:
        spent = spend(result.calls, result.cost)
        yield (
            f"The score is the share of criteria met. This took {spent}. "
            "A check promotes nothing: only an experiment's gate proves an edit."
        )
