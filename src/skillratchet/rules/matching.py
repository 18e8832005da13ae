"""Telling when two cases are the same case: by id and input, never by position."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from typing import Protocol

from skillratchet.contracts.canonical import text_digest
from skillratchet.contracts.cases import CaseEntry, CaseSet

_PARAMETER = re.compile(r"[^\[]*::[^\[]*\[(.+)\]", re.DOTALL)


class Identified(Protocol):
    @property
    def id(self) -> str: ...
    @property
    def input(self) -> str | None: ...
    @property
    def expected(self) -> str | None: ...


def _may_be_same(one: str | None, other: str | None) -> bool:
    return one is None or other is None or one == other


def match(left: Sequence[Identified], right: Sequence[Identified]) -> dict[int, int]:
    """Positions in `left` to positions in `right`, one to one.

    Equal ids match unless their inputs differ. What remains matches on input.
    """
    by_id = {case.id: position for position, case in enumerate(right)}
    matched = {}
    for position, case in enumerate(left):
        other = by_id.get(case.id)
        if other is not None and _may_be_same(case.input, right[other].input):
            matched[position] = other
    keys: list[Callable[[Identified], Hashable]] = [
        lambda case: (case.input, case.expected),
        lambda case: case.input,
    ]
    for key in keys:
        if len(matched) == min(len(left), len(right)):
            break
        taken = set(matched.values())
        waiting = defaultdict(list)
        for position in reversed(range(len(right))):
            if position not in taken and right[position].input:
                waiting[key(right[position])].append(position)
        for position, case in enumerate(left):
            if position not in matched and (queue := waiting.get(key(case))):
                matched[position] = queue.pop()
    return matched


def names_of(case_id: str) -> list[str]:
    """A case's id and, for a pytest id such as `tests.test_x::test_case[a1]`, its parameter."""
    found = _PARAMETER.fullmatch(case_id) if case_id.endswith("]") else None
    return [case_id, found[1]] if found else [case_id]


class CaseIndex:
    """Looks a result's case up among known entries, which may be sealed."""

    def __init__(self, entries: Sequence[CaseEntry], *, sealed: bool = False) -> None:
        self._sealed = sealed
        self._by_id = {entry.id: entry for entry in entries}
        self._by_input = defaultdict(list)
        for entry in entries:
            self._by_input[entry.input].append(entry)

    def find(self, case: Identified) -> CaseEntry | None:
        if not self._by_id:
            return None
        for name in names_of(case.id):
            entry = self._by_id.get(text_digest(name) if self._sealed else name)
            if entry and _may_be_same(entry.input, case.input):
                return entry
        # An input that several known cases share (with different files, say) identifies none.
        sharing = self._by_input.get(case.input, []) if case.input else []
        return sharing[0] if len(sharing) == 1 else None


def shared_cases(one: CaseSet, other: CaseSet) -> int:
    """How many cases two sets share; at least 1 if they are one corpus."""
    index = CaseIndex(other.cases)
    shared = sum(index.find(entry) is not None for entry in one.cases)
    return max(shared, int(one.corpus is not None and one.corpus == other.corpus))
