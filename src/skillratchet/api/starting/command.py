"""The whole flow of `start`: draft, ask, probe, and only then create the workspace."""

from collections import Counter
from collections.abc import Callable
from pathlib import Path

from skillratchet.api.arguments import PathLike, interactive, optional_path, path_of, refusing
from skillratchet.api.init import read_request
from skillratchet.api.setups import Setup
from skillratchet.api.starting import next_steps, outlook, places
from skillratchet.api.starting.draft import Draft, draft_of
from skillratchet.api.starting.probe import Probed, probe_case, run_probe
from skillratchet.contracts.calls import Options
from skillratchet.contracts.errors import Refusal, clip, count
from skillratchet.contracts.model import Notice
from skillratchet.contracts.runs import SPLITS, Selection
from skillratchet.contracts.starts import StartResult
from skillratchet.controller.init import command as init
from skillratchet.controller.looks import record_shown_cases
from skillratchet.evaluation.default_grader import GraderName
from skillratchet.evaluation.loading import load_suite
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
    timeout: float | None = None,
    yes: bool = False,
    confirm: Callable[[str], bool] | None = None,
    options: Options | None = None,
) -> StartResult:
    """Try one case, write an objective and create a workspace, for the skill in a folder.

    The trial costs a call or two. Agree to that with `yes`, or give `confirm`, which is asked.
    """
    if cases is not None and triggers is not None:
        raise Refusal("usage_error", "--triggers names the cases too. Give that or --cases.")
    root, options = places.skill_folder(path_of(skill)), interactive(options)
    named, is_triggers = optional_path(cases if triggers is None else triggers), bool(triggers)
    setup = Setup.of(
        agent, judge=judge, grader=grader, siblings=siblings, sandbox=sandbox, timeout=timeout
    )
    old = optional_path(predecessor)
    draft = draft_of(
        root,
        setup,
        case_file=named,
        triggers=is_triggers,
        workspace=optional_path(workspace),
        predecessor=old,
    )
    setup.require_installed()
    if not yes:
        _ask(draft, setup, confirm)
    where = draft.places
    with places.written_for(where.workspace, draft.files):
        request = _request(draft, old)
        suite = load_suite(request.objective, where.objective, draft.suite.skill_name)
        probed = run_probe(suite, request.skill, setup.agent, options)
        created = init.init(opened := Workspace(where.workspace), request)
    notices = [*probed.notices, *draft.notices, *created.warnings, *_record_look(opened, probed)]

    placed = list(suite.cases.values())
    power = outlook.suite_power(request.objective, placed)
    night = outlook.night_cost(suite, probed, options.jobs or 1)
    grow_steps = []
    if power.more_cases and not power.test_units:
        size = power.more_cases[0].cases
        grow_steps = next_steps.grow_steps(
            root, named, setup, where, size=size, triggers=is_triggers
        )
    sizes = Counter(case.split for case in placed)
    return StartResult(
        event="started",
        warnings=notices,
        head=opened.head,
        objective=str(where.objective),
        workspace=str(where.workspace),
        case_file=str(draft.case_file),
        cases=len(placed),
        splits={split: sizes[split] for split in SPLITS},
        probe=probed.probe,
        calls=probed.calls,
        cost=probed.cost,
        can_prove=outlook.can_prove(request.objective, power, placed, grow_steps),
        power=power,
        night=night,
        grow_steps=grow_steps,
        next_step=next_steps.next_step(where, draft.proposer, night),
    )


def _ask(draft: Draft, setup: Setup, confirm: Callable[[str], bool] | None) -> None:
    case = probe_case(draft.suite)
    calls = 1 + draft.suite.judge_calls(case)
    plan = (
        f"{draft.case_file} has {count(len(draft.suite.cases), 'case')}. `start` will run one "
        f"({clip(case.id)}) with {setup.agent.name}, which takes {count(calls, 'call')}, and then "
        f"create {draft.places.workspace}."
    )
    if confirm is None:
        raise Refusal(
            "usage_error",
            f"{plan} It asks before it spends, and cannot ask here. Add --yes (in Python, "
            "`yes=True`).",
            planned_calls=calls,
        )
    if not confirm(f"{plan} Go ahead?"):
        raise Refusal("usage_error", "You said no, so nothing was spent or written.")


def _request(draft: Draft, predecessor: Path | None) -> init.InitRequest:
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
        cause = refusal.message.partition(" Use fresh cases")[0]
        message = f"{cause} Give that workspace as --from, and they become train cases."
        raise Refusal(refusal.code, message) from None
    return request


def _record_look(workspace: Workspace, probed: Probed) -> list[Notice]:
    """Why a validation case failed is something that an edit could be fitted to."""
    probe = probed.probe
    if probe.split != "validation" or probe.passed:
        return []
    fingerprint = workspace.state.best.fingerprint
    return record_shown_cases(workspace, "start", [probe.case_id], fingerprint=fingerprint)
