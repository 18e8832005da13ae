"""What a suite can prove, in words."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from skillratchet.base.phrases import count, points
from skillratchet.cases import planner
from skillratchet.cases.provenance_notices import model_labelled_sentence
from skillratchet.contracts.cases import Case
from skillratchet.contracts.objective import Objective
from skillratchet.contracts.suites import SuitePower
from skillratchet.gate.feasibility import is_modelled
from skillratchet.gate.thresholds import validation_thresholds
from skillratchet.gate.versions import current_rules

_DRASTIC = 0.5
_NOT_MODELLED = "What passes the gate. Its chance of that is worked out only for a pass rate."


def what_it_can_prove(objective: Objective, found: SuitePower, cases: Sequence[Case]) -> str:
    """One line for each kind of claim, and then what more cases would buy."""
    is_known = is_modelled(validation_thresholds(current_rules(), objective))
    lines = [
        "Proven: " + (" ".join(_proven(found, cases)) if is_known else _NOT_MODELLED),
        "On these cases: `check` shows whether an edit made these very cases better or worse. It "
        "promotes nothing.",
        "Likely: A gain that does not pass the gate is only an estimate.",
        model_labelled_sentence(found.model_labelled_cases, len(cases)),
        " ".join(_more_cases(found)),
    ]
    return "\n".join(filter(None, lines))


def _points(gain: float) -> str:
    """Rounded up, so that it promises no more than is so."""
    return points(math.ceil(round(100 * gain, 6)) / 100)


def _proven(found: SuitePower, cases: Sequence[Case]) -> Iterator[str]:
    validation = [case for case in cases if case.split == "validation"]
    units, gain, fewest = found.validation_units, found.detectable_gain, found.fewest_repairs
    held_out = count(units, "validation family", "validation families")
    held_out = count(units, "validation case") if units == len(validation) else held_out
    if fewest is None:
        yield f"Nothing. With {held_out}, even an edit that mends all fails the gate."
        return
    if gain is None or gain > _DRASTIC:
        yield "Only a drastic gain, and `evaluate` says whether enough cases fail for one."
    yield f"An edit must mend at least {fewest:,} of the {held_out}, and more if it breaks any."
    yield from _one_way_only(validation, fewest)
    if gain:
        yield (
            f"A true gain of {_points(gain)} on cases like these passes 4 times in 5, if "
            f"{found.flip_rate:.0%} of verdicts flip on a rerun."
        )
    if sealed := sum(case.split == "test" for case in cases):
        yield f"To ship, it must then pass again on {count(sealed, 'sealed case')}."
    else:
        yield "No case is sealed for a final test, so a gain will run high."


def _one_way_only(validation: Sequence[Case], fewest: int) -> Iterator[str]:
    """A description usually errs one way, and then only the queries of one kind can be mended."""
    kinds = Counter(case.should_trigger for case in validation)
    if kinds[None] or min(kinds[True], kinds[False]) >= 2 * fewest:
        return
    yield f"Of the queries, {kinds[True]:,} should trigger the skill and {kinds[False]:,} not."
    faults = {"too rarely": kinds[True], "too often": kinds[False]}
    if hopeless := [fault for fault, size in faults.items() if size < fewest]:
        yield f"A cure for firing {' or '.join(hopeless)} cannot pass by itself."
    if barely := [fault for fault, size in faults.items() if size == fewest]:
        yield f"A cure for firing {' or '.join(barely)} passes only if all {fewest} fail now."


def _more_cases(found: SuitePower) -> Iterator[str]:
    if not found.more_cases:
        return
    sizes = ", ".join(f"{_points(s.gain)} with {s.cases:,}" for s in found.more_cases)
    yield f"More cases: `cases grow` drafts them. Distinct tasks would prove {sizes}."
    if not found.test_units:
        yield f"From {planner.FEWEST_FOR_A_TEST} on, some are sealed for a final test."
