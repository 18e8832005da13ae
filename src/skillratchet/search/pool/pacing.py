"""How a night divides its calls among proposals, rounds and the gate. No audit replays this.

A night works in stints. A stint ends at a cap or, if the caps are far off, after a fixed number of
calls. It keeps enough back to measure the draft, on validation's cases or the unseen train cases.
"""

from collections.abc import Collection
from dataclasses import dataclass

from skillratchet.contracts.pool import Fit
from skillratchet.gate.pool_design import Contest
from skillratchet.gate.pool_fit import promise_of

ROUND_PAIRS = 32
CAPACITY = 48
"""The most edits in doubt at one time."""
ANY_CHANCE, FAIR_CHANCE, GOOD_CHANCE = 0.02, 0.2, 0.7
"""Of passing: to validate a draft at the end of a stint, to ready it for the final test, and to
measure one that could as well wait."""

_CAPPED_STINT, _UNCAPPED_STINT, _VALIDATIONS_IN_A_STINT = 8000, 600, 15
_PROPOSING_SHARE = 0.35
_PAIRS_FOR_A_NEW_EDIT = 100
_ROOM_IN_ANY_SKILL, _FEWEST_LEFT_OVER = 500, 8
_LEAST_TURNS = 1 / 3
"""No more is proposed while rivalry leaves an edit, on average, less than this share of pairs."""
_PAIRS_BEFORE_SHELVING = 24
_SHELVED_BELOW = 0.5
"""As a share of what a new edit promises."""
_LEAST_PROMISE, _LIKELY_LOSS = 0.002, 0.02
_MOST_PAIRS_FOR_EACH_CASE, _LEAST_LIMIT = 8, 64


def is_crowded(added_bytes: int, skill_bytes: int) -> bool:
    """A call has half of the edits in doubt, and those may lengthen the skill by about half."""
    return added_bytes > max(_ROOM_IN_ANY_SKILL, skill_bytes)


def longest_stint(validation: int, *, is_capped: bool) -> int:
    least = _CAPPED_STINT if is_capped else _UNCAPPED_STINT
    return max(least, _VALIDATIONS_IN_A_STINT * validation)


@dataclass(frozen=True, kw_only=True)
class CallBudget:
    """The calls that one stint has spent and has left."""

    spent: int
    left: float
    validation: int
    """What measuring the draft takes,"""
    slack: float
    """and the share more to allow for it, for retries and for the error in `left`."""
    pair: int
    train_cases: int
    may_spend_all: bool
    """Whether the search may have those calls, if no draft needs them."""

    @property
    def total(self) -> float:
        return self.spent + self.left

    @property
    def is_short(self) -> bool:
        """Too short to search and to try the draft as well."""
        return self.total < 2 * self.validation

    def pairs_before(self, calls: float) -> int:
        """How many pairs can run before only this many calls are left."""
        return max(0, int((self.left - calls * (1 + self.slack)) / self.pair))

    @property
    def pairs_to_search(self) -> int:
        left_over = self.pairs_before(0) if self.may_spend_all else 0
        is_worth_a_round = left_over >= _FEWEST_LEFT_OVER or self.is_short
        return self.pairs_before(self.validation) or (left_over if is_worth_a_round else 0)

    def proposals_left(self, spent: float, each: float) -> int:
        """How many more, at `each` calls apiece, after `spent` on them so far."""
        share = _PROPOSING_SHARE * max(self.total - self.validation, self.total / 2)
        return int((share - spent) // max(1, each))

    def can_test_a_new_edit(self, turns: float) -> bool:
        """A short night leaves its new edits to the next."""
        wanted = min(_PAIRS_FOR_A_NEW_EDIT, (self.total - self.validation) / 5)
        return self.pairs_before(self.validation) * turns >= wanted or self.is_short


def _most_pairs(train_cases: int) -> int:
    """The most pairs to spend on one edit. Rerunning the same few cases adds little evidence."""
    return max(_LEAST_LIMIT, _MOST_PAIRS_FOR_EACH_CASE * train_cases)


@dataclass(frozen=True, kw_only=True)
class OpenEdits:
    """The edits that are still in doubt."""

    contest: Contest
    fit: Fit
    settled: Collection[str]
    is_crowded: bool
    """Whether they add so much text that a mix would say little of any one."""

    @property
    def edits(self) -> list[str]:
        return [name for name in self.contest.edits if name not in self.settled]

    @property
    def turns(self) -> float:
        """The share of pairs that an edit is tested in, on average, since rivals take turns."""
        edits = set(self.edits)
        shares = [1 / (1 + len(self.contest.rivals[name] & edits)) for name in sorted(edits)]
        return sum(shares) / len(shares) if shares else 1

    @property
    def room(self) -> int:
        is_full = self.is_crowded or self.turns <= _LEAST_TURNS
        return 0 if is_full else max(0, CAPACITY - len(self.edits))

    def is_worth_testing(self, train_cases: int) -> bool:
        most = _most_pairs(train_cases)
        return any(
            name not in self.fit.estimates
            or (
                self.fit.estimates[name].pairs < most
                and self._promise(name) >= _LEAST_PROMISE * self.fit.scale
            )
            for name in self.edits
        )

    def has_a_likely_loser(self, train_cases: int) -> bool:
        """Once no new edit will come, its rejection is worth a few more pairs."""
        return any(
            each.effect < -_LIKELY_LOSS * self.fit.scale and each.pairs < _most_pairs(train_cases)
            for name, each in self.fit.estimates.items()
            if name in self.edits
        )

    def weakest(self, most: int, *, at_any_promise: bool = False) -> list[str]:
        """Those that promise much less than a new edit would, weakest first."""
        tested = [name for name in self.edits if name in self.fit.estimates]
        weak = [name for name in tested if at_any_promise or self._is_weak(name)]
        return sorted(weak, key=self._promise)[: max(0, most)]

    def _is_weak(self, name: str) -> bool:
        has_had_a_chance = self.fit.estimates[name].pairs >= _PAIRS_BEFORE_SHELVING
        return has_had_a_chance and self._promise(name) < _SHELVED_BELOW * self.fit.promise

    def _promise(self, name: str) -> float:
        return promise_of(name, self.contest, self.fit, self.settled)
