"""Leaving the cases that a decoy passes out of a check's score. They can still show harm."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from skillratchet.checking.cache import CheckCache
from skillratchet.checking.running import PlannedCheck
from skillratchet.contracts.checks import Fault, LeftOutCase, SkillCheck
from skillratchet.contracts.errors import count
from skillratchet.contracts.model import Notice
from skillratchet.evaluation.cache import CallCache
from skillratchet.evaluation.runner import Runner
from skillratchet.evaluation.screening import Screening, Weak, none_left, reason_for, weak_sentence


@dataclass
class Screened:
    checks: list[PlannedCheck] = field(default_factory=list)
    """Those that have a case left, each followed by its check for harm, if it needs one."""
    notices: list[Notice] = field(default_factory=list)
    faults: list[Fault] = field(default_factory=list)
    judge_calls: int = 0


def screened(
    checks: Sequence[PlannedCheck],
    screenings: Sequence[Screening],
    runner: Runner,
    cache: CheckCache,
) -> Screened:
    """A skill with no case left stops no other. With nothing else to run, it is a refusal."""
    found = Screened()
    for position, (check, screening) in enumerate(zip(checks, screenings, strict=True)):
        # The journals of the trials come first.
        journal = cache.journal(2 * len(checks) + position)
        screening.finish(replace(runner, cache=CallCache(journal)))
        found.judge_calls += screening.judge_calls
        if len(weak := screening.weak | screening.guards) < len(check.cases):
            found.checks += [_without(check, weak), *_for_harm(check, screening)]
        else:
            message = f"{check.folder} was not checked. {none_left(weak).message}"
            found.notices.append(Notice(code="skill_not_checked", message=message))
            found.faults.append(Fault(path=str(check.folder), reason="not_checked"))
    if not found.checks:
        cache.mark("finished")
        raise none_left(screenings[0].weak | screenings[0].guards)
    return found


def with_harm(skill: SkillCheck, guarded: SkillCheck) -> SkillCheck:
    """`guarded` is the result of its check for harm. No gain there counts."""
    skill = skill.model_copy(
        update={
            "calls": skill.calls + guarded.calls,
            "reused_trials": skill.reused_trials + guarded.reused_trials,
        }
    )
    if guarded.verdict == "worse" and skill.verdict != "worse":
        opening = "The cases that a decoy passes can still show harm, and did."
        lead, summary = guarded, f"{opening} {guarded.summary} The other cases: {skill.summary}"
    elif harmed := guarded.harmed_cases:
        fall = f"Of those left out of the score, {count(len(harmed), 'case')} clearly got worse."
        lead, summary = skill, f"{skill.summary} {fall}"
    else:
        return skill
    is_unsafe = lead.verdict == "no_worse"
    return lead.model_copy(
        update={
            **({"verdict": "inconclusive", "scope": None} if is_unsafe else {}),
            "summary": summary,
            "cases": [*skill.cases, *(case for case in guarded.cases if case.moved == "down")],
            "repaired_cases": skill.repaired_cases,
            "regressed_cases": [*skill.regressed_cases, *guarded.regressed_cases],
            "harmed_cases": [*skill.harmed_cases, *guarded.harmed_cases],
            "failures": [*skill.failures, *guarded.failures],
            "left_out": skill.left_out,
            "tuned_cases": skill.tuned_cases,
            "calls": skill.calls,
            "reused_trials": skill.reused_trials,
        }
    )


def _for_harm(check: PlannedCheck, screening: Screening) -> list[PlannedCheck]:
    """A judge may be wrong that criteria restrict nothing, so its cases are all run."""
    cases = {
        case.id: case
        for case in check.cases
        if case.id in screening.guards
        or (case.id in screening.weak and check.suite.judge_calls(case))
    }
    suite = replace(check.suite, cases=cases)
    return [replace(check, suite=suite, notices=[], is_for_harm=True)] if cases else []


def _without(check: PlannedCheck, weak: Weak) -> PlannedCheck:
    if not weak:
        return check
    cases = {name: case for name, case in check.suite.cases.items() if name not in weak}
    left_out = [LeftOutCase(id=name, reason=reason_for(weak[name])) for name in sorted(weak)]
    message = f"{weak_sentence(weak)} Such cases are left out of the score."
    notice = Notice(code="cases_left_out", message=message)
    return replace(
        check,
        suite=replace(check.suite, cases=cases),
        left_out=[*check.left_out, *left_out],
        tuned=check.tuned - weak.keys(),
        notices=[*check.notices, notice],
    )
