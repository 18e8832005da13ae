"""The paired comparison of two runs, as `compare` reports it: an effect, a verdict and caveats."""

from collections.abc import Iterator, Sequence

from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import count, join_truncated
from skillratchet.cases.provenance_notices import model_labelled_notices
from skillratchet.contracts.objective import Direction, StatisticsRule
from skillratchet.contracts.runs import Run, Source
from skillratchet.contracts.suites import CompareResult
from skillratchet.experiment.caveats import copy_notices, effect_notices
from skillratchet.experiment.submissions import name_notices
from skillratchet.gate import metrics
from skillratchet.gate.checks import missing_metric, shared_columns
from skillratchet.gate.effect import family_outcomes
from skillratchet.gate.estimating import effect_of_cases
from skillratchet.gate.evidence import differences, identity_of
from skillratchet.gate.pairing import (
    Pairing,
    changed_cases,
    count_outcomes,
    pair_runs,
    unit_for,
    usable,
    without_gaps,
)
from skillratchet.gate.thresholds import finding_of, sign_of
from skillratchet.gate.versions import Rules


def paired_comparison(
    rules: Rules,
    runs: Sequence[Run],
    sources: Sequence[Source],
    rule: StatisticsRule,
    metric: str,
    direction: Direction,
) -> CompareResult:
    """`runs` and `sources` are the parent's, then the candidate's. `summary` is left empty."""
    parent, candidate = runs
    pairing = pair_runs(parent, candidate)
    valid = without_gaps(pairing.cases) if pairing.gaps else pairing.cases
    if not valid:
        raise _nothing_to_compare(pairing)
    unit, sign = unit_for(valid, rule.unit), sign_of(direction)
    cases, outcomes = usable(rules, valid, unit), count_outcomes(valid)
    sides = [
        {**counted, **metrics.from_trials([getattr(case, side) for case in cases], [metric])}
        for side, counted in zip(
            ("parent", "candidate"), metrics.from_counts(outcomes), strict=True
        )
    ]
    spec = metrics.spec_for(metric, shared_columns(cases))
    if spec is None:
        raise missing_metric(metric, "one of these files", sides[1])
    effect = effect_of_cases(rules, cases, metric, spec, sign, unit)
    if effect.levels:
        sides[0][metric], sides[1][metric] = effect.levels
    statistics = effect.statistics(rules, rule.test, rule.alpha)
    families = family_outcomes(cases, spec.column, sign)
    repaired, regressed = changed_cases(valid)
    return CompareResult(
        event="compared",
        warnings=[
            *_pairing_notices(parent, candidate, pairing),
            *name_notices(*sources),
            *copy_notices(rules, valid),
            *effect_notices(effect, families, sign, rule.test, rule.alpha),
            *model_labelled_notices(case.tags for case in valid),
        ],
        verdict=finding_of(statistics, sign, rule.alpha),
        summary="",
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
