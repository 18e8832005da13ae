"""`cases grow` and `cases add`: the functions that give a skill more cases."""

from collections.abc import Callable

from skillratchet.agents.named import FORMS, NamedAgent, agent_named
from skillratchet.base.arguments import (
    PathLike,
    check_pace,
    optional_path,
    path_of,
    refusing,
    within,
)
from skillratchet.base.errors import Refusal
from skillratchet.cases.flag_setup import FlagSetup, GraderName
from skillratchet.cases.from_history import adding
from skillratchet.cases.grow.growing import MOST_CASES, GrowRequest, grow_suite
from skillratchet.checking.single_trials import SingleTrials
from skillratchet.checking.storage import CheckStorage
from skillratchet.contracts.calls import Options, interactive
from skillratchet.contracts.suites import AddResult, GrowResult
from skillratchet.report.add_result import add_result
from skillratchet.skill.folder import read_skill
from skillratchet.starting.destinations import default_workspace, skill_folder
from skillratchet.trials.attachments import installed_name
from skillratchet.trials.budget import Budget, caps_of


@refusing
def grow_cases(
    skill: PathLike,
    *,
    writer: PathLike | None,
    output: PathLike | None = None,
    to: int | None = None,
    gain: float | None = None,
    cases: PathLike | None = None,
    workspace: PathLike | None = None,
    near_misses: float | None = None,
    judge: PathLike | None = None,
    grader: GraderName | None = None,
    harder: bool = False,
    agent: PathLike | None = None,
    no_sandbox: bool = False,
    timeout: float | None = None,
    options: Options | None = None,
) -> GrowResult:
    """Write the skill's cases, if it has any, and new ones by `writer` to the new file `output`.

    It aims at `to` cases, or else at the families that prove `gain`. With seeds and neither, it
    needs a cap. With `harder`, `agent` runs some drafts, and the writer is told which kinds fail.
    Falling short is a result. At an interrupt, the cases so far are written before
    KeyboardInterrupt is raised again. After any early end, the same call carries on.
    """
    within("--to", to, 1, MOST_CASES)
    within("--gain", gain, 0.001, 1)
    within("--near-misses", near_misses, 0, 1)
    check_pace(None, timeout)
    drafter, options = _writer_named(writer), interactive(options)
    if harder != (agent is not None):
        raise Refusal("usage_error", "--harder runs drafts with --agent. Give both, or neither.")
    root, trier = skill_folder(path_of(skill)), None
    named_judge = None if judge is None else agent_named(judge, "--judge")
    if agent is not None:
        setup = FlagSetup.of(
            agent, judge=judge, grader=grader, no_sandbox=no_sandbox, timeout=timeout
        )
        setup.require_installed()
        trier = SingleTrials(root, setup)
    request = GrowRequest(
        skill=root,
        writer=drafter,
        vetter=named_judge or (drafter if drafter.is_a_model else None),
        judge=named_judge,
        output=optional_path(output),
        grader=grader,
        cases=optional_path(cases),
        to=to,
        gain=gain,
        near_misses=near_misses,
        workspace=optional_path(workspace),
        default_workspace=default_workspace,
        timeout_s=timeout,
        trier=trier,
    )
    return grow_suite(request, options, Budget(caps_of(options)))


@refusing
def add_cases(
    skill: PathLike,
    *,
    history: PathLike | None,
    writer: PathLike | None,
    note: str | None = None,
    output: PathLike | None = None,
    agent: PathLike | None = None,
    judge: PathLike | None = None,
    no_sandbox: bool = False,
    timeout: float | None = None,
    yes: bool = False,
    confirm: Callable[[str], bool] | None = None,
    options: Options | None = None,
) -> AddResult:
    """Have `writer` draft a case from a saved conversation, or from those in a folder.

    `confirm` is shown all that would be sent, and asked. `yes` agrees to it unseen. Each new case
    is then run once by `agent`, or else by the writer's model.
    """
    if history is None:
        raise Refusal(
            "usage_error",
            "Name a saved conversation, or a folder of them, with --from. None is read unasked.",
        )
    check_pace(None, timeout)
    root, drafter, trier = skill_folder(path_of(skill)), _writer_named(writer), None
    if runs_them := agent or (writer if drafter.is_a_model else None):
        judge = judge or (None if agent_named(runs_them).is_a_model else writer)
        setup = FlagSetup.of(runs_them, judge=judge, no_sandbox=no_sandbox, timeout=timeout)
        setup.require_installed()
        trier = SingleTrials(root, setup)
    names = {installed_name(read_skill(root), root.resolve().name)}
    request = adding.AddRequest(
        skill=root,
        history=path_of(history),
        writer=drafter,
        note=(note or "").strip(),
        output=optional_path(output),
        is_frozen=bool(CheckStorage.of(None).experiments_on(root, names)),
        trier=trier,
        confirm=(lambda _: True) if yes else confirm,
        timeout_s=timeout,
    )
    added = adding.add_cases(request, interactive(options))
    judged_by = None if judge is None else str(judge)
    return add_result(added, root, trier.setup.agent.name if trier else "AGENT", judged_by)


def _writer_named(writer: PathLike | None) -> NamedAgent:
    if writer is None:
        raise Refusal("usage_error", f"No writer is named. Give --writer: {FORMS}.")
    return agent_named(writer, "--writer")
