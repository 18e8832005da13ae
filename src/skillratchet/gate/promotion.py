"""The gate: evidence held to thresholds, for a promotion or for the final test.

Checks run in this order. All are reported, and no later one makes up for an earlier one:

1. Validity. Failing it is a refusal, because an outage is no evidence against an idea.
2. Hard constraints.
3. The primary effect and its uncertainty, or else a registered tie-breaker.
4. Protected groups.
5. Costs.

A decision leaves here with its figures alone. `experiment.record_text` adds the texts.
"""

from typing import Literal, NamedTuple

from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import count, join_truncated
from skillratchet.contracts.decision import Check, Decision, FamilyOutcome, Statistics
from skillratchet.gate import checks
from skillratchet.gate.checks import Measures, measure
from skillratchet.gate.effect import Effect, family_outcomes
from skillratchet.gate.evidence import Evidence
from skillratchet.gate.metrics import PASSED, as_floats, spec_for
from skillratchet.gate.thresholds import Thresholds
from skillratchet.stats.mcnemar import cases_to_confirm


class Assessment(NamedTuple):
    """A decision, with the figures that it was made from."""

    decision: Decision
    measures: Measures
    families: list[FamilyOutcome]
    """Every family. The decision keeps only those in which something changed."""


def decide(thresholds: Thresholds, evidence: Evidence, sizes: tuple[int, int]) -> Decision:
    """`sizes` are the parent's and the candidate's packages, in bytes."""
    return assess(thresholds, evidence, sizes).decision


def assess(thresholds: Thresholds, evidence: Evidence, sizes: tuple[int, int]) -> Assessment:
    objective, pairs = thresholds.objective, evidence.outcomes.total
    gap_ids = evidence.pairing.gap_ids() if evidence.pairing else []
    require_validity(
        thresholds, pairs, evidence.gaps, f" ({join_truncated(gap_ids)})" if gap_ids else ""
    )
    found = measure(thresholds, evidence, sizes)
    effect = found.effect
    by_gain = list(checks.primary(thresholds, found))
    by_tie = []
    if rule := objective.tie_breaker:
        by_tie = list(checks.tie_breaker(thresholds, rule, found))
    route: Literal["gain", "tie_breaker"] | None = None
    if _all_pass(by_gain):
        route, by_tie = "gain", _set_aside(by_tie)
    elif by_tie and _all_pass(by_tie):
        route, by_gain = "tie_breaker", _set_aside(by_gain)
    results = [
        *checks.validity(thresholds, pairs, evidence.gaps),
        *checks.hard_constraints(thresholds, found),
        *by_gain,
        *by_tie,
        *checks.protected(thresholds, found),
        *checks.costs(thresholds, found),
    ]
    failed = [check for check in results if check.decisive and not check.passed]
    spec = spec_for(objective.primary_metric, found.columns)
    families = family_outcomes(found.cases or [], spec.column if spec else PASSED, thresholds.sign)
    decision = Decision(
        accepted=not failed,
        route=None if failed else route,
        reasons=[],
        retry=[],
        cases_needed=_cases_needed(thresholds, failed, effect),
        checks=results,
        gain=float(checks.gain_of(found, objective.primary_metric, thresholds.sign)),
        paired_outcomes=evidence.outcomes,
        valid_pairs=pairs,
        charged_pairs=evidence.gaps,
        statistics=effect.statistics(thresholds.rules, objective.statistics.test, thresholds.alpha)
        if effect
        else _untested(thresholds, found),
        parent_metrics=as_floats(found.parent),
        candidate_metrics=as_floats(found.candidate),
        families=[f for f in families if f.repairs or f.regressions or f.gain],
        evidence=evidence.origin,
        warnings=[],
    )
    return Assessment(decision, found, families)


def require_validity(thresholds: Thresholds, pairs: int, gaps: int, where: str = "") -> None:
    allowed = thresholds.objective.max_infrastructure_failures
    if gaps > allowed:
        raise Refusal(
            "infrastructure_failures",
            f"{count(gaps, 'pair')} had an infrastructure failure or no result{where}, and the "
            f"objective allows {allowed}. That is no evidence either way: rerun them and submit "
            "again.",
            infrastructure_failures=gaps,
            allowed=allowed,
        )
    if pairs < thresholds.minimum_valid_pairs:
        raise Refusal(
            "insufficient_pairs",
            f"The evidence has {count(pairs, 'valid pair')}, and the objective needs "
            f"{thresholds.minimum_valid_pairs:,} (`minimum_valid_pairs`). Run more cases or "
            "trials.",
            valid_pairs=pairs,
            required=thresholds.minimum_valid_pairs,
        )


def _cases_needed(thresholds: Thresholds, failed: list[Check], effect: Effect | None) -> int | None:
    """The cases that would confirm a gain which was large enough, but uncertain."""
    kinds = {check.kind for check in failed}
    if effect is None or "primary" in kinds or "uncertainty" not in kinds or effect.tail.z <= 0:
        return None
    return cases_to_confirm(effect.cases, effect.tail.z, thresholds.alpha)


def _all_pass(results: list[Check]) -> bool:
    return all(check.passed for check in results)


def _set_aside(results: list[Check]) -> list[Check]:
    return [check.model_copy(update={"decisive": False}) for check in results]


def _untested(thresholds: Thresholds, found: Measures) -> Statistics:
    metric = thresholds.objective.primary_metric
    return Statistics(
        metric=metric,
        difference=float(checks.gain_of(found, metric, 1)),
        interval=None,
        test="none",
        method="none",
        p_value=None,
        cases=found.outcomes.total,
        unit="case",
        units=found.outcomes.total,
    )
