"""evaluate, diagnose, and the measuring that `decide` and `finalize` do when given no evidence."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from skillratchet.analysis.compare import compare_runs
from skillratchet.contracts.calls import FINAL_TEST, Options
from skillratchet.contracts.canonical import sha256
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.events import NoiseRecorded
from skillratchet.contracts.model import Notice
from skillratchet.contracts.nights import DiagnoseResult, EvaluateResult
from skillratchet.contracts.objective import PASS_RATE
from skillratchet.contracts.outputs import DecideResult
from skillratchet.contracts.runs import Source, Split
from skillratchet.controller import deciding, finalizing, transfer
from skillratchet.controller.evidence.storing import MeasuredRuns
from skillratchet.controller.final_test import require_ready
from skillratchet.controller.validation import validation_cases
from skillratchet.evaluation import measuring
from skillratchet.evaluation.budget import OutOfBudgetError
from skillratchet.evaluation.runner import OutageError, Runner, arm_of, open_runner
from skillratchet.evaluation.tables import results_table
from skillratchet.importers.documents import read_agent
from skillratchet.rules import metrics
from skillratchet.rules.futility import Schedule
from skillratchet.rules.thresholds import final_thresholds, validation_thresholds
from skillratchet.search import diagnosis
from skillratchet.skill.tree import File, Package
from skillratchet.workspace import outputs
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.journal import only_caller


@contextmanager
def _measuring(
    workspace: Workspace, options: Options, candidate_id: str | None = None
) -> Iterator[Runner]:
    workspace.refresh()
    with only_caller(workspace.root):
        with workspace.transaction(candidate_id):
            pass
        try:
            with open_runner(workspace, options) as runner:
                yield runner
        except OutageError as outage:
            raise outage.refusal() from None
        except OutOfBudgetError as spent:
            raise Refusal(
                "budget_exhausted",
                f"The next call would pass {spent.cap.rule}. Finished calls are kept. For the "
                "final test, a cap given as a flag replaces the objective's.",
                rule=spent.cap.rule,
            ) from None


def _hold_back(runner: Runner, workspace: Workspace) -> None:
    if not workspace.state.verdict:
        runner.budget.held_calls = runner.calls_for(len(workspace.registry.test.cases))


def _spent(runner: Runner) -> dict[str, Any]:
    return {
        "head": runner.workspace.head,
        "calls": runner.budget.calls,
        "cost": runner.budget.cost,
    }


def decide(
    workspace: Workspace, candidate_id: str, options: Options, live: Path | None
) -> DecideResult:
    with _measuring(workspace, options, candidate_id) as runner:
        _hold_back(runner, workspace)
        staged = deciding.open_candidate(workspace.state, candidate_id)
        _, sides, seen = measuring.validate(runner, workspace, staged)
        purpose, thresholds = (
            measuring.validation_purpose(staged),
            validation_thresholds(workspace.rules, workspace.objective),
        )
        measuring.require_rulings(runner, purpose, thresholds, sides, seen)
        result = deciding.decide(
            workspace, candidate_id, lambda: measuring.offered(sides, seen), live=live
        )
    return result.model_copy(update={"head": workspace.head})


def final_test(
    workspace: Workspace, options: Options, custody: finalizing.FinalizeOptions
) -> tuple[MeasuredRuns, Runner]:
    """Claims the test, pins the best, and makes the calls that are still missing."""
    with _measuring(workspace, options) as runner:
        state = workspace.state
        require_ready(state)
        cases = measuring.sealed_cases(runner, workspace)
        # A begun test must be able to finish, so here a flag's cap replaces the objective's.
        flagged = {cap.rule for cap in runner.budget.caps if not cap.lifetime}
        runner.budget.caps = [
            c for c in runner.budget.caps if not (c.lifetime and c.rule in flagged)
        ]
        finalizing.open_test(workspace, custody)
        sides = [
            arm_of(workspace, state.baseline, "parent"),
            arm_of(workspace, state.best, "candidate"),
        ]
        seen = measuring.observe_test(runner, sides, cases)
        measuring.require_rulings(
            runner, FINAL_TEST, final_thresholds(workspace.rules, workspace.objective), sides, seen
        )
    return measuring.offered(sides, seen), runner


def evaluate_final_test(
    workspace: Workspace, options: Options, custody: finalizing.FinalizeOptions
) -> EvaluateResult:
    runs, runner = final_test(workspace, options, custody)
    notice = Notice(
        code="final_test_opened", message="The calls are made. `finalize` gives the verdict."
    )
    cases = len(runs.runs[0].cases)
    return EvaluateResult(
        event="evaluated",
        warnings=[notice],
        kind="final_test",
        split="test",
        cases=cases,
        **_spent(runner),
    )


def evaluate(
    workspace: Workspace,
    options: Options,
    *,
    version: str,
    split: Split,
    candidate_id: str | None,
    aa: bool,
    agent_file: Path | None,
    output: Path | None,
) -> EvaluateResult:
    if output:
        outputs.check_output(output, folder=True, workspace=workspace.root)
    with _measuring(workspace, options, candidate_id) as runner:
        _hold_back(runner, workspace)
        if candidate_id:
            staged = deciding.open_candidate(workspace.state, candidate_id)
            _, sides, seen = measuring.validate(runner, workspace, staged)
            disputes = runner.list_disputes(measuring.validation_purpose(staged), seen)
            found: dict[str, Any] = {"kind": "paired", "disputes": disputes}
            runs = measuring.offered(sides, seen)
        else:
            runs, found = _unstaged(runner, workspace, version, split, aa, agent_file)
    names = (
        ["run"] if len(runs.runs) == 1 else ["first", "second"] if aa else ["parent", "candidate"]
    )
    if len(runs.runs) == 2:
        sources = [
            Source(name=name, sha256=sha256(run.to_bytes()), format="harness")
            for name, run in zip(names, runs.runs, strict=True)
        ]
        objective = workspace.objective
        primary = (
            objective.primary_metric
            if objective.primary_metric != metrics.PACKAGE_BYTES
            else PASS_RATE
        )
        found["comparison"] = compare_runs(
            workspace.rules,
            runs.runs,
            sources,
            objective.statistics,
            primary,
            objective.direction,
        )
    files = {
        f"{name}.csv": File(results_table(run).encode())
        for name, run in zip(names, runs.runs, strict=True)
    }
    if output:
        outputs.write_folder(output, Package.of(files))
    return EvaluateResult(
        event="evaluated",
        split=split,
        cases=len(runs.runs[0].cases),
        files=[str(output / name) for name in files] if output else [],
        **found,
        **_spent(runner),
    )


def _unstaged(
    runner: Runner, workspace: Workspace, name: str, split: Split, aa: bool, agent_file: Path | None
) -> tuple[MeasuredRuns, dict[str, Any]]:
    state = workspace.state
    entries = (
        validation_cases(workspace)
        if split == "validation"
        else [c.entry() for c in runner.suite.split(split)]
    )
    if not entries:
        raise Refusal("invalid_cases", f"{runner.suite.evaluation.cases} has no {split} case.")
    cases = measuring.cases_in(
        runner, Schedule(workspace.rules, workspace.objective, entries, split), entries
    )
    if aa:
        from skillratchet.analysis.plan import Question
        from skillratchet.api.planning import in_workspace

        state.require_open()
        sides = [arm_of(workspace, state.best, label) for label in ("first", "second")]
        seen = runner.observe(f"noise {len(state.noted(NoiseRecorded)) + 1}", sides, cases)
        runs = measuring.offered(sides, seen)
        plan = in_workspace(workspace, runs, None, Question(), dry_run=False)
        return runs, {"kind": "aa", "plan": plan, "warnings": plan.warnings}
    if agent_file:
        if state.verdict or not state.lineage:
            raise Refusal(
                "experiment_not_open", "A transfer run needs an accepted edit, and no verdict yet."
            )
        agent = read_agent(agent_file)
        if agent == runner.observer.agent and agent_file.absolute().parent == runner.suite.folder:
            raise Refusal(
                "usage_error", f"{agent_file} is the objective's own agent. Give another."
            )
        sides = [
            arm_of(workspace, state.baseline, "parent"),
            arm_of(workspace, state.best, "candidate"),
        ]
        other = runner.with_agent(agent, agent_file.absolute().parent)
        runs = measuring.offered(sides, other.observe("transfer", sides, cases))
        label = f"{agent_file.name}: {agent.kind} {getattr(agent, 'model', None) or ''}".strip()
        transfer.record_transfer(workspace, label, runs)
        return runs, {"kind": "transfer"}
    if runner.is_pairwise:
        raise Refusal(
            "usage_error", "A pairwise grader needs two sides: give --candidate-id or --aa."
        )
    sides = [arm_of(workspace, state.version(name))]
    runs = measuring.offered(sides, runner.observe(split, sides, cases))
    scored = [[t for t in c.trials.values() if t.passed is not None] for c in runs.runs[0].cases]
    return runs, {"kind": "single", "metrics": metrics.as_floats(metrics.from_trials(scored))}


def diagnose(workspace: Workspace, options: Options, name: str) -> DiagnoseResult:
    """A candidate is contrasted with its parent, and any other version with the baseline."""
    with _measuring(workspace, options) as runner:
        _hold_back(runner, workspace)
        state, version = workspace.state, workspace.state.version(name)
        if not runner.suite.split("train"):
            raise Refusal(
                "invalid_cases", f"{runner.suite.evaluation.cases} has no train case to learn from."
            )
        earlier = (
            state.candidates[name].staged.parent if name in state.candidates else state.baseline
        )
        seen = diagnosis.observe_train(runner, workspace, version)
        before = diagnosis.observe_train(runner, workspace, earlier) if earlier != version else []
    found = diagnosis.diagnose(seen, before, judged=not runner.is_pairwise)
    return DiagnoseResult(
        event="diagnosed", fingerprint=version.fingerprint, diagnosis=found, **_spent(runner)
    )
