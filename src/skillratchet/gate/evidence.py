"""Evidence in the one form that the gate reads, whether measured, imported or declared."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from fractions import Fraction
from typing import NamedTuple

from skillratchet.base import limits
from skillratchet.base.canonical import canonical, sha256
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import clip, count, format_number, join_truncated
from skillratchet.contracts.decision import Origin
from skillratchet.contracts.objective import PASS_RATE, REGRESSION_RATE, HardConstraint, Objective
from skillratchet.contracts.runs import (
    SIDES,
    CaseResult,
    ObservedSide,
    PairedOutcomes,
    PairedReport,
    Run,
    Trial,
)
from skillratchet.gate import metrics
from skillratchet.gate.case_identity import changed_identity
from skillratchet.gate.metrics import PASSED, Metrics, bound_of, exact, holds
from skillratchet.gate.pairing import PairedCase, Pairing, count_outcomes, without_gaps
from skillratchet.gate.thresholds import Thresholds, sign_of
from skillratchet.gate.versions import Rules

_COSTS = ("tokens", "cost", "duration_ms")
"""A call that runs out of time may report none of these, so a few blanks are put up with."""


@dataclass(frozen=True)
class Evidence:
    origin: Origin
    outcomes: PairedOutcomes
    gaps: int
    """Infrastructure failures and missing pairs."""
    pairing: Pairing | None = None
    stated: tuple[Metrics, Metrics] = field(default_factory=lambda: ({}, {}))
    """The parent's and the candidate's metrics, as a report gives them."""
    runs: tuple[Run, Run] | None = None
    """What `pairing` was made from."""
    identity: Mapping[str, str] = field(default_factory=dict)
    """The fingerprints that a report states."""
    known_units: int | None = None
    """For totals: how many independent cases or families the registered cases make."""
    notices: Sequence[Notice] = ()
    """What was noticed about where it came from."""
    earlier: list[list[list[Trial]]] = field(default_factory=list)
    """The candidate's trials, case by case, in each attempt that had too many gaps to judge."""

    @property
    def corpus(self) -> str | None:
        return self.identity.get("corpus_fingerprint")

    @property
    def cases(self) -> list[PairedCase]:
        """Empty for totals."""
        return self.pairing.cases if self.pairing else []

    @property
    def candidate_trials(self) -> list[list[Trial]]:
        return [case.candidate for case in self.cases]


def evidence_of_pairing(pairing: Pairing, origin: Origin) -> Evidence:
    return Evidence(origin, count_outcomes(pairing.cases), pairing.gaps, pairing)


def runs_of_report(rules: Rules, report: PairedReport, source: str) -> tuple[Run, Run] | None:
    """A report's observations, as the parent's and the candidate's runs."""
    if not report.observations:
        return None
    sides: tuple[dict[str, CaseResult], dict[str, CaseResult]] = ({}, {})
    for row in report.observations:
        for cases, seen in zip(sides, (row.parent, row.candidate), strict=True):
            case = cases.setdefault(
                row.case_id, CaseResult(row.case_id, {}, family=row.family, tags=tuple(row.tags))
            )
            if row.trial in case.trials:
                raise Refusal(
                    "invalid_report",
                    f"{source}: `observations` lists case {row.case_id}, trial {row.trial} twice. "
                    "Give each repeat its own `trial`.",
                )
            case.trials[row.trial] = _trial(rules, seen, f"{source}: case {row.case_id}")
    return Run("report", list(sides[0].values())), Run("report", list(sides[1].values()))


def _trial(rules: Rules, side: ObservedSide, place: str) -> Trial:
    passed = None if side.error else side.passed
    if passed is None and not rules.unknown_is_not_zero:
        return Trial(None, side.error)
    values = {k: v for k, v in (side.model_extra or {}).items() if isinstance(v, int | float)}
    for name, value in values.items():
        if not abs(value) <= limits.MAGNITUDE:
            raise Refusal("invalid_report", f"{place} has a `{name}` that is out of range.")
    return Trial(passed, side.error or None, {name: float(value) for name, value in values.items()})


def evidence_of_report(
    report: PairedReport, pairing: Pairing | None, decimals: Mapping[str, int], source: str
) -> Evidence:
    """Refuses a report that contradicts itself. `decimals` has the places written per metric."""
    outcomes = report.paired_outcomes
    if outcomes.total != report.valid_pairs:
        raise _inconsistent(
            source,
            f"`paired_outcomes` sum to {outcomes.total}, but `valid_pairs` is {report.valid_pairs}",
        )
    gaps = report.infrastructure_failures
    if pairing and ((counted := count_outcomes(pairing.cases)) != outcomes or pairing.gaps > gaps):
        totals = {**counted.to_json(), "infrastructure_failures": pairing.gaps}
        raise _inconsistent(
            source, f"its totals differ from its `observations`, which give {totals}"
        )
    parent, candidate = (
        {name: exact(value) for name, value in side.items()}
        for side in (report.parent_metrics, report.candidate_metrics)
    )
    if outcomes.total:
        _check_stated((parent, candidate), outcomes, pairing, decimals, source)
    origin: Origin = "imported" if pairing else "declared"
    return Evidence(origin, outcomes, gaps, pairing, (parent, candidate), identity=report.identity)


def _check_stated(
    stated: tuple[Metrics, Metrics],
    outcomes: PairedOutcomes,
    pairing: Pairing | None,
    decimals: Mapping[str, int],
    source: str,
) -> None:
    counted = metrics.from_counts(outcomes)
    cases = without_gaps(pairing.cases) if pairing else []
    for position, side in enumerate(SIDES):
        trials = [getattr(case, side) for case in cases]
        pooled = [[trial] for case in trials for trial in case]
        # An evaluator may average per case, as we do, or over all trials.
        readings = [
            counted[position],
            *(metrics.from_trials(t, stated[position]) for t in (trials, pooled)),
        ]
        for name, value in stated[position].items():
            computed = [reading[name] for reading in readings if name in reading]
            # The parent's regression rate is against its own parent, which this report lacks.
            if not computed or (side, name) == ("parent", REGRESSION_RATE):
                continue
            places = max(decimals.get(f"{side}_metrics.{name}", 0), int(name.endswith("_rate")))
            slack = Fraction(1, 2 * 10**places) + abs(value) / 10**9 + Fraction(1, 10**12)
            if all(abs(value - other) > slack for other in computed):
                swapped = name == PASS_RATE and abs(value - counted[1 - position][name]) <= slack
                hint = "; the two sides look swapped" if swapped else ""
                raise _inconsistent(
                    source,
                    f"`{side}_metrics.{name}` is {format_number(value)}, but its counts give "
                    f"{format_number(computed[0])}{hint}",
                )


def _inconsistent(source: str, cause: str) -> Refusal:
    return Refusal("inconsistent_report", f"{source}: {cause}. Mend the evaluator that wrote it.")


def corpus_of(run: Run) -> str:
    return sha256(canonical(sorted(case.input or case.id for case in run.cases)))


def identity_of(run: Run) -> dict[str, str]:
    """The harness, model and grader, as far as the run's file names them."""
    parts = {
        "harness_fingerprint": run.tool,
        "model_fingerprint": run.model,
        "rubric_fingerprint": run.grader,
    }
    return {key: value for key, value in parts.items() if value}


def differences(one: Mapping[str, str], other: Mapping[str, str]) -> list[str]:
    """The keys that both state, with different values."""
    return [key for key in one if key in other and one[key] != other[key]]


def require_same(
    found: Mapping[str, str], frozen: Mapping[str, str], source: str, than: str
) -> None:
    for key in differences(found, frozen):
        what = f"the {key.removesuffix('_fingerprint')} {clip(found[key])!r}"
        raise changed_identity(
            source, f"{what} ({key}), where {than} has {clip(frozen[key])!r}", key
        )


# Values that the evidence lacks, or has only on a trial that broke.
#
# Unknown is not zero: a blank never helps a candidate. A violation that was seen always counts.


class Blanks(NamedTuple):
    """The cases that lack the column behind a metric."""

    metric: str
    column: str
    case_ids: list[str]


def tolerated(thresholds: Thresholds, evidence: Evidence, columns: set[str]) -> list[Blanks]:
    """Refuses blanks that leave a check unknown, and returns the rest."""
    rules, objective = thresholds.rules, thresholds.objective
    cases = without_gaps(evidence.cases)
    if rules.unknown_is_not_zero:
        columns = columns | metrics.columns_of(evidence.candidate_trials)
    compared, found = objective.compared_metrics, []
    for metric in objective.metrics:
        if (column := _column(metric, columns)) is None:
            continue
        both = metric in compared or not rules.unknown_is_not_zero
        trials = {c.id: [*c.parent, *c.candidate] if both else c.candidate for c in cases}
        blank = {name: sum(column not in t.values for t in seen) for name, seen in trials.items()}
        if not (lacking := [name for name, number in blank.items() if number]):
            continue
        blanks = Blanks(metric, column, lacking)
        if metric == objective.primary_metric:
            raise _refusal(blanks, "and it is the primary metric")
        limits = [rule for rule in objective.hard_constraints if rule.metric == metric]
        allowed = rules.blank_cost_share * sum(case.paired for case in cases)
        too_many = (limits and column not in _COSTS) or sum(blank.values()) > allowed
        is_lost_anyway = any(map(_allows_none, limits)) and _violated(evidence, column)
        if rules.unknown_is_not_zero and too_many and not is_lost_anyway:
            raise _refusal(blanks, f"so the check on {metric} cannot be made")
        found.append(blanks)
    return found


def _refusal(blanks: Blanks, consequence: str) -> Refusal:
    return Refusal(
        "missing_metric",
        f"`{blanks.column}` is empty for {count(len(blanks.case_ids), 'case')} "
        f"({join_truncated(blanks.case_ids)}), {consequence}. A blank is not a zero: fill it in, "
        "or mark those trials as errors.",
        metric=blanks.metric,
    )


def refuse_skipped_violations(objective: Objective, seen: Mapping[str, str]) -> None:
    """`seen` gives a place for each column that is above zero on a row that was left out."""
    for rule in objective.hard_constraints:
        column = _column(rule.metric, set(seen))
        if column and column not in _COSTS and (rule.op[0] == "<" or _allows_none(rule)):
            raise Refusal(
                "invalid_report",
                f"{seen[column]}: it is marked as skipped, but its `{column}` is above zero, and "
                "the objective limits that. Give it a verdict or mark it as an error, so that it "
                "counts.",
            )


def charged(thresholds: Thresholds, cases: list[PairedCase], columns: set[str]) -> list[PairedCase]:
    """A blank takes the worst value seen for the candidate, and the best for the parent."""
    objective = thresholds.objective
    if not thresholds.rules.unknown_is_not_zero:
        return cases
    signs = {
        column: 1 if rule.op[0] == ">" else -1
        for rule in objective.hard_constraints
        if (column := _column(rule.metric, columns)) in _COSTS
    }
    directions = {rule.metric: rule.direction for rule in objective.secondary_metrics}
    if tie := objective.tie_breaker:
        directions[tie.metric] = tie.direction
    for metric, direction in directions.items():
        if column := _column(metric, columns):
            signs[column] = sign_of(direction)
    trials = [trial for case in cases for trial in (*case.parent, *case.candidate)]
    best, worst = {}, {}
    for column, sign in signs.items():
        if len(seen := [t.values[column] for t in trials if column in t.values]) < len(trials):
            worst[column], best[column] = (min(seen), max(seen))[::sign]
    if not best:
        return cases
    return [
        replace(
            case,
            parent=[replace(t, values=best | t.values) for t in case.parent],
            candidate=[replace(t, values=worst | t.values) for t in case.candidate],
        )
        for case in cases
    ]


def seen_violations(
    thresholds: Thresholds, evidence: Evidence, parent: Metrics, found: Metrics
) -> Metrics:
    """The candidate's metrics that break a hard constraint, though they hold on the valid pairs.

    They count all that the candidate was seen to do: in a trial with an error, in one with no
    parent's trial beside it, or in a refused attempt.
    """
    if not thresholds.rules.unknown_is_not_zero:
        return {}
    broken = {}
    for rule in thresholds.objective.hard_constraints:
        limit = bound_of(rule, parent)
        if not holds(found[rule.metric], rule.op, limit):
            continue
        earlier = evidence.earlier if _allows_none(rule) else []
        for seen in (evidence.candidate_trials, *earlier):
            if column := _column(rule.metric, metrics.columns_of(seen)):
                value = metrics.from_trials(seen, [rule.metric])[rule.metric]
                # The time or cost of a call that broke off says nothing of a usual one.
                is_typical = column in _COSTS and not rule.metric.startswith("total_")
                if not is_typical and not holds(value, rule.op, limit):
                    broken[rule.metric] = value
    return broken


def _column(metric: str, columns: set[str]) -> str | None:
    spec = metrics.spec_for(metric, columns)
    return spec.column if spec and spec.column != PASSED else None


def _allows_none(rule: HardConstraint) -> bool:
    """Whether a single violation breaks the rule, whatever the other trials show."""
    return not rule.relative_to and rule.value == 0 and rule.op in ("<=", "==")


def _violated(evidence: Evidence, column: str) -> bool:
    return any(t.values.get(column, 0) > 0 for case in evidence.candidate_trials for t in case)
