"""Whether a set of cases could ever pass its objective, and the design that gives its power."""

from collections.abc import Iterator
from fractions import Fraction
from typing import TYPE_CHECKING

from skillratchet.base.phrases import count, format_number
from skillratchet.contracts.objective import PASS_RATE, REGRESSION_RATE
from skillratchet.contracts.runs import Run
from skillratchet.gate.effect import can_be_significant
from skillratchet.gate.metrics import Metrics, exact, holds
from skillratchet.gate.pairing import copies_of, unit_names
from skillratchet.gate.thresholds import Thresholds

if TYPE_CHECKING:
    pass


def obstacles(
    thresholds: Thresholds, baseline: Metrics, pairs: int, run: Run | None
) -> Iterator[str]:
    """Reasons why even a candidate that passes every case would be turned down."""
    objective, test = thresholds.objective, thresholds.objective.statistics.test
    if pairs < thresholds.minimum_valid_pairs:
        yield (
            f"It gives {count(pairs, 'pair')}, and `minimum_valid_pairs` is "
            f"{thresholds.minimum_valid_pairs:,}."
        )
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
