"""Each check of the gate: the number that it reads, and how far that is from its limit."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from statistics import NormalDist

from skillratchet.base.canonical import label_key
from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import join_truncated
from skillratchet.contracts.cases import skills_in_tags
from skillratchet.contracts.decision import Check, CheckKind
from skillratchet.contracts.objective import (
    PASS_RATE,
    REGRESSION_RATE,
    Objective,
    Operator,
    ProtectedGroup,
    TieBreaker,
    Unit,
)
from skillratchet.contracts.runs import SIDES, PairedOutcomes, Trial
from skillratchet.gate import metrics
from skillratchet.gate.case_identity import names_of
from skillratchet.gate.effect import Effect
from skillratchet.gate.estimating import effect_of_cases, effect_of_totals
from skillratchet.gate.evidence import Blanks, Evidence, charged, seen_violations, tolerated
from skillratchet.gate.metrics import PACKAGE_BYTES, PASSED, Metrics, bound_of, exact, holds
from skillratchet.gate.pairing import (
    PairedCase,
    count_outcomes,
    unit_for,
    usable,
    with_gaps_filled,
    without_gaps,
)
from skillratchet.gate.thresholds import Thresholds, sign_of


@dataclass(frozen=True)
class Measures:
    """The figures that the checks read, with tolerated gaps counted against the candidate."""

    parent: Metrics
    candidate: Metrics
    outcomes: PairedOutcomes
    cases: list[PairedCase] | None
    """None where the evidence has totals only."""
    columns: set[str]
    unit: Unit
    blanks: list[Blanks]
    effect: Effect | None
    """On the primary metric. None where that has no per-case values or counts to test."""
    tie_effect: Effect | None


def measure(thresholds: Thresholds, evidence: Evidence, sizes: tuple[int, int]) -> Measures:
    """`sizes` are the parent's and the candidate's packages, in bytes."""
    rules, objective = thresholds.rules, thresholds.objective
    cases, columns, lacking = None, set(), []
    unit: Unit = "case"
    if evidence.pairing:
        valid = without_gaps(evidence.pairing.cases)
        columns = shared_columns(valid)
        lacking = tolerated(thresholds, evidence, columns)
        unit = unit_for(valid, objective.statistics.unit)
        cases = usable(rules, _filled(thresholds, evidence, valid, columns), unit)
        cases = charged(thresholds, cases, columns)
    outcomes = count_outcomes(cases) if cases else _with_gaps_as(evidence, "regressions")
    sides = []
    for side, stated, counted, size in zip(
        SIDES, evidence.stated, metrics.from_counts(outcomes), sizes, strict=True
    ):
        computed = _side_metrics(cases, side, objective.metrics) if cases else {}
        sides.append({**stated, **counted, **computed, PACKAGE_BYTES: Fraction(size)})
    _require_metrics(objective, *sides)

    def effect_on(metric: str, sign: int, on: list[PairedCase] | None, gap: str) -> Effect | None:
        spec = metrics.spec_for(metric, columns)
        if spec and on:
            return effect_of_cases(rules, on, metric, spec, sign, unit)
        outcomes = _with_gaps_as(evidence, gap)
        return effect_of_totals(rules, outcomes, evidence.known_units, sign) if spec else None

    metric, sign, tie = objective.primary_metric, thresholds.sign, objective.tie_breaker
    effect = effect_on(metric, sign, cases, "regressions")
    if effect and evidence.gaps and rules.estimation:
        favoured = cases and usable(rules, _filled(thresholds, evidence, valid, columns, -1), unit)
        effect = effect.with_doubt(effect_on(metric, sign, favoured, "repairs") or effect)
    second = effect_on(tie.metric, sign_of(tie.direction), cases, "regressions") if tie else None
    for found in (effect, second):
        if found and found.levels:
            sides[0][found.metric], sides[1][found.metric] = found.levels
    sides[1] |= seen_violations(thresholds, evidence, sides[0], sides[1])
    return Measures(sides[0], sides[1], outcomes, cases, columns, unit, lacking, effect, second)


def _with_gaps_as(evidence: Evidence, outcome: str) -> PairedOutcomes:
    total = getattr(evidence.outcomes, outcome) + evidence.gaps
    return evidence.outcomes.model_copy(update={outcome: total})


def shared_columns(cases: list[PairedCase]) -> set[str]:
    """The columns that some pair has on both sides."""
    shared: set[str] = set()
    for case in cases:
        for one, other in case.pairs():
            if not shared.issuperset(one.values):
                shared |= one.values.keys() & other.values.keys()
    return shared


def _side_metrics(cases: list[PairedCase], side: str, wanted: list[str]) -> Metrics:
    found = metrics.from_trials([getattr(case, side) for case in cases], wanted)
    if any(len(case.parent) != len(case.candidate) for case in cases):
        # Totals compare only over equally many trials.
        even = metrics.from_trials([getattr(case, side)[: case.paired] for case in cases], wanted)
        found.update({name: even[name] for name in even if name.startswith("total_")})
    return found


def _filled(
    thresholds: Thresholds,
    evidence: Evidence,
    valid: list[PairedCase],
    columns: set[str],
    way: int = 1,
) -> list[PairedCase]:
    """A missing trial takes the best value for the parent, or the worst for the candidate.

    With `way` -1 it is the other way round.
    """
    if not evidence.gaps or evidence.pairing is None:
        return valid
    spec = metrics.spec_for(thresholds.objective.primary_metric, columns)
    best, worst = Trial(True), Trial(False)
    if spec and spec.column != PASSED:
        seen = [t.values[spec.column] for case in valid for t in (*case.parent, *case.candidate)]
        low, high = (min(seen), max(seen))[:: thresholds.sign]
        best = Trial(True, values={spec.column: high})
        worst = Trial(False, values={spec.column: low})
    elif spec and thresholds.sign < 0:
        best, worst = worst, best
    parent, candidate = (best, worst)[::way]
    # A report may count failures that its observations leave out.
    unlisted = min(
        evidence.gaps - evidence.pairing.gaps, thresholds.rules.unlisted_gaps_per_case * len(valid)
    )
    return with_gaps_filled(evidence.pairing.cases, parent, candidate) + [
        PairedCase(f"(no result {n})", None, (), [parent], [candidate], 1) for n in range(unlisted)
    ]


def _require_metrics(objective: Objective, parent: Metrics, candidate: Metrics) -> None:
    for metric in objective.metrics:
        if metric not in candidate:
            raise missing_metric(metric, "the candidate's evidence", candidate)
        if metric not in parent and metric in objective.compared_metrics:
            raise missing_metric(metric, "the parent's evidence", parent)


def missing_metric(metric: str, where: str, found: Metrics) -> Refusal:
    available = sorted({*found, PASS_RATE, REGRESSION_RATE} if PASS_RATE in found else found)
    mend = (
        "Collisions are unknown until the agent reports a `selected_skill` on a case that has "
        "`expected_skill` or `forbidden_skills`, or the results have a `collision` column."
        if metric == "collision_rate"
        else "Add the metric, or its column, to the evidence. A column is read only if every cell "
        "is a number, true, false or blank."
    )
    return Refusal(
        "missing_metric",
        f"The objective needs `{metric}`, which {where} does not give. It gives: "
        f"{join_truncated(available, 12) or 'nothing'}. {mend}",
        metric=metric,
        available=available,
    )


def limit_check(
    name: str, kind: CheckKind, observed: Fraction | int, op: Operator, limit: Fraction | int
) -> Check:
    """A check with no `message` yet. That is written when the decision is recorded."""
    passed, distance = holds(observed, op, limit), abs(observed - limit)
    return Check(
        name=name,
        kind=kind,
        passed=passed,
        observed=float(observed),
        op=op,
        limit=float(limit),
        margin=float(distance if passed else -distance),
        message="",
    )


def validity(thresholds: Thresholds, pairs: int, gaps: int) -> Iterator[Check]:
    allowed = thresholds.objective.max_infrastructure_failures
    yield limit_check("valid_pairs", "validity", pairs, ">=", thresholds.minimum_valid_pairs)
    yield limit_check("infrastructure_failures", "validity", gaps, "<=", allowed)


def hard_constraints(thresholds: Thresholds, found: Measures) -> Iterator[Check]:
    for rule in thresholds.objective.hard_constraints:
        observed = found.candidate[rule.metric]
        name = f"hard_constraint:{rule.metric}"
        result = limit_check(name, "constraint", observed, rule.op, bound_of(rule, found.parent))
        yield _beside_parent(thresholds, result, found.parent.get(rule.metric))


def _beside_parent(thresholds: Thresholds, result: Check, parent: Fraction | None) -> Check:
    """The parent's value tells a limit that an edit broke from one that was never met."""
    if result.passed or parent is None or not thresholds.rules.harm_needs_a_loss:
        return result
    return result.model_copy(update={"parent": float(parent)})


def gain_of(found: Measures, metric: str, sign: int) -> Fraction:
    return sign * (found.candidate[metric] - found.parent[metric])


def primary(thresholds: Thresholds, found: Measures) -> Iterator[Check]:
    metric = thresholds.objective.primary_metric
    gain = gain_of(found, metric, thresholds.sign)
    yield limit_check("min_delta", "primary", gain, ">", exact(thresholds.min_delta))
    yield from _significance("significance", "uncertainty", thresholds, found.effect)


def _significance(
    name: str, kind: CheckKind, thresholds: Thresholds, effect: Effect | None
) -> Iterator[Check]:
    test = thresholds.objective.statistics.test
    if effect and (p_value := effect.tail.p_value(test)) is not None:
        yield limit_check(name, kind, exact(p_value), "<=", exact(thresholds.alpha))


def tie_breaker(thresholds: Thresholds, rule: TieBreaker, found: Measures) -> Iterator[Check]:
    metric = thresholds.objective.primary_metric
    bound = gain_of(found, metric, thresholds.sign)
    if effect := found.effect:
        limits = effect.interval(max(thresholds.rules.confidence, 1 - 2 * thresholds.alpha))
        bound = exact(round(min(thresholds.sign * limit for limit in limits), 12))
    yield limit_check("non_inferiority", "tie_breaker", bound, ">", -exact(rule.margin))
    needed = _gain_to_exceed(rule, found.parent[rule.metric])
    gain = gain_of(found, rule.metric, sign_of(rule.direction))
    yield limit_check(f"tie_breaker:{rule.metric}", "tie_breaker", gain, ">", needed)
    yield from _significance(
        "tie_breaker_significance", "tie_breaker", thresholds, found.tie_effect
    )


def could_break_tie(rule: TieBreaker, sizes: tuple[int, int]) -> bool:
    """Only a package's size is known before any case is run."""
    gain = sign_of(rule.direction) * (sizes[1] - sizes[0])
    return rule.metric != PACKAGE_BYTES or gain > _gain_to_exceed(rule, Fraction(sizes[0]))


def _gain_to_exceed(rule: TieBreaker, parent: Fraction) -> Fraction:
    return abs(parent) * exact(rule.min_relative_gain) + exact(rule.min_absolute_gain)


def in_group(
    group: ProtectedGroup, case_id: str, family: str | None, tags: tuple[str, ...]
) -> bool:
    if group.ids:
        return any(name in group.ids for name in names_of(case_id))
    labels = tags if group.tag else (family or "",)
    return label_key(group.tag or group.family or "") in map(label_key, labels)


def members(group: ProtectedGroup, cases: list[PairedCase]) -> list[PairedCase]:
    return [case for case in cases if in_group(group, case.id, case.family, case.tags)]


def protected(thresholds: Thresholds, found: Measures) -> Iterator[Check]:
    protections = thresholds.objective.protected
    for group in protections.groups:
        cases = members(group, found.cases or [])
        if found.cases is None or not (cases or thresholds.final):
            lack = "only totals" if found.cases is None else "no such case"
            raise Refusal(
                "missing_metric",
                f"The objective protects {group.label}, but the evidence has {lack}. Give "
                "per-case results with their `family` and `tags`.",
            )
        if cases and group.min_pass_rate is not None:
            was, rate = (
                metrics.from_trials([getattr(case, side) for case in cases])[PASS_RATE]
                for side in SIDES
            )
            name = f"protected_pass_rate:{group.label}"
            result = limit_check(name, "protected", rate, ">=", exact(group.min_pass_rate))
            yield _beside_parent(thresholds, result, was)
        if cases and group.max_regressions is not None:
            lost = count_outcomes(cases).regressions
            name = f"protected_regressions:{group.label}"
            yield limit_check(name, "protected", lost, "<=", group.max_regressions)
    if protections.min_retention is not None:
        kept = found.outcomes.preserved_successes
        successes = kept + found.outcomes.regressions
        retention = Fraction(kept, successes) if successes else Fraction(1)
        yield limit_check(
            "min_retention", "protected", retention, ">=", exact(protections.min_retention)
        )
    yield from _each_skill(thresholds.rules.skill_loss_alpha, found.cases or [])


def _each_skill(alpha: float | None, cases: list[PairedCase]) -> Iterator[Check]:
    """No skill may lose more of its own cases than chance would explain, whatever others gain."""
    skills = sorted({skill for case in cases for skill in skills_in_tags(case.tags)})
    if alpha is None or len(skills) < 2:
        return
    z = NormalDist().inv_cdf(1 - alpha / len(skills))
    for skill in skills:
        own = count_outcomes([case for case in cases if skill in skills_in_tags(case.tags)])
        limit = math.floor(z * math.sqrt(own.regressions + own.repairs))
        lost = max(0, own.regressions - own.repairs)
        yield limit_check(f"protected_net_loss:{skill}", "protected", lost, "<=", limit)


def costs(thresholds: Thresholds, found: Measures) -> Iterator[Check]:
    for rule in thresholds.objective.secondary_metrics:
        parent = found.parent[rule.metric]
        room = abs(parent) * exact(rule.max_relative_regression)
        room += exact(rule.max_absolute_regression)
        op: Operator = "<=" if rule.direction == "minimize" else ">="
        limit = parent - sign_of(rule.direction) * room
        name = f"secondary:{rule.metric}"
        yield limit_check(name, "cost", found.candidate[rule.metric], op, limit)
