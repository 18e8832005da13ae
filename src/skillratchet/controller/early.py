"""Rejecting a candidate before the whole validation set has run."""

from dataclasses import replace
from typing import Literal

from skillratchet.contracts.decision import Check
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.events import Rejected, Spend, Staged, Submission
from skillratchet.contracts.objective import PASS_RATE, Protected
from skillratchet.contracts.runs import Run
from skillratchet.controller import parent_history
from skillratchet.controller.deciding import open_candidate
from skillratchet.controller.evidence.storing import registered
from skillratchet.rules import gate, screen
from skillratchet.rules.checks import could_break_tie
from skillratchet.rules.evidence import evidence_of_pairing
from skillratchet.rules.futility import Schedule, futility_checks
from skillratchet.rules.pairing import Pairing, pair_runs, without_gaps
from skillratchet.rules.thresholds import validation_thresholds
from skillratchet.workspace.handle import Workspace

Stage = Literal["screen", "futility"]
_RETRY = {
    "screen": "A revised edit that mends the train cases it names, and keeps those it protects.",
    "futility": "A stronger edit: this one was too far from passing to be worth finishing.",
}


def schedule_for(workspace: Workspace, staged: Staged) -> Schedule:
    """Only a gain in the pass rate must come from the cases that the parent fails."""
    objective, sizes = workspace.objective, (staged.parent.bytes, staged.candidate.bytes)
    by_repairs = (objective.primary_metric, objective.direction) == (PASS_RATE, "maximize")
    by_tie = objective.tie_breaker and could_break_tie(objective.tie_breaker, sizes)
    failing = (
        parent_history.failure_chances(workspace)
        if workspace.rules.failing_cases_first and by_repairs and not by_tie
        else {}
    )
    return Schedule(
        workspace.rules, objective, registered(workspace), staged.candidate.fingerprint, failing
    )


def early_checks(
    workspace: Workspace, staged: Staged, stage: Stage, pairing: Pairing
) -> list[Check]:
    """Refuses evidence that is not the screen's cases, or not a prefix that is due a look."""
    ids, cases = {case.id for case in pairing.cases}, without_gaps(pairing.cases)
    if stage == "screen":
        if screen.is_screened(workspace.objective, staged) and ids <= {
            *staged.repairs,
            *staged.protects,
        }:
            return screen.screen_checks(workspace.rules, staged, cases)
    else:
        schedule, sizes = (
            schedule_for(workspace, staged),
            (staged.parent.bytes, staged.candidate.bytes),
        )
        if len(ids) in schedule.looks and ids == set(schedule.order[: len(ids)]):
            return futility_checks(
                validation_thresholds(workspace.rules, workspace.objective), schedule, cases, sizes
            )
    raise Refusal("invalid_report", f"These are not the cases on which the {stage} rule may stop.")


def judge_early(
    workspace: Workspace, staged: Staged, stage: Stage, submission: Submission
) -> Rejected:
    runs = [workspace.run(name) for name in submission.objects]
    pairing = (
        pair_runs(*runs) if stage == "screen" else parent_history.pooled_pairing(workspace, *runs)
    )
    checks = early_checks(workspace, staged, stage, pairing)
    failed = [check for check in checks if not check.passed]
    if not failed:
        raise Refusal("invalid_report", f"The {stage} rule does not reject on this evidence.")
    # The gate is asked only to describe the part that ran.
    bare = {
        "hard_constraints": [],
        "secondary_metrics": [],
        "protected": Protected(),
        "tie_breaker": None,
    }
    if stage == "screen":
        bare |= {"primary_metric": PASS_RATE, "direction": "maximize"}
    thresholds = replace(
        validation_thresholds(workspace.rules, workspace.objective.model_copy(update=bare)),
        minimum_valid_pairs=1,
    )
    sizes = staged.parent.bytes, staged.candidate.bytes
    decision = gate.decide(thresholds, evidence_of_pairing(pairing, "measured"), sizes).model_copy(
        update={
            "accepted": False,
            "route": None,
            "checks": checks,
            "reasons": [f"{check.name}: {check.message}." for check in failed],
            "retry": [_RETRY[stage]],
            "cases_needed": None,
            "warnings": [],
        }
    )
    return Rejected(
        rules=workspace.rules.version,
        candidate_id=staged.candidate_id,
        stage=stage,
        evidence=submission,
        decision=decision,
        spend=Spend(),
    )


def reject_early(
    workspace: Workspace, candidate_id: str, stage: Stage, runs: tuple[Run, Run]
) -> Rejected:
    with workspace.transaction(candidate_id):
        staged = open_candidate(workspace.state, candidate_id)
        parent, candidate = map(workspace.add_run, runs)
        submission = Submission(origin="measured", parent=parent, candidate=candidate)
        event = judge_early(workspace, staged, stage, submission)
        workspace.commit(event)
        return event
