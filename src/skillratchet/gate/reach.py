"""Whether a validation set could ever pass its objective."""

from collections.abc import Iterator
from fractions import Fraction

from skillratchet.contracts.errors import count
from skillratchet.contracts.objective import PASS_RATE, REGRESSION_RATE
from skillratchet.contracts.runs import Run
from skillratchet.gate.checks import holds
from skillratchet.gate.effect import can_be_significant, too_few_families
from skillratchet.gate.metrics import Metrics, exact, shown
from skillratchet.gate.terms import Terms


def obstacles(terms: Terms, baseline: Metrics, pairs: int, run: Run | None) -> Iterator[str]:
    """Reasons why even a candidate that passes every case would be turned down."""
    objective, test = terms.objective, terms.objective.statistics.test
    if pairs < terms.minimum_valid_pairs:
        yield (
            f"It gives {count(pairs, 'pair')}, and `minimum_valid_pairs` is "
            f"{terms.minimum_valid_pairs:,}."
        )
    for rule in objective.hard_constraints:
        tries = (Fraction(0), Fraction(1), min(max(exact(rule.value), Fraction(0)), Fraction(1)))
        is_rate = rule.metric in (PASS_RATE, REGRESSION_RATE)
        if is_rate and not any(holds(value, rule.op, exact(rule.value)) for value in tries):
            yield f"{rule.metric} lies between 0 and 1, so it cannot be {rule.op} {rule.value:g}."
    units = improvable = pairs
    if run is not None:
        by_family = objective.statistics.unit != "case"
        keyed = [((by_family and case.family) or (case.id,), case) for case in run.cases]
        units = len({key for key, _ in keyed})
        improvable = len({key for key, c in keyed if not all(t.passed for t in c.trials.values())})
    if not can_be_significant(units, test, terms.alpha):
        grouped = run is not None and units < len(run.cases)
        yield too_few_families(units) if grouped else _too_few(units, terms)
    elif objective.primary_metric == PASS_RATE and terms.sign > 0 and PASS_RATE in baseline:
        room = 1 - baseline[PASS_RATE]
        improvable = round(room * pairs) if run is None else improvable
        if room <= exact(terms.min_delta):
            yield (
                f"The baseline passes {shown(1 - room)}, so no gain can be above `min_delta` "
                f"({terms.min_delta:g}; 0.03 means 3 points)."
            )
        elif not can_be_significant(improvable, test, terms.alpha):
            yield f"The baseline leaves too little to repair. {_too_few(improvable, terms)}"


def _too_few(units: int, terms: Terms) -> str:
    return (
        f"With {count(units, 'independent unit')} improving and none worse, the p-value is still "
        f"above {terms.alpha:g}. Add harder cases."
    )
