"""Checking what `plan` is given, and finding the noise and the cases to plan with."""

import json
from contextlib import nullcontext
from pathlib import Path

from skillratchet.analysis.plan import Question, make_plan, starter_objective
from skillratchet.api.arguments import PathLike, optional_path, path_of, refusing, within
from skillratchet.contracts import limits
from skillratchet.contracts.analyses import PlanResult
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.events import NoiseRecorded
from skillratchet.contracts.objective import Objective, Unit
from skillratchet.contracts.runs import Selection, Split
from skillratchet.controller.evidence.reading import labelled, runs_at
from skillratchet.controller.evidence.storing import ImportedRuns, Results, submit
from skillratchet.controller.noise import noise_at, noise_of
from skillratchet.controller.provenance import provenance_notices
from skillratchet.formats.yaml_text import dump_yaml
from skillratchet.importers.collect import Imported
from skillratchet.importers.documents import read_objective
from skillratchet.rules.noise import measured_noise, stated_noise
from skillratchet.rules.provenance import model_labelled_notices
from skillratchet.rules.versions import current_rules
from skillratchet.workspace import disk, outputs
from skillratchet.workspace.handle import Workspace


@refusing
def plan(
    first: PathLike | None = None,
    second: PathLike | None = None,
    *,
    flip_rate: float | None = None,
    cases: int | None = None,
    trials: int | None = None,
    gain: float = 0.10,
    min_delta: float | None = None,
    cost_per_call: float | None = None,
    objective: PathLike | None = None,
    write_objective: PathLike | None = None,
    workspace: PathLike | None = None,
    dry_run: bool = False,
    manifest: PathLike | None = None,
    split: Split | None = None,
    unit: Unit | None = None,
    selection: Selection | None = None,
) -> PlanResult:
    """What a set of cases can detect, from two runs of one skill or from a stated flip rate.

    With `workspace`, the noise is recorded there, unless `dry_run`.
    """

    within("--flip-rate", flip_rate, 0, 0.5)
    within("--cases", cases, 1, limits.ROWS)
    within("--trials", trials, 1, 100)
    within("--gain", gain, 0.001, 1)
    within("--min-delta", min_delta, 0, 1)
    within("--cost-per-call", cost_per_call, 0, limits.MAGNITUDE)
    paths = [path_of(path) for path in (first, second) if path is not None]
    if bool(paths) == (flip_rate is not None) or not (paths or cases or workspace):
        raise Refusal("usage_error", "Give two runs of one skill, or --flip-rate with --cases.")
    if sum(option is not None for option in (objective, write_objective, workspace)) > 1:
        raise Refusal(
            "usage_error", "Give only one of --objective, --write-objective and --workspace."
        )
    question = Question(gain, cases, trials, min_delta, cost_per_call)
    runs = labelled(runs_at(paths, selection or Selection()), optional_path(manifest), split)
    _refuse_cached_copies(runs)
    if workspace is not None:
        offered = ImportedRuns(runs) if runs else None
        return in_workspace(
            Workspace(path_of(workspace)), offered, flip_rate, question, dry_run=dry_run
        )
    return _alone(
        runs, flip_rate, question, unit, optional_path(objective), optional_path(write_objective)
    )


def _refuse_cached_copies(runs: list[Imported]) -> None:
    """Refuses runs whose only repeats are a cache's copies. They would show no noise at all."""
    if not any(imported.cached for imported in runs):
        return
    replies = [
        {
            case.id: [trial.output for trial in case.trials.values() if trial.passed is not None]
            for case in imported.run.cases
        }
        for imported in runs
    ]
    if len(runs) == 1:
        only_copies = all(len(outputs) < 2 for outputs in replies[0].values())
    else:
        replayed = any(
            imported.cached >= sum(map(len, own.values()))
            for imported, own in zip(runs, replies, strict=True)
        )
        only_copies = replayed and replies[0] == replies[1]
    if only_copies:
        names = " and ".join(imported.source.name for imported in runs)
        raise Refusal(
            "insufficient_pairs",
            f"No case in {names} was really run twice: replies came from the evaluator's cache, "
            "and a cached copy shows no noise. Give two runs made with the cache off (promptfoo: "
            "--no-cache).",
        )


def _alone(
    runs: list[Imported],
    flip_rate: float | None,
    question: Question,
    unit: Unit | None,
    given: Path | None,
    target: Path | None,
) -> PlanResult:

    rules, objective = current_rules(), read_objective(given) if given else None
    if runs:
        unit = unit or (objective.statistics.unit if objective else None)
        noise = measured_noise(rules, runs[0].run, runs[1].run if runs[1:] else None, unit)
    else:
        cases = question.cases or 1
        noise = stated_noise(flip_rate or 0, cases, question.trials or 1, cases)
    starter = starter_objective(noise, question, estimated=bool(runs))
    starter |= {"statistics": {"unit": unit}} if unit else {}
    objective = objective or Objective.model_validate(starter)
    result = make_plan(rules, noise, [imported.run for imported in runs], objective, question)
    if target:
        outputs.check_output(target, folder=False)
        is_yaml = target.suffix.lower() in (".yaml", ".yml")
        text = dump_yaml(starter) if is_yaml else json.dumps(starter, indent=2) + "\n"
        disk.write_file(target, text.encode())
    notices = dict.fromkeys([*(n for imported in runs for n in imported.notices), *result.warnings])
    written = model_labelled_notices(case.tags for each in runs[:1] for case in each.run.cases)
    return result.model_copy(
        update={"objective_file": target and str(target), "warnings": [*notices, *written]}
    )


def in_workspace(
    workspace: Workspace,
    runs: Results | None,
    flip_rate: float | None,
    question: Question,
    *,
    dry_run: bool,
) -> PlanResult:

    with nullcontext() if dry_run else workspace.transaction():
        state = workspace.state
        submission = submit(workspace, runs, "validation") if runs else None
        noise, fitted = (
            noise_of(workspace, submission)
            if submission
            else (noise_at(workspace, flip_rate or 0), [])
        )
        result = make_plan(workspace.rules, noise, fitted, workspace.objective, question)
        notices = [*(submission.notes if submission else []), *result.warnings]
        notices += provenance_notices(workspace, "validation")
        if not dry_run:
            state.require_open()
            workspace.commit(
                NoiseRecorded(rules=workspace.rules.version, evidence=submission, noise=noise)
            )
        return result.model_copy(
            update={"warnings": notices, "head": workspace.head, "experiment_status": state.status}
        )
