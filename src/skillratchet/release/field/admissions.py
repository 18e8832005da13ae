"""What a report admits to. Neither a fault in its form nor a later account takes that back."""

from collections.abc import Iterator
from contextlib import suppress

from skillratchet.contracts.errors import Refusal, join_truncated
from skillratchet.contracts.field import CHILD_RUNS, RUNS, Execution, Phase
from skillratchet.contracts.field_steps import Problem
from skillratchet.contracts.model import parse
from skillratchet.release.field import effects
from skillratchet.release.salvage import objects_in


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
    problems = effects.tree_problems(
        nodes, phase.model_copy(update={"budgets": budgets}), resources
    )
    return (problem for problem in problems if problem.code in ("over_budget", "out_of_scope"))


def require_kept(admitted: list[Execution], reconciled: list[Execution], attempt: str) -> None:
    """A reconciliation fills in what was unknown. It may not drop or shrink what was known."""
    now = {node.id: node.effects or {} for node in effects.walk(reconciled)}
    shrunk = [
        node.id
        for node in admitted
        if node.id not in now
        or (
            effects.outcome_of(node) != "unknown"
            and any((now[node.id].get(k) or 0) < (n or 0) for k, n in (node.effects or {}).items())
        )
    ]
    if shrunk:
        raise Refusal(
            "invalid_contract",
            f"The `reconciliation` leaves out {join_truncated(shrunk)}, or counts fewer effects "
            f"than the report of {attempt} did. It must keep all that the report stated.",
        )
