"""`check`: whether a change to a skill is safe, and whether it helped. It needs no experiment."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import get_args

from skillratchet.api.arguments import (
    PathLike,
    interactive,
    optional_path,
    path_of,
    refusing,
    within,
)
from skillratchet.api.setups import Setup
from skillratchet.checking import comparisons, sentences
from skillratchet.checking.design import Design, design_for, designs_within
from skillratchet.checking.places import Places
from skillratchet.checking.preparing import Preparer
from skillratchet.checking.results import check_skill
from skillratchet.checking.running import PlannedCheck
from skillratchet.contracts.calls import Options
from skillratchet.contracts.checks import CheckResult, FailOn, SkillCheck, SkippedSkill
from skillratchet.contracts.errors import Refusal, count, join_truncated
from skillratchet.contracts.model import Notice
from skillratchet.evaluation.budget import Budget, caps_of
from skillratchet.evaluation.default_grader import GraderName
from skillratchet.evaluation.first_aid import outage_refusal
from skillratchet.evaluation.named_agents import NamedAgent, agent_named
from skillratchet.evaluation.outages import OutageError
from skillratchet.evaluation.retries import RetryPolicy
from skillratchet.evaluation.runner import Runner, open_runner
from skillratchet.importers.own_cases import find_own_cases, no_cases
from skillratchet.views import check_comment
from skillratchet.workspace import disk, outputs

_MOST_TRIALS = 100
_POLICY = RetryPolicy(retries=2, backoff_s=0.5)


@refusing
def check(
    paths: PathLike | Iterable[PathLike] = ".",
    *,
    agent: PathLike | None = None,
    base: str | None = None,
    against: PathLike | None = None,
    against_agent: PathLike | None = None,
    judge: PathLike | None = None,
    cases: PathLike | None = None,
    grader: GraderName | None = None,
    siblings: PathLike | None = None,
    sandbox: bool = False,
    timeout: float | None = None,
    trials: int | None = None,
    fail_on: FailOn = "harm",
    comment: PathLike | None = None,
    show_failures: bool = False,
    workspace: PathLike | None = None,
    fresh: bool = False,
    options: Options | None = None,
) -> CheckResult:
    """Run the skills under `paths` on their own cases, and test whether they got better or worse.

    Give one of `base` (a git ref), `against` (a folder, or "none") and `against_agent`. A failed
    check is a result whose `passed` is false, and not a refusal.
    """
    options, target = interactive(options), _comment_file(comment)
    within("--trials", trials, 1, _MOST_TRIALS)
    if fail_on not in get_args(FailOn):
        raise Refusal("usage_error", f"--fail-on takes {', '.join(get_args(FailOn))}.")
    setup = Setup.of(
        agent, judge=judge, grader=grader, siblings=siblings, sandbox=sandbox, timeout=timeout
    )
    other = None if against_agent is None else agent_named(against_agent, "--against-agent")
    listed = [paths] if isinstance(paths, str | os.PathLike) else list(paths) or ["."]
    places = Places.of(optional_path(workspace))
    preparer = Preparer(
        evaluation_for=setup.evaluation,
        folder=setup.agent.folder,
        case_file=optional_path(cases),
        comment=target,
        sealed=places.sealed_cases(),
    )
    found = [
        each if isinstance(each, SkippedSkill) else preparer.prepare(places.apart_from(each))
        for each in _comparisons(list(map(path_of, listed)), base, against, other)
    ]
    planned = [each for each in found if isinstance(each, PlannedCheck)]
    skipped = [each for each in found if isinstance(each, SkippedSkill)]
    notices = list(_unchecked(planned, skipped, has_cases=cases is not None))
    skills, budget = list[SkillCheck](), Budget(caps_of(options))
    if planned:
        designs = _designs(planned, trials, options.max_calls)
        _require_ready(planned, setup, other)
        notices += _cautions(planned, designs, trials, setup, options)
        with open_runner(options, _POLICY, budget=budget) as runner:
            for each, design in zip(planned, designs, strict=True):
                skill, own = _run(each, design, runner, places, setup, fresh, show_failures)
                skills.append(skill)
                notices += own if len(planned) == 1 else (_about(skill, n) for n in own)
    result = CheckResult(
        event="checked",
        warnings=list(dict.fromkeys(notices)),
        verdict=sentences.worst_verdict(skills),
        passed=sentences.passes(fail_on, skills, skipped),
        summary=sentences.overall_sentence(skills, skipped),
        skills=skills,
        skipped=skipped,
        calls=budget.calls,
        cost=round(budget.cost, 9),
        comment=target and str(target),
    )
    if target:
        target.parent.mkdir(parents=True, exist_ok=True)
        disk.write_file(target, check_comment.comment(result).encode())
    return result


def _comment_file(comment: PathLike | None) -> Path | None:
    """It may be an earlier comment, or an empty file such as `mktemp` makes."""
    path = optional_path(comment)
    if path and not (path.is_file() and not path.stat().st_size):
        outputs.check_output(path, folder=False, replacing=check_comment.MARK.encode())
    return path


def _comparisons(
    paths: list[Path], base: str | None, against: PathLike | None, other: NamedAgent | None
) -> Iterator[comparisons.Found]:
    if sum(choice is not None for choice in (base, against, other)) != 1:
        raise Refusal(
            "usage_error",
            "Say what to compare with, by one of --base GIT_REF (HEAD for what you have not "
            "committed), --against DIR, --against none and --against-agent AGENT.",
        )
    if base is not None:
        return comparisons.since(paths, base.strip())
    if other:
        return comparisons.against_agent(paths, other)
    if isinstance(against, str) and against.strip().lower() == "none":
        return comparisons.against_nothing(paths)
    return comparisons.against_folder(paths, path_of(against or ""))


def _unchecked(
    planned: Sequence[PlannedCheck], skipped: Sequence[SkippedSkill], *, has_cases: bool
) -> Iterator[Notice]:
    """With nothing else to run, a skill that has no cases is a refusal."""
    if has_cases and len(planned) > 1:
        names = join_truncated(each.folder for each in planned)
        raise Refusal("usage_error", f"--cases is for one skill, and there are more: {names}.")
    for path in (Path(each.path) for each in skipped if each.reason == "no_cases"):
        refusal = no_cases(path)
        if has_cases or find_own_cases(path):
            refusal = Refusal(
                "invalid_cases",
                f"The cases of {path} ask only that it be loaded, which a side with no skill could "
                "never do. Add some that check the work, or compare with another version.",
            )
        if not planned:
            raise refusal
        yield Notice(code="no_cases", message=refusal.message)


def _designs(
    planned: Sequence[PlannedCheck], trials: int | None, max_calls: int | None
) -> list[Design]:
    suites = [(len(each.cases), each.calls_per_pair) for each in planned]
    if designs := designs_within(suites, trials, max_calls):
        return designs
    least = sum(cases * calls for cases, calls in suites)
    raise Refusal(
        "budget_exhausted",
        f"One trial of each case, on both sides, takes {least:,} calls. Raise --max-calls, or "
        "name fewer cases with --cases.",
        rule="max_calls",
    )


def _require_ready(planned: Sequence[PlannedCheck], setup: Setup, other: NamedAgent | None) -> None:
    setup.require_installed()
    if other:
        other.require_installed()
    if sandbox := planned[0].suite.sandbox:
        sandbox.check()


def _cautions(
    planned: Sequence[PlannedCheck],
    designs: Sequence[Design],
    trials: int | None,
    setup: Setup,
    options: Options,
) -> Iterator[Notice]:
    for each, design in zip(planned, designs, strict=True):
        yield from setup.notices(each.suite.evaluation)
        if design.trials < (wanted := design_for(design.cases, trials).trials):
            message = (
                f"--max-calls leaves room for {count(design.trials, 'trial')} of each case of "
                f"{each.name}, not {wanted}, so a change must be larger to show."
            )
            yield Notice(code="fewer_trials", message=message)
        if options.max_cost is not None and not all(a.reports_cost() for a in each.suite.agents):
            message = "Some calls report no cost, so --max-cost cannot limit them. Cap calls too."
            yield Notice(code="cost_unknown", message=message)
            if options.listener:
                options.listener.log(message)


def _run(
    planned: PlannedCheck,
    design: Design,
    runner: Runner,
    places: Places,
    setup: Setup,
    fresh: bool,
    show_failures: bool,
) -> tuple[SkillCheck, list[Notice]]:
    runner.listener.log(
        f"Checking {planned.name} against {planned.against}: {count(design.cases, 'case')}, at "
        f"most {count(design.most_pairs * planned.calls_per_pair, 'call')}."
    )
    planned = replace(planned, suite=places.hidden_from(planned.suite))
    try:
        with places.cache_for(planned, fresh=fresh) as cache:
            skill, notices = check_skill(
                planned, design, runner, cache, show_failures=show_failures
            )
    except OutageError as outage:
        refusal = outage_refusal(outage, setup.agent)
        parent, candidate = (trial.passed for trial in outage.gaps[0].trials)
        if not planned.arms[0].files and parent is None and candidate is not None:
            refusal.message += " With no skill, the agent's `skill_dir` is an empty folder."
        refusal.details.update(calls=runner.budget.calls, cost=runner.budget.cost)
        raise refusal from None
    return skill, [*notices, *places.record_look(planned)]


def _about(skill: SkillCheck, notice: Notice) -> Notice:
    return Notice(code=notice.code, message=f"{skill.path}: {notice.message}")
