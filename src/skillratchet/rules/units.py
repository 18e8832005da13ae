"""Which cases are independent of one another. A claim about other cases counts only those."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from typing import Protocol

from skillratchet.contracts.errors import count, join_truncated
from skillratchet.contracts.model import Notice
from skillratchet.contracts.objective import Unit
from skillratchet.rules.pairing import PairedCase
from skillratchet.rules.versions import Rules

UnitName = tuple[bool, str]
"""Whether the unit is a family, and that family's name or else a case's id."""


class Grouped(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def family(self) -> str | None: ...
    @property
    def input(self) -> str | None: ...
    @property
    def files(self) -> str | None: ...


def copies_of(rules: Rules, cases: Sequence[Grouped]) -> list[list[int]]:
    """Positions of the cases that ask one thing: the same input, over the same files."""
    groups: dict[object, list[int]] = defaultdict(list)
    for position, case in enumerate(cases):
        known = rules.same_input_is_one_case and case.input
        groups[(case.input, case.files) if known else position].append(position)
    return list(groups.values())


def unit_names(rules: Rules, cases: Sequence[Grouped], unit: Unit | None) -> list[UnitName]:
    """Each case's unit. Families that share an input are one unit."""
    names: list[UnitName] = []
    ids = set()
    for position, case in enumerate(cases):
        # One id with another input on each side is two cases.
        own = f"{case.id}\0{position}" if case.id in ids else case.id
        names.append((True, case.family) if unit != "case" and case.family else (False, own))
        ids.add(case.id)
    joined: dict[UnitName, UnitName] = {}

    def root(name: UnitName) -> UnitName:
        while name in joined:
            name = joined[name]
        return name

    for copies in copies_of(rules, cases):
        if len(copies) > 1:
            *others, kept = sorted({root(names[position]) for position in copies})
            joined.update(dict.fromkeys(others, kept))
    return [root(name) for name in names]


def count_units(rules: Rules, cases: Sequence[Grouped], unit: Unit | None) -> int:
    return len(set(unit_names(rules, cases, unit)))


def units_of(rules: Rules, cases: Sequence[Grouped], unit: Unit) -> list[list[int]]:
    """Positions of the cases in each unit."""
    groups = defaultdict(list)
    for position, name in enumerate(unit_names(rules, cases, unit)):
        groups[name].append(position)
    return list(groups.values())


def unit_for(cases: Sequence[Grouped], registered: Unit | None) -> Unit:
    return "family" if registered != "case" and any(case.family for case in cases) else "case"


def usable(rules: Rules, cases: list[PairedCase], unit: Unit) -> list[PairedCase]:
    """A family's sides must be able to trade places, so its unpaired trials are left out."""
    if unit == "case" or count_units(rules, cases, unit) == len(copies_of(rules, cases)):
        return cases
    return [
        replace(case, parent=case.parent[: case.paired], candidate=case.candidate[: case.paired])
        if len(case.parent) != len(case.candidate)
        else case
        for case in cases
    ]


def copy_notices(rules: Rules, cases: Sequence[Grouped]) -> list[Notice]:
    repeated = [copies for copies in copies_of(rules, cases) if len(copies) > 1]
    if not repeated:
        return []
    example = join_truncated((cases[position].id for position in repeated[0]), 3)
    message = (
        f"{sum(map(len, repeated)):,} cases share {count(len(repeated), 'input')} ({example}, for "
        "one). Cases with the same input and files count as repeats of one case."
    )
    return [Notice(code="identical_inputs", message=message)]
