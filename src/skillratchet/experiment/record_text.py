"""The texts that a stored decision carries: `message`, `reasons`, `retry` and `warnings`.

The gate gives figures, and they are worded here, once, before the decision is stored. These texts
are for programs and proposers. `report.sentences.decisions` words a decision for people.
"""

from collections.abc import Iterator

from skillratchet.base.phrases import OPERATOR_WORDS, format_number
from skillratchet.contracts.decision import Check, Decision
from skillratchet.contracts.objective import Objective
from skillratchet.experiment.caveats import decision_notices
from skillratchet.gate import promotion
from skillratchet.gate.evidence import Evidence
from skillratchet.gate.measures import Measures
from skillratchet.gate.thresholds import Thresholds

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
