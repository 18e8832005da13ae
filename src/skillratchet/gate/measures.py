"""The figures that the checks read, with tolerated gaps counted against the candidate."""

from dataclasses import dataclass
from fractions import Fraction

from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import join_truncated
from skillratchet.contracts.objective import (
    PASS_RATE,
    REGRESSION_RATE,
    Unit,
)
from skillratchet.contracts.runs import SIDES, PairedOutcomes, Trial
from skillratchet.gate import blanks, metrics
from skillratchet.gate.blanks import Blanks
from skillratchet.gate.effect import Effect
from skillratchet.gate.estimating import effect_of_cases, effect_of_totals
from skillratchet.gate.evidence import Evidence
from skillratchet.gate.metrics import (
    PACKAGE_BYTES,
    PASSED,
    Metrics,
)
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

    def column_of(self, metric: str) -> str | None:
        spec = metrics.spec_for(metric, self.columns)
        return spec.column if spec else None


def measure(thresholds: Thresholds, evidence: Evidence, sizes: tuple[int, int]) -> Measures:
    """`sizes` are the parent's and the candidate's packages, in bytes."""
    rules, objective = thresholds.rules, thresholds.objective
    cases, columns, lacking = None, set(), []
    unit: Unit = "case"
    if evidence.pairing:
        valid = without_gaps(evidence.pairing.cases)
        columns = shared_columns(valid)
        lacking = blanks.tolerated(thresholds, evidence, columns)
        unit = unit_for(valid, objective.statistics.unit)
        cases = usable(rules, _filled(thresholds, evidence, valid, columns), unit)
        cases = blanks.charged(thresholds, cases, columns)
    outcomes = count_outcomes(cases) if cases else _with_gaps_as(evidence, "regressions")
    sides = []
    for side, stated, counted, size in zip(
        SIDES, evidence.stated, metrics.from_counts(outcomes), sizes, strict=True
    ):
        computed = _side_metrics(cases, side, objective.metrics) if cases else {}
        sides.append({**stated, **counted, **computed, PACKAGE_BYTES: Fraction(size)})
    _require_metrics(thresholds, *sides)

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
    sides[1] |= blanks.seen_violations(thresholds, evidence, sides[0], sides[1])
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
        best, worst = (
            Trial(True, values={spec.column: high}),
            Trial(False, values={spec.column: low}),
        )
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


def _require_metrics(thresholds: Thresholds, parent: Metrics, candidate: Metrics) -> None:
    objective = thresholds.objective
    for metric in objective.metrics:
        for side, found in (("candidate", candidate), ("parent", parent)):
            if metric not in found and (
                side == "candidate" or metric in objective.compared_metrics
            ):
                raise missing_metric(metric, f"the {side}'s evidence", found)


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
