"""Leaving out the cases that a decoy passes, before a check's first trial."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from skillratchet.checking.cache import CheckCache
from skillratchet.checking.running import PlannedCheck
from skillratchet.contracts.checks import Fault, LeftOutCase
from skillratchet.contracts.model import Notice
from skillratchet.evaluation.cache import CallCache
from skillratchet.evaluation.runner import Runner
from skillratchet.evaluation.screening import Screening, Weak, none_left, reason_for, weak_sentence


@dataclass
class Screened:
    checks: list[PlannedCheck] = field(default_factory=list)
    """Those that have a case left."""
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
        screening.finish(replace(runner, cache=CallCache(cache.journal(len(checks) + position))))
        found.judge_calls += screening.judge_calls
        if len(screening.weak) < len(check.cases):
            found.checks.append(_without(check, screening.weak))
        else:
            message = f"{check.folder} was not checked. {none_left(screening.weak).message}"
            found.notices.append(Notice(code="skill_not_checked", message=message))
            found.faults.append(Fault(path=str(check.folder), reason="not_checked"))
    if not found.checks:
        cache.mark("finished")
        raise none_left(screenings[0].weak)
    return found


def _without(check: PlannedCheck, weak: Weak) -> PlannedCheck:
    if not weak:
        return check
    cases = {name: case for name, case in check.suite.cases.items() if name not in weak}
    left_out = [LeftOutCase(id=name, reason=reason_for(weak[name])) for name in sorted(weak)]
    notice = Notice(
        code="cases_left_out", message=f"{weak_sentence(weak)} Such cases are left out."
    )
    return replace(
        check,
        suite=replace(check.suite, cases=cases),
        left_out=[*check.left_out, *left_out],
        tuned=check.tuned - weak.keys(),
        notices=[*check.notices, notice],
    )
