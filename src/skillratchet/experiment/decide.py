"""Deciding a candidate. Every decision takes this path, whatever its evidence and its stage.

The results are stored as a submission, checked into evidence, and judged. An audit starts again
from the stored submission.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import count, join_truncated
from skillratchet.contracts.decision import Decision
from skillratchet.contracts.events import (
    Accepted,
    AttemptRefused,
    Judged,
    Rejected,
    Spend,
    Stage,
    Staged,
    Submission,
)
from skillratchet.contracts.objective import PASS_RATE
from skillratchet.contracts.outputs import DecideResult
from skillratchet.experiment import caveats, rejected_ideas
from skillratchet.experiment.evidence_checks import evidence_of
from skillratchet.experiment.exposure import pasted_answer_notices, tuning_notices
from skillratchet.experiment.live_skill import live_notices
from skillratchet.experiment.provenance import provenance_notices
from skillratchet.experiment.schedule import schedule_for
from skillratchet.experiment.submissions import (
    ImportedRuns,
    MeasuredRuns,
    Results,
    candidate_trials,
    spend_of,
    submit,
)
from skillratchet.gate import early_rejection
from skillratchet.gate.evidence import Evidence
from skillratchet.gate.pairing import changed_cases, pair_runs, without_gaps
from skillratchet.gate.thresholds import validation_thresholds
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.state import State


def open_candidate(state: State, candidate_id: str) -> Staged:
    """The candidate, if it can be decided now."""
    candidate = state.undecided(candidate_id)
    staged = candidate.staged
    state.require_open()
    if candidate.status == "stale":
        raise Refusal(
            "stale_candidate",
            f"{candidate_id} was staged on an older version; the best is now {state.best_id}. Run "
            f"`checkout {candidate_id}`, stage that with --base {staged.parent.fingerprint[:12]}, "
            "and evaluate it again.",
            parent_fingerprint=staged.parent.fingerprint,
            best_fingerprint=state.best.fingerprint,
        )
    for other in state.by_manifest[staged.candidate.manifest]:
        if other.status == "rejected" and other.decision and not staged.new_evidence:
            raise rejected_ideas.already_rejected(other.staged, other.decision)
    return staged


def decide(
    workspace: Workspace,
    candidate_id: str,
    load: Callable[[], Results],
    *,
    stage: Stage = "validation",
    live: Path | None = None,
) -> DecideResult:
    """`load` is called only once the candidate is known to be open."""
    with workspace.transaction(candidate_id):
        state = workspace.state
        staged = open_candidate(state, candidate_id)
        notices = live_notices(state, live)
        results = load()
        submission = submit(workspace, results, "validation")
        notes = [*submission.notes, *_unscreened_notices(staged, results)]
        submission = submission.model_copy(update={"notes": notes})
        evidence = evidence_of(workspace, submission, stage, staged.parent, staged.candidate)
        try:
            event = judge(workspace, staged, stage, submission, evidence)
        except Refusal as refusal:
            if refusal.code == "infrastructure_failures":
                workspace.commit(refused_attempt(workspace, candidate_id, submission, evidence))
                refusal.details["head"] = workspace.head
            raise
        workspace.commit(event)
        notices += provenance_notices(workspace, "train" if stage == "screen" else "validation")
        if state.stop:
            message = f"{state.stop.message} {state.next_step()}"
            notices.append(Notice(code="search_stopped", message=message))
        repaired, regressed = changed_cases(evidence.cases)
        warnings = [*event.decision.warnings, *notices, *workspace.notices]
        return DecideResult(
            **{**dict(event.decision), "warnings": warnings},
            event=event.kind,
            head=workspace.head,
            candidate_id=candidate_id,
            repaired_cases=repaired,
            regressed_cases=regressed,
            best_candidate_id=state.best_id,
            best_fingerprint=state.best.fingerprint,
            experiment_status=state.status,
            stop_reason=state.stop.rule if state.stop else None,
        )


def refused_attempt(
    workspace: Workspace, candidate_id: str, submission: Submission, evidence: Evidence
) -> AttemptRefused:
    rules, gaps = workspace.rules.version, evidence.gaps
    return AttemptRefused(rules=rules, candidate_id=candidate_id, evidence=submission, gaps=gaps)


def judge(
    workspace: Workspace, staged: Staged, stage: Stage, submission: Submission, evidence: Evidence
) -> Judged:
    """The event that records this evidence's decision. An audit works it out again."""
    decision = _decision(workspace, staged, stage, evidence)
    return (Accepted if decision.accepted else Rejected)(
        rules=workspace.rules.version,
        candidate_id=staged.candidate_id,
        stage=stage,
        evidence=submission,
        decision=decision,
        spend=_spend(workspace.state, submission, evidence),
    )


def _decision(workspace: Workspace, staged: Staged, stage: Stage, evidence: Evidence) -> Decision:
    state, thresholds = workspace.state, validation_thresholds(workspace.rules, workspace.objective)
    if stage == "screen":
        return caveats.screen_rejection(early_rejection.at_the_screen(thresholds, staged, evidence))
    if stage == "futility":
        schedule = schedule_for(workspace, staged)
        decision = early_rejection.for_futility(thresholds, staged, schedule, evidence)
        seen = without_gaps(evidence.cases)
        return caveats.futility_rejection(decision, len(seen), len(schedule.order))
    gapped = (s for c in state.by_manifest[staged.candidate.manifest] for s in c.gapped)
    evidence = replace(evidence, earlier=[candidate_trials(workspace, s) for s in gapped])
    decision = caveats.gate_decision(thresholds, evidence, staged.sizes)
    notices = [*decision.warnings, *_drift_notices(state, decision)]
    notices += tuning_notices(workspace, staged)
    if state.has_one_holdout:
        message = (
            "With a single holdout, the gate runs the train cases, which the edit may be fitted "
            "to. Only the final test can prove it."
        )
        notices.append(Notice(code="decided_on_train_cases", message=message))
    notices += pasted_answer_notices(workspace, staged.parent, staged.candidate, "validation")
    if refused := state.candidates[staged.candidate_id].refused_attempts:
        message = f"This evidence came after {count(refused, 'refused attempt')}."
        notices.append(Notice(code="after_refused_attempts", message=message))
    return decision.model_copy(update={"warnings": notices})


def _drift_notices(state: State, decision: Decision) -> Iterator[Notice]:
    """A parent's rate that is far from its earlier one points at a wrong or broken run."""
    was = state.best_metrics.get(PASS_RATE)
    now, units = decision.parent_metrics[PASS_RATE], decision.statistics.units
    if was is None:
        return
    error = math.sqrt((was + now) * (2 - was - now) / 2 / units)
    if abs(now - was) > state.rules.parent_drift_sigmas * error:
        message = (
            f"The parent passes {now:.0%} here, but passed {was:.0%} before. Is this run sound?"
        )
        yield Notice(code="parent_drift", message=message)


def _unscreened_notices(staged: Staged, results: Results) -> Iterator[Notice]:
    """The screen takes fresh calls. Result files can show only what they happen to hold."""
    if isinstance(results, MeasuredRuns) or not staged.protects:
        return
    cases = (
        pair_runs(*(i.run for i in results.runs)).cases if isinstance(results, ImportedRuns) else []
    )
    if broken := [name for name in changed_cases(cases)[1] if name in staged.protects]:
        message = (
            f"The edit should protect {join_truncated(broken)}, and these results show it passing "
            "less often there."
        )
        yield Notice(code="protected_case_broke", message=message)
    elif unseen := sorted(set(staged.protects) - {case.id for case in cases}):
        message = f"The edit should protect {join_truncated(unseen)}, which this evidence lacks."
        yield Notice(code="protects_unchecked", message=message)


def _spend(state: State, submission: Submission, evidence: Evidence) -> Spend:
    """The calls behind imported or declared results. The journal counts the tool's own."""
    if submission.origin == "measured":
        return Spend()
    if evidence.runs is None:
        cost = sum(side.get("total_cost", 0) for side in evidence.stated)
        return Spend(calls=2 * (evidence.outcomes.total + evidence.gaps), cost=float(cost))
    return spend_of(evidence.runs[1:] if submission.parent in state.run_owners else evidence.runs)
