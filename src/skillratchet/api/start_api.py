"""The whole flow of `start`: draft, ask, probe, and only then create the workspace."""

from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from skillratchet.api.init_api import read_request
from skillratchet.base.arguments import PathLike, optional_path, path_of, refusing
from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import clip, count
from skillratchet.cases import planner
from skillratchet.cases.answer_places import AnswerSources
from skillratchet.cases.flag_setup import FlagSetup, GraderName
from skillratchet.cases.screening import Screening, left_out_notice
from skillratchet.cases.suite_builder import load_suite
from skillratchet.contracts.calls import Options, interactive
from skillratchet.contracts.runs import SPLITS, Selection
from skillratchet.contracts.suites import StartResult
from skillratchet.experiment import init
from skillratchet.experiment.freezing import recorded_answer_places, with_credentials
from skillratchet.report import offered_steps
from skillratchet.report.sentences.power import what_it_can_prove
from skillratchet.starting import destinations
from skillratchet.starting.first_trial import run_first_trial, try_decoys
from skillratchet.starting.objective_text import leave_out
from skillratchet.starting.proposal import StartProposal, propose_start
from skillratchet.trials.budget import Budget, caps_of
from skillratchet.workspace.handle import Workspace


@refusing
def start(
    skill: PathLike,
    agent: PathLike | None = None,
    *,
    judge: PathLike | None = None,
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
    root, options = destinations.skill_folder(path_of(skill)), interactive(options)
    is_triggers = triggers is not None
    named = optional_path(triggers if is_triggers else cases)
    setup = FlagSetup.of(
        agent,
        judge=judge,
        grader=grader,
        siblings=siblings,
        sandbox=sandbox,
        no_sandbox=no_sandbox,
        timeout=timeout,
    )
    old = optional_path(predecessor)
    draft = propose_start(
        root,
        setup,
        case_file=named,
        triggers=is_triggers,
        workspace=optional_path(workspace),
        predecessor=old,
    )
    setup.require_installed()
    screening, budget = Screening.of(draft.suite), Budget(caps_of(options))
    screening.require_a_sound_case()
    if not yes:
        _ask(draft, setup, screening.planned_calls, confirm)
    where = draft.places
    with destinations.written_for(where.workspace, draft.files):
        request = _request(draft, old)
        earlier = recorded_answer_places(request.predecessor) if request.predecessor else []
        hide = AnswerSources(
            baseline=request.skill.files(), answers=draft.answers, known=[root, *earlier]
        )
        suite = load_suite(request.objective, where.objective, draft.suite.skill_name, hide=hide)
        suite = with_credentials(suite, request.harness)
        case = suite.cases[draft.trial.id]
        trial, notices = run_first_trial(suite, case, request.skill, setup.agent, options, budget)
        trial_cost = budget.cost
        try_decoys(screening, options, budget)
        notices += [*draft.notices, *suite.notices]
        if weak := screening.weak:
            leave_out(weak, where.objective)
            notices.append(left_out_notice(weak))
            request = _request(draft, old)
            suite = replace(suite, cases={n: c for n, c in suite.cases.items() if n not in weak})
        created = init.init(opened := Workspace(where.workspace), request)

    placed = list(suite.cases.values())
    sizes = Counter(case.split for case in placed)
    power = planner.suite_power(request.objective, placed)
    strategy, jobs = request.objective.search.strategy, options.jobs or 1
    night = planner.night_cost(suite, strategy, jobs, trial_cost, trial.seconds)
    steps = offered_steps.StartSteps(
        skill=root, case_file=named, triggers=is_triggers, setup=setup, places=where, yes=yes
    )
    more = power.more_cases
    return StartResult(
        event="started",
        warnings=list(dict.fromkeys([*notices, *created.warnings])),
        head=opened.head,
        objective=str(where.objective),
        workspace=str(where.workspace),
        case_file=str(draft.case_file),
        cases=len(placed),
        splits={split: sizes[split] for split in SPLITS},
        probe=trial,
        calls=budget.calls,
        cost=budget.cost,
        can_prove=what_it_can_prove(request.objective, power, placed),
        power=power,
        night=night,
        check_step=steps.check(),
        grow_steps=steps.grow(more[0].cases) if more else [],
        next_step=steps.first(night, has_train=sizes["train"] > 0),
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


def _request(draft: StartProposal, predecessor: Path | None) -> init.InitRequest:
    """Read from the files as `init` would read them, and checked before a call is paid for."""
    request = read_request(
        draft.places.workspace,
        skill_root=draft.skill_root,
        objective_file=draft.places.objective,
        baseline_report=None,
        baseline_results=None,
        cases=None,
        predecessor=predecessor,
        custody=None,
        reuse_test=None,
        selection=Selection(),
        unit=None,
    )
    try:
        init.check_cases(draft.places.workspace, request)
    except Refusal as refusal:
        if refusal.code != "test_already_used":
            raise
        advice = "Give that workspace as --from, and they become train cases."
        raise Refusal(refusal.code, refusal.cause, advice) from None
    return request
