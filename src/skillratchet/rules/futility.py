"""Giving up on a validation that can hardly pass. This only ever rejects."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from statistics import NormalDist, fmean

from skillratchet.contracts.canonical import text_digest
from skillratchet.contracts.cases import CaseEntry
from skillratchet.contracts.decision import Check
from skillratchet.contracts.objective import PASS_RATE, REGRESSION_RATE, Objective
from skillratchet.rules import metrics
from skillratchet.rules.checks import check, could_break_tie, members
from skillratchet.rules.effect import case_gain, unit_for, units_of
from skillratchet.rules.measures import shared_columns
from skillratchet.rules.metrics import PASSED, exact
from skillratchet.rules.pairing import PairedCase, count_outcomes
from skillratchet.rules.thresholds import Thresholds
from skillratchet.stats.predictive import chance_of_reaching

_HOPELESS = Fraction(5, 100)
_PAIRS_BETWEEN_LOOKS = 10
_UNKNOWN = 0.5


class Schedule:
    """Cases in a seeded order that keeps each unit together, and the prefixes to look at.

    `failing` has the parent's chance of failing each case, where that is known. A gain can come
    only from those that it fails, so the units that it mostly passes go last.
    """

    def __init__(
        self,
        objective: Objective,
        entries: Sequence[CaseEntry],
        salt: str,
        failing: Mapping[str, float] | None = None,
    ) -> None:
        self.trials = objective.evaluation.trials if objective.evaluation else 1
        self.room = {entry.id: (failing or {}).get(entry.id, _UNKNOWN) for entry in entries}
        seed = objective.evaluation.seed if objective.evaluation else 0
        groups = defaultdict(list)
        for entry in entries:
            family = entry.family if objective.statistics.unit != "case" else None
            key = text_digest(f"{seed} {salt} {bool(family)} {family or entry.id}")
            groups[key].append(entry.id)
        passing = {
            key: fmean(map(self.room.__getitem__, ids)) < _UNKNOWN for key, ids in groups.items()
        }
        self.units = len(groups)
        self.order: list[str] = []
        self.looks: set[int] = set()
        last, first = -math.inf, len(entries) / 5
        if 2 * len(failing or ()) >= len(entries):
            first = max(len(entries) / 10, min(first, 3 * _PAIRS_BETWEEN_LOOKS))
        for key in sorted(groups, key=lambda key: (passing[key], key)):
            self.order += sorted(groups[key])
            done = len(self.order)
            if (done - last) * self.trials >= _PAIRS_BETWEEN_LOOKS and first <= done < len(entries):
                self.looks.add(last := done)

    def room_ahead(self, seen: Iterable[str]) -> float:
        """How much room for repair the other cases have, on average, against those seen."""
        behind = set(seen)
        ahead = [room for name, room in self.room.items() if name not in behind]
        return (
            fmean(ahead) / fmean(self.room.get(name, _UNKNOWN) for name in behind) if ahead else 1
        )


def futility_checks(
    thresholds: Thresholds, schedule: Schedule, seen: list[PairedCase], sizes: tuple[int, int]
) -> list[Check]:
    """A failed check among these means that the rest of the cases are not worth their calls."""
    return [*_lost_limits(thresholds, schedule, seen), *_chance(thresholds, schedule, seen, sizes)]


def _lost_limits(
    thresholds: Thresholds, schedule: Schedule, seen: list[PairedCase]
) -> Iterator[Check]:
    outcomes, pairs = count_outcomes(seen), len(schedule.order) * schedule.trials
    collisions = sum(t.values.get("collision", 0) > 0 for case in seen for t in case.candidate)
    best = {
        (REGRESSION_RATE, "<"): outcomes.regressions,
        ("collision_rate", "<"): collisions,
        (PASS_RATE, ">"): pairs - outcomes.regressions - outcomes.unresolved_failures,
    }
    for rule in thresholds.objective.hard_constraints:
        op = "<=" if rule.op == "==" and rule.value == 0 else rule.op
        if (number := best.get((rule.metric, op[0]))) is not None:
            name, what = f"hard_constraint:{rule.metric}", f"The best {rule.metric} still possible"
            yield check(name, "constraint", what, Fraction(number, pairs), op, exact(rule.value))
    for group in thresholds.objective.protected.groups:
        if group.max_regressions is not None:
            lost = Fraction(count_outcomes(members(group, seen)).regressions)
            name = f"protected_regressions:{group.label}"
            what = f"The count of regressions so far for {group.label}"
            yield check(name, "protected", what, lost, "<=", Fraction(group.max_regressions))


def _chance(
    thresholds: Thresholds, schedule: Schedule, seen: list[PairedCase], sizes: tuple[int, int]
) -> Iterator[Check]:
    objective, cases = thresholds.objective, len(schedule.order)
    spec = metrics.spec_for(objective.primary_metric, shared_columns(seen))
    if spec is None or spec.aggregate != "mean":
        return
    gains = [case_gain(case, spec.column, thresholds.sign) for case in seen]
    groups = units_of(seen, unit_for(seen, objective.statistics.unit))
    sums = [math.fsum(gains[position] for position in group) for group in groups]
    values = [
        t.values.get(spec.column, 0) for case in seen for t in (*case.parent, *case.candidate)
    ]
    reach = 1 if spec.column == PASSED else max(values) - min(values)
    step = reach * cases / schedule.units
    z = 0 if objective.statistics.test == "none" else NormalDist().inv_cdf(1 - thresholds.alpha)
    room = schedule.room_ahead(case.id for case in seen)
    chance = chance_of_reaching(
        sums, schedule.units, step, thresholds.min_delta * cases, z, room=room
    )
    if (rule := objective.tie_breaker) and could_break_tie(rule, sizes):
        z, loss = max(z, NormalDist().inv_cdf(0.975)), -rule.margin * cases
        chance = max(chance, chance_of_reaching(sums, schedule.units, step, loss, z, loss))
    what = f"The predicted chance of passing, after {len(seen):,} of {cases:,} cases,"
    yield check("futility", "early", what, exact(chance), ">=", _HOPELESS)
