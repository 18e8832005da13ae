"""The checks of the gate, each with how far its figure is from its limit."""

from collections.abc import Iterator
from fractions import Fraction

from skillratchet.base.canonical import label_key
from skillratchet.base.errors import Refusal
from skillratchet.contracts.decision import Check, CheckKind
from skillratchet.contracts.objective import (
    PASS_RATE,
    Operator,
    ProtectedGroup,
    TieBreaker,
)
from skillratchet.contracts.runs import SIDES
from skillratchet.gate import metrics
from skillratchet.gate.case_identity import names_of
from skillratchet.gate.effect import Effect
from skillratchet.gate.measures import Measures
from skillratchet.gate.metrics import (
    bound_of,
    exact,
    holds,
)
from skillratchet.gate.pairing import (
    PairedCase,
    count_outcomes,
)
from skillratchet.gate.thresholds import Thresholds, sign_of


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
    needed = abs(found.parent[rule.metric]) * exact(rule.min_relative_gain)
    yield limit_check(
        f"tie_breaker:{rule.metric}",
        "tie_breaker",
        gain_of(found, rule.metric, sign_of(rule.direction)),
        ">",
        needed + exact(rule.min_absolute_gain),
    )
    yield from _significance(
        "tie_breaker_significance", "tie_breaker", thresholds, found.tie_effect
    )


def could_break_tie(rule: TieBreaker, sizes: tuple[int, int]) -> bool:
    """Only a package's size is known before any case is run."""
    needed = sizes[0] * exact(rule.min_relative_gain) + exact(rule.min_absolute_gain)
    return (
        rule.metric != metrics.PACKAGE_BYTES
        or sign_of(rule.direction) * (sizes[1] - sizes[0]) > needed
    )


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


def costs(thresholds: Thresholds, found: Measures) -> Iterator[Check]:
    for rule in thresholds.objective.secondary_metrics:
        parent = found.parent[rule.metric]
        room = abs(parent) * exact(rule.max_relative_regression)
        room += exact(rule.max_absolute_regression)
        op: Operator = "<=" if rule.direction == "minimize" else ">="
        limit = parent - sign_of(rule.direction) * room
        name = f"secondary:{rule.metric}"
        yield limit_check(name, "cost", found.candidate[rule.metric], op, limit)
