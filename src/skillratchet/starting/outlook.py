"""What a suite can prove and what a night on it costs, from the gate and its model of power."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from skillratchet.base.phrases import count
from skillratchet.cases import planner
from skillratchet.cases.provenance_notices import model_labelled_sentence
from skillratchet.contracts.cases import Case, is_model_labelled
from skillratchet.contracts.objective import Objective
from skillratchet.contracts.runs import Split
from skillratchet.contracts.suites import NightCost, SuitePower, SuiteSize
from skillratchet.gate.effect import can_be_significant
from skillratchet.gate.feasibility import design_of, is_modelled
from skillratchet.gate.metrics import exact
from skillratchet.gate.pairing import count_units
from skillratchet.gate.thresholds import validation_thresholds
from skillratchet.gate.versions import current_rules
from skillratchet.starting.first_trial import Probed
from skillratchet.stats import power
from skillratchet.trials.suite import EvalSuite

_GAINS = (0.3, 0.2, 0.1)
_EDITS, _POOLED_EDITS, _EDITS_IN_A_PROPOSAL = 10, 40, 5
_FEWEST_PAIRS, _MOST_PAIRS, _PAIRS_FOR_EACH_CASE = 200, 1000, 8
_DRASTIC = 0.5
_NOT_MODELLED = "What passes the gate. Its chance of that is worked out only for a pass rate."


def suite_power(objective: Objective, cases: Sequence[Case]) -> SuitePower:
    rules, rule = current_rules(), objective.statistics
    thresholds = validation_thresholds(rules, objective)

    def units_in(split: Split | None) -> int:
        entries = [case.entry() for case in cases if split in (None, case.split)]
        return count_units(rules, entries, rule.unit)

    size, units = sum(case.split == "validation" for case in cases), units_in("validation")
    design = design_of(thresholds, planner.FLIP_RATE, size, 1, units)
    is_known = is_modelled(thresholds)
    gain = power.detectable_gain(design) if is_known else None
    repairs = power.smallest(
        lambda n: (
            n > units * exact(objective.min_delta)
            and can_be_significant(n, rule.test, thresholds.alpha)
        ),
        units,
    )
    lacking = {
        g: (planner.units_needed(g) or 0) - units_in(None) for g in _GAINS if g < (gain or 1)
    }
    return SuitePower(
        flip_rate=planner.FLIP_RATE,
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


def can_prove(objective: Objective, found: SuitePower, cases: Sequence[Case]) -> str:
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
    return f"{math.ceil(round(100 * gain, 6))} points"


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


def night_cost(suite: EvalSuite, probed: Probed, jobs: int, strategy: str) -> NightCost:
    """One at a time, each edit takes a whole validation. A pool takes its pairs, and then one."""

    def calls(split: Split) -> int:
        return sum(1 + suite.judge_calls(case) for case in suite.split(split))

    train, validation = len(suite.split("train")), len(suite.split("validation"))
    edits, tries, proposals, on_train = _EDITS, _EDITS, _EDITS, train
    if strategy == "pool" and train:
        edits, tries, proposals = _POOLED_EDITS, 1, _POOLED_EDITS // _EDITS_IN_A_PROPOSAL
        on_train = 2 * min(_MOST_PAIRS, max(_FEWEST_PAIRS, _PAIRS_FOR_EACH_CASE * train))
    trials = on_train + tries * 2 * validation
    total = on_train * calls("train") // max(1, train) + proposals + tries * 2 * calls("validation")
    return NightCost(
        edits=edits,
        calls=total,
        calls_per_edit=math.ceil(total / edits),
        cost=round(trials * probed.cost, 6) or None,
        minutes=round(trials * probed.probe.seconds / jobs / 60, 2),
        jobs=jobs,
        final_test_calls=2 * calls("test"),
    )
