"""The sizes behind a single holdout: what is sealed, what is kept unseen, and how many trials.

Sizes count independent units: a family, or a case that has none.
"""

import math
from collections.abc import Sequence

from skillratchet.base.canonical import text_digest
from skillratchet.contracts.cases import CaseEntry
from skillratchet.contracts.objective import Objective, Unit
from skillratchet.gate.pairing import unit_names
from skillratchet.gate.versions import Rules

_LEAST_SEALED, _MOST_SEALED, _ENOUGH_SEALED = 0.4, 0.65, 40
_PAIRS_FOR_A_PROOF, _MOST_TRIALS = 128, 5
_PROOF_SHARE = 0.25
"""Of the objective's `max_calls`, the most that repeats in the final test may bring it to."""
_FEWEST_TO_SPARE, _FEWEST_UNSEEN, _MOST_UNSEEN = 30, 10, 60


def sealed_units(units: int) -> int:
    """A small suite seals most of its cases, since a proof needs them more than a search does."""
    return round(max(_LEAST_SEALED * units, min(_MOST_SEALED * units, _ENOUGH_SEALED)))


def unseen_units(train_units: int) -> int:
    """How many to keep from the search. A handful would say nothing, so few cases spare none."""
    if train_units < _FEWEST_TO_SPARE:
        return 0
    return min(_MOST_UNSEEN, max(_FEWEST_UNSEEN, train_units // 5))


def unseen_cases(rules: Rules, train: Sequence[CaseEntry], unit: Unit | None) -> list[str]:
    """The ids of the train cases to keep from the search, whole families at a time."""
    names = unit_names(rules, train, unit)
    units = sorted(set(names), key=lambda name: text_digest(f"unseen {name}"))
    kept = set(units[: unseen_units(len(units))])
    return sorted(entry.id for entry, name in zip(train, names, strict=True) if name in kept)


def repeats_for(cases: int, room: float = math.inf) -> int:
    """Few cases are repeated, to average out noise. `room` is the pairs that caps can pay for."""
    return max(1, min(_MOST_TRIALS, int(min(_PAIRS_FOR_A_PROOF, room) // cases)))


def trials_for_a_proof(
    objective: Objective, cases: int, calls: float = math.inf, pair: int = 2
) -> int:
    """Of each sealed case, within `calls` if a pair of trials can take `pair` of them.

    Only with a single holdout is that more than the objective's own.
    """
    usual = objective.evaluation.trials if objective.evaluation else 1
    if objective.holdout != "single" or not cases:
        return usual
    share = _PROOF_SHARE * (objective.max_calls or math.inf)
    return max(usual, repeats_for(cases, min(calls, share) / pair))
