"""The whole of `start`: propose, ask, try one case, and only then create the workspace."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

from skillratchet.base.arguments import require_a_yes
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import clip, count
from skillratchet.cases import planner
from skillratchet.cases.answer_places import AnswerSources
from skillratchet.cases.decoys import Screening, left_out_notice
from skillratchet.cases.finding import find_own_cases, no_cases
from skillratchet.cases.flag_setup import FlagSetup
from skillratchet.cases.gathering import gathered_cases
from skillratchet.cases.grow.first_cases import FirstCases
from skillratchet.cases.grow.growing import stopped_drafting_early
from skillratchet.cases.readers.own_format import as_json
from skillratchet.cases.suite_builder import load_suite
from skillratchet.contracts.calls import Options
from skillratchet.contracts.cases import Case
from skillratchet.contracts.objective import PASS_RATE, SCORE, Objective
from skillratchet.contracts.runs import Selection
from skillratchet.contracts.suites import FirstTrial, NightCost
from skillratchet.experiment import init
from skillratchet.experiment.freezing import recorded_answer_places, with_credentials
from skillratchet.skill.folder import read_skill
from skillratchet.skill.target import skills_of
from skillratchet.skill.tree import Package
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

_GAIN_TO_DRAFT_FOR = 0.2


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
    package, gathered, drafted = read_skill(request.skill), {}, list[Notice]()
    where, budget = places_for(request, package), Budget(caps_of(options))
    lacks_cases = not (request.case_file or find_own_cases(request.skill))
    folder = where.gathered_cases.parent
    if lacks_cases and (cases := gathered_cases(request.skill, skills_of(package), folder)):
        request = replace(request, case_file=where.gathered_cases)
        gathered[where.gathered_cases] = as_json(cases)
    elif lacks_cases or _can_finish_drafting(request, package):
        drafted = _draft_cases(request, where, options, budget, confirm)
        request, package = replace(request, yes=True), read_skill(request.skill)
    with destinations.written_for(where.workspace, gathered):
        started = _start(request, propose_start(request, package, where), options, budget, confirm)
    return replace(started, notices=[*drafted, *started.notices])


def _can_finish_drafting(request: StartRequest, package: Package) -> bool:
    has_a_writer = not request.case_file and FirstCases.of(request.skill, request.setup, 1)
    return bool(has_a_writer) and stopped_drafting_early(request.skill, package)


def _draft_cases(
    request: StartRequest,
    where: Destinations,
    options: Options,
    budget: Budget,
    confirm: Callable[[str], bool] | None,
) -> list[Notice]:
    """Its one question covers the trial too."""
    size = planner.units_needed(_GAIN_TO_DRAFT_FOR) or planner.FEWEST_FOR_A_TEST
    if not (first := FirstCases.of(request.skill, request.setup, size)):
        raise no_cases(request.skill)
    request.setup.require_installed()
    if not request.yes:
        plan = (
            f"{first.offer} `start` will then run one, try the judge on a decoy for each, which "
            f"takes about {count(size + 2, 'call')}, and create {where.workspace}."
        )
        require_a_yes(plan, first.calls + size + 2, confirm)
    return first.draft(options, budget, needs_all=True)


def _start(
    request: StartRequest,
    draft: StartProposal,
    options: Options,
    budget: Budget,
    confirm: Callable[[str], bool] | None,
) -> Started:
    setup = request.setup
    setup.require_installed()
    screening = Screening.of(draft.suite)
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
    require_a_yes(plan, calls + decoy_calls, confirm)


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
