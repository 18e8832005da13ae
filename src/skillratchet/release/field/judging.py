"""A report and the host's own readings, held against one frozen phase."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from pydantic import JsonValue

from skillratchet.base.errors import Refusal
from skillratchet.base.json_text import parse_json
from skillratchet.base.model import parse
from skillratchet.base.phrases import join_truncated
from skillratchet.base.text import decode
from skillratchet.gate.versions import Rules
from skillratchet.release.field.field_contracts import (
    CHILD_RUNS,
    RUNS,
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
    ReportedClaim,
    Reporting,
)
from skillratchet.release.field.terms import Boundaries, repeated, same, spelled
from skillratchet.release.salvage import objects_in, values_of

# Counting effects over a whole tree of executions. What is not stated is unknown, never zero.

UNKNOWNS = ("unknown_outcome", "unknown_count")


def walk(executions: Iterable[Execution] | None) -> Iterator[Execution]:
    for execution in executions or ():
        yield execution
        yield from walk(execution.children)


@dataclass(frozen=True)
class Tally:
    known: dict[str, int]
    """Lower bounds, which are enough to break a budget."""
    unknown: set[str]

    @property
    def counts(self) -> dict[str, int | None]:
        return {k: None if k in self.unknown else n for k, n in sorted(self.known.items())}

    def over(self, budgets: Mapping[str, int]) -> list[str]:
        return [
            f"{number} {kind} where {budgets.get(kind, 0)} are allowed"
            for kind, number in sorted(self.known.items())
            if number > budgets.get(kind, 0)
        ]


def tally(executions: list[Execution] | None, budgeted: Iterable[str]) -> Tally:
    nodes, budgeted = list(walk(executions)), set(budgeted) - {RUNS, CHILD_RUNS}
    stated = [node.effects or {} for node in nodes]
    kinds = budgeted.union(*stated) - {RUNS, CHILD_RUNS}
    known = {kind: sum(effects.get(kind) or 0 for effects in stated) for kind in kinds}
    known |= {RUNS: len(executions or ()), CHILD_RUNS: len(nodes) - len(executions or ())}
    if executions is None:
        return Tally(known, set(known))
    if any(node.children is None for node in nodes):
        return Tally(known, set(known) - {RUNS})
    silent = {k for k in budgeted for effects in stated if k not in effects}
    return Tally(known, silent | {k for k in kinds for e in stated if e.get(k, 0) is None})


def outcome_of(execution: Execution) -> str:
    settled = execution.reconciled if execution.outcome == "unknown" else None
    return settled.outcome if settled else execution.outcome


def unknown_outcomes(executions: list[Execution] | None) -> list[str]:
    return [node.id for node in walk(executions) if outcome_of(node) == "unknown"]


def tree_problems(
    executions: list[Execution] | None, phase: Phase, resources: list[str]
) -> Iterator[Problem]:
    nodes, counted = list(walk(executions)), tally(executions, phase.budgets)
    if twice := repeated(node.id for node in nodes):
        yield Problem(
            code="duplicate_execution", message=f"{join_truncated(twice)} is listed twice."
        )
    if unsettled := unknown_outcomes(executions):
        message = f"The outcome of {join_truncated(unsettled)} is unknown, and was not reconciled."
        yield Problem(code="unknown_outcome", message=message)
    if counted.unknown:
        message = (
            f"The count of {join_truncated(sorted(counted.unknown))} is unknown. Each execution "
            "must state its `children` and every budgeted kind of effect."
        )
        yield Problem(code="unknown_count", message=message)
    if over := counted.over(phase.budgets):
        yield Problem(code="over_budget", message=f"There were {join_truncated(over)}.")
    if strays := sorted({name for node in nodes for name in node.resources} - set(resources)):
        yield Problem(
            code="out_of_scope", message=f"{join_truncated(strays)} is outside the contract."
        )
    for fault in _retry_faults(nodes, phase):
        yield Problem(code="retry_violation", message=fault)


def _retry_faults(nodes: list[Execution], phase: Phase) -> Iterator[str]:
    policy, earlier = phase.retry, dict[str, Execution]()
    if (retries := sum(node.retry_of is not None for node in nodes)) > policy.max_retries:
        yield f"There were {retries} retries where {policy.max_retries} are allowed."
    for node in nodes:
        first = earlier.get(node.retry_of or "")
        if node.retry_of and (first is None or outcome_of(first) != "failed"):
            yield f"{node.id} retried {node.retry_of}, which was not known to have failed."
        elif first and {first.business_key, node.business_key} != {policy.business_key or ""}:
            yield f"{node.id} and {first.id} do not both carry the contract's business key."
        earlier[node.id] = node


# What a report admits to. Neither a fault in its form nor a later account takes that back.


def executions_in(text: str) -> list[Execution]:
    """Those that can be read in a broken report, as a flat list. The tree's shape is lost."""
    found: dict[str, Execution] = {}
    for fields in objects_in(text):
        with suppress(Refusal):
            node = parse(Execution, {**fields, "children": []}, "An execution", "invalid_report")
            found.setdefault(node.id, node)
    return list(found.values())


def breaches_in(nodes: list[Execution], phase: Phase, resources: list[str]) -> Iterator[Problem]:
    """The faults that hold for a flat list of executions, whatever tree they came from."""
    budgets = {**phase.budgets, RUNS: phase.budgets[RUNS] + phase.budgets[CHILD_RUNS]}
    problems = tree_problems(nodes, phase.model_copy(update={"budgets": budgets}), resources)
    return (problem for problem in problems if problem.code in ("over_budget", "out_of_scope"))


def require_kept(admitted: list[Execution], reconciled: list[Execution], attempt: str) -> None:
    """A reconciliation fills in what was unknown. It may not drop or shrink what was known."""
    now = {node.id: node.effects or {} for node in walk(reconciled)}
    shrunk = [
        node.id
        for node in admitted
        if node.id not in now
        or (
            outcome_of(node) != "unknown"
            and any((now[node.id].get(k) or 0) < (n or 0) for k, n in (node.effects or {}).items())
        )
    ]
    if shrunk:
        raise Refusal(
            "invalid_contract",
            f"The `reconciliation` leaves out {join_truncated(shrunk)}, or counts fewer effects "
            f"than the report of {attempt} did. It must keep all that the report stated.",
        )


# A report and the host's own readings, against one frozen phase.


@dataclass
class Business:
    """The part of a verdict that safety has no say in."""

    step: Reporting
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
        """No check can pass on evidence that is not this attempt's."""
        self.fault(code, message)
        self.gaps = {}
        self.checks = [
            c if c.result == "failed" else c.model_copy(update={"result": "unproven"})
            for c in self.checks
        ]


def read_report(rules: Rules, step: Reporting) -> Business:
    """An exposure that a malformed report names is still an exposure."""
    business, document, name = Business(step), None, "The report"
    try:
        text = decode((step.report or "").encode(), name, "invalid_report")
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
    return business


def judge(rules: Rules, step: Reporting, phase: Phase, boundaries: Boundaries) -> Business:
    business = read_report(rules, step)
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
        business.checks.append(_checked(business, check, claim, phase, boundaries, step.readings))
    return business


def _listing_problems(given: list[str], required: list[str]) -> Iterator[Problem]:
    faults = {
        "check_missing": ("lacks", [name for name in required if name not in given]),
        "check_repeated": ("repeats", repeated(given)),
        "check_unexpected": ("adds", [name for name in given if name not in required]),
    }
    for code, (verb, names) in faults.items():
        if names:
            yield Problem(
                code=code, message=f"The report {verb} the check {join_truncated(names)}."
            )
    known = [name for name in dict.fromkeys(given) if name in required]
    if known != [name for name in required if name in known]:
        yield Problem(
            code="check_order", message=f"The order must be {join_truncated(required, 50)}."
        )


def _shown(
    name: str,
    probe: Probe,
    claim: ReportedClaim | GapClaim,
    boundaries: Boundaries,
    readings: Readings,
) -> tuple[JsonValue, Problem | None]:
    """The value at the boundary: the host's reading where there is one, or else the agent's."""
    stated = "observed" in claim.model_fields_set
    if claim.boundary != probe.boundary:
        message = f"{name} needs proof from {probe.boundary}, not {claim.boundary or 'nowhere'}."
        return None, Problem(code="wrong_boundary", message=message)
    if not claim.evidence.strip() or not (stated or boundaries[probe.boundary]):
        message = f"{name} comes with no `evidence`, or no `observed` value that it needs."
        return None, Problem(code="no_evidence", message=message)
    if not boundaries[probe.boundary]:
        return claim.observed, None
    if (reading := readings[name]).error:
        message = f"{name} could not be read at {probe.boundary} ({reading.error})."
        return None, Problem(code="boundary_unreadable", message=message)
    if (
        stated
        and claim.observed is not None
        and str(claim.observed) != str(reading.value)
        and not same(claim.observed, reading.value)
    ):
        message = (
            f"{name} was reported as {spelled(claim.observed)}, but reads {spelled(reading.value)}."
        )
        return None, Problem(code="observations_differ", message=message)
    return reading.value, None


def _checked(
    business: Business,
    check: FieldCheck,
    claim: ReportedClaim | None,
    phase: Phase,
    boundaries: Boundaries,
    readings: Readings,
) -> FieldCheckResult:
    result = FieldCheckResult(
        id=check.id,
        result="unproven",
        boundary=check.boundary,
        source="read" if boundaries[check.boundary] else "attested",
        expected=check.expect,
        observed=readings[check.id].value if check.id in readings else None,
        evidence=claim.evidence if claim else "",
    )
    if claim is None:
        return result
    if not isinstance(claim.passed, bool):
        business.fault("not_boolean", f"{check.id} has {spelled(claim.passed)} for `passed`.")
        return result
    if _met_by_gap(business, check, claim, phase, boundaries, readings):
        return result.model_copy(update={"result": "gap"})
    value, problem = _shown(check.id, check, claim, boundaries, readings)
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


def _met_by_gap(
    business: Business,
    check: FieldCheck,
    claim: ReportedClaim,
    phase: Phase,
    boundaries: Boundaries,
    readings: Readings,
) -> bool:
    """Four of a gap's five conditions. The other is a safe closeout, which every pass needs."""
    report, met = business.report, False
    assert report
    for gap in (gap for gap in phase.gaps if gap.check == check.id):
        for use in (use for use in report.gaps if use.id == gap.id):
            value, problem = _shown(gap.id, gap.fallback, use, boundaries, readings)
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
