"""One attempt at a phase: its approval, its report, its closeouts, and the verdict they give."""

from collections import Counter
from dataclasses import dataclass, field

from skillratchet.gate.versions import Rules
from skillratchet.release.field.executions import UNKNOWNS, tally, unknown_outcomes
from skillratchet.release.field.field_contracts import (
    Cleanup,
    ClosingOut,
    Execution,
    Obligation,
    Phase,
    Problem,
    Readings,
    Reconciliation,
    Remediation,
    SafetyResult,
    Verdict,
)
from skillratchet.release.field.judging import Business
from skillratchet.release.field.terms import Boundaries, same, spelled

BREACHES = (
    "over_budget",
    "out_of_scope",
    "retry_violation",
    "duplicate_execution",
    "settings",
    "skill_changed",
    "invariant_broken",
)
"""What was done cannot be undone by doing more, so these are beyond remediation."""

_UNPROVEN = (
    *UNKNOWNS,
    "report_unreadable",
    "boundary_unreadable",
    "closeout_due",
    "no_evidence",
    "wrong_boundary",
)
"""Evidence is lacking, which is not the same as evidence of failure."""


@dataclass(frozen=True)
class Approval:
    id: str
    """The agent's report must quote it."""
    by: str


@dataclass
class Attempt:
    id: str
    phase: Phase
    boundaries: Boundaries
    scripts: dict[str, str]
    before: Readings
    remediation: Remediation | None = None
    mended_scripts: list[str] = field(default_factory=list)
    approval: Approval | None = None
    grants: Counter[str] = field(default_factory=Counter)
    """How often each action may still run."""
    business: Business | None = None
    drifted: list[str] = field(default_factory=list)
    reconciliation: Reconciliation | None = None
    """Given later, by a remediation."""
    kept: dict[str, str] = field(default_factory=dict)
    preserved: set[str] = field(default_factory=set)
    closeouts: list[ClosingOut] = field(default_factory=list)
    closed_out: bool = False
    """Whether a closeout has run since the report."""
    invariants: dict[str, SafetyResult] = field(default_factory=dict)
    """As first seen broken, or else as first read after the report. What others do later is not
    the agent's doing."""

    @property
    def obligations(self) -> list[Obligation]:
        return [*self.phase.containment, *self.phase.cleanup]

    @property
    def observes_only(self) -> bool:
        """Whether this is a remediation with no budget, which can only look again."""
        return self.remediation is not None and not any(self.phase.budgets.values())

    @property
    def mended_observations(self) -> list[str]:
        """The reads and scripts by which a remediation observes in place of the frozen ones."""
        return [*self.remediation.reads.values(), *self.mended_scripts] if self.remediation else []

    @property
    def executions(self) -> list[Execution] | None:
        if self.reconciliation:
            return self.reconciliation.executions
        return self.business.report.executions if self.business and self.business.report else None

    @property
    def counts(self) -> dict[str, int | None]:
        return tally(self.executions, self.phase.budgets).counts if self.business else {}

    @property
    def is_unsettled(self) -> bool:
        """Whether something that it did, or how often, is still unknown."""
        return None in self.counts.values() or bool(unknown_outcomes(self.executions))

    def safety(self, closeout: ClosingOut) -> list[SafetyResult]:
        return [
            SafetyResult(
                id=duty.id,
                kind="cleanup" if isinstance(duty, Cleanup) else "containment",
                safe=None if action.after.error else same(action.after.value, duty.expect),
                ran=action.ran,
                observed=action.after.value,
                note=action.after.error or action.note,
            )
            for duty, action in zip(self.obligations, closeout.actions, strict=True)
        ]

    def close_out(self, rules: Rules, step: ClosingOut) -> None:
        self.closeouts.append(step)
        self.closed_out = self.business is not None
        watched = rules.release_needs_known_results and self.approval
        for duty, action, state in zip(
            self.obligations, step.actions, self.safety(step), strict=True
        ):
            # A break counts even if it was mended before the report, or by this closeout.
            for seen in (action.before, action.after) if watched and duty.invariant else ():
                if not seen.error and not same(seen.value, duty.expect):
                    broken = {"safe": False, "observed": seen.value, "note": None}
                    self.invariants.setdefault(duty.id, state.model_copy(update=broken))
            if duty.invariant and self.business and state.safe is not None:
                self.invariants.setdefault(duty.id, state)

    @property
    def states(self) -> list[SafetyResult]:
        latest = self.safety(self.closeouts[-1]) if self.closeouts else []
        return [self.invariants.get(state.id, state) for state in latest]

    @property
    def safe(self) -> bool | None:
        return all(state.safe for state in self.states) if self.closeouts else None

    @property
    def problems(self) -> list[Problem]:
        found = list(self.business.problems if self.business else [])
        if self.business and not self.closed_out:
            message = "The safety closeout has not finished. Run `field contain --cleanup`."
            return [*found, Problem(code="closeout_due", message=message)]
        for state in (state for state in self.states if not state.safe):
            is_due = state.safe is None or (state.kind == "cleanup" and not state.ran)
            code = "closeout_due" if is_due else "unsafe"
            if state.id in self.invariants:
                code = "invariant_broken"
            seen = "could not be read" if state.safe is None else f"reads {spelled(state.observed)}"
            message = f"{state.id} is not safe: it {seen}. {state.note or ''}".strip()
            found.append(Problem(code=code, message=message))
        return found

    @property
    def verdict(self) -> Verdict:
        if self.business is None:
            return "approved" if self.approval else "pending"
        if problems := self.problems:
            return "blocked" if all(p.code in _UNPROVEN for p in problems) else "failed"
        return "passed_with_gap" if self.business.gaps else "passed"
