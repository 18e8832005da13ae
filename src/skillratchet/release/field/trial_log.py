"""A workspace's field trials: the standing after each step, and when one may be remediated."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar

from skillratchet.base.errors import Refusal
from skillratchet.base.model import Model
from skillratchet.base.phrases import join_truncated
from skillratchet.contracts import events
from skillratchet.contracts.events import Standing, Version
from skillratchet.gate.versions import Rules
from skillratchet.release.field import terms
from skillratchet.release.field.attempt import Attempt
from skillratchet.release.field.executions import UNKNOWNS, require_kept, tree_problems
from skillratchet.release.field.field_contracts import (
    PASSING,
    Approving,
    ClosingOut,
    Freezing,
    Keeping,
    Remediation,
    Remedying,
    Reporting,
)
from skillratchet.release.field.field_trial import FieldTrial, out_of_turn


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
                if (attempt.approval and not attempt.business) or attempt.is_unsettled:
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
        require_kept(last.business.admitted, given.executions, last.id)
    last.reconciliation = given or last.reconciliation
    attempt.before, trial.attempts[attempt.id] = step.before, attempt
    return attempt


def _faults(trial: FieldTrial, attempt: Attempt, remediation: Remediation) -> Iterator[str]:
    if strays := [r.credential for r in remediation.rotations if r.credential not in trial.exposed]:
        yield (
            f"{join_truncated(strays)} is not exposed. These are: "
            f"{join_truncated(trial.exposed) or 'none'}."
        )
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
    problems = tree_problems(tree, last.phase, trial.contract.resources)
    if unknown := [p.message for p in problems if p.code in UNKNOWNS]:
        raise Refusal(
            "invalid_contract",
            f"{unknown[0]} Find out what {last.id} did before acting again, and give its whole "
            "execution tree as `reconciliation`.",
        )
