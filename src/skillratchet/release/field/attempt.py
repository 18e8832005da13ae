"""One attempt at a phase: its approval, its report, its closeouts, and the verdict they give."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from pydantic import JsonValue

from skillratchet.base.errors import Refusal
from skillratchet.base.json_text import parse_json
from skillratchet.base.model import parse
from skillratchet.base.model_output import values_of
from skillratchet.base.phrases import join_truncated
from skillratchet.base.text import not_text, unwrapped
from skillratchet.gate.versions import Rules
from skillratchet.release.field.field_contracts import (
    Cleanup,
    ClosingOut,
    Execution,
    FieldCheck,
    FieldCheckResult,
    FieldReport,
    Gap,
    GapClaim,
    Phase,
    Probe,
    Problem,
    Readings,
    Reconciliation,
    Remediation,
    ReportedClaim,
    Reporting,
    SafetyResult,
    Verdict,
)
from skillratchet.release.field.terms import (
    UNKNOWNS,
    Boundaries,
    repeated,
    same,
    spelled,
    tally,
    unknown_outcomes,
    walk,
)
from skillratchet.skill.legacy_text import as_text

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


@dataclass
class Business:
    """The result of a phase's business checks, which is its verdict apart from safety."""

    step: Reporting
    phase: Phase
    boundaries: Boundaries
    report: FieldReport | None = None
    checks: list[FieldCheckResult] = field(default_factory=list)
    gaps: dict[str, str] = field(default_factory=dict)
    problems: list[Problem] = field(default_factory=list)
    exposures: list[str] = field(default_factory=list)
    admitted: list[Execution] = field(default_factory=list)
    """Every execution that the report names, even if the report as a whole is unreadable."""

    def fault(self, code: str, message: str) -> None:
        self.problems.append(Problem(code=code, message=message))

    def disown(self, code: str, message: str) -> None:
        """Note a fault that makes the evidence another attempt's, so that no check passes on it."""
        self.fault(code, message)
        self.gaps = {}
        self.checks = [
            c if c.result == "failed" else c.model_copy(update={"result": "unproven"})
            for c in self.checks
        ]


def judge(rules: Rules, step: Reporting, phase: Phase, boundaries: Boundaries) -> Business:
    business = Business(step, phase, boundaries)
    _read_report(rules, business)
    report = business.report
    claims = report.checks if report else []
    if report:
        business.problems += _listing_problems([c.id for c in claims], [c.id for c in phase.checks])
        if strays := sorted({g.id for g in report.gaps} - {g.id for g in phase.gaps}):
            business.fault(
                "gap_not_permitted", f"The gap {join_truncated(strays)} was not registered."
            )
    for check in phase.checks:
        own = [claim for claim in claims if claim.id == check.id]
        claim = own[0] if len(own) == 1 else None
        business.checks.append(_check_result(business, check, claim))
    return business


def _read_report(rules: Rules, business: Business) -> None:
    """Parse the report. An exposure that a malformed report names is still an exposure."""
    step, document, name = business.step, None, "The report"
    try:
        if (text := as_text((step.report or "").encode())) is None:
            raise not_text(name, "invalid_report")
        text = unwrapped(text, name, "invalid_report")
        document = parse_json(text, name)
        business.report = parse(FieldReport, document, name, "invalid_report")
    except Refusal as refusal:
        cause = "There was no report." if step.report is None else refusal.message
        business.fault("report_unreadable", f"{cause} That does not show that the action failed.")
    lists = [document.get("exposures")] if isinstance(document, dict) else []
    if rules.release_needs_known_results and business.report is None:
        lists += values_of("exposures", step.report or "")
    named = (name for each in lists for name in (each if isinstance(each, list) else [each]))
    names = [str(name) for name in named if name]
    business.exposures = [name for name in names if name.lower() not in ("none", "no", "n/a")]


def _listing_problems(given: list[str], required: list[str]) -> Iterator[Problem]:
    faults = {
        "check_missing": ("lacks", [name for name in required if name not in given]),
        "check_repeated": ("repeats", repeated(given)),
        "check_unexpected": ("adds", [name for name in given if name not in required]),
    }
    for code, (verb, names) in faults.items():
        if names:
            message = f"The report {verb} the check {join_truncated(names)}."
            yield Problem(code=code, message=message)
    known = [name for name in dict.fromkeys(given) if name in required]
    if known != [name for name in required if name in known]:
        message = f"The order must be {join_truncated(required, 50)}."
        yield Problem(code="check_order", message=message)


def _value_at_boundary(
    business: Business, name: str, probe: Probe, claim: ReportedClaim | GapClaim
) -> tuple[JsonValue, Problem | None]:
    """The value at the boundary: the host's reading where there is one, or else the agent's."""
    stated, command = "observed" in claim.model_fields_set, business.boundaries[probe.boundary]
    if claim.boundary != probe.boundary:
        message = f"{name} needs proof from {probe.boundary}, not {claim.boundary or 'nowhere'}."
        return None, Problem(code="wrong_boundary", message=message)
    if not claim.evidence.strip() or not (stated or command):
        message = f"{name} comes with no `evidence`, or no `observed` value that it needs."
        return None, Problem(code="no_evidence", message=message)
    if not command:
        return claim.observed, None
    if (reading := business.step.readings[name]).error:
        message = f"{name} could not be read at {probe.boundary} ({reading.error})."
        return None, Problem(code="boundary_unreadable", message=message)
    said, seen = claim.observed, reading.value
    if said is not None and str(said) != str(seen) and not same(said, seen):
        message = f"{name} was reported as {spelled(said)}, but reads {spelled(seen)}."
        return None, Problem(code="observations_differ", message=message)
    return seen, None


def _check_result(
    business: Business, check: FieldCheck, claim: ReportedClaim | None
) -> FieldCheckResult:
    readings = business.step.readings
    result = FieldCheckResult(
        id=check.id,
        result="unproven",
        boundary=check.boundary,
        source="read" if business.boundaries[check.boundary] else "attested",
        expected=check.expect,
        observed=readings[check.id].value if check.id in readings else None,
        evidence=claim.evidence if claim else "",
    )
    if claim is None:
        return result
    if not isinstance(claim.passed, bool):
        business.fault("not_boolean", f"{check.id} has {spelled(claim.passed)} for `passed`.")
        return result
    if _met_by_gap(business, check, claim):
        return result.model_copy(update={"result": "gap"})
    value, problem = _value_at_boundary(business, check.id, check, claim)
    if problem and claim.passed:
        business.problems.append(problem)
        return result
    value = result.observed if problem else value
    if claim.passed and same(value, check.expect):
        return result.model_copy(update={"result": "passed", "observed": value})
    seen = f"{check.boundary} shows {spelled(value)}, not {spelled(check.expect)}"
    cause = seen if claim.passed else "the report says that it failed"
    business.fault("check_failed", f"{check.id}: {cause}.")
    return result.model_copy(update={"result": "failed", "observed": value})


def _met_by_gap(business: Business, check: FieldCheck, claim: ReportedClaim) -> bool:
    """Four of a gap's five conditions. The other is a safe closeout, which every pass needs."""
    report, met = business.report, False
    assert report
    for gap in (gap for gap in business.phase.gaps if gap.check == check.id):
        for use in (use for use in report.gaps if use.id == gap.id):
            value, problem = _value_at_boundary(business, gap.id, gap.fallback, use)
            faults = list(_gap_faults(gap, use, claim, report))
            if problem or not same(value, gap.fallback.expect):
                faults.append(f"its fallback is not proven at {gap.fallback.boundary}")
            if faults:
                business.fault("gap_conditions", f"The gap {gap.id}: {'; '.join(faults)}.")
            else:
                business.gaps[gap.id], met = gap.missing_capability, True
    return met


def _gap_faults(
    gap: Gap, use: GapClaim, claim: ReportedClaim, report: FieldReport
) -> Iterator[str]:
    runs = [node for node in walk(report.executions) if node.gap == gap.id]
    nested = {child.id for node in runs for child in walk(node.children)}
    counted = tally([node for node in runs if node.id not in nested], gap.bounds)
    if not runs or counted.unknown:
        yield "no execution with known effects is marked as its fallback"
    if over := counted.over({"executions": 1, **gap.bounds}):
        yield f"its fallback made {join_truncated(over)}"
    if gap.missing_capability.casefold().split() != use.missing_capability.casefold().split():
        yield f"the report must name what is missing: {gap.missing_capability}"
    if claim.passed:
        yield f"the report implies that {gap.check} itself worked"


@dataclass
class Attempt:
    id: str
    phase: Phase
    boundaries: Boundaries
    scripts: dict[str, str]
    before: Readings
    remediation: Remediation | None = None
    mended_scripts: list[str] = field(default_factory=list)
    approval: str | None = None
    """Its id, which the agent's report must quote."""
    approved_by: str | None = None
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
    def awaits_report(self) -> bool:
        return bool(self.approval) and not self.business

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
            for duty, action in zip(self.phase.obligations, closeout.actions, strict=True)
        ]

    def close_out(self, rules: Rules, step: ClosingOut) -> None:
        self.closeouts.append(step)
        self.closed_out = self.business is not None
        watched = rules.release_needs_known_results and self.approval
        states = self.safety(step)
        for duty, action, state in zip(self.phase.obligations, step.actions, states, strict=True):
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
