"""The numbers that the checks read, with tolerated gaps counted against the candidate."""

from dataclasses import dataclass
from fractions import Fraction

from skillratchet.contracts.errors import Refusal, count, some
from skillratchet.contracts.model import Notice
from skillratchet.contracts.objective import PASS_RATE, REGRESSION_RATE, Unit
from skillratchet.contracts.reports import SIDES, PairedOutcomes
from skillratchet.contracts.runs import Trial
from skillratchet.gate import metrics
from skillratchet.gate.effect import Effect, effect_of_cases, effect_of_counts, unit_for, usable
from skillratchet.gate.evidence import Evidence
from skillratchet.gate.metrics import PACKAGE_BYTES, PASSED, Metrics
from skillratchet.gate.pairing import PairedCase, count_outcomes, with_gaps_filled, without_gaps
from skillratchet.gate.terms import Terms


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
        how = metrics.recipe(metric, self.columns)
        return how.column if how else None

    def effect(self, metric: str, sign: int) -> Effect | None:
        """None where the metric has no per-case values or counts to test."""
        column = self.column_of(metric)
        if column is None:
            return None
        if self.cases is None:
            return effect_of_counts(self.outcomes, sign)
        return effect_of_cases(self.cases, column, sign, self.unit)


def measure(terms: Terms, evidence: Evidence, sizes: tuple[int, int]) -> Measures:
    """`sizes` are the parent's and the candidate's packages, in bytes."""
    objective = terms.objective
    cases, columns, notices = None, set(), []
    unit: Unit = "case"
    if evidence.pairing:
        valid = without_gaps(evidence.pairing.cases)
        columns = shared_columns(valid)
        notices += _incomplete_columns(terms, valid, columns)
        unit = unit_for(valid, objective.statistics.unit)
        cases = usable(_charged(terms, evidence, valid, columns), unit)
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
    _require_metrics(terms, *sides)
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


def _incomplete_columns(terms: Terms, cases: list[PairedCase], columns: set[str]) -> list[Notice]:
    notices = []
    for metric in terms.objective.metrics:
        how = metrics.recipe(metric, columns)
        if how is None or how.column == PASSED:
            continue
        lacking = [
            case.id
            for case in cases
            if any(how.column not in trial.values for trial in (*case.parent, *case.candidate))
        ]
        problem = f"`{how.column}` is empty for {count(len(lacking), 'case')} ({some(lacking)})"
        if lacking and metric == terms.objective.primary_metric:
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
    terms: Terms, evidence: Evidence, valid: list[PairedCase], columns: set[str]
) -> list[PairedCase]:
    """A missing trial takes the best value for the parent, or the worst for the candidate."""
    if not evidence.gaps or evidence.pairing is None:
        return valid
    how = metrics.recipe(terms.objective.primary_metric, columns)
    best, worst = Trial(True), Trial(False)
    if how and how.column != PASSED:
        seen = [t.values[how.column] for case in valid for t in (*case.parent, *case.candidate)]
        low, high = (min(seen), max(seen))[:: terms.sign]
        best, worst = Trial(True, values={how.column: high}), Trial(False, values={how.column: low})
    elif how and terms.sign < 0:
        best, worst = worst, best
    # A report may count failures that its observations leave out.
    unlisted = PairedCase("(no result)", None, (), [best], [worst], 1)
    return with_gaps_filled(evidence.pairing.cases, best, worst) + [unlisted] * min(
        evidence.gaps - evidence.pairing.gaps, 10 * len(valid)
    )


def _require_metrics(terms: Terms, parent: Metrics, candidate: Metrics) -> None:
    objective = terms.objective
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
        f"{some(available, 12) or 'nothing'}. Add the metric, or its column, to the evidence.",
        metric=metric,
        available=available,
    )
