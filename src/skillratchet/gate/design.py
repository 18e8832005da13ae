"""An objective's terms as a design whose power can be worked out."""

from skillratchet.contracts.objective import PASS_RATE, REGRESSION_RATE, HardConstraint
from skillratchet.gate.terms import Terms
from skillratchet.stats.power import Design


def regression_cap(rule: HardConstraint) -> float | None:
    """The highest regression rate that a constraint lets through, if it is such a cap."""
    if rule.metric != REGRESSION_RATE or rule.op not in ("<", "<=", "=="):
        return None
    return min(1.0, rule.value - 1e-12 * (rule.op == "<"))


def design_of(terms: Terms, flip_rate: float, cases: int, trials: int, units: int) -> Design:
    caps = [
        cap
        for rule in terms.objective.hard_constraints
        if (cap := regression_cap(rule)) is not None
    ]
    return Design(
        cases=cases,
        flip_rate=flip_rate,
        trials=trials,
        family_size=cases / units,
        test=terms.objective.statistics.test,
        alpha=terms.alpha,
        min_delta=terms.min_delta,
        max_regression_rate=min(caps, default=1),
    )


def is_modelled(terms: Terms) -> bool:
    """Power is worked out for a pass rate that should rise, and for nothing else."""
    return terms.objective.primary_metric == PASS_RATE and terms.sign > 0
