"""`evaluate`, `diagnose` and `ablate`, and the measuring that `decide` and `finalize` do."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from skillratchet.base.canonical import sha256
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import clip, count, join_truncated
from skillratchet.base.shell_quoting import command
from skillratchet.contracts.calls import Options
from skillratchet.contracts.cases import Case
from skillratchet.contracts.events import NoiseRecorded, TransferRecorded, Version
from skillratchet.contracts.nights import AblateResult, DiagnoseResult, EvaluateResult
from skillratchet.contracts.objective import PASS_RATE
from skillratchet.contracts.outputs import DecideResult, FinalizeResult
from skillratchet.contracts.pool import Part, PartKind, PartWorth
from skillratchet.contracts.runs import Run, Source, Split
from skillratchet.contracts.suites import CompareResult
from skillratchet.experiment import decide as deciding
from skillratchet.experiment import exposure, side_measurements
from skillratchet.experiment import finalize as finalizing
from skillratchet.experiment import stage as staging
from skillratchet.experiment.compare import compare_runs
from skillratchet.experiment.final_test import require_ready
from skillratchet.experiment.provenance import provenance_notices
from skillratchet.experiment.required_evidence import transfer_doubt
from skillratchet.experiment.submissions import MeasuredRuns
from skillratchet.experiment.validation import validation_cases
from skillratchet.gate import metrics
from skillratchet.gate.early_rejection import Schedule
from skillratchet.gate.feasibility import obstacles
from skillratchet.gate.thresholds import validation_thresholds
from skillratchet.importers.documents import read_agent
from skillratchet.report.live.publisher import watched_evaluator
from skillratchet.report.results import with_words
from skillratchet.search import ablation_parts, diagnosis, measurements
from skillratchet.search.ablation_runs import Ablating, CutSearch
from skillratchet.search.disputes import publish
from skillratchet.search.evaluator import Evaluator
from skillratchet.search.measurements import Measurement, results_table
from skillratchet.search.pool.contents import obstacle
from skillratchet.skill.markdown import parts_of, sections, without
from skillratchet.skill.target import split_withheld
from skillratchet.skill.tree import File, Package
from skillratchet.trials.arms import GuestAgent
from skillratchet.trials.budget import OutOfBudgetError
from skillratchet.trials.signal import described
from skillratchet.workspace import outputs
from skillratchet.workspace.handle import Workspace

# `evaluate`, `diagnose`, and the measuring that `decide` and `finalize` do with no evidence.

_Findings = tuple[Measurement, dict[str, Any]]
"""What was measured, and the keys that its kind adds to the result."""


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


def decide(
    workspace: Workspace, candidate_id: str, options: Options, live: Path | None
) -> DecideResult:
    with calling(workspace, options, candidate_id) as evaluator:
        evaluator.hold_back_the_final_test()
        staged = deciding.open_candidate(workspace.state, candidate_id)
        measured = measurements.failed_screen(evaluator, staged) or measurements.validate(
            evaluator, staged
        )
        measurements.require_rulings(evaluator, measured)
        result = deciding.decide(
            workspace, candidate_id, measured.runs, stage=measured.stage, live=live
        )
        result = with_words(workspace, result)
    warnings = [*result.warnings, *evaluator.warnings()]
    return result.model_copy(update={"head": workspace.head, "warnings": warnings})


def _take_final_test(evaluator: Evaluator, custody: finalizing.FinalizeOptions) -> MeasuredRuns:
    """Claims the test, pins the best, and makes the calls that are still missing."""
    require_ready(evaluator.workspace.state)
    cases, budget = measurements.sealed_cases(evaluator), evaluator.budget
    # A begun test must be able to finish, so here a flag's cap replaces the objective's.
    flagged = {cap.rule for cap in budget.caps if not cap.lifetime}
    budget.caps = [cap for cap in budget.caps if not (cap.lifetime and cap.rule in flagged)]
    finalizing.open_test(evaluator.workspace, custody)
    measured = measurements.take_final_test(evaluator, cases)
    measurements.require_rulings(evaluator, measured)
    return measured.runs()


def finalize(
    workspace: Workspace, output: Path, options: Options, custody: finalizing.FinalizeOptions
) -> FinalizeResult:
    finalizing.preview(workspace, output, custody)
    with calling(workspace, options) as evaluator:
        runs = _take_final_test(evaluator, custody)
    result = with_words(workspace, finalizing.finalize(workspace, output, lambda: runs, custody))
    return result.model_copy(update={"warnings": [*result.warnings, *evaluator.warnings()]})


def evaluate_final_test(workspace: Workspace, options: Options) -> EvaluateResult:
    with calling(workspace, options) as evaluator:
        results = _take_final_test(evaluator, finalizing.FinalizeOptions())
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
    with calling(workspace, options, candidate_id) as evaluator:
        evaluator.hold_back_the_final_test()
        if candidate_id:
            measured, found = _candidate(evaluator, candidate_id)
        elif aa:
            measured, found = _best_twice(evaluator, record=record)
        elif agent_file:
            measured, found = _transfer(evaluator, agent_file)
        else:
            measured, found = _one_version(evaluator, version, split)
        if split == "validation":
            seen = workspace.state.version(candidate_id or version)
            exposure.record_results_shown(workspace, seen.fingerprint)
    runs = measured.runs().runs
    named = {arm.label or "run": run for arm, run in zip(measured.arms, runs, strict=True)}
    if output:
        files = {f"{name}.csv": File(results_table(run).encode()) for name, run in named.items()}
        outputs.write_folder(output, Package.of(files))
    notices = [*found.pop("warnings", ()), *provenance_notices(workspace, split)]
    return EvaluateResult(
        event="evaluated",
        split=split,
        cases=len(runs[0].cases),
        comparison=_comparison(workspace, named) if len(named) == 2 else None,
        files=[str(output / f"{name}.csv") for name in named] if output else [],
        **spent_by(evaluator, list(dict.fromkeys(notices))),
        **found,
    )


def _comparison(workspace: Workspace, named: dict[str, Run]) -> CompareResult:
    """In the form that `compare` prints, which names each side and hashes its results."""
    objective = workspace.objective
    metric = objective.primary_metric
    return compare_runs(
        workspace.rules,
        list(named.values()),
        [
            Source(name=n, sha256=sha256(run.to_bytes()), format="harness")
            for n, run in named.items()
        ],
        objective.statistics,
        PASS_RATE if metric == metrics.PACKAGE_BYTES else metric,
        objective.direction,
    )


def _cases(evaluator: Evaluator, split: Split) -> list[Case]:
    workspace, suite = evaluator.workspace, evaluator.suite
    if split == "validation":
        entries = validation_cases(workspace)
    else:
        entries = [case.entry() for case in suite.split(split)]
    if not entries:
        raise Refusal("invalid_cases", f"{suite.evaluation.cases} has no {split} case.")
    schedule = Schedule(workspace.rules, workspace.objective, entries, split)
    return measurements.scheduled(suite, schedule, entries)


def _candidate(evaluator: Evaluator, candidate_id: str) -> _Findings:
    staged = deciding.open_candidate(evaluator.workspace.state, candidate_id)
    measured = measurements.validate(evaluator, staged)
    published = publish(evaluator, measured.purpose, measured.pairs)
    return measured, {"kind": "paired", "disputes": published}


def _best_twice(evaluator: Evaluator, *, record: bool) -> _Findings:
    from skillratchet.api.tools_api import in_workspace
    from skillratchet.cases.planner import Question

    state, cases = evaluator.workspace.state, _cases(evaluator, "validation")
    state.require_open()
    arms = [evaluator.arm(state.best, label) for label in ("first", "second")]
    purpose = f"noise {len(state.noted(NoiseRecorded)) + 1}"
    _hold_back_a_decision(evaluator, purpose, len(cases))
    measured = measurements.measure_cases(evaluator, purpose, arms, cases)
    plan = in_workspace(evaluator.workspace, measured.runs(), None, Question(), dry_run=not record)
    return measured, {"kind": "aa", "plan": plan, "warnings": plan.warnings}


def _hold_back_a_decision(evaluator: Evaluator, purpose: str, cases: int) -> None:
    """Measuring noise must not use up the objective's caps, since that would end the search."""
    budget, calls = evaluator.budget, evaluator.suite.calls_for(cases)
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


def _transfer(evaluator: Evaluator, agent_file: Path) -> _Findings:
    state, suite, cases = (
        evaluator.workspace.state,
        evaluator.suite,
        _cases(evaluator, "validation"),
    )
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
    return measured, {"kind": "transfer", "warnings": warnings}


def _one_version(evaluator: Evaluator, name: str, split: Split) -> _Findings:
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
    keys: dict[str, Any] = {"kind": "single", "metrics": metrics.as_floats(found)}
    # Where there are train cases to read, nobody is sent to look at validation's.
    if found.get(PASS_RATE, 1) < 1 and (split == "train" or not evaluator.suite.split("train")):
        keys["next_step"] = command("show", name, "--workspace", workspace.root, "--failures")
    if split == "validation" and version == workspace.state.best and all(scored):
        keys["warnings"] = list(_lack_of_room(workspace, run, found))
    return measured, keys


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


# `ablate`: what each section, bullet or file of a skill is worth.

_MOST_PARTS = 200
_SHARE_BEFORE_A_CUT = 0.6
_NOUNS = {"heading": "section with text", "bullet": "bullet", "file": "file besides SKILL.md"}


def ablate(
    workspace: Workspace, options: Options, name: str, by: PartKind, *, stage: bool
) -> AblateResult:
    if by not in get_args(PartKind):
        raise Refusal("usage_error", f"--by takes heading, bullet or file, not {clip(str(by))!r}.")
    with calling(workspace, options) as evaluator:
        evaluator.hold_back_the_final_test()
        version = workspace.state.version(name)
        _require_ready(evaluator, version, stage=stage)
        parts = _parts(evaluator, version, by)
        begun = ablation_parts.begin(workspace, version, by, parts)
        design, pairs, worths = Ablating(
            evaluator, begun, _SHARE_BEFORE_A_CUT if stage else 1
        ).run()
        found = [PartWorth(**dict(p), **dict(w)) for p, w in zip(parts, worths, strict=True)]
        search = CutSearch(evaluator, begun)
        cut = search.safe_cut(found) if stage else []
    staged, notices = ablation_parts.stage_without(workspace, version, cut) if stage else (None, [])
    if unclear := sum(part.verdict == "unclear" for part in found):
        message = (
            f"{count(pairs, 'pair')} left {count(unclear, 'part')} unclear. Run it again with a "
            "larger --max-calls to narrow the intervals; the calls so far are used again."
        )
        notices.append(Notice(code="parts_unclear", message=message))
    where = "--workspace", workspace.root
    return AblateResult(
        event="ablated",
        fingerprint=version.fingerprint,
        by=by,
        primary_metric=workspace.objective.primary_metric,
        cases=min(pairs, len(design.cases)),
        pairs=pairs,
        parts_at_once=design.at_once,
        parts=found,
        cuts=search.cuts,
        candidate_id=staged.candidate_id if staged else None,
        next_step=staged and command("decide", *where, "--candidate-id", staged.candidate_id),
        **spent_by(evaluator, [*search.notices, *notices, *(staged.warnings if staged else [])]),
    )


def _require_ready(evaluator: Evaluator, version: Version, *, stage: bool) -> None:
    state = evaluator.workspace.state
    if not evaluator.workspace.registry.train:
        raise Refusal(
            "invalid_cases",
            "`ablate` runs train cases, and this experiment has none. Add cases with `cases grow`, "
            "and carry on with `start --from`.",
        )
    if cause := obstacle(evaluator):
        raise Refusal("usage_error", f"{cause}. `ablate` uses the pool's fit, so it cannot run.")
    if stage and version != state.best:
        raise Refusal("usage_error", "--stage shortens the best version. Name no other.")
    if stage:
        staging.require_room(state)


def _parts(evaluator: Evaluator, version: Version, by: PartKind) -> list[Part]:
    """The agent is never run without a frozen section, which may be what keeps it safe."""
    workspace = evaluator.workspace
    package, frozen = workspace.package(version), workspace.objective.frozen_sections
    shown, _ = split_withheld(package.files(), evaluator.suite.evaluation.withheld)
    parts = parts_of(package, by, shown)
    if len(parts) > _MOST_PARTS:
        raise Refusal(
            "limit_exceeded",
            f"--by {by} gives {len(parts):,} parts, and the limit is {_MOST_PARTS}. Choose larger "
            "parts.",
        )

    def is_frozen(part: Part) -> bool:
        sides = (package, without(package, [part])) if frozen else ()
        return (
            len({str([sections(side, [part.path], name) for name in frozen]) for side in sides}) > 1
        )

    if kept := [part for part in parts if is_frozen(part)]:
        names = join_truncated(clip(part.name, 60) for part in kept)
        evaluator.warn(
            "parts_frozen", f"Frozen text stays in every call, so it has no figure: {names}."
        )
    if len(kept) == len(parts):
        message = f"The skill has no {_NOUNS[by]} to take out. Choose other parts with --by."
        raise Refusal("usage_error", message)
    return [part for part in parts if part not in kept]
