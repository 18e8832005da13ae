"""`evaluate`: measuring one version, a candidate, the noise or a transfer. It decides nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import count
from skillratchet.base.tables import escape_formula, write_table
from skillratchet.contracts.cases import Case
from skillratchet.contracts.events import NoiseRecorded, TransferRecorded
from skillratchet.contracts.runs import Run, Split
from skillratchet.contracts.suites import PlanResult
from skillratchet.experiment import side_measurements
from skillratchet.experiment.caveats import obstacles
from skillratchet.experiment.decide import open_candidate
from skillratchet.experiment.required_evidence import transfer_doubt
from skillratchet.experiment.validation import validation_cases
from skillratchet.gate import metrics
from skillratchet.gate.early_rejection import Schedule
from skillratchet.gate.thresholds import validation_thresholds
from skillratchet.importers.documents import read_agent
from skillratchet.search import measurements
from skillratchet.search.evaluator import Evaluator
from skillratchet.search.measurements import Measurement, publish
from skillratchet.trials.arms import GuestAgent
from skillratchet.trials.outages import described
from skillratchet.workspace.handle import Workspace


@dataclass(frozen=True)
class Evaluated:
    kind: Literal["single", "paired", "aa", "transfer"]
    measured: Measurement
    notices: Sequence[Notice] = ()
    metrics: dict[str, float] | None = None
    disputes: int = 0
    plan: PlanResult | None = None


def _cases(evaluator: Evaluator, split: Split) -> list[Case]:
    workspace, suite = evaluator.workspace, evaluator.suite
    if split == "validation":
        entries = validation_cases(workspace)
    else:
        entries = [case.entry() for case in evaluator.search_cases]
    if not entries:
        raise Refusal("invalid_cases", f"{suite.evaluation.cases} has no {split} case.")
    schedule = Schedule(workspace.rules, workspace.objective, entries, split)
    return measurements.scheduled(suite, schedule, entries)


def evaluate_candidate(evaluator: Evaluator, candidate_id: str) -> Evaluated:
    staged = open_candidate(evaluator.workspace.state, candidate_id)
    measured = measurements.validate(evaluator, staged)
    return Evaluated("paired", measured, disputes=publish(evaluator, measured))


def evaluate_noise(evaluator: Evaluator, *, record: bool) -> Evaluated:
    """Run the best version against itself."""
    from skillratchet.cases.planner import Question  # loads SciPy
    from skillratchet.experiment.plan import plan_in_workspace

    state, cases = evaluator.workspace.state, _cases(evaluator, "validation")
    state.require_open()
    arms = [evaluator.arm(state.best, label) for label in ("first", "second")]
    purpose = f"noise {len(state.noted(NoiseRecorded)) + 1}"
    # Measuring noise must not use up the objective's caps, since that would end the search.
    budget, calls = evaluator.budget, evaluator.suite.calls_for(len(cases))
    needed = calls - evaluator.runner.cache.calls_in_hand(purpose)
    budget.held_calls += calls
    cap = budget.blocking(0, needed) if needed > 0 else None
    if cap and cap.lifetime:
        raise Refusal(
            "budget_exhausted",
            f"Measuring the noise takes {count(needed, 'call')}. The objective's {cap.rule} would "
            "then have no room to decide an edit, so none was made. `plan --flip-rate` needs no "
            "calls.",
            rule=cap.rule,
        )
    measured = measurements.measure_cases(evaluator, purpose, arms, cases)
    plan = plan_in_workspace(
        evaluator.workspace, measured.runs(), None, Question(), dry_run=not record
    )
    return Evaluated("aa", measured, plan.warnings, plan=plan)


def evaluate_transfer(evaluator: Evaluator, agent_file: Path) -> Evaluated:
    """Run the best against the baseline under another agent."""
    state, suite = evaluator.workspace.state, evaluator.suite
    cases = _cases(evaluator, "validation")
    if state.verdict or not state.best_id:
        raise Refusal(
            "experiment_not_open", "A transfer run needs an accepted edit, and no verdict yet."
        )
    if suite.evaluation.suite:
        raise Refusal("usage_error", "A transfer run needs an `agent` to replace, not a `suite`.")
    agent, base = read_agent(agent_file), agent_file.absolute().parent
    if agent == suite.evaluation.agent and base == suite.folder:
        raise Refusal("usage_error", f"{agent_file} is the objective's own agent. Give another.")
    guest = GuestAgent.of(agent, base)
    arms = [replace(arm, guest=guest) for arm in evaluator.arms(state.baseline, state.best)]
    measured = measurements.measure_cases(evaluator, "transfer", arms, cases)
    label = f"{agent_file.name}: {agent.kind} {getattr(agent, 'model', None) or ''}".strip()
    side_measurements.record_transfer(evaluator.workspace, label, measured.runs())
    doubt = transfer_doubt(state, state.noted(TransferRecorded)[-1].decision)
    message = f"This run does not meet `requires: [transfer]`: {doubt}."
    warnings = [Notice(code="transfer_not_shown", message=message)] if doubt else []
    return Evaluated("transfer", measured, warnings)


def evaluate_version(evaluator: Evaluator, name: str, split: Split) -> Evaluated:
    cases = _cases(evaluator, split)
    if evaluator.suite.is_pairwise:
        raise Refusal(
            "usage_error", "A pairwise grader needs two sides: give --candidate-id or --aa."
        )
    workspace = evaluator.workspace
    version = workspace.state.version(name)
    measured = measurements.measure_cases(evaluator, split, [evaluator.arm(version)], cases)
    if silence := evaluator.signal().in_all(measured.pairs):
        evaluator.cautions.add(Notice(code=silence, message=described(silence, measured.pairs)))
    [run] = measured.runs().runs
    scored = [[t for t in case.trials.values() if t.passed is not None] for case in run.cases]
    found = metrics.from_trials(scored)
    is_the_parent = split == "validation" and version == workspace.state.best and all(scored)
    notices = list(_lack_of_room(workspace, run, found)) if is_the_parent else []
    return Evaluated("single", measured, notices, metrics=metrics.as_floats(found))


def _lack_of_room(workspace: Workspace, run: Run, found: metrics.Metrics) -> Iterator[Notice]:
    """Said before a night is paid for, since no edit could win it."""
    if workspace.state.status != "optimizing" or workspace.objective.tie_breaker:
        return
    thresholds = validation_thresholds(workspace.rules, workspace.objective)
    pairs = sum(len(case.trials) for case in run.cases)
    for reason in obstacles(thresholds, found, pairs, run):
        message = (
            f"Going by this run, no edit can pass the gate. {reason} `cases grow` drafts cases, "
            "and `check` can still show that an edit helps on these."
        )
        yield Notice(code="objective_unreachable", message=message)


def results_table(run: Run) -> str:
    """A measured run as CSV, which `compare` and `decide` can read back."""
    trials = (trial for case in run.cases for trial in case.trials.values())
    columns = sorted({name for trial in trials for name in trial.values})
    rows = [
        [
            escape_formula(case.id),
            str(number),
            "" if trial.passed is None else str(trial.passed).lower(),
            *map(escape_formula, (case.family or "", ";".join(case.tags), trial.error or "")),
            *(str(trial.values.get(name, "")) for name in columns),
            run.skill_fingerprint or "",
        ]
        for case in sorted(run.cases, key=lambda case: case.id)
        for number, trial in case.trials.items()
    ]
    header = ["case_id", "trial", "passed", "family", "tags", "error"]
    return write_table([*header, *columns, "skill_fingerprint"], rows, ",")
