"""`plan`: finding the noise to plan with, from runs or a stated rate, and recording it."""

import json
from contextlib import nullcontext
from pathlib import Path

from skillratchet.base.errors import Refusal
from skillratchet.base.yaml_text import dump_yaml
from skillratchet.cases.planner import Question, make_plan, starter_objective
from skillratchet.cases.provenance_notices import model_labelled_notices
from skillratchet.contracts.events import NoiseRecorded
from skillratchet.contracts.objective import Objective, Unit
from skillratchet.contracts.suites import PlanResult
from skillratchet.experiment.provenance import provenance_notices
from skillratchet.experiment.side_measurements import noise_at, noise_of
from skillratchet.experiment.submissions import Results, submit
from skillratchet.gate.noise import measured_noise, stated_noise
from skillratchet.gate.versions import current_rules
from skillratchet.importers.collect import Imported
from skillratchet.importers.documents import read_objective
from skillratchet.workspace import disk, outputs
from skillratchet.workspace.handle import Workspace


def refuse_cached_copies(runs: list[Imported]) -> None:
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


def plan_alone(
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
    if unit:
        starter["statistics"] = {"unit": unit}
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


def plan_in_workspace(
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
