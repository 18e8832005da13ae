"""The paired comparison of two runs, as `compare` reports it: an effect, a verdict and caveats."""

from collections.abc import Iterator, Sequence
from typing import Literal

from skillratchet.contracts.analyses import CompareResult
from skillratchet.contracts.decision import Statistics
from skillratchet.contracts.errors import Refusal, count, join_truncated
from skillratchet.contracts.model import Notice
from skillratchet.contracts.objective import PASS_RATE, Direction, StatisticsRule
from skillratchet.contracts.runs import Run, Source
from skillratchet.rules import metrics
from skillratchet.rules.effect import (
    effect_notices,
    effect_of_cases,
    family_outcomes,
    unit_for,
    usable,
)
from skillratchet.rules.identity import differences, identity_of, name_notices
from skillratchet.rules.measures import missing_metric, shared_columns
from skillratchet.rules.pairing import (
    Pairing,
    changed_cases,
    count_outcomes,
    pair_runs,
    without_gaps,
)
from skillratchet.rules.thresholds import sign_of
from skillratchet.rules.versions import Rules

Verdict = Literal["better", "worse", "inconclusive"]


def compare_runs(
    rules: Rules,
    runs: Sequence[Run],
    sources: Sequence[Source],
    rule: StatisticsRule,
    metric: str,
    direction: Direction,
) -> CompareResult:
    """`runs` and `sources` are the parent's, then the candidate's."""
    parent, candidate = runs
    pairing = pair_runs(parent, candidate)
    valid = without_gaps(pairing.cases)
    if not valid:
        raise _nothing_to_compare(pairing)
    unit, sign = unit_for(valid, rule.unit), sign_of(direction)
    cases, outcomes = usable(valid, unit), count_outcomes(valid)
    sides = [
        {**counted, **metrics.from_trials([getattr(case, side) for case in cases], [metric])}
        for side, counted in zip(
            ("parent", "candidate"), metrics.from_counts(outcomes), strict=True
        )
    ]
    spec = metrics.spec_for(metric, shared_columns(cases))
    if spec is None:
        raise missing_metric(metric, "one of these files", sides[1])
    effect = effect_of_cases(rules, cases, spec.column, sign, unit)
    statistics = effect.statistics(rule.test, rules.confidence)
    families = family_outcomes(cases, spec.column, sign)
    verdict = _verdict(statistics, sign, rule.alpha)
    repaired, regressed = changed_cases(valid)
    return CompareResult(
        event="compared",
        warnings=[
            *_pairing_notices(parent, candidate, pairing),
            *name_notices(*sources),
            *effect_notices(effect, families, sign, rule.test, rule.alpha),
        ],
        verdict=verdict,
        summary=_sentence(verdict, statistics),
        paired_outcomes=outcomes,
        valid_pairs=outcomes.total,
        infrastructure_failures=pairing.infrastructure_failures,
        missing_pairs=pairing.missing_pairs,
        statistics=statistics,
        parent_metrics=metrics.as_floats(sides[0]),
        candidate_metrics=metrics.as_floats(sides[1]),
        repaired_cases=repaired,
        regressed_cases=regressed,
        incomplete_cases=sorted(set(pairing.gap_ids())),
        parent_only_cases=sorted(pairing.parent_only),
        candidate_only_cases=sorted(pairing.candidate_only),
        families=families,
        parent=sources[0],
        candidate=sources[1],
    )


def _nothing_to_compare(pairing: Pairing) -> Refusal:
    if pairing.infrastructure_failures:
        cause = f"{count(pairing.infrastructure_failures, 'pair')} had an error. Rerun them"
    elif changed := set(pairing.parent_only) & set(pairing.candidate_only):
        cause = f"equal ids have different inputs ({join_truncated(sorted(changed))})"
    else:
        cause = (
            f"the parent has {join_truncated(pairing.parent_only, 3)} and the candidate has "
            f"{join_truncated(pairing.candidate_only, 3)}. Run both on the same cases"
        )
    return Refusal("insufficient_pairs", f"No case has a verdict on both sides: {cause}.")


def _verdict(statistics: Statistics, sign: int, alpha: float) -> Verdict:
    p_value, gain = statistics.p_value, sign * statistics.difference
    if p_value is not None and p_value <= alpha and gain > 0:
        return "better"
    worse = statistics.interval and all(sign * limit < 0 for limit in statistics.interval)
    return "worse" if worse else "inconclusive"


def _sentence(verdict: Verdict, statistics: Statistics) -> str:
    size = abs(statistics.difference)
    amount = (
        f"{100 * size:.1f} points"
        if statistics.metric == PASS_RATE
        else (f"{metrics.format_number(size)} in {statistics.metric}")
    )
    if verdict != "inconclusive":
        return f"The candidate is {verdict} by {amount}, which is more than noise would explain."
    if size == 0:
        return "The two score the same on these cases."
    way = "higher" if statistics.difference > 0 else "lower"
    doubt = "no test was run" if statistics.p_value is None else "noise alone could explain that"
    return f"The candidate is {way} by {amount}, but {doubt}."


def _pairing_notices(parent: Run, candidate: Run, pairing: Pairing) -> Iterator[Notice]:
    changed = sorted(set(pairing.parent_only) & set(pairing.candidate_only))
    one_sided = sorted({*pairing.parent_only, *pairing.candidate_only} - set(changed))
    for code, names, what in (
        ("input_changed", changed, "Not paired, because one id has two different inputs"),
        ("one_sided_cases", one_sided, "Left out, because only one side has them"),
        ("paired_by_input", pairing.renamed, "Paired by input, because their ids differ"),
        ("grading_changed", pairing.regraded, "Graded against different expectations"),
    ):
        if names:
            yield Notice(code=code, message=f"{what}: {join_truncated(names)}.")
    if pairing.infrastructure_failures:
        message = (
            f"Left out {count(pairing.infrastructure_failures, 'pair')} with an error. If errors "
            "are not random, the rest is a biased sample."
        )
        yield Notice(code="infrastructure_failures", message=message)
    one, other = identity_of(parent), identity_of(candidate)
    for key in differences(one, other):
        message = f"The {key.removesuffix('_fingerprint')} differs: {one[key]} and {other[key]}."
        yield Notice(code="identity_differs", message=message)
