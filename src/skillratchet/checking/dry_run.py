"""`check --dry-run`: which cases would run, which would not, and the most calls that takes."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from skillratchet.base.canonical import well_formed
from skillratchet.cases.decoys import Screening, weakness
from skillratchet.checking.comparisons import Found, Unchecked
from skillratchet.checking.findings import CheckFindings
from skillratchet.checking.planned import PlannedCheck
from skillratchet.checking.rounds import CheckDesign, design_for
from skillratchet.checking.run_check import CheckRequest, designs_for, sort_out
from skillratchet.contracts.checks import UNCHECKED, LeftOutCase, PlannedSkill
from skillratchet.trials.budget import Budget


@dataclass(frozen=True)
class DryRun:
    skills: list[PlannedSkill]
    found: CheckFindings
    """What is known without a call: the skipped skills, the faults and the notices."""
    max_calls: int | None


def dry_run(request: CheckRequest, comparisons: Iterable[Found]) -> DryRun:
    """A skill that cannot be run is part of the answer here, and no refusal."""
    prepared = list(map(request.preparer.prepare, comparisons))
    found = CheckFindings(budget=Budget([]))
    checks = sort_out(prepared, request, found, must_run_one=False)
    screenings = [Screening.of(check.suite) for check in checks]
    designs = designs_for(request, checks, sum(each.planned_calls for each in screenings))
    skills = [_planned(*each, request) for each in zip(checks, screenings, designs, strict=True)]
    for check in checks:
        found.notices += (notice for notice in check.notices if notice.code != "same_skill")
    skills += (
        PlannedSkill(path=each.path, left_out=LeftOutCase.each_of(_left_out_of(each)))
        for each in prepared
        if isinstance(each, Unchecked) and each.reason in UNCHECKED
    )
    return DryRun(skills, found, request.options.max_calls)


def _left_out_of(skill: Unchecked) -> dict[str, str]:
    return dict(skill.refusal.details.get("left_out", {})) if skill.refusal else {}


def _planned(
    check: PlannedCheck, screening: Screening, design: CheckDesign, request: CheckRequest
) -> PlannedSkill:
    """A case that a decoy passes still runs, if it could show harm."""
    weak = {name: weakness(decoy) for name, decoy in screening.weak.items()}
    names = [case.id for case in check.cases if case.id not in weak]
    most = screening.most_calls + _most_pairs(design, screening, request) * (
        check.suite.most_calls_for(1)
    )
    usual = screening.planned_calls + design.most_pairs * check.suite.calls_per_pair
    cap = request.options.max_calls or most
    return PlannedSkill(
        path=well_formed(str(check.folder)),
        runnable=len(names),
        cases=names,
        left_out=LeftOutCase.each_of(check.left_out | check.unfair | weak),
        planned_calls=min(usual, cap),
        most_calls=min(most, cap),
    )


def _most_pairs(design: CheckDesign, screening: Screening, request: CheckRequest) -> int:
    """The cases that a decoy passes may get a check of their own, with its own rounds."""

    def most(cases: int, checks: int) -> int:
        own = design_for(cases, request.trials, request.margin)
        return replace(own, skills=max(checks, design.skills)).ceiling

    apart = range(1, min(design.cases, screening.most_passed + 1))
    return max([most(design.cases, 1), *(most(n, 2) + most(design.cases - n, 2) for n in apart)])
