"""Counting effects over a whole tree of executions. What is not stated is unknown, never zero."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from skillratchet.contracts.errors import join_truncated
from skillratchet.contracts.field import CHILD_RUNS, RUNS, Execution, Phase
from skillratchet.contracts.field_steps import Problem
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
