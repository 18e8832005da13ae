"""Which family each new case belongs to.

The writer's word that a case is a variant is taken. Its word that a case is new is not. The seeds'
own families are never joined.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import count

from skillratchet.analysis.split import groups_of
from skillratchet.contracts.canonical import label_key
from skillratchet.contracts.cases import Case


class Families:
    """A family is known by the id of its first case."""

    def __init__(self, seeds: Sequence[Case]) -> None:
        self._seeds = seeds
        self._first = {case.id: group[0].id for group in groups_of(list(seeds)) for case in group}
        self._of_seeds = set(self._first.values())
        self._named = {label_key(case.input): case.id for case in seeds}
        self._named |= {label_key(case.family): case.id for case in seeds if case.family}
        self._named |= {label_key(case.id): case.id for case in seeds}

    def __len__(self) -> int:
        return len(set(self._first.values()))

    def of(self, case_id: str) -> str:
        return self._first[case_id]

    def add(self, case_id: str, kin: Iterable[str], claims: Sequence[str], alias: str) -> None:
        """`kin` are the cases that its text is a variant of, the closest first."""
        claimed = (self._named[claim] for claim in claims if claim in self._named)
        found = [self._first[other] for other in (*kin, *claimed)]
        own = next((first for first in found if first in self._of_seeds), [*found, case_id][0])
        if joined := set(found) - self._of_seeds - {own}:
            self._first = {n: own if first in joined else first for n, first in self._first.items()}
        self._first[case_id] = own
        for name in filter(None, (label_key(case_id), alias, *claims)):
            self._named.setdefault(name, case_id)

    def applied(self, new: Sequence[Case]) -> list[Case]:
        """The seeds and then the new cases. A seed gets a family only if it has a variant."""
        labels = {self.of(case.id): case.family for case in reversed(self._seeds) if case.family}
        taken = set(map(label_key, labels.values()))
        grown = dict.fromkeys(self.of(case.id) for case in new)
        for first in (first for first in grown if first not in labels):
            names = (first if number == 1 else f"{first}-{number}" for number in count(1))
            labels[first] = next(name for name in names if label_key(name) not in taken)
            taken.add(label_key(labels[first]))
        return [
            replace(case, family=case.family or labels[self.of(case.id)])
            if self.of(case.id) in grown
            else case
            for case in (*self._seeds, *new)
        ]
