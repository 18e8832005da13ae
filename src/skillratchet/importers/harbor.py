"""Harbor job folders: one `<trial>/result.json` for each attempt at a task."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from skillratchet.base.json_text import dig, numbers, text_of
from skillratchet.base.model import Notice
from skillratchet.base.phrases import count, join_truncated
from skillratchet.importers.collect import Imported
from skillratchet.importers.result_format import Folder, Request, ResultRow, Results

_RESULT = "result.json"
_AGENT_TIMEOUT = "AgentTimeoutError"
_BY_NAME = "task_name"
_TOKENS = ("n_input_tokens", "n_output_tokens")
# The exceptions after which Harbor 0.26 discards a reward. It counts the reward after any other.
_VOIDING = frozenset({
    # The sandbox or the set-up.
    "AgentSetupTimeoutError", "CancelledError", "DspyImportError", "EnvironmentStartTimeoutError",
    "GKEExecStreamClosedError", "GKEPodNotFoundError", "HealthcheckError",
    "MemoryLimitExceededError", "MissingExtraError", "RuntimeRequestError", "SSHAccessError",
    "SandboxBuildFailedError", "SandboxLikelyOutOfMemoryError",
    "ServiceOperationsUnsupportedError", "VercelScopeError",
    # The model's provider.
    "APIConnectionError", "APIError", "APIResponseValidationError", "AgentAuthenticationError",
    "ApiConnectionClosedError", "ApiConnectionError", "ApiError", "ApiInternalServerError",
    "ApiOverloadedError", "ApiProviderResourceNotFoundError", "ApiRateLimitError",
    "ApiResponseStalledError", "ApiUsageLimitError", "AuthenticationError", "BadRequestError",
    "BudgetExceededError", "InternalServerError", "ModelNotFoundError", "NetworkConnectionError",
    "NotFoundError", "PermissionDeniedError", "RateLimitError", "ServiceUnavailableError",
    "Timeout", "UnknownApiError", "UnprocessableEntityError", "UnsupportedModelParametersError",
    "UnsupportedParamsError",
    # The verifier.
    "AddTestsDirError", "DownloadVerifierDirError", "RegradeError", "RewardFileEmptyError",
    "RewardFileNotFoundError", "VerifierOutputParseError", "VerifierTimeoutError",
})  # fmt: skip


def is_folder(root: Path) -> bool:
    """Whether `root` is a job, and not a folder of jobs, whose summaries are `result.json` too."""
    own = root / _RESULT
    paths = [own, *sorted(root.glob(f"*/{_RESULT}"))]
    return any(
        is_job_summary(Folder(root).json(path)) == (path == own)
        for path in paths
        if path.is_file() and path.stat().st_size
    )


def is_job_summary(document: object) -> bool:
    return dig(document, "n_total_trials") is not None and dig(document, "stats") is not None


def read_folder(folder: Folder, request: Request) -> Results:
    trials, unfinished = [], []
    for path in sorted(path for path in folder.root.iterdir() if path.is_dir()):
        if (result := path / _RESULT).exists() and result.stat().st_size:
            trials.append(folder.json(result))
        elif (path / "config.json").exists():
            unfinished.append(path.name)
    arms = _arms(trials)
    arm = request.choose_arm(arms)
    own = [trial for trial, name in zip(trials, arms, strict=True) if name == arm]
    # Trials have no number, so they are taken in the order in which they started.
    own.sort(key=lambda trial: (text_of(trial.get("started_at")), text_of(trial.get("trial_name"))))
    rewards = [name for trial in own for name in dig(trial, "verifier_result", "rewards") or {}]
    scorer = request.choose_scorer(rewards) if rewards else None
    rows = [_row(trial, scorer, request) for trial in own]
    notices = list(_crash_notices(own, rows, request.source))
    if request.selection.id_column == _BY_NAME:
        rows = [row._replace(input="") for row in rows]
        notices.append(_by_name_notice("Tasks", f"--id-column {_BY_NAME} was given"))
    if len(own) == len(trials):
        names = {text_of(t.get("trial_name")).rpartition("__")[0]: t["task_name"] for t in own}
        stems = [name.rpartition("__")[0] or name for name in unfinished]
        rows += [ResultRow(names.get(stem, stem), None, error="unfinished") for stem in stems]
    return Results(
        tool="harbor",
        rows=rows,
        arm=arm,
        model=_agent(own[0]) or None,
        grader=scorer and request.grader(scorer),
        stamp=text_of(own[0].get("id")) or None,
        repeats_unnumbered=True,
        notices=notices,
        task_folders={
            text_of(trial["task_name"]): text_of(dig(trial, "config", "task", "path"))
            for trial in own
        },
    )


def paired_by_name(runs: list[Imported]) -> list[Imported]:
    """Take from two Harbor jobs the checksums that a skill inside a task explains.

    A checksum covers the task's folder. So a skill that is kept there changes every checksum, or
    those of tasks that each job read from its own copy. Any other change is an edit to the task,
    which stays unpaired. Runs of other tools come back as they are.
    """
    if [imported.run.tool for imported in runs] != ["harbor", "harbor"]:
        return runs
    one, other = ({c.id: c.input for c in imported.run.cases if c.input} for imported in runs)
    known = set(other.values())
    changed = {name for name in one.keys() & other.keys() if one[name] not in known}
    cause = "every checksum differs between the jobs"
    if not known.isdisjoint(one.values()):
        here, there = (imported.task_folders for imported in runs)
        changed = {name for name in changed if here[name] != there[name]}
        cause = "each job has its own copy of them, with another checksum"
    if not changed:
        return runs
    notice = _by_name_notice(
        f"Tasks {join_truncated(sorted(changed))}",
        f"{cause}, as when the skill is inside the task (`init`, `decide` and `finalize` then "
        f"need --id-column {_BY_NAME})",
    )
    return [_without_checksums(imported, changed, notice) for imported in runs]


def _without_checksums(imported: Imported, names: set[str], notice: Notice) -> Imported:
    cases = [replace(case, input=None) if case.id in names else case for case in imported.run.cases]
    return replace(
        imported, run=replace(imported.run, cases=cases), notices=[*imported.notices, notice]
    )


def _by_name_notice(tasks: str, cause: str) -> Notice:
    message = (
        f"{tasks} are paired by name alone, because {cause}. A change to a task's instruction or "
        "tests would not show, so check that only the skill differs."
    )
    return Notice(code="paired_by_name", message=message)


def _crash_notices(
    trials: list[dict[str, Any]], rows: list[ResultRow], source: str
) -> Iterator[Notice]:
    kinds = Counter(
        text_of(errors[0].get("exception_type"))
        for trial, row in zip(trials, rows, strict=True)
        if row.passed is not None and (errors := _exceptions(trial))
    )
    if kinds:
        message = (
            f"{source}: counted {count(kinds.total(), 'trial')} in which the agent stopped on an "
            f"exception ({join_truncated(sorted(kinds))}), as Harbor does."
        )
        yield Notice(code="agent_errors_counted", message=message)


def _arms(trials: list[dict[str, Any]]) -> list[str]:
    """Each trial's agent and model, and its skills where one agent ran with different ones."""
    setups = []
    for trial in trials:
        names = map(text_of, dig(trial, "config", "agent", "skills") or [])
        setups.append((_agent(trial), ",".join(sorted(names))))
    variants = Counter(agent for agent, _ in set(setups))
    return [
        f"{agent}+{skills}" if skills and variants[agent] > 1 else agent for agent, skills in setups
    ]


def _agent(trial: dict[str, Any]) -> str:
    parts = dig(trial, "agent_info", "name"), dig(trial, "agent_info", "model_info", "name")
    return "/".join(filter(None, map(text_of, parts)))


def _steps(trial: dict[str, Any]) -> list[dict[str, Any]]:
    return [trial, *(trial.get("step_results") or [])]


def _exceptions(trial: dict[str, Any]) -> list[dict[str, Any]]:
    return [step["exception_info"] for step in _steps(trial) if step.get("exception_info")]


def _keeps_reward(exception: dict[str, Any]) -> bool:
    """A job can set its own policy for an exception. Older files state none."""
    stated = [dig(exception, key, "has_valid_reward") for key in ("policy", "policy_override")]
    usual = exception.get("exception_type") not in _VOIDING
    return next((answer for answer in stated if isinstance(answer, bool)), usual)


def _row(trial: dict[str, Any], scorer: str | None, request: Request) -> ResultRow:
    place = f"{request.source}, trial {trial.get('trial_name')}"
    steps, errors = _steps(trial), _exceptions(trial)
    timed_out = bool(errors) and all(e.get("exception_type") == _AGENT_TIMEOUT for e in errors)
    valid = trial.get("reward_valid")
    if valid is None:
        valid = all(map(_keeps_reward, errors))
    reward = numbers(value=dig(trial, "verifier_result", "rewards", scorer or "")).get("value")
    passed = None
    if valid and reward is not None:
        passed = request.passes(reward, place)
    elif valid and timed_out:
        passed, reward = False, 0.0
    cause = errors[0] if errors else {"exception_type": "no reward"}
    error = ": ".join(
        text_of(cause[k]) for k in ("exception_type", "exception_message") if k in cause
    )
    used = [trial] if trial.get("agent_result") else steps
    timed = [trial] if trial.get("agent_execution") else steps
    return ResultRow(
        case_id=text_of(trial["task_name"]),
        passed=passed,
        error=error if passed is None else None,
        values=numbers(
            score=None if passed is None else reward,
            tokens=_total([dig(step, "agent_result", key) for step in used for key in _TOKENS]),
            cost=_total([dig(step, "agent_result", "cost_usd") for step in used]),
            duration_ms=_total([_elapsed(step.get("agent_execution")) for step in timed]),
        ),
        input=text_of(trial.get("task_checksum")),
        place=place,
    )


def _total(values: list[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return sum(known) if known else None


def _elapsed(span: object) -> float | None:
    start, end = dig(span, "started_at"), dig(span, "finished_at")
    if not start or not end:
        return None
    elapsed = datetime.fromisoformat(end) - datetime.fromisoformat(start)
    return round(1000 * elapsed.total_seconds(), 3)
