"""The whole of a `portfolio`, from what it was asked to what it found."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from skillratchet.base.canonical import canonical, sha256
from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import count
from skillratchet.cases.decoys import Screening, none_left
from skillratchet.checking.planned import PlannedCheck
from skillratchet.checking.portfolio.allocation import default_cap, settle_doubts
from skillratchet.checking.portfolio.member_trials import MemberTrials, SharedCalls
from skillratchet.checking.portfolio.members import Member, members_of
from skillratchet.checking.portfolio.routing import collisions_in
from skillratchet.checking.portfolio.standings import PortfolioFindings, standings_of
from skillratchet.checking.portfolio.worth import MARGIN, WorthSample
from skillratchet.checking.run_check import (
    RETRIES,
    CheckRequest,
    require_ready,
    setup_notices,
)
from skillratchet.checking.skill_trials import SkillTrials, with_one_model
from skillratchet.checking.storage import CheckCache, record_look
from skillratchet.trials.budget import Budget, caps_of
from skillratchet.trials.call_cache import CallCache
from skillratchet.trials.runner import Runner, open_runner


def run_portfolio(path: Path, request: CheckRequest) -> PortfolioFindings:
    # 1. Read every skill and its cases. Whatever needs no call is found here.
    members, notices = members_of(path, request)
    budget, margin = Budget(caps_of(request.options)), request.margin or MARGIN
    found = PortfolioFindings(path=path, budget=budget, margin=margin, notices=notices)
    if not (checks := [check for member in members for check in member.checks]):
        found.standings = standings_of(members, [], show_failures=False)
        return found

    screenings = {each.folder: Screening.of(each.work[0].suite) for each in members if each.work}
    require_ready(request, checks)
    found.notices += setup_notices(request, checks)
    plan = sha256(canonical([request.options.max_calls, request.trials, margin]))
    to_show = plan if request.show_failures else None
    with (
        open_runner(request.options, RETRIES, budget=budget) as runner,
        request.storage.cache_for(
            checks, fresh=request.fresh, plan_to_show=to_show, command="portfolio"
        ) as cache,
    ):
        # 2. Refuse a cap that cannot pay for a first look at each skill, unless that has begun.
        if not cache.has_calls(range(len(checks))):
            _require_room(request, checks, sum(each.planned_calls for each in screenings.values()))

        # 3. Try the graders on decoys, and leave out each case that one passes.
        for position, member in enumerate(members, len(checks)):
            if screening := screenings.get(member.folder):
                screening.finish(replace(runner, cache=CallCache(cache.journal(position))))
                _leave_out_weak_cases(member, screening)

        # 4. Take a first look at each skill, and then spend what is left on those in doubt.
        try:
            run_all = partial(_run_rounds, request, members, runner, cache, found)
            runs = with_one_model(run_all, cache, range(len(checks)))
        except Refusal as refusal:
            refusal.details.update(calls=budget.calls, cost=budget.cost)
            raise
        for member in members:
            member.notices += (notice for check in member.checks for notice in record_look(check))
        found.standings = standings_of(members, runs, show_failures=request.show_failures)
        found.collisions = collisions_in(c for run in runs if run.is_main for c in run.choices)
        found.reused_trials = sum(run.trials.reused for run in runs)
        found.is_replay = cache.is_replay
        if found.cap:
            cache.mark("unfinished" if request.show_failures else "paused", plan)
        else:
            cache.mark("shown" if request.show_failures else "finished", plan)
    found.notices += cache.notices
    return found


def _sample_for(check: PlannedCheck, request: CheckRequest) -> WorthSample:
    trials = (request.trials or 1) if check.only_triggers else request.trials
    return WorthSample.of(len(check.cases), request.margin or MARGIN, trials)


def _require_room(request: CheckRequest, checks: Sequence[PlannedCheck], decoy_calls: int) -> None:
    looks = (_sample_for(each, request).pairs_in_a_round * each.calls_per_row for each in checks)
    least, max_calls = decoy_calls + sum(looks), request.options.max_calls
    if max_calls is not None and max_calls < least:
        raise Refusal(
            "budget_exhausted",
            f"A first look at every skill takes {least:,} calls, so none was made.",
            f"Give --max-calls {least} or more, or name fewer skills.",
            rule="max_calls",
            calls_needed=least,
        )


def _leave_out_weak_cases(member: Member, screening: Screening) -> None:
    """Those that may forbid something stay, since keeping to that may be all that a skill adds."""
    if not (weak := screening.weak):
        return
    if any(check.suite.cases.keys() <= weak.keys() for check in member.work):
        member.work, member.fault = [], none_left(weak)
        return
    member.work = [check.without_weak_cases(weak) for check in member.work]
    member.notices.append(member.work[0].notices[-1])


def _run_rounds(
    request: CheckRequest,
    members: Sequence[Member],
    runner: Runner,
    cache: CheckCache,
    found: PortfolioFindings,
) -> list[MemberTrials]:
    shared, runs = SharedCalls(runner.budget), list[MemberTrials]()
    for member in members:
        for check in member.checks:
            is_main = not any(check is each for each in member.work[1:])
            agent = request.setup.agent if is_main else request.other_agent
            assert agent
            trials = SkillTrials.of(check.with_siblings(), runner, (agent, agent), cache, len(runs))
            sample = _sample_for(check, request)
            runs.append(MemberTrials(member, trials, sample, shared, is_main=is_main))
    shared.planned = found.most_calls = _most_calls(request, runs, runner.budget.calls)
    if not cache.is_replay:
        skills = count(len({run.member.folder for run in runs}), "skill")
        runner.listener.log(f"Running {skills}, in at most {count(shared.planned, 'call')}.")
    shared.most = 0 if cache.is_replay else math.inf
    for run in runs:
        if not run.run_round():
            assert shared.cap
            raise shared.cap.refusal(
                "came before every skill had a first look.",
                "Raise it, or run the same command again: finished pairs are kept.",
            )
    shared.most = 0 if cache.is_replay else shared.planned
    if not settle_doubts([run.contender for run in runs]):
        found.cap = shared.cap
    return runs


def _most_calls(request: CheckRequest, runs: Sequence[MemberTrials], spent: int) -> int:
    """`--max-calls` takes the place of the default cap, whether it is lower or higher."""
    every_round = sum(run.sample.most_rounds * run.contender.calls_in_a_round for run in runs)
    cap = request.options.max_calls
    if cap is None:
        triggers = (run.contender for run in runs if run.trials.check.only_triggers)
        cap = spent + sum(each.calls_in_a_round for each in triggers)
        cap += default_cap(run.contender for run in runs if not run.trials.check.only_triggers)
    return min(cap, spent + every_round)
