"""`evaluate` and `diagnose`, and the measuring that `decide` and `finalize` do."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from skillratchet.agents.named import NamedAgent
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.shell_quoting import command
from skillratchet.contracts.calls import Options
from skillratchet.contracts.nights import DiagnoseResult, EvaluateResult
from skillratchet.contracts.objective import PASS_RATE
from skillratchet.contracts.outputs import DecideResult, FinalizeResult
from skillratchet.contracts.runs import Split
from skillratchet.experiment import exposure
from skillratchet.experiment.decide import decide, open_candidate
from skillratchet.experiment.final_test import require_ready
from skillratchet.experiment.finalize import FinalizeOptions, finalize, open_test, preview
from skillratchet.experiment.provenance import provenance_notices
from skillratchet.experiment.submissions import MeasuredRuns
from skillratchet.report.comparison import comparison_of
from skillratchet.report.live.publisher import watched_evaluator
from skillratchet.report.results import with_words
from skillratchet.search import diagnosis, measurements, transfer
from skillratchet.search.evaluate import (
    evaluate_candidate,
    evaluate_noise,
    evaluate_transfer,
    evaluate_version,
    results_table,
)
from skillratchet.search.evaluator import Evaluator
from skillratchet.skill.tree import File, Package
from skillratchet.trials.budget import OutOfBudgetError
from skillratchet.workspace import outputs
from skillratchet.workspace.handle import Workspace


@contextmanager
def calling(
    workspace: Workspace, options: Options, candidate_id: str | None = None
) -> Iterator[Evaluator]:
    try:
        with watched_evaluator(workspace, options, candidate_id) as evaluator:
            yield evaluator
    except OutOfBudgetError as spent:
        raise Refusal(
            "budget_exhausted",
            f"The next call would pass {spent.cap.rule}. Finished calls are kept. For the final "
            "test, a cap given as a flag replaces the objective's.",
            rule=spent.cap.rule,
        ) from None


def spent_by(evaluator: Evaluator, warnings: Sequence[Notice] = ()) -> dict[str, Any]:
    """The keys that every result of calls has."""
    return {
        "head": evaluator.workspace.head,
        "calls": evaluator.budget.calls,
        "cost": evaluator.budget.cost,
        "warnings": [*warnings, *evaluator.warnings()],
    }


def measure_and_decide(
    workspace: Workspace, candidate_id: str, options: Options, live: Path | None
) -> DecideResult:
    with calling(workspace, options, candidate_id) as evaluator:
        evaluator.hold_back_the_final_test()
        staged = open_candidate(workspace.state, candidate_id)
        measured = measurements.failed_screen(evaluator, staged) or measurements.validate(
            evaluator, staged
        )
        measurements.require_rulings(evaluator, measured)
        result = decide(workspace, candidate_id, measured.runs, stage=measured.stage, live=live)
        result = with_words(workspace, result)
    warnings = [*result.warnings, *evaluator.warnings()]
    return result.model_copy(update={"head": workspace.head, "warnings": warnings})


def _take_final_test(
    evaluator: Evaluator, custody: FinalizeOptions, also: Sequence[NamedAgent] = ()
) -> MeasuredRuns:
    """Claims the test, pins the best, and makes the calls that are still missing."""
    require_ready(evaluator.workspace.state)
    cases, budget = measurements.sealed_cases(evaluator), evaluator.budget
    # A begun test must be able to finish, so here a flag's cap replaces the objective's.
    flagged = {cap.rule for cap in budget.caps if not cap.lifetime}
    budget.caps = [cap for cap in budget.caps if not (cap.lifetime and cap.rule in flagged)]
    guests = transfer.guests_for(evaluator, also)
    calls_for_each = budget.calls_left()[0] / (1 + len(guests))
    names = [agent.name for agent in also]
    open_test(evaluator.workspace, custody, evaluator.proof_trials(calls_for_each), names)
    measured = measurements.take_final_test(evaluator, cases)
    measurements.require_rulings(evaluator, measured)
    transfer.take_as_guests(evaluator, guests, cases)
    for notice in transfer.dropped_guests(evaluator):
        evaluator.cautions.add(notice)
    return measured.runs()


def measure_and_finalize(
    workspace: Workspace,
    output: Path,
    options: Options,
    custody: FinalizeOptions,
    also: Sequence[NamedAgent],
) -> FinalizeResult:
    preview(workspace, output, custody)
    with calling(workspace, options) as evaluator:
        runs = _take_final_test(evaluator, custody, also)
    result = with_words(workspace, finalize(workspace, output, lambda: runs, custody))
    return result.model_copy(update={"warnings": [*result.warnings, *evaluator.warnings()]})


def evaluate_final_test(workspace: Workspace, options: Options) -> EvaluateResult:
    with calling(workspace, options) as evaluator:
        results = _take_final_test(evaluator, FinalizeOptions())
    message = "The calls are made. `finalize` gives the verdict."
    return EvaluateResult(
        event="evaluated",
        kind="final_test",
        split="test",
        cases=len(results.runs[0].cases),
        **spent_by(evaluator, [Notice(code="final_test_opened", message=message)]),
    )


def evaluate(
    workspace: Workspace,
    options: Options,
    *,
    version: str,
    split: Split,
    candidate_id: str | None,
    aa: bool,
    record: bool,
    agent_file: Path | None,
    output: Path | None,
) -> EvaluateResult:
    if output:
        outputs.check_output(output, folder=True, workspace=workspace.root)
    if workspace.state.has_one_holdout and not (candidate_id or aa or agent_file):
        split = "train"
    with calling(workspace, options, candidate_id) as evaluator:
        evaluator.hold_back_the_final_test()
        if candidate_id:
            found = evaluate_candidate(evaluator, candidate_id)
        elif aa:
            found = evaluate_noise(evaluator, record=record)
        elif agent_file:
            found = evaluate_transfer(evaluator, agent_file)
        else:
            found = evaluate_version(evaluator, version, split)
        if split == "validation":
            seen = workspace.state.version(candidate_id or version)
            exposure.record_results_shown(workspace, seen.fingerprint)
    runs = found.measured.runs().runs
    named = {arm.label or "run": run for arm, run in zip(found.measured.arms, runs, strict=True)}
    if output:
        files = {f"{name}.csv": File(results_table(run).encode()) for name, run in named.items()}
        outputs.write_folder(output, Package.of(files))
    notices = [*found.notices, *provenance_notices(workspace, split)]
    # Where there are train cases to read, nobody is sent to look at validation's.
    has_failures = (found.metrics or {}).get(PASS_RATE, 1) < 1
    may_look = has_failures and (split == "train" or not evaluator.suite.split("train"))
    show = command("show", version, "--workspace", workspace.root, "--failures")
    return EvaluateResult(
        event="evaluated",
        split=split,
        cases=len(runs[0].cases),
        kind=found.kind,
        metrics=found.metrics,
        disputes=found.disputes,
        plan=found.plan,
        next_step=show if may_look else None,
        comparison=comparison_of(workspace, named) if len(named) == 2 else None,
        files=[str(output / f"{name}.csv") for name in named] if output else [],
        **spent_by(evaluator, list(dict.fromkeys(notices))),
    )


def diagnose(workspace: Workspace, options: Options, name: str) -> DiagnoseResult:
    """A candidate is contrasted with its parent, and any other version with the baseline."""
    with calling(workspace, options) as evaluator:
        evaluator.hold_back_the_final_test()
        state, suite = workspace.state, evaluator.suite
        version, candidate = state.version(name), state.candidates.get(name)
        if not suite.split("train"):
            raise Refusal(
                "invalid_cases", f"{suite.evaluation.cases} has no train case to learn from."
            )
        earlier = candidate.staged.parent if candidate else state.baseline
        seen = diagnosis.run_train_cases(evaluator, version)
        before = diagnosis.run_train_cases(evaluator, earlier) if earlier != version else []
    return DiagnoseResult(
        event="diagnosed",
        fingerprint=version.fingerprint,
        diagnosis=diagnosis.diagnose(seen, before, judged=not suite.is_pairwise),
        **spent_by(evaluator),
    )
