"""`check`, `portfolio` and `start`: the functions that run a skill from its folder."""

from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path
from typing import get_args

from skillratchet.agents.named import NamedAgent, agent_named
from skillratchet.base.arguments import (
    PathLike,
    listed,
    optional_path,
    path_of,
    refusing,
    within,
)
from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import join_truncated
from skillratchet.cases.flag_setup import FlagSetup, GraderName
from skillratchet.checking import comparisons, impact
from skillratchet.checking.dry_run import dry_run as plan_check
from skillratchet.checking.portfolio.run_portfolio import run_portfolio
from skillratchet.checking.run_check import CheckRequest, run_check
from skillratchet.checking.storage import CheckStorage
from skillratchet.contracts.calls import Options, interactive
from skillratchet.contracts.checks import CheckPlan, CheckResult, FailOn, Fault
from skillratchet.contracts.clients import clients
from skillratchet.contracts.portfolios import PortfolioFailOn, PortfolioResult
from skillratchet.contracts.suites import StartResult
from skillratchet.report import check_comment, portfolio_comment
from skillratchet.report.sentences.check_verdicts import check_result, faults_sentence, plan_result
from skillratchet.report.sentences.portfolio_advice import portfolio_result
from skillratchet.report.start_result import start_result
from skillratchet.starting.destinations import skill_folder
from skillratchet.starting.proposal import StartRequest
from skillratchet.starting.run_start import run_start
from skillratchet.workspace import disk, outputs

_MOST_TRIALS = 100


@refusing
def check(
    paths: PathLike | Iterable[PathLike] = ".",
    *,
    agent: PathLike | None = None,
    base: str | None = None,
    against: PathLike | None = None,
    against_agent: PathLike | None = None,
    judge: PathLike | None = None,
    user: PathLike | None = None,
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
    dry_run: bool = False,
    yes: bool = False,
    confirm: Callable[[str], bool] | None = None,
    options: Options | None = None,
) -> CheckResult | CheckPlan:
    """Run the skills under `paths` on their own cases, and test whether they got better or worse.

    Give one of `base` (a git ref), `against` (a folder, or "none") and `against_agent`. A failed
    check is a result whose `passed` is false, and not a refusal. A skill with no cases gets some
    drafted if you give `yes`, or if `confirm` agrees. A `dry_run` gives a `CheckPlan`.
    """
    options, target = interactive(options), _comment_file(comment, check_comment.MARK)
    _check_flags(trials, margin, fail_on, get_args(FailOn))
    setup = FlagSetup.of(
        next(iter(clients())) if agent is None else agent,
        judge=judge,
        user=user,
        grader=grader,
        siblings=siblings,
        sandbox=sandbox,
        no_sandbox=no_sandbox,
        timeout=timeout,
    )
    other = None if against_agent is None else agent_named(against_agent, "--against-agent")
    request = CheckRequest(
        setup=setup,
        other_agent=other,
        case_file=optional_path(cases),
        comment=target,
        storage=CheckStorage.of(optional_path(workspace)),
        trials=trials,
        margin=margin,
        fresh=fresh,
        show_failures=show_failures,
        options=options,
        has_an_agent=agent is not None,
        confirm=(lambda _: True) if yes else confirm,
    )
    targets, choices = list(map(path_of, listed(paths) or ["."])), (base, against, other)
    if (chosen := sum(choice is not None for choice in choices)) > 1 or not (chosen or dry_run):
        raise Refusal(
            "usage_error",
            "Say what to compare with, by one of --base GIT_REF (HEAD for what you have not "
            "committed), --against DIR, --against none and --against-agent AGENT.",
        )
    compared = partial(_comparisons, targets, *choices, has_cases=cases is not None)
    if dry_run:
        return plan_result(plan_check(request, compared()))
    try:
        found = run_check(request, compared)
    except Refusal as refusal:
        if faults := [Fault(**fault) for fault in refusal.details.get("faults", [])]:
            where = join_truncated(dict.fromkeys(fault.path for fault in faults))
            refusal.add_advice(f"{faults_sentence(faults)} See {where}.")
        raise
    result = check_result(found, fail_on, target)
    if target:
        _write_comment(target, check_comment.comment(result))
    return result


def _check_flags(
    trials: int | None, margin: float | None, fail_on: str, choices: tuple[str, ...]
) -> None:
    within("--trials", trials, 1, _MOST_TRIALS)
    if margin is not None and not 0 < margin < 1:
        message = f"--margin must lie between 0 and 1, not {margin:g}. For 5 points, give 0.05."
        raise Refusal("usage_error", message)
    if fail_on not in choices:
        raise Refusal("usage_error", f"--fail-on takes {', '.join(choices)}.")


def _write_comment(target: Path, text: str) -> None:
    target.parent.mkdir(parents=True, exist_ok=True)
    disk.write_file(target, text.encode())


def _comment_file(comment: PathLike | None, mark: str) -> Path | None:
    """It may be an earlier comment, or an empty file such as `mktemp` makes."""
    path = optional_path(comment)
    if path and not (path.is_file() and not path.stat().st_size):
        outputs.check_output(path, folder=False, replacing=mark.encode())
    return path


def _comparisons(
    paths: list[Path],
    base: str | None,
    against: PathLike | None,
    other: NamedAgent | None,
    *,
    has_cases: bool,
) -> Iterable[comparisons.Found]:
    """Named cases are for one target: a plug-in, the one skill to run, or else the whole."""

    def compared(*, as_wholes: bool) -> Iterable[comparisons.Found]:
        if base is not None:
            ref = base.strip()
            return impact.changed_since(paths, ref, as_wholes=as_wholes, with_rivals=not has_cases)
        if against is None:
            return comparisons.against_agent(paths, other, as_wholes=as_wholes)
        if isinstance(against, str) and against.strip().lower() == "none":
            return comparisons.against_nothing(paths, as_wholes=as_wholes)
        return comparisons.against_folder(paths, path_of(against), as_wholes=as_wholes)

    if not has_cases:
        return compared(as_wholes=False)
    if not any(map(comparisons.is_plugin, paths)):
        each = list(compared(as_wholes=False))
        if sum(isinstance(found, comparisons.Comparison) for found in each) < 2:
            return each
    return compared(as_wholes=True)


@refusing
def start(
    skill: PathLike,
    agent: PathLike | None = None,
    *,
    judge: PathLike | None = None,
    user: PathLike | None = None,
    cases: PathLike | None = None,
    workspace: PathLike | None = None,
    triggers: PathLike | None = None,
    siblings: PathLike | None = None,
    predecessor: PathLike | None = None,
    grader: GraderName | None = None,
    sandbox: bool = False,
    no_sandbox: bool = False,
    timeout: float | None = None,
    yes: bool = False,
    confirm: Callable[[str], bool] | None = None,
    options: Options | None = None,
) -> StartResult:
    """Try one case, write an objective and create a workspace, for the skill in a folder.

    The trial costs a call or two, and a judge is tried on decoys. Agree to that with `yes`, or give
    `confirm`, which is asked.
    """
    if cases is not None and triggers is not None:
        raise Refusal("usage_error", "--triggers names the cases too. Give that or --cases.")
    root, options = skill_folder(path_of(skill)), interactive(options)
    request = StartRequest(
        skill=root,
        case_file=optional_path(cases if triggers is None else triggers),
        triggers=triggers is not None,
        setup=FlagSetup.of(
            agent,
            judge=judge,
            user=user,
            grader=grader,
            siblings=siblings,
            sandbox=sandbox,
            no_sandbox=no_sandbox,
            timeout=timeout,
        ),
        workspace=optional_path(workspace),
        predecessor=optional_path(predecessor),
        yes=yes,
    )
    return start_result(request, run_start(request, options, confirm))


@refusing
def portfolio(
    path: PathLike,
    *,
    agent: PathLike | None = None,
    against_agent: PathLike | None = None,
    judge: PathLike | None = None,
    user: PathLike | None = None,
    cases: PathLike | None = None,
    grader: GraderName | None = None,
    siblings: PathLike | None = None,
    sandbox: bool = False,
    no_sandbox: bool = False,
    timeout: float | None = None,
    trials: int | None = None,
    margin: float | None = None,
    fail_on: PortfolioFailOn = "never",
    comment: PathLike | None = None,
    show_failures: bool = False,
    workspace: PathLike | None = None,
    fresh: bool = False,
    options: Options | None = None,
) -> PortfolioResult:
    """Measure each skill under `path` against no skill, and say whether to keep, trim or drop it.

    With `against_agent`, each is measured under that agent too. A failure under `fail_on` is a
    result whose `passed` is false, and not a refusal.
    """
    options, target = interactive(options), _comment_file(comment, portfolio_comment.MARK)
    _check_flags(trials, margin, fail_on, get_args(PortfolioFailOn))
    setup = FlagSetup.of(
        agent,
        judge=judge,
        user=user,
        grader=grader,
        siblings=siblings,
        sandbox=sandbox,
        no_sandbox=no_sandbox,
        timeout=timeout,
    )
    other = None if against_agent is None else agent_named(against_agent, "--against-agent")
    request = CheckRequest(
        setup=setup,
        other_agent=other,
        case_file=optional_path(cases),
        comment=target,
        storage=CheckStorage.of(optional_path(workspace)),
        trials=trials,
        margin=margin,
        fresh=fresh,
        show_failures=show_failures,
        options=options,
    )
    result = portfolio_result(run_portfolio(path_of(path), request), request, fail_on)
    if target:
        _write_comment(target, portfolio_comment.comment(result))
    return result
