"""`start`: set up an experiment from a skill's folder."""

from collections.abc import Callable

from skillratchet.base.arguments import PathLike, optional_path, path_of, refusing
from skillratchet.base.errors import Refusal
from skillratchet.cases.flag_setup import FlagSetup, GraderName
from skillratchet.contracts.calls import Options, interactive
from skillratchet.contracts.suites import StartResult
from skillratchet.report.start_result import start_result
from skillratchet.starting.destinations import skill_folder
from skillratchet.starting.proposal import StartRequest
from skillratchet.starting.run_start import run_start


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
    root, options = skill_folder(path_of(skill)), interactive(options)
    request = StartRequest(
        skill=root,
        case_file=optional_path(cases if triggers is None else triggers),
        triggers=triggers is not None,
        setup=FlagSetup.of(
            agent,
            judge=judge,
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
