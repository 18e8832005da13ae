"""The numbers that the checks read, with tolerated gaps counted against the candidate."""

from dataclasses import dataclass
from fractions import Fraction

from skillratchet.contracts.errors import Refusal, count, join_truncated
from skillratchet.contracts.model import Notice
from skillratchet.contracts.objective import PASS_RATE, REGRESSION_RATE, Unit
from skillratchet.contracts.reports import SIDES, PairedOutcomes
from skillratchet.contracts.runs import Trial
from skillratchet.rules import metrics
from skillratchet.rules.effect import Effect, effect_of_cases, effect_of_counts, unit_for, usable
from skillratchet.rules.evidence import Evidence
from skillratchet.rules.metrics import PACKAGE_BYTES, PASSED, Metrics
from skillratchet.rules.pairing import PairedCase, count_outcomes, with_gaps_filled, without_gaps
from skillratchet.rules.thresholds import Thresholds
from skillratchet.rules.versions import Rules


@dataclass(frozen=True)
class Measures:
    parent: Metrics
    candidate: Metrics
    outcomes: PairedOutcomes
    cases: list[PairedCase] | None
    """None where the evidence has totals only."""
    columns: set[str]
    unit: Unit
    notices: list[Notice]

    def column_of(self, metric: str) -> str | None:
        spec = metrics.spec_for(metric, self.columns)
        return spec.column if spec else None

    def effect(self, rules: Rules, metric: str, sign: int) -> Effect | None:
        """None where the metric has no per-case values or counts to test."""
        column = self.column_of(metric)
        if column is None:
            return None
        if self.cases is None:
            return effect_of_counts(self.outcomes, sign)
        return effect_of_cases(rules, self.cases, column, sign, self.unit)


def measure(thresholds: Thresholds, evidence: Evidence, sizes: tuple[int, int]) -> Measures:
    """`sizes` are the parent's and the candidate's packages, in bytes."""
    objective = thresholds.objective
    cases, columns, notices = None, set(), []
    unit: Unit = "case"
    if evidence.pairing:
        valid = without_gaps(evidence.pairing.cases)
        columns = shared_columns(valid)
        notices += _incomplete_columns(thresholds, valid, columns)
        unit = unit_for(valid, objective.statistics.unit)
        cases = usable(_charged(thresholds, evidence, valid, columns), unit)
        outcomes = count_outcomes(cases)
    else:
        lost = evidence.outcomes.regressions + evidence.gaps
        outcomes = evidence.outcomes.model_copy(update={"regressions": lost})
    sides = []
    for side, stated, counted, size in zip(
        SIDES, evidence.stated, metrics.from_counts(outcomes), sizes, strict=True
    ):
        computed = _side_metrics(cases, side, objective.metrics) if cases else {}
        sides.append({**stated, **counted, **computed, PACKAGE_BYTES: Fraction(size)})
    if evidence.gaps:
        notices.append(
            Notice(
                code="gaps_charged",
                message=f"{count(evidence.gaps, 'pair')} had no verdict and counted against the "
                "candidate.",
            )
        )
    _require_metrics(thresholds, *sides)
    return Measures(sides[0], sides[1], outcomes, cases, columns, unit, notices)


def shared_columns(cases: list[PairedCase]) -> set[str]:
    return {
        name
        for case in cases
        for one, other in case.pairs()
        for name in one.values.keys() & other.values.keys()
    }


def _side_metrics(cases: list[PairedCase], side: str, wanted: list[str]) -> Metrics:
    found = metrics.from_trials([getattr(case, side) for case in cases], wanted)
    if any(len(case.parent) != len(case.candidate) for case in cases):
        # Totals compare only over equally many trials.
        even = metrics.from_trials([getattr(case, side)[: case.paired] for case in cases], wanted)
        found.update({name: even[name] for name in even if name.startswith("total_")})
    return found


def _incomplete_columns(
    thresholds: Thresholds, cases: list[PairedCase], columns: set[str]
) -> list[Notice]:
    notices = []
    for metric in thresholds.objective.metrics:
        spec = metrics.spec_for(metric, columns)
        if spec is None or spec.column == PASSED:
            continue
        lacking = [
            case.id
            for case in cases
            if any(spec.column not in trial.values for trial in (*case.parent, *case.candidate))
        ]
        problem = (
            f"`{spec.column}` is empty for {count(len(lacking), 'case')} "
            f"({join_truncated(lacking)})"
        )
        if lacking and metric == thresholds.objective.primary_metric:
            raise Refusal(
                "missing_metric",
                f"{problem}, and it is the primary metric. Fill it in, or mark them as errors.",
                metric=metric,
            )
        if lacking:
            notices.append(
                Notice(code="incomplete_metric", message=f"{problem}; {metric} leaves them out.")
            )
    return notices


def _charged(
    thresholds: Thresholds, evidence: Evidence, valid: list[PairedCase], columns: set[str]
) -> list[PairedCase]:
    """A missing trial takes the best value for the parent, or the worst for the candidate."""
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
    # A report may count failures that its observations leave out.
    unlisted = PairedCase("(no result)", None, (), [best], [worst], 1)
    return with_gaps_filled(evidence.pairing.cases, best, worst) + [unlisted] * min(
        evidence.gaps - evidence.pairing.gaps, thresholds.rules.unlisted_gaps_per_case * len(valid)
    )


def _require_metrics(thresholds: Thresholds, parent: Metrics, candidate: Metrics) -> None:
    objective = thresholds.objective
    compared = {objective.primary_metric, *(rule.metric for rule in objective.secondary_metrics)}
    if objective.tie_breaker:
        compared.add(objective.tie_breaker.metric)
    for metric in objective.metrics:
        for side, found in (("candidate", candidate), ("parent", parent)):
            if metric not in found and (side == "candidate" or metric in compared):
                raise missing_metric(metric, f"the {side}'s evidence", found)


def missing_metric(metric: str, where: str, found: Metrics) -> Refusal:
    available = sorted({*found, PASS_RATE, REGRESSION_RATE} if PASS_RATE in found else found)
    return Refusal(
        "missing_metric",
        f"The objective needs `{metric}`, which {where} does not give. It gives: "
        f"{join_truncated(available, 12) or 'nothing'}. Add the metric, or its column, to the "
        "evidence.",
        metric=metric,
        available=available,
    )
