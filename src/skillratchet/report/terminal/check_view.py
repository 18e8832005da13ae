"""A check's result, for a terminal. The comment for a pull request shares its words."""

from rich.table import Table
from rich.text import Text

from skillratchet.base.phrases import clip, count, join_truncated
from skillratchet.contracts.checks import (
    CheckedCase,
    CheckPlan,
    CheckResult,
    MovedCriterion,
    SkillCheck,
    SkippedSkill,
)
from skillratchet.report.sentences.activity import spend
from skillratchet.report.sentences.check_verdicts import SKIPPED, faults_sentence, percent
from skillratchet.report.terminal.pieces import BAD, DOUBT, GOOD, Lines, facts, plain, table
from skillratchet.report.terminal.trial_views import shown_case

_EVERY_CASE = 12
_MOST_CASES = 30
_MOST_CRITERIA = 5
_TASK_CHARACTERS = 28
_ID_CHARACTERS = 16
_GRADERS = {
    "checks": "each case's own checks",
    "judge": "a judge, and any checks",
    "contains": "whether the reply holds the expected text",
    "numeric": "the last number in the reply",
}
_SHOW_FAILURES = "Add --show-failures to see what failed."
_STOPS = {
    "clear": "when the answer was clear",
    "futility": "early, as more trials were unlikely to show a change",
    "trials_spent": "after the last trial",
    "cap": "at a cap",
}


def listed_cases(skill: SkillCheck) -> list[CheckedCase]:
    """The worst first. Of a large suite, only those that moved."""
    cases = [c for c in skill.cases if c.moved or c.criteria or len(skill.cases) <= _EVERY_CASE]

    def rank(case: CheckedCase) -> tuple[bool, ...]:
        has_a_fall = any(each.candidate_met < each.parent_met for each in case.criteria)
        return case.moved != "down", not has_a_fall, case.moved is None, not case.clear

    return sorted(cases, key=rank)


def side_cells(case: CheckedCase) -> list[str]:
    """Such as `1/3`, or `1/3, score 67%` where a failed trial met some criteria."""
    sides = (case.parent_passes, case.parent_score), (case.candidate_passes, case.candidate_score)
    return [
        f"{passes}/{case.trials}, score {percent(score)}"
        if score > passes / case.trials + 1e-9
        else f"{passes}/{case.trials}"
        for passes, score in sides
    ]


def movement(case: CheckedCase) -> str:
    if case.clear:
        return "clearly better" if case.moved == "up" else "clearly worse"
    return {"up": "rose", "down": "fell", None: ""}[case.moved]


def criterion_change(case: CheckedCase, criterion: MovedCriterion) -> str:
    return f"met {criterion.parent_met}/{case.trials}, now {criterion.candidate_met}/{case.trials}"


def not_run(skipped: list[SkippedSkill]) -> dict[str, list[str]]:
    """The paths, under each reason's words."""
    found = {
        why: [s.path for s in skipped if s.reason == reason] for reason, why in SKIPPED.items()
    }
    return {why: paths for why, paths in found.items() if paths}


def check(result: CheckResult) -> Lines:
    if len(result.skills) != 1:
        yield plain(result.summary, "bold")
    elif result.faults:
        yield plain(faults_sentence(result.faults), BAD)
    for skill in result.skills:
        if len(result.skills) > 1:
            yield ""
        yield from _skill(skill)
    if len(result.skills) > 1:
        yield ""
    yield facts(
        *_not_run_facts(result.skipped),
        ("Spent ", (result.skills and spend(result.calls, result.cost)) or None),
        ("Wrote ", result.comment),
    )


def plan(result: CheckPlan) -> Lines:
    yield plain(result.summary, "bold" if result.passed else BAD)
    for skill in result.skills:
        yield ""
        calls = f", up to {count(skill.planned_calls, 'call')} in its rounds" * bool(skill.runnable)
        yield plain(f"{skill.path}: {count(skill.runnable, 'case')}{calls}")
        yield facts(
            ("Runs", join_truncated(map(clip, skill.cases), _EVERY_CASE)),
            *(("Left out", f"{clip(c.id)}. {c.reason}") for c in skill.left_out[:_MOST_CASES]),
            ("Left out", f"{rest:,} more" if (rest := len(skill.left_out[_MOST_CASES:])) else None),
        )
    yield facts(*_not_run_facts(result.skipped))


def _not_run_facts(skipped: list[SkippedSkill]) -> list[tuple[str, str]]:
    return [("Not run", f"{join_truncated(p)}: {why}") for why, p in not_run(skipped).items()]


def _skill(skill: SkillCheck) -> Lines:
    yield plain(f"{skill.path}, against {skill.against}", "dim")
    style = {"better": GOOD, "no_worse": GOOD, "worse": BAD}.get(skill.verdict, DOUBT)
    yield plain(skill.summary, DOUBT if skill.harmed_cases and style == GOOD else style)
    if cases := listed_cases(skill):
        yield ""
        yield _case_table(cases[:_MOST_CASES])
    if rest := len(cases[_MOST_CASES:]):
        yield plain(f"The other {rest:,} that moved are in --format json.", "dim")
    yield from _criteria(cases[:_MOST_CASES])
    for case in skill.failures:
        yield ""
        yield from shown_case(case)
    has_failures = any(case.candidate_passes < case.trials for case in skill.cases)
    yield ""
    yield facts(
        ("Grader", _GRADERS.get(skill.grader, skill.grader)),
        ("Ended", _ending(skill)),
        ("Cache", skill.cache if skill.reused_trials else None),
        ("Why", _SHOW_FAILURES if has_failures and not skill.failures else None),
    )


def _ending(skill: SkillCheck) -> str:
    if skill.stop_reason == "clear" and skill.verdict not in ("better", "worse"):
        return "when a change was not confirmed"
    return _STOPS[skill.stop_reason]


def _has_long_ids(cases: list[CheckedCase]) -> bool:
    return any(len(case.id) > _ID_CHARACTERS for case in cases)


def _case_table(cases: list[CheckedCase]) -> Table:
    """A long id says what the task is, and there is no room for both."""
    rows = [
        [case.id, clip(case.task, _TASK_CHARACTERS), *side_cells(case), _movement(case)]
        for case in cases
    ]
    header, rest = ["case", "task", "passed before", "passed now", ""], 1 + _has_long_ids(cases)
    return table([header[0], *header[rest:]], [[row[0], *row[rest:]] for row in rows])


def _movement(case: CheckedCase) -> Text:
    return plain(movement(case), (GOOD if case.moved == "up" else BAD) if case.clear else "")


def _criteria(cases: list[CheckedCase]) -> Lines:
    """A long id gets a line of its own, so that it is whole and leaves room for the rest."""
    rows = []
    for case in (case for case in cases if case.criteria):
        lines = []
        for criterion in case.criteria[:_MOST_CRITERIA]:
            lines.append(f"{clip(criterion.text, 200)}: {criterion_change(case, criterion)}")
            if criterion.candidate_met < criterion.parent_met and criterion.reason:
                lines.append(f"  {clip(' '.join(criterion.reason.split()), 300)}")
        if rest := len(case.criteria[_MOST_CRITERIA:]):
            lines.append(f"and {rest:,} more")
        rows.append((case.id, "\n".join(lines)))
    if not rows:
        return
    yield ""
    yield plain("Criteria that moved", "bold")
    if not _has_long_ids(cases):
        yield facts(*rows)
        return
    for name, text in rows:
        yield plain(clip(name, 200), "dim")
        yield facts((" ", text))
