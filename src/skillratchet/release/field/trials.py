"""All of a workspace's field trials, and the event that each step comes to."""

from dataclasses import dataclass, field
from typing import ClassVar

from skillratchet.contracts import events
from skillratchet.contracts.errors import Refusal, join_truncated
from skillratchet.contracts.events import Standing, Version
from skillratchet.contracts.field_steps import (
    PASSING,
    Approving,
    ClosingOut,
    Freezing,
    Keeping,
    Remedying,
    Reporting,
)
from skillratchet.contracts.model import Model
from skillratchet.release.field.remedies import remediate
from skillratchet.release.field.trial import FieldTrial, out_of_turn
from skillratchet.rules.versions import Rules


@dataclass
class Trials:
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
            subject = self._frozen(rules, step, version).id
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
                name = remediate(rules, trial, step).id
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

    def _frozen(self, rules: Rules, step: Freezing, version: Version) -> FieldTrial:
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
