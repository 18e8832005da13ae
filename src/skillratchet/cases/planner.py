"""The planner: how a suite is split, what it can prove, and what that costs.

`plan`, `start` and `cases grow` all ask here. Sizes count independent units: a family, or a case
that has none. With no runs to measure, the noise is taken to be `FLIP_RATE`.
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist, fmean
from typing import TYPE_CHECKING, Any

from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.cases.splits import groups_of
from skillratchet.contracts.cases import Case, is_model_labelled
from skillratchet.contracts.events import Noise
from skillratchet.contracts.objective import (
    ALLOWED_PATHS,
    MIN_DELTA,
    PASS_RATE,
    REGRESSION_RATE,
    SCORE,
    EditBudget,
    HardConstraint,
    Holdout,
    Objective,
)
from skillratchet.contracts.outputs import TestPower
from skillratchet.contracts.runs import Run, Split
from skillratchet.contracts.suites import (
    CandidateCost,
    ConstraintRisk,
    NightCost,
    PlanResult,
    Sample,
    SuitePower,
    SuiteSize,
)
from skillratchet.gate.effect import can_be_significant
from skillratchet.gate.holdout import repeats_for, sealed_units, trials_for_a_proof, unseen_units
from skillratchet.gate.metrics import exact
from skillratchet.gate.noise import flaky_cases
from skillratchet.gate.pairing import count_units
from skillratchet.gate.thresholds import (
    Thresholds,
    final_thresholds,
    is_modelled,
    validation_thresholds,
)
from skillratchet.gate.versions import Rules, current_rules
from skillratchet.stats import power
from skillratchet.stats.mcnemar import TARGET_POWER
from skillratchet.stats.power import PowerDesign

if TYPE_CHECKING:
    from skillratchet.trials.suite import EvalSuite
from skillratchet.workspace.state import noise_stop

_MOST_MODELLED_CASES = 100_000
FLIP_RATE = power.TYPICAL_FLIP_RATE
HELD_OUT_SHARE = 0.4
"""Of a suite that is split three ways, for validation and again for the final test."""
FEWEST_HELD_OUT = 8
"""The gate needs four repairs and no regression, so here an edit that mends half can pass."""
FEWEST_FOR_TRAIN = math.ceil(FEWEST_HELD_OUT * 3 / 2)
FEWEST_FOR_A_TEST = math.ceil(FEWEST_HELD_OUT / HELD_OUT_SHARE)
_GAINS = (0.3, 0.2, 0.1)
_EDITS, _POOLED_EDITS, _EDITS_IN_A_PROPOSAL = 10, 40, 5
_FEWEST_PAIRS, _MOST_PAIRS, _PAIRS_FOR_EACH_CASE = 200, 1000, 8
_CAP_RISK, _WORRYING_RISK = 0.01, 0.05


def holdout_for(cases: Sequence[Case]) -> Holdout:
    """One sealed set, unless the cases name a validation split or are too few to seal any."""
    named = {case.split for case in cases}
    is_too_few = None in named and len(groups_of(list(cases))) < FEWEST_FOR_TRAIN
    return "double" if "validation" in named or is_too_few else "single"


def ratios_for(units: int, holdout: Holdout = "double") -> dict[Split, float]:
    """With two holdouts, validation is served first, then train, and then the final test."""
    if holdout == "single":
        return {"train": 1 - (sealed := sealed_units(units) / units), "test": sealed}
    if units >= FEWEST_FOR_A_TEST:
        return {"train": 0.2, "validation": HELD_OUT_SHARE, "test": HELD_OUT_SHARE}
    if units >= FEWEST_FOR_TRAIN:
        return {"train": 1 / 3, "validation": 2 / 3, "test": 0}
    return {"train": 0, "validation": 1, "test": 0}


def _default_design(units: int, holdout: Holdout) -> PowerDesign:
    """The default test of this many independent cases."""
    trials = repeats_for(units) if holdout == "single" else 1
    return PowerDesign(units, FLIP_RATE, trials, min_delta=MIN_DELTA)


def provable_gain(cases: list[Case]) -> float | None:
    """The smallest true gain that passes the first test 4 times in 5.

    Unless the cases name their splits, it is for those that `start` would give them.
    """
    holdout = holdout_for(cases)
    deciding = _deciding_split(holdout)
    if all(case.split for case in cases):
        units = len(groups_of([case for case in cases if case.split == deciding]))
    else:
        families = len(groups_of(cases))
        units = round(families * ratios_for(families, holdout)[deciding])
    return power.detectable_gain(_default_design(units, holdout)) if units else None


def _deciding_split(holdout: Holdout) -> Split:
    """The first that an edit must pass on."""
    return "test" if holdout == "single" else "validation"


def units_needed(gain: float, holdout: Holdout = "single") -> int | None:
    """The size of a suite, split as `start` splits it, that proves this gain 4 times in 5."""
    once = power.cases_for(_default_design(1, "double"), gain) if gain > MIN_DELTA else None
    if once is None:
        return None
    most = max(FEWEST_FOR_A_TEST, math.ceil(round(once / HELD_OUT_SHARE, 9)))
    if holdout == "double":
        return most

    def is_enough(units: int) -> bool:
        design = _default_design(sealed_units(units), holdout)
        return units >= FEWEST_FOR_TRAIN and power.power(design, gain) >= TARGET_POWER

    return power.smallest(is_enough, most) or most


def suite_power(objective: Objective, cases: Sequence[Case], gain: float | None) -> SuitePower:
    """`gain` is the one in hand, if there is one.

    The share of criteria met varies less than a pass does, so there the figures are floors.
    """
    rules, rule, holdout = current_rules(), objective.statistics, objective.holdout
    final = final_thresholds(rules, objective)
    first = final if holdout == "single" else validation_thresholds(rules, objective)

    def units_in(split: Split | None) -> int:
        entries = [case.entry() for case in cases if split in (None, case.split)]
        return count_units(rules, entries, rule.unit)

    def design(thresholds: Thresholds, split: Split) -> PowerDesign:
        size = sum(case.split == split for case in cases)
        trials = trials_for_a_proof(objective, size) if holdout == "single" else 1
        return design_of(thresholds, FLIP_RATE, size, trials, units_in(split))

    units, deciding = units_in(_deciding_split(holdout)), design(first, _deciding_split(holdout))
    is_known = is_modelled(first) or (objective.primary_metric == SCORE and first.sign > 0)
    smallest = power.detectable_gain(deciding) if is_known else None
    repairs = power.smallest(
        lambda n: (
            n > units * exact(first.min_delta) and can_be_significant(n, rule.test, first.alpha)
        ),
        units,
    )
    grown = holdout if units_in("test") else "single"
    lacking = {
        g: (units_needed(g, grown) or 0) - units_in(None) for g in _GAINS if g < (smallest or 1)
    }
    gain, chance = min(1, gain or power.REFERENCE_GAIN), None
    if is_known and units_in("test"):
        tests = [deciding] if holdout == "single" else [deciding, design(final, "test")]
        chance = math.prod(power.power(test, gain) for test in tests)
    return SuitePower(
        flip_rate=FLIP_RATE,
        validation_units=units_in("validation"),
        test_units=units_in("test"),
        test_trials=trials_for_a_proof(objective, sum(case.split == "test" for case in cases)),
        fewest_repairs=repairs if is_known else None,
        detectable_gain=smallest,
        gain=gain,
        chance_of_shipping=chance and round(chance, 3),
        model_labelled_cases=sum(is_model_labelled(case.tags) for case in cases),
        more_cases=[
            SuiteSize(cases=len(cases) + n, gain=g)
            for g, n in lacking.items()
            if n > 0 and is_known
        ],
    )


def power_of_test(
    thresholds: Thresholds,
    cases: int,
    units: int,
    trials: int,
    noise: Noise | None,
    *,
    sealed: bool,
) -> TestPower:
    """The chance that a final test of this size passes the usual gain."""
    flip_rate = noise.flip_rate if noise else FLIP_RATE
    shrink = min(1.0, _MOST_MODELLED_CASES / cases)
    design = design_of(
        thresholds, flip_rate, round(cases * shrink), trials, max(1, round(units * shrink))
    )
    return TestPower(
        power=round(power.power(design, power.REFERENCE_GAIN), 4),
        gain=power.REFERENCE_GAIN,
        cases=cases,
        sealed=sealed,
        flip_rate=flip_rate,
        flip_rate_measured=noise is not None,
    )


def night_cost(
    suite: "EvalSuite", objective: Objective, jobs: int, cost: float, seconds: float
) -> NightCost:
    """One at a time, each edit takes a whole validation. A pool takes its pairs, and then one.

    `cost` and `seconds` are those of one trial.
    """

    def calls(split: Split) -> int:
        return sum(1 + suite.judge_calls(case) for case in suite.split(split))

    train, validation = len(suite.split("train")), len(suite.split("validation"))
    edits, tries, proposals, on_train = _EDITS, _EDITS, _EDITS, train
    if objective.search.strategy != "one_at_a_time" and train:
        edits, tries, proposals = _POOLED_EDITS, 1, _POOLED_EDITS // _EDITS_IN_A_PROPOSAL
        on_train = 2 * min(_MOST_PAIRS, max(_FEWEST_PAIRS, _PAIRS_FOR_EACH_CASE * train))
    if objective.holdout == "single":
        on_train += 2 * (unseen_units(train) if tries == 1 else tries * train)
    trials = on_train + tries * 2 * validation
    total = on_train * calls("train") // max(1, train) + proposals + tries * 2 * calls("validation")
    return NightCost(
        edits=edits,
        calls=total,
        calls_per_edit=math.ceil(total / edits),
        cost=round(trials * cost, 6) or None,
        minutes=round(trials * seconds / jobs / 60, 2),
        jobs=jobs,
        final_test_calls=2
        * calls("test")
        * trials_for_a_proof(objective, len(suite.split("test"))),
    )


@dataclass(frozen=True)
class Question:
    """What to plan for. `cases` and `trials` default to those that the noise was measured on."""

    gain: float = power.REFERENCE_GAIN
    cases: int | None = None
    trials: int | None = None
    min_delta: float | None = None
    cost_per_call: float | None = None


def _resized(noise: Noise, question: Question) -> Noise:
    cases, trials = question.cases or noise.cases, question.trials or noise.trials
    return noise.model_copy(
        update={
            "cases": cases,
            "trials": trials,
            "units": max(1, round(noise.units * cases / noise.cases)),
            "spread": noise.spread * math.sqrt(noise.cases * noise.trials / (cases * trials)),
        }
    )


def starter_objective(noise: Noise, question: Question, *, estimated: bool) -> dict[str, Any]:
    """An objective whose `min_delta` and regression cap both sit above the noise."""
    planned = _resized(noise, question)
    seen = noise.cases * noise.trials
    # The cap allows for two more flips and, in an estimated rate, for one standard error.
    doubt = 2 / seen + estimated * math.sqrt(noise.flip_rate / seen)
    flip_rate = min(1.0, noise.flip_rate + doubt)
    design = PowerDesign(planned.cases, flip_rate, planned.trials)
    points = power.smallest(
        lambda n: (
            power.chance_of_regressions(replace(design, max_regression_rate=n / 100)) <= _CAP_RISK
        ),
        100,
    )
    min_delta = max(MIN_DELTA, math.ceil(100 * planned.spread) / 100)
    pairs = planned.cases * planned.trials
    return {
        "schema_version": 1,
        "primary_metric": PASS_RATE,
        "direction": "maximize",
        "min_delta": min_delta if question.min_delta is None else question.min_delta,
        "minimum_valid_pairs": pairs,
        "plateau_limit": 20,
        "edit_budget": EditBudget().model_dump(exclude_none=True),
        "allowed_paths": list(ALLOWED_PATHS),
        "hard_constraints": [
            {"metric": REGRESSION_RATE, "op": "<=", "value": (points or 100) / 100}
        ],
        "final_test": {"minimum_valid_pairs": max(1, pairs // 2)},
    }


def make_plan(
    rules: Rules, noise: Noise, runs: list[Run], objective: Objective, question: Question
) -> PlanResult:
    thresholds = validation_thresholds(rules, objective)
    if not is_modelled(thresholds):
        raise Refusal(
            "invalid_objective",
            f"`plan` models a {PASS_RATE} that should rise, not {objective.primary_metric}.",
        )
    if question.min_delta is not None:
        thresholds = replace(thresholds, min_delta=question.min_delta)
    planned = _resized(noise, question)
    design = design_of(thresholds, noise.flip_rate, planned.cases, planned.trials, planned.units)
    test_alone = replace(design, min_delta=0, max_regression_rate=1)
    trials = [
        t for run in runs for c in run.cases for t in c.trials.values() if t.passed is not None
    ]
    pass_rate = fmean(bool(trial.passed) for trial in trials) if trials else None
    risks = list(_risks(thresholds, design, pass_rate))
    stop = noise_stop(rules, thresholds.min_delta, planned)
    detectable = power.detectable_gain(design)
    calls = 2 * planned.cases * planned.trials
    usage = {
        name: calls * fmean(seen)
        for name in ("tokens", "cost")
        if (seen := [trial.values[name] for trial in trials if name in trial.values])
    }
    if question.cost_per_call is not None:
        usage["cost"] = calls * question.cost_per_call
    notices = _notices(noise, stop.message if stop else None, risks, detectable, pass_rate)
    return PlanResult(
        event="planned",
        warnings=list(notices),
        noise=noise,
        flaky_cases=flaky_cases(runs[0], runs[1] if runs[1:] else None) if runs else [],
        cases=planned.cases,
        trials=planned.trials,
        min_delta=thresholds.min_delta,
        gain=question.gain,
        power=power.power(design, question.gain),
        false_promotion_rate=power.power(design, 0),
        detectable_gain=detectable,
        needed_for_gain=_sample(design, question.gain),
        needed_for_min_delta=_sample(test_alone, thresholds.min_delta)
        if 0 < thresholds.min_delta <= 1
        else None,
        constraint_risks=risks,
        candidate_cost=CandidateCost(
            calls=calls, tokens=usage.get("tokens"), cost=usage.get("cost")
        ),
        too_noisy=stop is not None,
    )


def _sample(design: PowerDesign, gain: float) -> Sample:
    if gain <= design.min_delta:
        return Sample(gain=gain, cases=None, trials=None)
    return Sample(
        gain=gain, cases=power.cases_for(design, gain), trials=power.trials_for(design, gain)
    )


def _risks(
    thresholds: Thresholds, design: PowerDesign, pass_rate: float | None
) -> Iterator[ConstraintRisk]:
    def over(cap: float) -> float:
        return power.chance_of_regressions(replace(design, max_regression_rate=cap))

    pairs = design.cases * design.trials
    for rule in thresholds.objective.hard_constraints:
        chance = None
        if rule.relative_to:
            bound = f"{rule.metric} {rule.op} the parent's {rule.value:+g}"
            yield ConstraintRisk(constraint=bound, chance=None)
            continue
        if (cap := regression_cap(rule)) is not None:
            chance = over(cap)
        elif rule.metric == PASS_RATE and rule.op in (">", ">=") and pass_rate is not None:
            bar = round(rule.value * pairs, 9)
            fewest = math.floor(bar) + 1 if rule.op == ">" else math.ceil(bar)
            spread = max(1e-9, math.sqrt(design.flip_rate * pairs / 2))
            chance = NormalDist(pass_rate * pairs, spread).cdf(fewest - 0.5)
        yield ConstraintRisk(constraint=f"{rule.metric} {rule.op} {rule.value:g}", chance=chance)
    if (kept := thresholds.objective.protected.min_retention) is not None:
        chance = None if pass_rate is None else over((1 - kept) * pass_rate)
        yield ConstraintRisk(constraint=f"min_retention {kept:g}", chance=chance)


def _notices(
    noise: Noise,
    too_noisy: str | None,
    risks: list[ConstraintRisk],
    detectable: float | None,
    pass_rate: float | None,
) -> Iterator[Notice]:
    if noise.drift:
        message = (
            "The runs differ by more than chance. Check that the skill and model were the same."
        )
        yield Notice(code="runs_drift", message=message)
    if too_noisy:
        message = f"{too_noisy} Add cases or trials, or raise `min_delta`."
        yield Notice(code="too_noisy", message=message)
    for risk in risks:
        if risk.chance is not None and risk.chance > _WORRYING_RISK:
            message = (
                f"Noise alone breaks {risk.constraint} in {risk.chance:.0%} of runs. Loosen it."
            )
            yield Notice(code="constraint_within_noise", message=message)
    if detectable is None or (pass_rate is not None and detectable > 1 - pass_rate):
        message = "No gain that the skill has room for would be detected reliably. Add cases."
        yield Notice(code="no_detectable_gain", message=message)


def regression_cap(rule: HardConstraint) -> float | None:
    """The highest regression rate that a constraint lets through, if it is such a cap."""
    if rule.metric != REGRESSION_RATE or rule.op not in ("<", "<=", "=="):
        return None
    return min(1.0, rule.value - 1e-12 * (rule.op == "<"))


def design_of(
    thresholds: Thresholds, flip_rate: float, cases: int, trials: int, units: int
) -> PowerDesign:
    caps = map(regression_cap, thresholds.objective.hard_constraints)
    return PowerDesign(
        cases=cases,
        flip_rate=flip_rate,
        trials=trials,
        family_size=cases / units,
        test=thresholds.objective.statistics.test,
        alpha=thresholds.alpha,
        min_delta=thresholds.min_delta,
        max_regression_rate=min((cap for cap in caps if cap is not None), default=1),
    )
