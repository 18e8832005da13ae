"""The tree of executions in an agent's report: its counts of effects, and its faults.

What is not stated is unknown, never zero. What a report admits to stands: neither a fault in its
form nor a later account takes that back.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

from skillratchet.base.errors import Refusal
from skillratchet.base.model import parse
from skillratchet.base.model_output import objects_at_any_depth
from skillratchet.base.phrases import join_truncated
from skillratchet.release.field.field_contracts import CHILD_RUNS, RUNS, Execution, Phase, Problem
from skillratchet.release.field.terms import repeated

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
