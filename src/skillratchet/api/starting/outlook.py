"""What a suite can prove and what a night on it costs, from the gate and its model of power."""

import math
from collections.abc import Iterator, Sequence

from skillratchet.analysis import sizing
from skillratchet.api.starting.probe import Probed
from skillratchet.contracts.cases import Case, is_model_labelled
from skillratchet.contracts.errors import count
from skillratchet.contracts.objective import Objective
from skillratchet.contracts.runs import Split
from skillratchet.contracts.starts import NightCost, SuitePower, SuiteSize
from skillratchet.evaluation.suite import EvalSuite
from skillratchet.rules.effect import can_be_significant
from skillratchet.rules.feasibility import design_of, is_modelled
from skillratchet.rules.metrics import exact
from skillratchet.rules.provenance import model_labelled_sentence
from skillratchet.rules.thresholds import validation_thresholds
from skillratchet.rules.units import count_units
from skillratchet.rules.versions import current_rules
from skillratchet.stats import power

_GAINS = (0.3, 0.2, 0.1)
_EDITS = 10
_NOT_MODELLED = "what passes the gate. Its chance of that is worked out only for a pass rate."


def suite_power(objective: Objective, cases: Sequence[Case]) -> SuitePower:
    rules, rule = current_rules(), objective.statistics
    thresholds = validation_thresholds(rules, objective)

    def units_in(split: Split | None) -> int:
        entries = [case.entry() for case in cases if split in (None, case.split)]
        return count_units(rules, entries, rule.unit)

    size, units = sum(case.split == "validation" for case in cases), units_in("validation")
    design = design_of(thresholds, sizing.FLIP_RATE, size, 1, units)
    is_known = is_modelled(thresholds)
    gain = power.detectable_gain(design) if is_known else None
    repairs = power.smallest(
        lambda n: (
            n > units * exact(objective.min_delta)
            and can_be_significant(n, rule.test, thresholds.alpha)
        ),
        units,
    )
    lacking = {g: (sizing.units_needed(g) or 0) - units_in(None) for g in _GAINS if g < (gain or 1)}
    return SuitePower(
        flip_rate=sizing.FLIP_RATE,
        validation_units=units,
        test_units=units_in("test"),
        fewest_repairs=repairs if is_known else None,
        detectable_gain=gain,
        model_labelled_cases=sum(is_model_labelled(case.tags) for case in cases),
        more_cases=[
            SuiteSize(cases=len(cases) + n, gain=g)
            for g, n in lacking.items()
            if n > 0 and is_known
        ],
    )


def can_prove(
    objective: Objective, found: SuitePower, cases: Sequence[Case], grow_steps: Sequence[str]
) -> str:
    """One line for each kind of claim, and then what more cases would buy."""
    is_known = is_modelled(validation_thresholds(current_rules(), objective))
    lines = [
        "Proven, about cases like these: "
        + (" ".join(_proven(found, cases)) if is_known else _NOT_MODELLED),
        "On these cases: `optimize-skill check` repeats them, to show whether a change made these "
        "very cases better or worse. That says nothing of other cases, and promotes nothing.",
        "Likely: a gain that does not pass the gate is only an estimate, and never becomes the "
        "best version.",
        model_labelled_sentence(found.model_labelled_cases, len(cases)),
        " ".join(_more_cases(found, grow_steps)),
    ]
    return "\n".join(filter(None, lines))


def _points(gain: float) -> str:
    return f"{math.ceil(round(100 * gain, 6))} points"


def _proven(found: SuitePower, cases: Sequence[Case]) -> Iterator[str]:
    size, units = sum(case.split == "validation" for case in cases), found.validation_units
    noun = ("validation case",) if units == size else ("validation family", "validation families")
    if found.fewest_repairs is None:
        yield f"nothing. With {count(units, *noun)}, even an edit that mends all fails the gate."
        return
    yield (
        f"to pass the gate, an edit must mend at least {found.fewest_repairs:,} of the "
        f"{count(units, *noun)}, and more if it breaks any. So the skill must fail that many "
        "now."
    )
    if found.detectable_gain:
        yield (
            f"A true gain of {_points(found.detectable_gain)} or more passes 4 times in 5, "
            f"assuming that {found.flip_rate:.0%} of verdicts flip on a rerun."
        )
    if sealed := sum(case.split == "test" for case in cases):
        yield f"A final test on {count(sealed, 'sealed case')} then decides what ships."
    else:
        yield "No case is sealed for a final test, so a gain rests on validation, which runs high."


def _more_cases(found: SuitePower, grow_steps: Sequence[str]) -> Iterator[str]:
    if found.more_cases:
        sizes = ", ".join(f"{_points(s.gain)} with {s.cases:,}" for s in found.more_cases)
        yield f"More cases, each a task of its own, would prove a smaller gain: {sizes}."
    if grow_steps:
        yield (
            f"From {sizing.FEWEST_FOR_A_TEST} on, a proposer has cases to learn from and a final "
            f"test is sealed. `{grow_steps[0]}` drafts them, and `{grow_steps[1]}` carries on with "
            "them."
        )


def night_cost(suite: EvalSuite, probed: Probed, jobs: int) -> NightCost:
    """The train cases run once, and each edit takes a proposal and a whole validation."""

    def calls(split: Split) -> int:
        return sum(1 + suite.judge_calls(case) for case in suite.split(split))

    trials = len(suite.split("train")) + _EDITS * 2 * len(suite.split("validation"))
    per_edit = 1 + 2 * calls("validation")
    return NightCost(
        edits=_EDITS,
        calls=calls("train") + _EDITS * per_edit,
        calls_per_edit=per_edit,
        cost=round(trials * probed.cost, 6) or None,
        minutes=round(trials * probed.probe.seconds / jobs / 60, 2),
        jobs=jobs,
        final_test_calls=2 * calls("test"),
    )
