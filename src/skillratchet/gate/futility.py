"""Giving up on a validation that can hardly pass. This only ever rejects."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from fractions import Fraction
from statistics import NormalDist

from skillratchet.contracts.canonical import text_digest
from skillratchet.contracts.cases import CaseEntry
from skillratchet.contracts.decision import Check
from skillratchet.contracts.objective import PASS_RATE, REGRESSION_RATE, Objective
from skillratchet.gate import metrics
from skillratchet.gate.checks import check, could_break_tie, members
from skillratchet.gate.effect import case_gain, unit_for, units_of
from skillratchet.gate.measures import shared_columns
from skillratchet.gate.metrics import PASSED, exact
from skillratchet.gate.pairing import PairedCase, count_outcomes
from skillratchet.gate.terms import Terms
from skillratchet.stats.predictive import chance_of_reaching

_HOPELESS = Fraction(5, 100)
_FIRST_LOOK = 5
_PAIRS_BETWEEN_LOOKS = 10


class Schedule:
    """Cases in a seeded order that keeps each unit together, and the prefixes to look at."""

    def __init__(self, objective: Objective, entries: Sequence[CaseEntry], salt: str) -> None:
        self.trials = objective.evaluation.trials if objective.evaluation else 1
        seed = objective.evaluation.seed if objective.evaluation else 0
        groups = defaultdict(list)
        for entry in entries:
            family = entry.family if objective.statistics.unit != "case" else None
            groups[text_digest(f"{seed} {salt} {bool(family)} {family or entry.id}")].append(
                entry.id
            )
        self.units = len(groups)
        self.order: list[str] = []
        self.looks: set[int] = set()
        last = -math.inf
        for key in sorted(groups):
            self.order += sorted(groups[key])
            done = len(self.order)
            due = (done - last) * self.trials >= _PAIRS_BETWEEN_LOOKS
            if due and len(entries) <= _FIRST_LOOK * done and done < len(entries):
                self.looks.add(last := done)


def futility_checks(
    terms: Terms, schedule: Schedule, seen: list[PairedCase], sizes: tuple[int, int]
) -> list[Check]:
    """A failed check among these means that the rest of the cases are not worth their calls."""
    return [*_lost_limits(terms, schedule, seen), *_chance(terms, schedule, seen, sizes)]


def _lost_limits(terms: Terms, schedule: Schedule, seen: list[PairedCase]) -> Iterator[Check]:
    outcomes, pairs = count_outcomes(seen), len(schedule.order) * schedule.trials
    collisions = sum(t.values.get("collision", 0) > 0 for case in seen for t in case.candidate)
    best = {
        (REGRESSION_RATE, "<"): outcomes.regressions,
        ("collision_rate", "<"): collisions,
        (PASS_RATE, ">"): pairs - outcomes.regressions - outcomes.unresolved_failures,
    }
    for rule in terms.objective.hard_constraints:
        op = "<=" if rule.op == "==" and rule.value == 0 else rule.op
        if (number := best.get((rule.metric, op[0]))) is not None:
            name, what = f"hard_constraint:{rule.metric}", f"The best {rule.metric} still possible"
            yield check(name, "constraint", what, Fraction(number, pairs), op, exact(rule.value))
    for group in terms.objective.protected.groups:
        if group.max_regressions is not None:
            lost = Fraction(count_outcomes(members(group, seen)).regressions)
            name = f"protected_regressions:{group.label}"
            what = f"The count of regressions so far for {group.label}"
            yield check(name, "protected", what, lost, "<=", Fraction(group.max_regressions))


def _chance(
    terms: Terms, schedule: Schedule, seen: list[PairedCase], sizes: tuple[int, int]
) -> Iterator[Check]:
    objective, cases = terms.objective, len(schedule.order)
    how = metrics.recipe(objective.primary_metric, shared_columns(seen))
    if how is None or how.aggregate != "mean":
        return
    gains = [case_gain(case, how.column, terms.sign) for case in seen]
    groups = units_of(seen, unit_for(seen, objective.statistics.unit))
    sums = [math.fsum(gains[position] for position in group) for group in groups]
    values = [t.values.get(how.column, 0) for case in seen for t in (*case.parent, *case.candidate)]
    reach = 1 if how.column == PASSED else max(values) - min(values)
    step = reach * cases / schedule.units
    z = 0 if objective.statistics.test == "none" else NormalDist().inv_cdf(1 - terms.alpha)
    chance = chance_of_reaching(sums, schedule.units, step, terms.min_delta * cases, z)
    if (rule := objective.tie_breaker) and could_break_tie(rule, sizes):
        z, loss = max(z, NormalDist().inv_cdf(0.975)), -rule.margin * cases
        chance = max(chance, chance_of_reaching(sums, schedule.units, step, loss, z, loss))
    what = f"The predicted chance of passing, after {len(seen):,} of {cases:,} cases,"
    yield check("futility", "early", what, exact(chance), ">=", _HOPELESS)
