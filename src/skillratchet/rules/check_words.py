"""Each check of the gate in plain words, with its two figures in one unit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from skillratchet.contracts.decision import Check
from skillratchet.contracts.objective import PASS_RATE, Objective
from skillratchet.rules.metrics import OPERATORS, format_number
from skillratchet.rules.verdicts import RATES, level, name_of, signed

_Format = Callable[[float], str]
_share: _Format = partial(level, metric=PASS_RATE)
_p_value: _Format = "{:.3g}".format
_SUBJECTS: dict[str, tuple[str, _Format]] = {
    "valid_pairs": ("the number of {unit}s with a result on both sides", format_number),
    "infrastructure_failures": ("the number of {unit}s with no result", format_number),
    "significance": ("the one-sided p-value", _p_value),
    "tie_breaker_significance": ("the tie-breaker's one-sided p-value", _p_value),
    "protected_pass_rate": ("the pass rate of a protected group", _share),
    "protected_regressions": ("the number of {unit}s broken in a protected group", format_number),
    "min_retention": ("the share of earlier passes that it kept", _share),
    "screen_repairs": ("the net number of trials fixed on the cases it named", format_number),
    "screen_protects": ("the number of protected train cases broken", format_number),
    "futility": ("its chance of passing if it went on", _share),
}


@dataclass(frozen=True, kw_only=True)
class WordedCheck:
    subject: str
    """Such as "the gain in the pass rate". It holds no text of a user's."""
    observed: str
    needed: str
    """Such as "above +2.0 points"."""
    group: str
    """Which protected group it is about, in the user's words. Otherwise it is empty."""
    is_at_best: bool
    """The run stopped early, and `observed` is the best that it could still have reached."""

    @property
    def clause(self) -> str:
        verb = "could at best be" if self.is_at_best else "is"
        return f"{self.subject} {verb} {self.observed}, and had to be {self.needed}"


def worded(check: Check, objective: Objective, unit: str = "trial") -> WordedCheck:
    """`unit` is what the decision counts in: its `Verdict.unit`."""
    name, _, about = check.name.partition(":")
    subject, written = _SUBJECTS.get(name) or _about_a_metric(
        name, about or objective.primary_metric
    )
    observed, limit = check.observed, check.limit
    shown = "unknown" if observed is None else written(observed)
    if observed is not None and observed != limit and shown == written(limit):
        shown = f"just {'over' if observed > limit else 'under'} {shown}"
    return WordedCheck(
        subject=subject.format(unit=unit),
        observed=shown,
        needed=f"{OPERATORS[check.op][1]} {written(limit)}",
        group=about if check.kind == "protected" else "",
        is_at_best=check.message.startswith(f"The best {about} still possible"),
    )


def _about_a_metric(check: str, metric: str) -> tuple[str, _Format]:
    def gain(value: float) -> str:
        return signed(value, metric) + " points" * (metric in RATES)

    if check in ("min_delta", "tie_breaker"):
        return f"the gain in {name_of(metric)}", gain
    if check == "non_inferiority":
        return f"the lowest plausible gain in {name_of(metric)}", gain
    return name_of(metric), partial(level, metric=metric)
