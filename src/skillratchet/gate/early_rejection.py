"""The two ways to reject a candidate early. Neither can accept one.

The screen asks whether an edit shows any sign of doing what its proposal says, on train cases.

Futility stopping gives up on a validation that can hardly pass. Cases run in a seeded order. At set
looks, the predictive probability of passing the gate is worked out from the cases so far, and the
run stops if that is small or a hard limit is already lost.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from statistics import NormalDist, fmean

from skillratchet.base.canonical import text_digest
from skillratchet.base.errors import Refusal
from skillratchet.contracts.cases import CaseEntry
from skillratchet.contracts.decision import Check, Decision
from skillratchet.contracts.events import Stage, Staged
from skillratchet.contracts.objective import PASS_RATE, REGRESSION_RATE, Objective, Protected
from skillratchet.gate import metrics, promotion
from skillratchet.gate.checks import could_break_tie, limit_check, members, shared_columns
from skillratchet.gate.effect import case_gain
from skillratchet.gate.evidence import Evidence
from skillratchet.gate.metrics import PACKAGE_BYTES, PASSED, exact
from skillratchet.gate.pairing import (
    PairedCase,
    count_outcomes,
    unit_for,
    unit_names,
    units_of,
    without_gaps,
)
from skillratchet.gate.thresholds import Thresholds
from skillratchet.gate.versions import Rules
from skillratchet.stats.mcnemar import normal_above, round_p

_NO_LIMITS = {
    "hard_constraints": [],
    "secondary_metrics": [],
    "protected": Protected(),
    "tie_breaker": None,
}


def is_screened(objective: Objective, staged: Staged) -> bool:
    """A candidate that aims at the tie-breaker repairs nothing, so it skips the screen."""
    rule = objective.tie_breaker
    aims_at_tie = (
        rule is not None
        and could_break_tie(rule, staged.sizes)
        and (rule.metric == PACKAGE_BYTES or not staged.repairs)
    )
    return bool(staged.repairs or staged.protects) and not aims_at_tie


def screen_checks(rules: Rules, staged: Staged, cases: list[PairedCase]) -> list[Check]:
    """Protected cases are judged only after every round."""
    protects = limit_check("screen_protects", "early", _broken(staged, cases), "<=", 0)
    # A gap in one case must not excuse the others.
    ran_out = [case.paired >= rules.screen_rounds for case in cases]
    is_whole = any(ran_out) if rules.unknown_is_not_zero else all(ran_out)
    found = [protects if is_whole else None, _repairs(rules, staged, cases)]
    return [result for result in found if result]


def is_settled(rules: Rules, staged: Staged, cases: list[PairedCase], rounds: int) -> bool:
    """A failed check or a clear pass ends the screen early."""
    targets = [case for case in cases if case.id in staged.repairs]
    clear = not targets or _net(targets) >= min(
        rules.screen_rounds, max(rules.screen_clear_repairs, len(targets))
    )
    failed = not all(check.passed for check in screen_checks(rules, staged, cases))
    return rounds >= rules.screen_rounds or failed or (clear and not _broken(staged, cases))


def _net(cases: list[PairedCase]) -> int:
    outcomes = count_outcomes(cases)
    return outcomes.repairs - outcomes.regressions


def _repairs(rules: Rules, staged: Staged, cases: list[PairedCase]) -> Check | None:
    """The edit needs one net repair for each round so far, or fewer where there are few cases."""
    if not (targets := [case for case in cases if case.id in staged.repairs]):
        return None
    rounds, pairs = max(case.paired for case in targets), sum(case.paired for case in targets)
    needed = min(rounds, pairs // rules.screen_pairs_per_repair)
    if rounds >= rules.screen_rounds:
        needed = max(needed, 1)
    return limit_check("screen_repairs", "early", _net(targets), ">=", needed) if needed else None


def _broken(staged: Staged, cases: list[PairedCase]) -> int:
    return sum(_net([case]) == -case.paired for case in cases if case.id not in staged.repairs)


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
            name = f"hard_constraint:{rule.metric}"
            yield limit_check(name, "constraint", Fraction(number, pairs), op, exact(rule.value))
    for group in thresholds.objective.protected.groups:
        if group.max_regressions is not None:
            lost = count_outcomes(members(group, seen)).regressions
            name = f"protected_regressions:{group.label}"
            yield limit_check(name, "protected", lost, "<=", group.max_regressions)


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
    reaching = partial(_chance_of_reaching, sums, schedule.units, step, rules.futility_prior_units)
    ratio = schedule.failure_ratio_ahead(case.id for case in seen)
    chance = reaching(floor=thresholds.min_delta * cases, z=z, unseen_scale=ratio)
    if (tie := objective.tie_breaker) and could_break_tie(tie, sizes):
        z, loss = max(z, NormalDist().inv_cdf((1 + rules.confidence) / 2)), -tie.margin * cases
        chance = max(chance, reaching(floor=loss, z=z, base=loss))
    yield limit_check("futility", "early", exact(chance), ">=", exact(rules.futility_min_chance))


def _chance_of_reaching(
    seen: Sequence[float],
    units: int,
    step: float,
    prior_units: float,
    *,
    floor: float,
    z: float,
    base: float = 0,
    unseen_scale: float = 1,
) -> float:
    """The chance that the sum over all `units` exceeds `floor`, and `base` + `z` null deviations.

    The prior is `prior_units` units, of which half a unit is at `step`, half at minus `step` and
    the rest at zero. With 1.5 that is Jeffreys' prior for pass/fail pairs. The predictive
    distribution is taken as normal, and the chance is 1 if `step` is 0. An unseen unit is expected
    to differ by `unseen_scale` times as much as a seen one.
    """
    rest, weight = units - len(seen), len(seen) + prior_units
    total, squares = math.fsum(seen), math.fsum(value * value for value in seen)
    mean, mean_square = total / weight, (squares + step * step) / weight
    variance = rest * (mean_square - mean * mean) * (1 + rest * unseen_scale**2 / (weight + 1))
    if variance <= 0:
        return 1.0
    bar = max(floor, base + z * math.sqrt(squares + rest * mean_square))
    return round_p(normal_above((bar - total - rest * unseen_scale * mean) / math.sqrt(variance)))


def at_the_screen(thresholds: Thresholds, staged: Staged, evidence: Evidence) -> Decision:
    """Refuses evidence that is not on the cases that the proposal named, or that passes."""
    cases, named = evidence.cases, {*staged.repairs, *staged.protects}
    if not is_screened(thresholds.objective, staged) or any(c.id not in named for c in cases):
        raise _wrong_cases("screen")
    checks = screen_checks(thresholds.rules, staged, without_gaps(cases))
    on_passes = {"primary_metric": PASS_RATE, "direction": "maximize"}
    objective = thresholds.objective.model_copy(update=on_passes)
    return _rejection("screen", checks, replace(thresholds, objective=objective), staged, evidence)


def for_futility(
    thresholds: Thresholds, staged: Staged, schedule: Schedule, evidence: Evidence
) -> Decision:
    """Refuses evidence that is not the schedule's cases up to a look, or that could still pass."""
    cases = evidence.cases
    ids = {case.id for case in cases}
    if len(ids) not in schedule.looks or ids != set(schedule.order[: len(ids)]):
        raise _wrong_cases("futility")
    checks = futility_checks(thresholds, schedule, without_gaps(cases), staged.sizes)
    return _rejection("futility", checks, thresholds, staged, evidence)


def _wrong_cases(stage: Stage) -> Refusal:
    return Refusal("invalid_report", f"These are not the cases on which the {stage} rule may stop.")


def _rejection(
    stage: Stage, checks: list[Check], thresholds: Thresholds, staged: Staged, evidence: Evidence
) -> Decision:
    if all(check.passed for check in checks):
        raise Refusal("invalid_report", f"The {stage} rule does not reject on this evidence.")
    # The gate is asked only to describe the part that ran.
    objective = thresholds.objective.model_copy(update=_NO_LIMITS)
    bare = replace(thresholds, objective=objective, minimum_valid_pairs=1)
    rejected = {"accepted": False, "route": None, "checks": checks, "cases_needed": None}
    return promotion.decide(bare, evidence, staged.sizes).model_copy(update=rejected)
