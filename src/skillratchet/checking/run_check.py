"""The whole of a `check`, from what it was asked to what it found."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from skillratchet.agents.named import NamedAgent
from skillratchet.base.canonical import canonical, sha256, well_formed
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import count, join_truncated
from skillratchet.cases.decoys import Screening, none_left
from skillratchet.cases.flag_setup import FlagSetup, no_agent
from skillratchet.cases.grow.first_cases import FirstCases
from skillratchet.checking.comparisons import Found, Unchecked
from skillratchet.checking.findings import CheckFindings, findings_of
from skillratchet.checking.planned import PlannedCheck
from skillratchet.checking.prepare import FAULT_CODES, Preparer
from skillratchet.checking.rounds import CheckDesign, design_for, designs_within
from skillratchet.checking.skill_trials import sample_skill
from skillratchet.checking.storage import CheckCache, CheckStorage, record_look
from skillratchet.contracts.calls import Options
from skillratchet.contracts.checks import Fault, SkippedSkill
from skillratchet.trials.budget import Budget, caps_of
from skillratchet.trials.call_cache import CallCache
from skillratchet.trials.retries import RetryPolicy
from skillratchet.trials.runner import Runner, open_runner

RETRIES = RetryPolicy(retries=2, backoff_s=0.5)
_FIRST_CASES = 10


@dataclass(frozen=True, kw_only=True)
class CheckRequest:
    setup: FlagSetup
    other_agent: NamedAgent | None
    """The old side's, under `--against-agent`."""
    case_file: Path | None
    comment: Path | None
    storage: CheckStorage
    trials: int | None
    margin: float | None
    fresh: bool
    show_failures: bool
    options: Options
    has_an_agent: bool = True
    """If not, `setup` only stands in for one, and no case may be run."""
    confirm: Callable[[str], bool] | None = None
    """Is asked whether to have cases drafted for the skills that lack them."""

    @property
    def preparer(self) -> Preparer:
        return Preparer(self.setup, self.case_file, self.comment, self.storage)


def run_check(request: CheckRequest, comparisons: Callable[[], Iterable[Found]]) -> CheckFindings:
    """A refusal carries in `faults` those that were found before any call."""
    # 1. Read both sides and the cases of every skill. Whatever needs no call is found here.
    found = CheckFindings(budget=Budget(caps_of(request.options)))
    prepared = list(map(request.preparer.prepare, comparisons()))
    if drafted := _drafted_if_wanted(request, prepared, found.budget):
        found.notices += drafted
        prepared = list(map(request.preparer.prepare, comparisons()))
    if not (checks := sort_out(prepared, request, found, must_run_one=True)):
        return found
    if not request.has_an_agent:
        raise no_agent()
    request = _with_what_is_left(request, found.budget)

    # 2. Plan the trials within the cap on calls.
    screenings = [Screening.of(each.suite) for each in checks]
    designs = designs_for(request, checks, sum(each.planned_calls for each in screenings))
    plan = sha256(canonical([request.options.max_calls, list(map(repr, designs))]))
    to_show = plan if request.show_failures else None
    early_faults = [fault.model_dump() for fault in found.faults]
    try:
        require_ready(request, checks)
        found.notices += setup_notices(request, checks)
        for check, design in zip(checks, designs, strict=True):
            found.notices += _fewer_trials(request, check, design)
        with (
            open_runner(request.options, RETRIES, budget=found.budget) as runner,
            request.storage.cache_for(checks, fresh=request.fresh, plan_to_show=to_show) as cache,
        ):
            # 3. Try the graders on decoys, and leave out of the score each case that one passes.
            sound, unchecked = _screened(checks, screenings, runner, cache)

            # 4. Run each skill's rounds, until its verdict is clear or its trials are spent.
            decoy_calls = sum(each.judge_calls for each in screenings)
            if _run_in_turn(request, sound, decoy_calls, runner, cache, found):
                cache.mark("shown" if request.show_failures else "finished", plan)
    except Refusal as refusal:
        if early_faults:
            refusal.details["faults"] = early_faults
        raise
    for folder, cause in unchecked:
        found.notices.append(_not_checked(folder, cause))
        found.faults.append(Fault(path=folder, reason="not_checked"))
    found.notices += cache.notices
    return found


def _drafted_if_wanted(
    request: CheckRequest, prepared: Sequence[PlannedCheck | Unchecked], budget: Budget
) -> list[Notice]:
    """One question covers all the skills. One that the change broke is to be mended first."""
    offers = [
        (offer, each.change)
        for each in prepared
        if isinstance(each, Unchecked) and each.lacks_cases and request.has_an_agent
        if not any(notice.code in FAULT_CODES for notice in each.breakage)
        if (offer := FirstCases.of(each.folder, request.setup, _FIRST_CASES))
    ]
    question = " ".join([*(offer.offer for offer, _ in offers), "Go ahead, and then check?"])
    if not (offers and request.confirm and request.confirm(question)):
        return []
    return [n for offer, change in offers for n in offer.draft(request.options, budget, change)]


def _with_what_is_left(request: CheckRequest, budget: Budget) -> CheckRequest:
    """The plan may count only on the calls that drafting has not used."""
    if not (budget.calls and (most := request.options.max_calls)):
        return request
    return replace(request, options=replace(request.options, max_calls=max(1, most - budget.calls)))


def sort_out(
    prepared: Sequence[PlannedCheck | Unchecked],
    request: CheckRequest,
    found: CheckFindings,
    *,
    must_run_one: bool,
) -> list[PlannedCheck]:
    """Give the checks to run, and note the rest in `found`.

    A skill whose cases cannot be run stops no other. With nothing else to run, it may be a refusal.
    """
    checks = [each for each in prepared if isinstance(each, PlannedCheck)]
    if request.case_file and len(checks) > 1:
        names = join_truncated(each.folder for each in checks)
        raise Refusal("usage_error", f"--cases is for one skill, and there are more: {names}.")
    refused = []
    for each in prepared:
        path = well_formed(str(each.folder))
        found.notices += each.breakage
        if any(notice.code in FAULT_CODES for notice in each.breakage):
            found.faults.append(Fault(path=path, reason="broken_package"))
        if isinstance(each, Unchecked):
            found.skipped.append(SkippedSkill(path=path, reason=each.reason))
            if each.reason == "faulty":
                found.faults.append(Fault(path=path, reason="not_checked"))
            if each.refusal:
                refused.append((each, each.refusal))
    if must_run_one and not checks and not all(each.lacks_cases for each, _ in refused):
        stuck = (each for each in refused if not each[0].lacks_cases)
        raise min(stuck, key=lambda each: each[0].reason != "faulty")[1]
    for skill, refusal in refused:
        no_cases = Notice(code="no_cases", message=refusal.message)
        found.notices.append(
            no_cases if skill.reason == "no_cases" else _not_checked(skill.path, refusal)
        )
    return checks


def _not_checked(path: str, refusal: Refusal) -> Notice:
    return Notice(code="skill_not_checked", message=f"{path} was not checked. {refusal}")


def designs_for(
    request: CheckRequest, checks: Sequence[PlannedCheck], decoy_calls: int
) -> list[CheckDesign]:
    suites = [(len(each.cases), each.suite.calls_per_pair) for each in checks]
    max_calls = request.options.max_calls
    room = None if max_calls is None else max(0, max_calls - decoy_calls)
    if (designs := designs_within(suites, request.trials, room, request.margin)) is not None:
        return designs
    least = decoy_calls + sum(cases * calls for cases, calls in suites)
    raise Refusal(
        "budget_exhausted",
        f"One trial of each case, on both sides, takes {least:,} calls.",
        "Raise --max-calls, or name fewer cases with --cases.",
        rule="max_calls",
    )


def require_ready(request: CheckRequest, checks: Sequence[PlannedCheck]) -> None:
    request.setup.require_installed()
    if request.other_agent:
        request.other_agent.require_installed()
    for each in checks:
        each.suite.check_sandbox()


def setup_notices(request: CheckRequest, checks: Sequence[PlannedCheck]) -> Iterator[Notice]:
    options = request.options
    for check in checks:
        yield from request.setup.notices(check.suite.evaluation)
    agents = (agent for check in checks for agent in check.suite.agents)
    if options.max_cost is not None and not all(agent.reports_cost() for agent in agents):
        message = "Some calls report no cost, so --max-cost cannot limit them. Cap calls too."
        yield Notice(code="cost_unknown", message=message)
        if options.listener:
            options.listener.log(message)


def _fewer_trials(
    request: CheckRequest, check: PlannedCheck, design: CheckDesign
) -> Iterator[Notice]:
    if design.trials < (wanted := design_for(design.cases, request.trials, design.margin).trials):
        message = (
            f"--max-calls leaves room for {count(design.trials, 'trial')} of each case of "
            f"{check.name}, not {wanted}, so a change must be larger to show."
        )
        yield Notice(code="fewer_trials", message=message)


def _screened(
    checks: Sequence[PlannedCheck],
    screenings: Sequence[Screening],
    runner: Runner,
    cache: CheckCache,
) -> tuple[list[PlannedCheck], list[tuple[str, Refusal]]]:
    """The checks with a case left, each followed by any check for harm, and then the others."""
    sound, unchecked = list[PlannedCheck](), []
    for position, (check, screening) in enumerate(zip(checks, screenings, strict=True)):
        journal = cache.journal(2 * len(checks) + position)  # those of the trials come first
        screening.finish(replace(runner, cache=CallCache(journal)))
        if len(weak := screening.passed_by_a_decoy) < len(check.cases):
            sound += filter(None, [check.without_weak_cases(weak), check.for_harm(screening)])
        else:
            unchecked.append((str(check.folder), none_left(weak)))
    if not sound:
        cache.mark("finished")
        raise unchecked[0][1]
    return sound, unchecked


def _run_in_turn(
    request: CheckRequest,
    checks: Sequence[PlannedCheck],
    decoy_calls: int,
    runner: Runner,
    cache: CheckCache,
    found: CheckFindings,
) -> bool:
    """Add each skill's findings to `found`. False if a cap stopped one of them."""
    plans = list(zip(checks, designs_for(request, checks, decoy_calls), strict=True))
    agents = request.other_agent or request.setup.agent, request.setup.agent
    budget, max_calls = runner.budget, request.options.max_calls
    used, is_finished = decoy_calls, True
    are_several = sum(not check.is_for_harm for check in checks) > 1
    for position, (check, design) in enumerate(plans):
        about, calls_before = f"{check.folder}: " if are_several else "", budget.calls
        if max_calls is not None:
            # A confirmation may take all that the cap leaves beyond the later skills' first rounds.
            kept = sum(
                d.cases * d.rounds[0] * c.suite.calls_per_pair for c, d in plans[position + 1 :]
            )
            design = replace(design, room=(max_calls - used - kept) // check.suite.calls_per_pair)
        runner.listener.log(_announcement(check, design, max_calls))
        try:
            sample, trials = sample_skill(
                check.with_siblings(), design, runner, agents, cache, position
            )
            calls = budget.calls - calls_before
            skill = findings_of(sample, trials, cache, calls, show_failures=request.show_failures)
        except Refusal as refusal:
            refusal.cause = about + refusal.cause
            if worse := [each.path for each in found.skills if each.shows_harm]:
                refusal.add_advice(f"Already found to be worse: {join_truncated(worse)}.")
            refusal.details.update(calls=budget.calls, cost=budget.cost)
            raise
        used += sample.pairs * check.suite.calls_per_pair
        is_finished &= trials.cap is None
        notices = skill.notices
        if check.is_for_harm:
            found.skills[-1].for_harm = skill
            notices = [each for each in notices if each.code == "stopped_at_cap"]
        else:
            found.skills.append(skill)
            if "nothing_passed" in skill.silences:
                found.faults.append(Fault(path=skill.path, reason="nothing_passed"))
        for notice in (*notices, *record_look(check)):
            found.notices.append(Notice(code=notice.code, message=about + notice.message))
    return is_finished


def _announcement(check: PlannedCheck, design: CheckDesign, max_calls: int | None) -> str:
    most = design.most_pairs * check.suite.most_calls_for(1)
    calls = most if max_calls is None else min(most, max_calls)
    more = ", and more only to confirm a change" if design.ceiling > design.most_pairs else ""
    return (
        f"Checking {check.name} against {check.against}: {count(design.cases, 'case')}, at most "
        f"{count(calls, 'call')}{more}."
    )
