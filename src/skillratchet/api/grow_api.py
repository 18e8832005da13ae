"""The library's function for `cases grow`."""

from skillratchet.agents.named import FORMS
from skillratchet.base import arguments
from skillratchet.base.arguments import PathLike, optional_path, path_of, refusing, within
from skillratchet.base.errors import Refusal
from skillratchet.cases.flag_setup import GraderName
from skillratchet.cases.grow import grow_result
from skillratchet.cases.grow.growing import grow_suite
from skillratchet.contracts.calls import Options, interactive
from skillratchet.contracts.suites import GrowResult
from skillratchet.starting import destinations


@refusing
def grow_cases(
    skill: PathLike,
    *,
    writer: PathLike | None,
    output: PathLike,
    to: int | None = None,
    gain: float | None = None,
    cases: PathLike | None = None,
    workspace: PathLike | None = None,
    near_misses: float | None = None,
    judge: PathLike | None = None,
    grader: GraderName | None = None,
    timeout: float | None = None,
    options: Options | None = None,
) -> GrowResult:
    """Write the skill's cases and new ones by `writer` to the new file `output`.

    It aims at `to` cases, or else at the families that prove `gain`. With neither, it needs a cap.
    Falling short is a result. At an interrupt, the cases so far are written before
    KeyboardInterrupt is raised again. After any early end, the same call carries on.
    """
    within("--to", to, 1, grow_result.MOST_CASES)
    within("--gain", gain, 0.001, 1)
    within("--near-misses", near_misses, 0, 1)
    arguments.check_pace(None, timeout)
    if writer is None:
        raise Refusal("usage_error", f"No writer is named. Give --writer: {FORMS}.")
    return grow_suite(
        destinations.skill_folder(path_of(skill)),
        path_of(output),
        writer=writer,
        judge=judge,
        grader=grader,
        cases=None if cases is None else path_of(cases),
        to=to,
        gain=gain,
        near_misses=near_misses,
        workspace=optional_path(workspace),
        default_workspace=destinations.default_workspace,
        timeout_s=timeout,
        options=interactive(options),
    )
