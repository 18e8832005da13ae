"""The decision on a candidate that the screen or futility stopping turned down."""

from dataclasses import replace

from skillratchet.contracts.decision import Check, Decision
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.events import Stage, Staged
from skillratchet.contracts.objective import PASS_RATE, Protected
from skillratchet.rules import gate, screen
from skillratchet.rules.evidence import Evidence
from skillratchet.rules.futility import Schedule, futility_checks
from skillratchet.rules.pairing import PairedCase, without_gaps
from skillratchet.rules.thresholds import Thresholds

_RETRY = {
    "screen": "A revised edit that mends the train cases it names, and keeps those it protects.",
    "futility": "A stronger edit: this one was too far from passing to be worth finishing.",
}
_NO_LIMITS = {
    "hard_constraints": [],
    "secondary_metrics": [],
    "protected": Protected(),
    "tie_breaker": None,
}


def at_the_screen(thresholds: Thresholds, staged: Staged, evidence: Evidence) -> Decision:
    """Refuses evidence that is not on the cases that the proposal named, or that passes."""
    cases, named = _cases(evidence), {*staged.repairs, *staged.protects}
    if not screen.is_screened(thresholds.objective, staged) or any(
        c.id not in named for c in cases
    ):
        raise _wrong_cases("screen")
    checks = screen.screen_checks(thresholds.rules, staged, without_gaps(cases))
    on_passes = {"primary_metric": PASS_RATE, "direction": "maximize"}
    objective = thresholds.objective.model_copy(update=on_passes)
    return _rejection("screen", checks, replace(thresholds, objective=objective), staged, evidence)


def for_futility(
    thresholds: Thresholds, staged: Staged, schedule: Schedule, evidence: Evidence
) -> Decision:
    """Refuses evidence that is not the schedule's cases up to a look, or that could still pass."""
    cases = _cases(evidence)
    ids = {case.id for case in cases}
    if len(ids) not in schedule.looks or ids != set(schedule.order[: len(ids)]):
        raise _wrong_cases("futility")
    checks = futility_checks(thresholds, schedule, without_gaps(cases), staged.sizes)
    return _rejection("futility", checks, thresholds, staged, evidence)


def _cases(evidence: Evidence) -> list[PairedCase]:
    return evidence.pairing.cases if evidence.pairing else []


def _wrong_cases(stage: Stage) -> Refusal:
    return Refusal("invalid_report", f"These are not the cases on which the {stage} rule may stop.")


def _rejection(
    stage: Stage, checks: list[Check], thresholds: Thresholds, staged: Staged, evidence: Evidence
) -> Decision:
    failed = [check for check in checks if not check.passed]
    if not failed:
        raise Refusal("invalid_report", f"The {stage} rule does not reject on this evidence.")
    # The gate is asked only to describe the part that ran.
    objective = thresholds.objective.model_copy(update=_NO_LIMITS)
    bare = replace(thresholds, objective=objective, minimum_valid_pairs=1)
    return gate.decide(bare, evidence, staged.sizes).model_copy(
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
