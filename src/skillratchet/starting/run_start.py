"""The whole of `start`: propose, ask, try one case, and only then create the workspace."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import clip, count
from skillratchet.cases import planner
from skillratchet.cases.answer_places import AnswerSources
from skillratchet.cases.decoys import Screening, left_out_notice
from skillratchet.cases.flag_setup import FlagSetup
from skillratchet.cases.gathering import gathered_cases
from skillratchet.cases.readers.case_files import own_case_files
from skillratchet.cases.suite_builder import load_suite
from skillratchet.contracts.calls import Options
from skillratchet.contracts.cases import Case
from skillratchet.contracts.objective import PASS_RATE, SCORE, Objective
from skillratchet.contracts.runs import Selection
from skillratchet.contracts.suites import FirstTrial, NightCost
from skillratchet.experiment import init
from skillratchet.experiment.freezing import recorded_answer_places, with_credentials
from skillratchet.experiment.ownership import skills_of
from skillratchet.skill.folder import read_skill
from skillratchet.starting import destinations
from skillratchet.starting.destinations import Destinations
from skillratchet.starting.first_trial import run_first_trial, try_decoys
from skillratchet.starting.init_request import read_request
from skillratchet.starting.proposal import (
    StartProposal,
    StartRequest,
    leave_out,
    places_for,
    propose_start,
)
from skillratchet.trials.budget import Budget, caps_of
from skillratchet.workspace.handle import Workspace


@dataclass(frozen=True, kw_only=True)
class Started:
    places: Destinations
    case_file: Path
    head: str
    objective: Objective
    cases: list[Case]
    trial: FirstTrial
    night: NightCost
    gain_in_hand: float | None
    """What a predecessor's best, which goes on here, was thought to gain."""
    budget: Budget
    notices: list[Notice]


def run_start(
    request: StartRequest, options: Options, confirm: Callable[[str], bool] | None
) -> Started:
    package, gathered = read_skill(request.skill), {}
    where, skills = places_for(request, package), skills_of(package)
    if skills and not (request.case_file or own_case_files(request.skill)):
        request = replace(request, case_file=where.gathered_cases)
        gathered[where.gathered_cases] = gathered_cases(request.skill, skills, where.gathered_cases)
    with destinations.written_for(where.workspace, gathered):
        return _start(request, propose_start(request, package, where), options, confirm)


def _start(
    request: StartRequest,
    draft: StartProposal,
    options: Options,
    confirm: Callable[[str], bool] | None,
) -> Started:
    setup = request.setup
    setup.require_installed()
    screening, budget = Screening.of(draft.suite), Budget(caps_of(options))
    screening.require_a_sound_case()
    if not request.yes:
        _ask(draft, setup, screening.planned_calls, confirm)
    where = draft.places
    with destinations.written_for(where.workspace, draft.files):
        given = _init_request(draft, request.predecessor)
        earlier = recorded_answer_places(given.predecessor) if given.predecessor else []
        hide = AnswerSources(
            baseline=given.skill.files(), answers=draft.answers, known=[request.skill, *earlier]
        )
        name, skills = draft.suite.skill_name, skills_of(given.skill)
        suite = load_suite(given.objective, where.objective, name, skills=skills, hide=hide)
        suite = replace(with_credentials(suite, given.harness), setting=given.setting)
        suite = suite.for_baseline(given.skill.files())
        case = suite.cases[draft.trial.id]
        trial, notices = run_first_trial(suite, case, given.skill, setup.agent, options, budget)
        trial_cost = budget.cost
        try_decoys(screening, options, budget)
        notices += [*draft.notices, *suite.notices]
        if weak := screening.weak:
            leave_out(weak, where.objective)
            notices.append(left_out_notice(weak))
            given = _init_request(draft, request.predecessor)
            suite = replace(suite, cases={n: c for n, c in suite.cases.items() if n not in weak})
        created = init.init(workspace := Workspace(where.workspace), given)
    jobs, old = options.jobs or 1, given.predecessor
    is_carried = (
        old and workspace.state.carried and old.objective.primary_metric in (PASS_RATE, SCORE)
    )
    return Started(
        places=where,
        case_file=draft.case_file,
        head=workspace.head,
        objective=given.objective,
        cases=list(suite.cases.values()),
        trial=trial,
        night=planner.night_cost(suite, given.objective, jobs, trial_cost, trial.seconds),
        gain_in_hand=max(0, old.state.progress.gain) if old and is_carried else None,
        budget=budget,
        notices=list(dict.fromkeys([*notices, *created.warnings])),
    )


def _ask(
    draft: StartProposal, setup: FlagSetup, decoy_calls: int, confirm: Callable[[str], bool] | None
) -> None:
    case = draft.trial
    calls = 1 + draft.suite.judge_calls(case)
    decoys = ""
    if decoy_calls:
        decoys = (
            f" try the judge on decoys, which takes {count(decoy_calls, 'call')} and more only if "
            "one passes,"
        )
    plan = (
        f"{draft.case_file} has {count(len(draft.suite.cases), 'case')}. `start` will run one "
        f"({clip(case.id)}) with {setup.agent.name}, which takes {count(calls, 'call')},"
        f"{decoys} and then create {draft.places.workspace}."
    )
    if confirm is None:
        raise Refusal(
            "usage_error",
            f"{plan} It asks before it spends, and cannot ask here. Add --yes (in Python, "
            "`yes=True`).",
            planned_calls=calls + decoy_calls,
        )
    if not confirm(f"{plan} Go ahead?"):
        raise Refusal("usage_error", "You said no, so nothing was spent or written.")


def _init_request(draft: StartProposal, predecessor: Path | None) -> init.InitRequest:
    """Read from the files as `init` would read them, and checked before a call is paid for."""
    request = read_request(
        draft.places.workspace,
        skill_root=draft.skill_root,
        objective_file=draft.places.objective,
        predecessor=predecessor,
        selection=Selection(),
    )
    try:
        init.check_cases(draft.places.workspace, request)
    except Refusal as refusal:
        if refusal.code != "test_already_used":
            raise
        advice = "Give that workspace as --from, and they become train cases."
        raise Refusal(refusal.code, refusal.cause, advice) from None
    return request
