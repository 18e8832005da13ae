"""Harbor job folders: one `<trial>/result.json` for each attempt at a task."""

from datetime import datetime
from pathlib import Path
from typing import Any

from skillratchet.importers.folders import Folder
from skillratchet.importers.interface import (
    Request,
    Results,
    Row,
    choose_arm,
    choose_scorer,
    dig,
    grader_of,
    numbers,
    passes,
    text_of,
)

_RESULT = "result.json"
_AGENT_TIMEOUT = "AgentTimeoutError"


def is_folder(root: Path) -> bool:
    return any(root.glob(f"*/{_RESULT}"))


def is_job_summary(document: object) -> bool:
    return dig(document, "n_total_trials") is not None and dig(document, "stats") is not None


def read_folder(folder: Folder, request: Request) -> Results:
    trials, unfinished = [], []
    for path in sorted(path for path in folder.root.iterdir() if path.is_dir()):
        if (trial := folder.json(path / _RESULT)) is not None:
            trials.append(trial)
        elif (path / "config.json").exists():
            unfinished.append(path.name)
    arm = choose_arm(map(_arm, trials), request)
    own = [trial for trial in trials if _arm(trial) == arm]
    # Trials have no number, so they are taken in the order in which they started.
    own.sort(key=lambda trial: (text_of(trial.get("started_at")), text_of(trial.get("trial_name"))))
    rewards = [name for trial in own for name in dig(trial, "verifier_result", "rewards") or {}]
    scorer = choose_scorer(rewards, request) if rewards else None
    rows = [_row(trial, scorer, request) for trial in own]
    if len(own) == len(trials):
        names = {text_of(t.get("trial_name")).rpartition("__")[0]: t["task_name"] for t in own}
        stems = [name.rpartition("__")[0] or name for name in unfinished]
        rows += [Row(names.get(stem, stem), None, error="unfinished") for stem in stems]
    return Results(
        tool="harbor",
        format="harbor",
        rows=rows,
        arm=arm,
        model=arm or None,
        grader=scorer and grader_of(scorer, request),
        stamp=text_of(own[0].get("id")) or None,
        repeats_unnumbered=True,
    )


def _arm(trial: dict[str, Any]) -> str:
    parts = dig(trial, "agent_info", "name"), dig(trial, "agent_info", "model_info", "name")
    return "/".join(filter(None, map(text_of, parts)))


def _row(trial: dict[str, Any], scorer: str | None, request: Request) -> Row:
    place = f"{request.source}, trial {trial.get('trial_name')}"
    steps = [trial, *(trial.get("step_results") or [])]
    errors = [step["exception_info"] for step in steps if step.get("exception_info")]
    # An agent that overran its time was still graded. Any other exception voids the reward.
    timed_out = bool(errors) and all(e.get("exception_type") == _AGENT_TIMEOUT for e in errors)
    valid = trial.get("reward_valid")
    if valid is None:
        valid = timed_out or not errors
    reward = numbers(value=dig(trial, "verifier_result", "rewards", scorer or "")).get("value")
    passed = None
    if valid and reward is not None:
        passed = passes(reward, request, place)
    elif valid and timed_out:
        passed, reward = False, 0.0
    cause = errors[0] if errors else {"exception_type": "no reward"}
    error = ": ".join(
        text_of(cause[k]) for k in ("exception_type", "exception_message") if k in cause
    )
    used = [trial] if trial.get("agent_result") else steps
    timed = [trial] if trial.get("agent_execution") else steps
    return Row(
        case_id=text_of(trial["task_name"]),
        passed=passed,
        error=error if passed is None else None,
        values=numbers(
            score=None if passed is None else reward,
            tokens=_total(
                [
                    dig(s, "agent_result", k)
                    for s in used
                    for k in ("n_input_tokens", "n_output_tokens")
                ]
            ),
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
    return round(
        1000 * (datetime.fromisoformat(end) - datetime.fromisoformat(start)).total_seconds(), 3
    )
