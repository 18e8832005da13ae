"""The rules for a field contract's terms, and for what a remediation may ask."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from pydantic import JsonValue

from skillratchet.base.canonical import canonical
from skillratchet.base.errors import Refusal
from skillratchet.base.model import parse
from skillratchet.base.model_output import objects_at_any_depth
from skillratchet.base.phrases import clip, join_truncated
from skillratchet.release.field.field_contracts import (
    CHILD_RUNS,
    RUNS,
    Contract,
    Execution,
    FieldCheck,
    Gap,
    Obligation,
    Phase,
    Probe,
    Problem,
    Readings,
    Remediation,
)

Boundaries = Mapping[str, list[str] | None]
OBSERVATION_FAULTS = ("observation_method", "contract_defect")
_PROOFS = ("old_rejected", "new_confined", "stale_invalidated")

UNKNOWNS = ("unknown_outcome", "unknown_count")


def same(one: JsonValue, other: JsonValue) -> bool:
    """Equal in type too: `1` is neither `true` nor `"1"`, though it is `1.0`."""
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and all(map(same, one, other))
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(v, other[k]) for k, v in one.items())
    return one == other and isinstance(one, bool) == isinstance(other, bool)


def spelled(value: JsonValue) -> str:
    """A value as short JSON, for a message."""
    return clip(canonical(value).decode(), 80)


def repeated(names: Iterable[str]) -> list[str]:
    return [name for name, uses in Counter(names).items() if uses > 1]


def business_probes(phase: Phase) -> dict[str, Probe]:
    """The probes of a phase's checks and of its gaps' fallbacks, by id."""
    return {**{c.id: c for c in phase.checks}, **{gap.id: gap.fallback for gap in phase.gaps}}


def all_probes(phase: Phase) -> dict[str, Probe]:
    return business_probes(phase) | {duty.id: duty for duty in phase.obligations}


def refuse_faults(faults: Iterable[str]) -> None:
    if found := list(faults):
        raise Refusal("invalid_contract", " ".join(found[:8]), problems=found)


def contract_faults(contract: Contract) -> Iterator[str]:
    if twice := repeated(phase.id for phase in contract.phases):
        yield f"The phase {join_truncated(twice)} appears twice."
    for phase in contract.phases:
        yield from phase_faults(phase, contract.boundaries)


def phase_faults(phase: Phase, boundaries: Boundaries) -> Iterator[str]:
    parts: list[FieldCheck | Gap | Obligation] = [*phase.checks, *phase.gaps, *phase.obligations]
    if twice := repeated(part.id for part in parts):
        yield f"Phase {phase.id} uses the id {join_truncated(twice)} twice."
    if absent := [kind for kind in (RUNS, CHILD_RUNS) if kind not in phase.budgets]:
        yield (
            f"Phase {phase.id}: `budgets` must state {join_truncated(absent)}, so that every run "
            "counts."
        )
    if phase.retry.max_retries and not phase.retry.business_key:
        yield (
            f"Phase {phase.id} allows a retry with no `business_key`, so a repeat could act "
            "twice. Give one, or set `max_retries` to 0."
        )
    for name, probe in all_probes(phase).items():
        yield from _probe_faults(name, probe, boundaries)
    for duty in phase.obligations:
        if not boundaries.get(duty.boundary, True):
            yield f"{duty.id} needs a boundary with a command: safety never rests on a report."
        if duty.invariant and duty.run:
            yield f"{duty.id} is an invariant, which no `run` can make good."
    yield from _gap_faults(phase)


def _probe_faults(name: str, probe: Probe, boundaries: Boundaries) -> Iterator[str]:
    declared = "before" in probe.model_fields_set
    if probe.boundary not in boundaries:
        yield (
            f"{name}: `boundaries` has no {probe.boundary}. It has "
            f"{join_truncated(boundaries) or 'none'}."
        )
    elif boundaries[probe.boundary]:
        if declared:
            yield f"{name}: take out `before`. Its boundary's command reads the before-state."
    elif not declared:
        yield f"{name}: its boundary has no command, so state its `before` value."


def _gap_faults(phase: Phase) -> Iterator[str]:
    checks = {check.id: check for check in phase.checks}
    for gap in phase.gaps:
        if gap.check not in checks:
            yield f"The gap {gap.id} is for {gap.check}, which is no check of phase {phase.id}."
        elif gap.fallback.boundary != checks[gap.check].boundary:
            yield f"The fallback of {gap.id} must be proven at the same boundary as {gap.check}."
        if wider := [k for k, most in gap.bounds.items() if most > phase.budgets.get(k, 0)]:
            yield f"The gap {gap.id} allows more {join_truncated(wider)} than its phase's budget."


def already_met(probes: Mapping[str, Probe], boundaries: Boundaries, before: Readings) -> list[str]:
    """The probes that the before-state satisfies, of those whose before-state is known."""
    values = {n: p.before for n, p in probes.items() if not boundaries[p.boundary]}
    values |= {n: before[n].value for n in probes if n in before and before[n].error is None}
    return [name for name, value in values.items() if same(value, probes[name].expect)]


def require_read(probes: Mapping[str, Probe], boundaries: Boundaries, before: Readings) -> None:
    for name, probe in probes.items():
        error = before[name].error if name in before else "it was not read"
        if boundaries[probe.boundary] and error:
            raise Refusal(
                "boundary_unreadable",
                f"The before-state of {name} could not be read at {probe.boundary} ({error}).",
            )


def rotation_checks(remediation: Remediation) -> dict[str, list[FieldCheck]]:
    """The three proofs for each credential."""
    return {
        rotation.credential: [
            FieldCheck(
                id=f"rotation{number}_{proof}",
                **getattr(rotation, proof).model_dump(exclude_unset=True),
            )
            for proof in _PROOFS
        ]
        for number, rotation in enumerate(remediation.rotations, 1)
    }


def with_reads(phase: Phase, remediation: Remediation) -> Phase:
    checks = [
        c.model_copy(update={"read": remediation.reads[c.id]}) if c.id in remediation.reads else c
        for c in phase.checks
    ]
    return phase.model_copy(update={"checks": checks})


def narrowed(phase: Phase, remediation: Remediation) -> Phase:
    """The remediation as a phase. Its checks are the frozen ones, so none can be relaxed."""
    budgets = remediation.budgets
    gaps = [
        gap.model_copy(
            update={"bounds": {k: min(n, budgets.get(k, 0)) for k, n in gap.bounds.items()}}
        )
        for gap in phase.gaps
        if gap.check in remediation.checks
    ]
    checks = [check for check in phase.checks if check.id in remediation.checks]
    proofs = [check for group in rotation_checks(remediation).values() for check in group]
    return phase.model_copy(
        update={
            "payload": remediation.payload,
            "checks": [*checks, *proofs],
            "gaps": gaps,
            "budgets": budgets,
            "retry": remediation.retry,
        }
    )


def remediation_faults(phase: Phase, remediation: Remediation, missing: list[str]) -> Iterator[str]:
    if sorted(remediation.checks) != sorted(missing):
        yield (
            "`checks` must be the missing checks and no others: "
            f"{join_truncated(missing, 50) or 'none'}."
        )
    old, new = phase.budgets, remediation.budgets
    # Rotating a credential is a kind of effect that the phase had no reason to budget.
    kinds = old.keys() | (() if remediation.rotations else new.keys())
    # One run with one effect cannot be narrowed and still act.
    is_least = old[RUNS] <= 1 and sum(n for kind, n in old.items() if kind != RUNS) <= 1
    if wider := sorted(kind for kind in kinds if new.get(kind, 0) > old.get(kind, 0)):
        yield f"`budgets` allows more {join_truncated(wider)} than the phase did."
    elif all(new.get(kind, 0) == most for kind, most in old.items()) and not is_least:
        yield "`budgets` must be narrower than the phase's: lower at least one."
    if remediation.retry.max_retries > phase.retry.max_retries:
        yield "`retry` allows more retries than the phase did."
    if remediation.reads and remediation.cause not in OBSERVATION_FAULTS:
        yield f"`reads` may change only where the cause is {' or '.join(OBSERVATION_FAULTS)}."
    if strays := sorted(remediation.reads.keys() - set(remediation.checks)):
        yield f"`reads` names {join_truncated(strays)}, which is not being remediated."


# In a tree of executions, what is not stated is unknown, never zero. What a report admits to
# stands: neither a fault in its form nor a later account takes that back.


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
        """A phrase for each kind of effect that is over its budget."""
        return [
            f"{number} {kind} where {budgets.get(kind, 0)} are allowed"
            for kind, number in sorted(self.known.items())
            if number > budgets.get(kind, 0)
        ]


def tally(executions: list[Execution] | None, budgeted: Iterable[str]) -> Tally:
    """The effects of each kind over the whole tree. Every node must state a budgeted kind."""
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


def counts_text(counts: Mapping[str, int | None]) -> str:
    return ", ".join(f"{kind} {'unknown' if n is None else n}" for kind, n in counts.items())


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
        message = f"{join_truncated(twice)} is listed twice."
        yield Problem(code="duplicate_execution", message=message)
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
        message = f"{join_truncated(strays)} is outside the contract."
        yield Problem(code="out_of_scope", message=message)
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


def executions_in(text: str) -> list[Execution]:
    """The executions that can be read in a broken report, as a flat list."""
    found: dict[str, Execution] = {}
    for fields in objects_at_any_depth(text):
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
