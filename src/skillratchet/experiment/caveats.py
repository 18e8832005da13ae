"""The texts that a decision is stored with, and why some cases could never pass the gate.

They are read off the gate's figures. None changes a decision, and an audit does not compare them.
They are for programs and proposers: `report.sentences.decisions` words a decision for people.
"""

from collections.abc import Iterator, Sequence
from fractions import Fraction

from skillratchet.base.model import Notice
from skillratchet.base.phrases import OPERATOR_WORDS, count, format_number, join_truncated
from skillratchet.contracts.decision import Check, Decision, FamilyOutcome
from skillratchet.contracts.objective import PASS_RATE, REGRESSION_RATE, Objective, TestName
from skillratchet.contracts.runs import Run
from skillratchet.gate import promotion
from skillratchet.gate.checks import Measures, members
from skillratchet.gate.effect import Effect, can_be_significant, case_gain
from skillratchet.gate.evidence import Evidence
from skillratchet.gate.metrics import PACKAGE_BYTES, Metrics, exact, holds
from skillratchet.gate.pairing import Grouped, copies_of, repeated_inputs, unit_names, without_gaps
from skillratchet.gate.promotion import Assessment
from skillratchet.gate.thresholds import Thresholds
from skillratchet.gate.versions import Rules

_SUBJECTS = {
    "valid_pairs": "The count of valid pairs",
    "infrastructure_failures": "The count of pairs with no verdict",
    "hard_constraint": "{about}",
    "min_delta": "The gain in {metric}",
    "significance": "The one-sided p-value ({test}) for {tested}",
    "non_inferiority": "The {bound}gain in {metric}",
    "tie_breaker": "The gain in {about}",
    "tie_breaker_significance": "The one-sided p-value ({test}) for {tested_tie}",
    "protected_pass_rate": "The pass rate for {about}",
    "protected_regressions": "The count of regressions for {about}",
    "protected_net_loss": "The net count of regressions for the skill {about}",
    "min_retention": "The share of the parent's successes kept",
    "secondary": "{about}",
}
"""By a check's name up to its colon. `about` is what follows the colon."""
_EARLY_SUBJECTS = {
    "screen_repairs": "The net gain in passes on the train cases that it should repair",
    "screen_protects": "The count of protected train cases that broke in every round",
    "hard_constraint": "The best {about} still possible",
    "protected_regressions": "The count of regressions so far for {about}",
    "futility": "The predicted chance of passing, after {seen:,} of {cases:,} cases,",
}


def obstacles(
    thresholds: Thresholds, baseline: Metrics, pairs: int, run: Run | None
) -> Iterator[str]:
    """Reasons why even a candidate that passes every case would be turned down."""
    objective, test = thresholds.objective, thresholds.objective.statistics.test
    if pairs < thresholds.minimum_valid_pairs:
        least = thresholds.minimum_valid_pairs
        yield f"It gives {count(pairs, 'pair')}, and `minimum_valid_pairs` is {least:,}."
    for rule in objective.absolute_constraints:
        tries = (Fraction(0), Fraction(1), min(max(exact(rule.value), Fraction(0)), Fraction(1)))
        is_rate = rule.metric in (PASS_RATE, REGRESSION_RATE)
        if is_rate and not any(holds(value, rule.op, exact(rule.value)) for value in tries):
            yield f"{rule.metric} lies between 0 and 1, so it cannot be {rule.op} {rule.value:g}."
    units = improvable = pairs
    if run is not None:
        names = unit_names(thresholds.rules, run.cases, objective.statistics.unit)
        keyed = list(zip(names, run.cases, strict=True))
        units = len({key for key, _ in keyed})
        improvable = len({key for key, c in keyed if not all(t.passed for t in c.trials.values())})
    if not can_be_significant(units, test, thresholds.alpha):
        grouped = run is not None and units < len(copies_of(thresholds.rules, run.cases))
        yield too_few_families(units) if grouped else _too_few(units, thresholds)
    elif objective.primary_metric == PASS_RATE and thresholds.sign > 0 and PASS_RATE in baseline:
        room = 1 - baseline[PASS_RATE]
        improvable = round(room * pairs) if run is None else improvable
        if room <= exact(thresholds.min_delta):
            yield (
                f"The baseline passes {format_number(1 - room)}, so no gain can be above "
                f"`min_delta` ({thresholds.min_delta:g}; 0.03 means 3 points)."
            )
        elif not can_be_significant(improvable, test, thresholds.alpha):
            yield f"The baseline leaves too little to repair. {_too_few(improvable, thresholds)}"


def _too_few(units: int, thresholds: Thresholds) -> str:
    return (
        f"With {count(units, 'independent unit')} improving and none worse, the p-value is still "
        f"above {thresholds.alpha:g}. Add harder cases."
    )


def too_few_families(units: int) -> str:
    return (
        f"Families are the independent units, and {units} can never give a significant result. "
        "A family is a group of paraphrases of one task; topics belong in `tags`."
    )


def decision_notices(
    thresholds: Thresholds, evidence: Evidence, assessed: Assessment
) -> Iterator[Notice]:
    rules, objective, found = thresholds.rules, thresholds.objective, assessed.measures
    yield from evidence.notices
    for metric, column, ids in found.blanks:
        message = f"`{column}` is empty for {count(len(ids), 'case')} ({join_truncated(ids)})"
        if rules.unknown_is_not_zero:
            message += ". A blank counts against the candidate."
        else:
            message += f"; {metric} leaves them out."
        yield Notice(code="incomplete_metric", message=message)
    yield from copy_notices(rules, without_gaps(evidence.cases))
    if gaps := evidence.gaps:
        message = f"{count(gaps, 'pair')} had no verdict and counted against the candidate."
        yield Notice(code="gaps_charged", message=message)
    if why := _why_untested(objective, assessed):
        message = f"{why}, so thresholds alone decided. The difference may be noise."
        yield Notice(code="untested_gain", message=message)
    if found.effect:
        test, alpha = objective.statistics.test, thresholds.alpha
        yield from effect_notices(found.effect, assessed.families, thresholds.sign, test, alpha)
    yield from _collision_notices(found)
    if objective.statistics.unit == "family" and found.unit == "case":
        message = (
            "The objective's unit is the family, but the evidence names none. Cases were used."
        )
        yield Notice(code="families_unknown", message=message)
    for group in objective.protected.groups:
        if not members(group, found.cases or []):
            yield Notice(code="protected_group_absent", message=f"No test case has {group.label}.")


def _why_untested(objective: Objective, assessed: Assessment) -> str | None:
    found, tie = assessed.measures, objective.tie_breaker
    if objective.statistics.test == "none":
        return "The objective turns the significance test off"
    if found.effect is None and objective.primary_metric != PACKAGE_BYTES:
        return f"{objective.primary_metric} has no per-case values to test"
    by_tie = any(c.kind == "primary" and not c.decisive for c in assessed.decision.checks)
    if by_tie and tie and found.tie_effect is None and tie.metric != PACKAGE_BYTES:
        return f"{tie.metric} has no per-case values to test"
    return None


def _collision_notices(found: Measures) -> Iterator[Notice]:
    """A collision is the agent's picking a skill that the case forbids."""
    before, after = (side.get("collision_rate") for side in (found.parent, found.candidate))
    if before is None or after is None:
        return
    fresh = sum(case_gain(case, "collision", 1) > 0 for case in found.cases or [])
    if fresh or after > before:
        where = f" in {count(fresh, 'case')}" if fresh else ""
        message = (
            f"The edit brings new routing collisions{where}: `collision_rate` went from "
            f"{float(before):.1%} to {float(after):.1%}. A hard constraint on it can forbid that."
        )
        yield Notice(code="new_collisions", message=message)


def effect_notices(
    effect: Effect, families: list[FamilyOutcome], sign: int, test: TestName, alpha: float
) -> Iterator[Notice]:
    total = sign * float(effect.difference) * effect.cases
    top = max(families, key=lambda family: family.gain, default=None)
    if top and 1 < top.cases < effect.cases and top.gain > total / 2 > 0:
        elsewhere = (total - top.gain) / (effect.cases - top.cases)
        if elsewhere < total / effect.cases / 2:
            share = "all" if top.gain >= total - 1e-9 else f"{top.gain / total:.0%}"
            message = (
                f"The gain rests on one family: {top.family} gives {share} of it, with "
                f"{top.cases} of {effect.cases} cases."
            )
            yield Notice(code="gain_in_one_family", message=message)
    grouped = effect.unit == "family" and effect.units < effect.cases
    largest = max(families, key=lambda family: family.cases, default=None)
    if grouped and largest and largest.cases > effect.cases * max(1 / 4, 3 / effect.units):
        message = (
            f"Family {largest.family} has {largest.cases:,} of the {effect.cases:,} cases and is "
            "one unit, so the estimate says little of other families. Add cases from those."
        )
        yield Notice(code="dominant_family", message=message)
    if not effect.has_interval:
        message = f"No interval for {effect.metric} can be trusted with so few independent cases."
        yield Notice(code="no_interval", message=message)
    if grouped and not can_be_significant(effect.units, test, alpha):
        yield Notice(code="too_few_families", message=too_few_families(effect.units))
    if effect.method == "within_case_permutation":
        message = (
            "The sides ran different numbers of trials, so the p-value speaks of these cases only. "
            "Read the interval for cases like them."
        )
        yield Notice(code="unequal_trials", message=message)


def copy_notices(rules: Rules, cases: Sequence[Grouped]) -> Iterator[Notice]:
    if repeated := repeated_inputs(rules, cases):
        example = join_truncated((cases[position].id for position in repeated[0]), 3)
        message = (
            f"{sum(map(len, repeated)):,} cases share {count(len(repeated), 'input')} ({example}, "
            "for one). Cases with the same input and files count as repeats of one case."
        )
        yield Notice(code="identical_inputs", message=message)


def gate_decision(thresholds: Thresholds, evidence: Evidence, sizes: tuple[int, int]) -> Decision:
    """The gate's decision with its texts. `sizes` are the two packages', in bytes."""
    assessed = promotion.assess(thresholds, evidence, sizes)
    decision = assessed.decision
    subjects = list(_subjects(thresholds.objective, decision, assessed.measures))
    retry = [] if thresholds.final else list(_retry_advice(decision))
    warnings = list(decision_notices(thresholds, evidence, assessed))
    return _with_texts(decision, subjects, retry).model_copy(update={"warnings": warnings})


def screen_rejection(decision: Decision) -> Decision:
    subjects = [_EARLY_SUBJECTS[check.name] for check in decision.checks]
    retry = "A revised edit that mends the train cases it names, and keeps those it protects."
    return _with_texts(decision, subjects, [retry])


def futility_rejection(decision: Decision, seen: int, cases: int) -> Decision:
    """`seen` of the validation's `cases` have a verdict on both sides."""
    subjects = [_subject(_EARLY_SUBJECTS, c, seen=seen, cases=cases) for c in decision.checks]
    retry = "A stronger edit: this one was too far from passing to be worth finishing."
    return _with_texts(decision, subjects, [retry])


def _subject(templates: dict[str, str], check: Check, **figures: object) -> str:
    name, _, about = check.name.partition(":")
    return templates[name].format(about=about, **figures)


def _subjects(objective: Objective, decision: Decision, found: Measures) -> Iterator[str]:
    figures = {
        "metric": objective.primary_metric,
        "test": objective.statistics.test,
        "tested": decision.statistics.metric,
        "tested_tie": found.tie_effect and found.tie_effect.metric,
        "bound": "lower confidence bound of the " if found.effect else "",
    }
    constraints = iter(objective.hard_constraints)  # each has one check, in this order
    for check in decision.checks:
        subject = _subject(_SUBJECTS, check, **figures)
        is_relative = check.kind == "constraint" and next(constraints).relative_to
        yield f"Held to the parent's, {subject}" if is_relative else subject


def _with_texts(decision: Decision, subjects: list[str], retry: list[str]) -> Decision:
    checks = [
        check.model_copy(update={"message": _message(subject, check)})
        for subject, check in zip(subjects, decision.checks, strict=True)
    ]
    reasons = [f"{c.name}: {c.message}." for c in checks if c.decisive and not c.passed]
    return decision.model_copy(update={"checks": checks, "reasons": reasons, "retry": retry})


def _message(subject: str, check: Check) -> str:
    seen = f"{subject} is {format_number(check.observed or 0)}"
    needed = f"{OPERATOR_WORDS[check.op]} {format_number(check.limit)}"
    if check.passed:
        return f"{seen} ({needed} is needed)"
    miss = f"misses by {format_number(-check.margin)}" if check.margin else "only equals it"
    return f"{seen}; it must be {needed}, and {miss}"


def _retry_advice(decision: Decision) -> Iterator[str]:
    needed, tested = decision.cases_needed, decision.statistics
    for check in (each for each in decision.checks if each.decisive and not each.passed):
        limit = format_number(check.limit)
        if check.kind == "uncertainty" and needed:
            spread = ", in proportionally more families" if tested.units < tested.cases else ""
            yield (
                f"More evidence: if the gain is real, about {needed:,} cases would show it 4 "
                f"times in 5 (this run had {tested.cases:,}{spread}). New cases need a successor "
                "experiment (`init --from`)."
            )
        elif check.kind == "primary":
            gained = format_number(check.observed or 0)
            yield f"A stronger edit: one that gains more than {limit}, where this gained {gained}."
        elif check.kind in ("constraint", "protected", "cost"):
            yield f"A revised edit that meets {check.name} ({check.op} {limit})."
