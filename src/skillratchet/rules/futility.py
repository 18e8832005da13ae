"""Futility stopping: giving up on a validation that can hardly pass. This only ever rejects.

Cases run in a seeded order. At set looks, the predictive probability of passing the gate is worked
out from the cases so far, and the run stops if that is small or a hard limit is already lost.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from fractions import Fraction
from functools import partial
from statistics import NormalDist, fmean

from skillratchet.contracts.canonical import text_digest
from skillratchet.contracts.cases import CaseEntry
from skillratchet.contracts.decision import Check
from skillratchet.contracts.objective import PASS_RATE, REGRESSION_RATE, Objective
from skillratchet.rules import metrics
from skillratchet.rules.checks import check, could_break_tie, members
from skillratchet.rules.effect import case_gain
from skillratchet.rules.measures import shared_columns
from skillratchet.rules.metrics import PASSED, exact
from skillratchet.rules.pairing import PairedCase, count_outcomes
from skillratchet.rules.thresholds import Thresholds
from skillratchet.rules.units import unit_for, unit_names, units_of
from skillratchet.rules.versions import Rules
from skillratchet.stats.predictive import chance_of_reaching


class Schedule:
    """Cases in a seeded order that keeps each unit together, and the prefixes to look at.

    `failing` has the parent's chance of failing each case, where that is known. A gain can come
    only from those that it fails, so the units that it mostly passes go last.
    """

    def __init__(
        self,
        rules: Rules,
        objective: Objective,
        entries: Sequence[CaseEntry],
        salt: str,
        failing: Mapping[str, float] | None = None,
    ) -> None:
        failing, self._unknown = failing or {}, rules.unknown_failure_chance
        self._chances = {entry.id: failing.get(entry.id, self._unknown) for entry in entries}
        self.trials = objective.evaluation.trials if objective.evaluation else 1
        seed = objective.evaluation.seed if objective.evaluation else 0
        groups = defaultdict(list)
        names = unit_names(rules, entries, objective.statistics.unit)
        for entry, (is_family, name) in zip(entries, names, strict=True):
            groups[text_digest(f"{seed} {salt} {is_family} {name}")].append(entry.id)
        mostly_passed = {
            key: self._failure_chance(ids) < self._unknown for key, ids in groups.items()
        }
        self.units = len(groups)
        self.order: list[str] = []
        self.looks: set[int] = set()
        last, first = -math.inf, _first_look(rules, len(entries), known=len(failing))
        for key in sorted(groups, key=lambda key: (mostly_passed[key], key)):
            self.order += sorted(groups[key])
            done = len(self.order)
            is_due = (done - last) * self.trials >= rules.pairs_between_looks
            if is_due and first <= done < len(entries):
                self.looks.add(last := done)

    def failure_ratio_ahead(self, seen: Iterable[str]) -> float:
        """How often the parent fails the cases still to run, as a multiple of those seen."""
        behind = set(seen)
        ahead = [name for name in self._chances if name not in behind]
        return self._failure_chance(ahead) / self._failure_chance(behind) if ahead else 1

    def _failure_chance(self, ids: Iterable[str]) -> float:
        return fmean([self._chances.get(name, self._unknown) for name in ids])


def _first_look(rules: Rules, cases: int, known: int) -> int:
    """The fewest cases to run before a look. `known` of them have earlier results."""
    first = math.ceil(cases * rules.first_look_share)
    if known < cases * rules.informed_share:
        return first
    earliest = math.ceil(cases * rules.informed_first_look_share)
    return max(earliest, min(first, rules.informed_first_look_cases))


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
    for rule in thresholds.objective.absolute_constraints:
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
    rules, objective, cases = thresholds.rules, thresholds.objective, len(schedule.order)
    spec = metrics.spec_for(objective.primary_metric, shared_columns(seen))
    if spec is None or spec.aggregate != "mean":
        return
    gains = [case_gain(case, spec.column, thresholds.sign) for case in seen]
    groups = units_of(rules, seen, unit_for(seen, objective.statistics.unit))
    sums = [math.fsum(gains[position] for position in group) for group in groups]
    values = [
        t.values.get(spec.column, 0) for case in seen for t in (*case.parent, *case.candidate)
    ]
    span = 1 if spec.column == PASSED else max(values) - min(values)
    step = span * cases / schedule.units
    z = 0 if objective.statistics.test == "none" else NormalDist().inv_cdf(1 - thresholds.alpha)
    reaching = partial(
        chance_of_reaching,
        sums,
        units=schedule.units,
        step=step,
        prior_units=rules.futility_prior_units,
    )
    ratio = schedule.failure_ratio_ahead(case.id for case in seen)
    chance = reaching(floor=thresholds.min_delta * cases, z=z, unseen_scale=ratio)
    if (tie := objective.tie_breaker) and could_break_tie(tie, sizes):
        z, loss = max(z, NormalDist().inv_cdf((1 + rules.confidence) / 2)), -tie.margin * cases
        chance = max(chance, reaching(floor=loss, z=z, base=loss))
    what = f"The predicted chance of passing, after {len(seen):,} of {cases:,} cases,"
    yield check("futility", "early", what, exact(chance), ">=", exact(rules.futility_min_chance))
