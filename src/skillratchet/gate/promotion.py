"""The gate: evidence held to thresholds, for a promotion or for the final test."""

from typing import Literal

from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import count, join_truncated
from skillratchet.contracts.decision import Check, Decision, FamilyOutcome, Statistics
from skillratchet.gate import checks
from skillratchet.gate.checks import Measures, measure
from skillratchet.gate.effect import Effect, case_gain, effect_notices, family_outcomes
from skillratchet.gate.evidence import Evidence
from skillratchet.gate.metrics import PACKAGE_BYTES, PASSED, as_floats, format_number
from skillratchet.gate.thresholds import Thresholds
from skillratchet.stats.mcnemar import cases_to_confirm

# What would justify trying a rejected idea again.


def cases_needed(thresholds: Thresholds, failed: list[Check], effect: Effect | None) -> int | None:
    """Only for a gain that was large enough, but uncertain."""
    kinds = {check.kind for check in failed}
    if effect is None or "primary" in kinds or "uncertainty" not in kinds or effect.tail.z <= 0:
        return None
    return cases_to_confirm(effect.cases, effect.tail.z, thresholds.alpha)


def retry_advice(failed: list[Check], effect: Effect | None, needed: int | None) -> list[str]:
    advice = []
    for check in failed:
        if check.kind == "uncertainty" and effect and needed:
            spread = ", in proportionally more families" if effect.units < effect.cases else ""
            advice.append(
                f"More evidence: if the gain is real, about {needed:,} cases would show it 4 "
                f"times in 5 (this run had {effect.cases:,}{spread}). New cases need a successor "
                "experiment (`init --from`)."
            )
        elif check.kind == "primary":
            advice.append(
                f"A stronger edit: one that gains more than {format_number(check.limit)}, where "
                f"this gained {format_number(check.observed or 0)}."
            )
        elif check.kind in ("constraint", "protected", "cost"):
            advice.append(
                f"A revised edit that meets {check.name} ({check.op} {format_number(check.limit)})."
            )
    return advice


# The gate: holding evidence to thresholds, for a promotion or for the final test.
#
# Checks run in this order. All are reported, and no later one makes up for an earlier one:
#
# 1. Validity. Failing it is a refusal, because an outage is no evidence against an idea. 2. Hard
# constraints. 3. The primary effect and its uncertainty, or else a registered tie-breaker. 4.
# Protected groups. 5. Costs.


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


def decide(thresholds: Thresholds, evidence: Evidence, sizes: tuple[int, int]) -> Decision:
    """`sizes` are the parent's and the candidate's packages, in bytes."""
    objective, pairs = thresholds.objective, evidence.outcomes.total
    gap_ids = evidence.pairing.gap_ids() if evidence.pairing else []
    require_validity(
        thresholds, pairs, evidence.gaps, f" ({join_truncated(gap_ids)})" if gap_ids else ""
    )
    found = measure(thresholds, evidence, sizes)
    effect, second = found.effect, found.tie_effect
    by_gain = list(checks.primary(thresholds, found, effect))
    by_tie = []
    if rule := objective.tie_breaker:
        by_tie = list(checks.tie_breaker(thresholds, rule, found, effect, second))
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
    column = found.column_of(objective.primary_metric) or PASSED
    families = family_outcomes(found.cases or [], column, thresholds.sign)
    needed = cases_needed(thresholds, failed, effect)
    untested_tie = route == "tie_breaker" and second is None
    return Decision(
        accepted=not failed,
        route=None if failed else route,
        reasons=[f"{check.name}: {check.message}." for check in failed],
        retry=[] if thresholds.final else retry_advice(failed, effect, needed),
        cases_needed=needed,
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
        warnings=[
            *evidence.notices,
            *_notices(thresholds, found, effect, families, untested_tie=untested_tie),
        ],
    )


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


def _notices(
    thresholds: Thresholds,
    found: Measures,
    effect: Effect | None,
    families: list[FamilyOutcome],
    *,
    untested_tie: bool,
) -> list[Notice]:
    objective, notices = thresholds.objective, list(found.notices)
    rule, tie = objective.statistics, objective.tie_breaker
    untested = None
    if rule.test == "none":
        untested = "The objective turns the significance test off"
    elif effect is None and objective.primary_metric != PACKAGE_BYTES:
        untested = f"{objective.primary_metric} has no per-case values to test"
    elif untested_tie and tie and tie.metric != PACKAGE_BYTES:
        untested = f"{tie.metric} has no per-case values to test"
    if untested:
        message = f"{untested}, so thresholds alone decided. The difference may be noise."
        notices.append(Notice(code="untested_gain", message=message))
    if effect:
        notices += effect_notices(effect, families, thresholds.sign, rule.test, thresholds.alpha)
    notices += _collisions(found)
    if rule.unit == "family" and found.unit == "case":
        message = (
            "The objective's unit is the family, but the evidence names none. Cases were used."
        )
        notices.append(Notice(code="families_unknown", message=message))
    notices += [
        Notice(code="protected_group_absent", message=f"No test case has {group.label}.")
        for group in objective.protected.groups
        if not checks.members(group, found.cases or [])
    ]
    return notices


def _collisions(found: Measures) -> list[Notice]:
    """A collision is the agent's picking a skill that the case forbids."""
    before, after = (side.get("collision_rate") for side in (found.parent, found.candidate))
    fresh = sum(case_gain(case, "collision", 1) > 0 for case in found.cases or [])
    if before is None or after is None or not (fresh or after > before):
        return []
    where = f" in {count(fresh, 'case')}" * bool(fresh)
    message = (
        f"The edit brings new routing collisions{where}: `collision_rate` went from "
        f"{float(before):.1%} to {float(after):.1%}. A hard constraint on it can forbid that."
    )
    return [Notice(code="new_collisions", message=message)]
