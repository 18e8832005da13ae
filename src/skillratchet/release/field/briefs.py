"""A field trial's records, the brief for the agent, and the next step."""

from collections.abc import Iterator

from skillratchet.base.phrases import join_truncated
from skillratchet.release.field.attempt import Attempt
from skillratchet.release.field.executions import unknown_outcomes, walk
from skillratchet.release.field.field_contracts import (
    PASSING,
    AttemptRecord,
    Brief,
    PhaseRecord,
    ReleaseRecord,
)
from skillratchet.release.field.field_trial import FieldTrial

_RULES = (
    "Report as `optimize-skill schema field-report` describes. List each check once, in this "
    "order. Give every execution a new id, its `children`, and its own count of each budgeted "
    "kind of effect. The budget for any other kind is 0."
)


def release_record(trial: FieldTrial, head: str) -> ReleaseRecord:
    totals: dict[str, int | None] = {}
    for attempt in trial.attempts.values():
        for kind, number in attempt.counts.items():
            so_far = totals.get(kind, 0)
            totals[kind] = None if number is None or so_far is None else so_far + number
    return ReleaseRecord(
        event="field_record",
        head=head,
        trial=trial.id,
        name=trial.contract.name,
        contract_version=trial.contract_version,
        contract_fingerprint=trial.fingerprint,
        contract=trial.contract,
        skill_fingerprint=trial.version.fingerprint,
        aggregate=trial.aggregate,
        phases=[_phase_record(trial, phase.id) for phase in trial.contract.phases],
        counts=totals,
        exposures=trial.exposures,
        limits=list(_limits(trial)),
        brief=next(filter(None, (brief_of(trial, a) for a in trial.attempts.values())), None),
        next_step=next_step(trial),
    )


def _phase_record(trial: FieldTrial, phase: str) -> PhaseRecord:
    attempts, verdict = trial.attempts_at(phase), trial.verdict_of(phase)
    return PhaseRecord(
        id=phase,
        verdict=verdict,
        promoted_by=attempts[-1].id if verdict in PASSING and attempts[1:] else None,
        missing_checks=trial.missing(phase),
        attempts=[attempt_record(attempt) for attempt in attempts],
    )


def attempt_record(attempt: Attempt) -> AttemptRecord:
    business, phase, remedy = attempt.business, attempt.phase, attempt.remediation
    settled = [f"{n.id}: {n.reconciled.evidence}" for n in walk(attempt.executions) if n.reconciled]
    if attempt.reconciliation:
        settled.append(attempt.reconciliation.evidence)
    report = business.report if business else None
    return AttemptRecord(
        id=attempt.id,
        verdict=attempt.verdict,
        required_checks=[check.id for check in phase.checks],
        budgets=phase.budgets,
        approval=attempt.approval.id if attempt.approval else None,
        approved_by=attempt.approval.by if attempt.approval else None,
        before=attempt.before,
        claimed=report.passed if report else None,
        checks=business.checks if business else [],
        counts=attempt.counts,
        unknown_outcomes=unknown_outcomes(report.executions if report else None),
        reconciliations=settled,
        permitted_gaps=[gap.id for gap in phase.gaps],
        gaps=business.gaps if business else {},
        problems=attempt.problems,
        closeouts=[attempt.safety(closeout) for closeout in attempt.closeouts],
        kept=attempt.kept,
        report=business.step.report if business else None,
        remediation=remedy,
        mended_scripts=attempt.mended_scripts,
    )


def brief_of(trial: FieldTrial, attempt: Attempt) -> Brief | None:
    """What the acting agent is given. None unless the attempt is approved and has no report."""
    if not attempt.approval or attempt.business:
        return None
    phase, shown = attempt.phase, {"id", "check", "mode", "missing_capability", "bounds"}
    return Brief(
        approval=attempt.approval.id,
        skill_fingerprint=trial.version.fingerprint,
        target=trial.contract.target,
        resources=trial.contract.resources,
        settings=trial.contract.settings,
        payload=phase.payload,
        checks=[c.model_dump(include={"id", "boundary", "description"}) for c in phase.checks],
        gaps=[gap.model_dump(include=shown) for gap in phase.gaps],
        budgets=phase.budgets,
        retry=phase.retry.to_json(),
        rules=_RULES,
    )


def next_step(trial: FieldTrial) -> str:
    phase = next(
        (p.id for p in trial.contract.phases if trial.verdict_of(p.id) not in PASSING), None
    )
    if phase is None:
        return "The trial has passed. `field record` prints its release record."
    attempt = trial.latest(phase)
    awaits_report = attempt.approval and not attempt.business
    if trial.breaches(phase) and awaits_report and not attempt.remediation:
        return "The contract was broken. Give the agent's report to `field verdict` all the same."
    if trial.breaches(phase) and not trial.exposed:
        reconcile = "Give `field remediate` a `reconciliation`, then freeze"
        first = reconcile if attempt.is_unsettled else "Freeze"
        return f"The contract was broken, which no remediation undoes. {first} a new one."
    if not attempt.approval:
        return f"Run `field approve --phase {phase} --by NAME`, and only then let the agent act."
    if not attempt.business:
        return "Give the agent the brief, then its report to `field verdict`."
    if any(state.kind == "containment" and not state.safe for state in attempt.states):
        return f"First make the target safe and readable, and run `field contain --phase {phase}`."
    if trial.exposed:
        return f"Rotate {join_truncated(trial.exposed)}, and prove that with `field remediate`."
    if attempt.business.problems:
        first = f"Reconcile what {attempt.id} did, then run" if attempt.is_unsettled else "Run"
        return (
            f"{first} `field remediate` for the missing checks: "
            f"{join_truncated(trial.missing(phase)) or 'none'}."
        )
    return f"Make the target safe, then run `field contain --phase {phase} --cleanup`."


def _limits(trial: FieldTrial) -> Iterator[str]:
    yield from trial.contract.limits
    judged = [attempt.business for attempt in trial.attempts.values() if attempt.business]
    for capability in dict.fromkeys(text for b in judged for text in b.gaps.values()):
        yield f"Not shown to work: {capability}"
    if attested := dict.fromkeys(c.id for b in judged for c in b.checks if c.source == "attested"):
        yield f"Only the agent observed {join_truncated(attested, 50)}."
    for attempt in trial.attempts.values():
        if mended := attempt.mended_observations:
            yield (
                f"{attempt.id} observed by other means than the frozen ones: "
                f"{join_truncated(mended, 50)}"
            )
    if not trial.contract.skill:
        yield "The contract names no `skill` folder, so which bytes ran is the agent's word."
    yield "Executions, their counts and the approvers' names are as they were reported."
    yield "It is evidence for these bytes and settings only, and not for why the skill works."
