"""All of a workspace's field trials: the event that each step comes to, and their records."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar

from skillratchet.base.canonical import sha256
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Model
from skillratchet.base.phrases import join_truncated
from skillratchet.contracts import events
from skillratchet.contracts.events import Standing, Version
from skillratchet.gate.versions import Rules
from skillratchet.release.field import terms
from skillratchet.release.field.attempt import Attempt
from skillratchet.release.field.field_contracts import (
    PASSING,
    Approving,
    AttemptRecord,
    Brief,
    ClosingOut,
    Freezing,
    Keeping,
    PhaseRecord,
    ReleaseRecord,
    Remediation,
    Remedying,
    Reporting,
)
from skillratchet.release.field.field_trial import FieldTrial, out_of_turn

_RULES = (
    "Report as `optimize-skill schema field-report` describes. List each check once, in this "
    "order. Give every execution a new id, its `children`, and its own count of each budgeted "
    "kind of effect. The budget for any other kind is 0."
)


@dataclass
class FieldTrials:
    """The fold over every field step in a ledger."""

    steps: ClassVar[dict[type[events.Assured], type[Model]]] = {
        events.FieldFrozen: Freezing,
        events.FieldApproved: Approving,
        events.FieldReported: Reporting,
        events.FieldEvidenceKept: Keeping,
        events.FieldClosedOut: ClosingOut,
        events.FieldRemediated: Remedying,
    }
    trials: dict[str, FieldTrial] = field(default_factory=dict)

    def find(self, name: str | None) -> FieldTrial:
        """By its id or its contract's name. The default is the latest."""
        for trial in reversed(self.trials.values()):
            if name in (None, trial.id, trial.contract.name):
                return trial
        known = join_truncated(self.trials) or "none; `field freeze` starts one"
        raise Refusal("usage_error", f"There is no such field trial. This workspace has: {known}.")

    def apply(self, rules: Rules, step: Model, version: Version, subject: str) -> Standing:
        if isinstance(step, Freezing):
            subject = self._freeze(rules, step, version).id
        trial = self.trials[subject]
        name = getattr(step, "attempt", None)
        match step:
            case Approving():
                trial.approve(step)
            case Reporting():
                trial.report(rules, step)
            case Keeping():
                trial.keep(step)
            case ClosingOut():
                trial.close_out(rules, step)
            case Remedying():
                name = _remediate(rules, trial, step).id
        local = f"{name} is {trial.attempts[name].verdict}. " if name else ""
        return Standing(
            version=trial.version,
            subject=trial.id,
            name=trial.contract.name,
            outcome=trial.aggregate,
            met=trial.aggregate in PASSING,
            exposed=trial.exposed,
            message=f"{local}The trial {trial.contract.name} is {trial.aggregate}.",
        )

    def _freeze(self, rules: Rules, step: Freezing, version: Version) -> FieldTrial:
        earlier = [t for t in self.trials.values() if t.contract.name == step.contract.name]
        for trial in earlier:
            for attempt in trial.attempts.values():
                if attempt.awaits_report or attempt.is_unsettled:
                    mend = "`field remediate`" if attempt.business else "`field verdict`"
                    raise out_of_turn(
                        f"What {attempt.id} of {trial.id} did is not known. Settle that with "
                        f"{mend} before another trial of {step.contract.name}."
                    )
        new = FieldTrial(f"f{len(self.trials) + 1}", version, step, len(earlier) + 1, rules)
        for trial in earlier:
            trial.superseded |= trial.version == version
        self.trials[new.id] = new
        return new


def attempt_for(trial: FieldTrial, remediation: Remediation, scripts: dict[str, str]) -> Attempt:
    """The attempt that a remediation opens. Refuses one that the rules do not allow."""
    earlier, phase = trial.begun_at(remediation.phase), trial.as_mended(remediation.phase)
    last = earlier[-1]
    _require_remediable(trial, last, remediation)
    boundaries = {**remediation.boundaries, **last.boundaries}
    narrow = terms.narrowed(terms.with_reads(phase, remediation), remediation)
    attempt = Attempt(f"{phase.id}.r{len(earlier)}", narrow, boundaries, scripts, {}, remediation)
    attempt.mended_scripts = [
        name for name, digest in last.scripts.items() if scripts.get(name) != digest
    ]
    terms.refuse_faults(
        [
            *terms.remediation_faults(phase, remediation, trial.missing(phase.id)),
            *_faults(trial, attempt, remediation),
            *terms.phase_faults(narrow, boundaries),
        ]
    )
    return attempt


def _remediate(rules: Rules, trial: FieldTrial, step: Remedying) -> Attempt:
    """Open the remediation's attempt, in the place of any that was never approved."""
    attempt = attempt_for(trial, step.remediation, step.scripts)
    trial.require_falsifiable(attempt, step.before, read=True)
    last = trial.begun_at(attempt.phase.id)[-1]
    given = step.remediation.reconciliation
    if given and last.business and rules.release_needs_known_results:
        terms.require_kept(last.business.admitted, given.executions, last.id)
    last.reconciliation = given or last.reconciliation
    attempt.before, trial.attempts[attempt.id] = step.before, attempt
    return attempt


def _faults(trial: FieldTrial, attempt: Attempt, remediation: Remediation) -> Iterator[str]:
    if strays := [r.credential for r in remediation.rotations if r.credential not in trial.exposed]:
        known = join_truncated(trial.exposed) or "none"
        yield f"{join_truncated(strays)} is not exposed. These are: {known}."
    suspected = {exposure.credential for exposure in trial.exposures if exposure.suspected}
    if strays := [name for name in remediation.false_alarms if name not in suspected]:
        yield (
            f"{join_truncated(strays)} is not a secret that this tool suspected, so it is no "
            "false alarm."
        )
    if changed := [
        n for n, words in remediation.boundaries.items() if attempt.boundaries[n] != words
    ]:
        yield f"The boundary {join_truncated(changed)} is frozen."
    if attempt.mended_scripts and remediation.cause not in terms.OBSERVATION_FAULTS:
        yield (
            f"{join_truncated(attempt.mended_scripts)} changed, but the cause is not one of "
            "observation."
        )


def _require_remediable(trial: FieldTrial, last: Attempt, remediation: Remediation) -> None:
    phase, given = remediation.phase, remediation.reconciliation
    verdict = trial.verdict_of(phase) if last.business else last.verdict
    if verdict not in ("failed", "blocked"):
        raise out_of_turn(f"Phase {phase} is {verdict}, so there is nothing to remediate.")
    # After a breach the phase stays failed, but what it left open must still be settled.
    settles = given or remediation.rotations or remediation.false_alarms
    if (breaches := trial.breaches(phase)) and not settles and not last.is_unsettled:
        raise out_of_turn(f"{breaches[0]} No remediation undoes that: freeze a new contract.")
    if given and not last.is_unsettled and given != last.reconciliation:
        raise Refusal("invalid_contract", f"{last.id} left nothing unknown to reconcile.")
    tree = given.executions if given else last.executions
    problems = terms.tree_problems(tree, last.phase, trial.contract.resources)
    if unknown := [p.message for p in problems if p.code in terms.UNKNOWNS]:
        raise Refusal(
            "invalid_contract",
            f"{unknown[0]} Find out what {last.id} did before acting again, and give its whole "
            "execution tree as `reconciliation`.",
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
        contract_fingerprint=sha256(trial.contract.as_stated()),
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
    business, phase = attempt.business, attempt.phase
    nodes = terms.walk(attempt.executions)
    settled = [f"{node.id}: {node.reconciled.evidence}" for node in nodes if node.reconciled]
    if attempt.reconciliation:
        settled.append(attempt.reconciliation.evidence)
    report = business.report if business else None
    return AttemptRecord(
        id=attempt.id,
        verdict=attempt.verdict,
        required_checks=[check.id for check in phase.checks],
        budgets=phase.budgets,
        approval=attempt.approval,
        approved_by=attempt.approved_by,
        before=attempt.before,
        claimed=report.passed if report else None,
        checks=business.checks if business else [],
        counts=attempt.counts,
        unknown_outcomes=terms.unknown_outcomes(report.executions if report else None),
        reconciliations=settled,
        permitted_gaps=[gap.id for gap in phase.gaps],
        gaps=business.gaps if business else {},
        problems=attempt.problems,
        closeouts=[attempt.safety(closeout) for closeout in attempt.closeouts],
        kept=attempt.kept,
        report=business.step.report if business else None,
        remediation=attempt.remediation,
        mended_scripts=attempt.mended_scripts,
    )


def brief_of(trial: FieldTrial, attempt: Attempt) -> Brief | None:
    """What the acting agent is given. None unless the attempt is approved and has no report."""
    if not attempt.approval or attempt.business:
        return None
    phase, shown = attempt.phase, {"id", "check", "mode", "missing_capability", "bounds"}
    return Brief(
        approval=attempt.approval,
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
    unpassed = (p.id for p in trial.contract.phases if trial.verdict_of(p.id) not in PASSING)
    if (phase := next(unpassed, None)) is None:
        return "The trial has passed. `field record` prints its release record."
    attempt = trial.latest(phase)
    if trial.breaches(phase) and attempt.awaits_report and not attempt.remediation:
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
        missing = join_truncated(trial.missing(phase)) or "none"
        return f"{first} `field remediate` for the missing checks: {missing}."
    return f"Make the target safe, then run `field contain --phase {phase} --cleanup`."


def _limits(trial: FieldTrial) -> Iterator[str]:
    yield from trial.contract.limits
    judged = [attempt.business for attempt in trial.attempts.values() if attempt.business]
    for capability in dict.fromkeys(text for b in judged for text in b.gaps.values()):
        yield f"Not shown to work: {capability}"
    if attested := dict.fromkeys(c.id for b in judged for c in b.checks if c.source == "attested"):
        yield f"Only the agent observed {join_truncated(attested, 50)}."
    for attempt in trial.attempts.values():
        if mended := join_truncated(attempt.mended_observations, 50):
            yield f"{attempt.id} observed by other means than the frozen ones: {mended}"
    if not trial.contract.skill:
        yield "The contract names no `skill` folder, so which bytes ran is the agent's word."
    yield "Executions, their counts and the approvers' names are as they were reported."
    yield "It is evidence for these bytes and settings only, and not for why the skill works."
