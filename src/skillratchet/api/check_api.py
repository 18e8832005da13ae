"""`check`: whether a change to a skill is safe, and whether it helped. It needs no experiment."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import get_args

from skillratchet.agents.named import NamedAgent, agent_named
from skillratchet.base.arguments import PathLike, optional_path, path_of, refusing, within
from skillratchet.base.errors import Refusal
from skillratchet.cases.decoys import Screening
from skillratchet.cases.flag_setup import FlagSetup, GraderName
from skillratchet.checking import comparisons, spending
from skillratchet.checking.checker import Checker, Findings
from skillratchet.checking.comparisons import Unchecked, changed_since
from skillratchet.checking.design import CheckDesign
from skillratchet.checking.planned import PlannedCheck
from skillratchet.checking.prepare import Preparer
from skillratchet.checking.resuming import CheckStorage
from skillratchet.contracts.calls import Options, interactive
from skillratchet.contracts.checks import CheckResult, FailOn, SkippedSkill
from skillratchet.report import check_comment
from skillratchet.report.sentences import check_verdicts
from skillratchet.trials.budget import Budget, caps_of
from skillratchet.trials.retries import RetryPolicy
from skillratchet.trials.runner import open_runner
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
    no_sandbox: bool = False,
    timeout: float | None = None,
    trials: int | None = None,
    margin: float | None = None,
    fail_on: FailOn = "case-harm",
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
    if margin is not None and not 0 < margin < 1:
        message = f"--margin must lie between 0 and 1, not {margin:g}. For 5 points, give 0.05."
        raise Refusal("usage_error", message)
    if fail_on not in get_args(FailOn):
        raise Refusal("usage_error", f"--fail-on takes {', '.join(get_args(FailOn))}.")
    setup = FlagSetup.of(
        agent,
        judge=judge,
        grader=grader,
        siblings=siblings,
        sandbox=sandbox,
        no_sandbox=no_sandbox,
        timeout=timeout,
    )
    other = None if against_agent is None else agent_named(against_agent, "--against-agent")
    listed = [paths] if isinstance(paths, str | os.PathLike) else list(paths) or ["."]
    places = CheckStorage.of(optional_path(workspace))
    preparer = Preparer(
        evaluation_for=setup.evaluation,
        agent=setup.agent,
        case_file=optional_path(cases),
        comment=target,
        places=places,
    )
    found = [
        each if isinstance(each, Unchecked) else preparer.prepare(each)
        for each in _comparisons(list(map(path_of, listed)), base, against, other)
    ]
    planned = [each for each in found if isinstance(each, PlannedCheck)]
    unchecked = [each for each in found if isinstance(each, Unchecked)]
    faults = list(spending.faults_of(found))
    notices = [notice for each in found for notice in each.breakage]
    notices += spending.unchecked_notices(planned, unchecked, has_cases=cases is not None)
    ran, budget = Findings(), Budget(caps_of(options))
    if planned:

        def designs_for(checks: Sequence[PlannedCheck], decoy_calls: int) -> list[CheckDesign]:
            return spending.designs_for(checks, trials, options.max_calls, margin, decoy_calls)

        screenings = [Screening.of(each.suite) for each in planned]
        designs = designs_for(planned, sum(each.planned_calls for each in screenings))
        plans = list(zip(planned, designs, strict=True))
        with spending.recalling(faults):
            _require_ready(planned, setup, other)
            for each, design in plans:
                notices += setup.notices(each.suite.evaluation)
                notices += spending.cap_notices(each, design, trials, options)
            with open_runner(options, _POLICY, budget=budget) as runner:
                ran = Checker(
                    runner,
                    places,
                    (other or setup.agent, setup.agent),
                    fresh=fresh,
                    show_failures=show_failures,
                    max_calls=options.max_calls,
                    designs_for=designs_for,
                ).run_all(plans, screenings)
    skills, faults = ran.skills, faults + ran.faults
    skipped = [SkippedSkill(path=each.path, reason=each.reason) for each in unchecked]
    result = CheckResult(
        event="checked",
        warnings=list(dict.fromkeys([*notices, *ran.notices])),
        verdict=check_verdicts.worst_verdict(skills),
        passed=check_verdicts.passes(fail_on, skills, skipped, faults),
        summary=check_verdicts.overall_sentence(skills, skipped, faults, is_replay=ran.is_replay),
        skills=skills,
        faults=faults,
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
        return changed_since(paths, base.strip())
    if other:
        return comparisons.against_agent(paths, other)
    if isinstance(against, str) and against.strip().lower() == "none":
        return comparisons.against_nothing(paths)
    return comparisons.against_folder(paths, path_of(against or ""))


def _require_ready(
    planned: Sequence[PlannedCheck], setup: FlagSetup, other: NamedAgent | None
) -> None:
    setup.require_installed()
    if other:
        other.require_installed()
    for each in planned:
        each.suite.check_sandbox()
