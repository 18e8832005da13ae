"""How often the real gate passes an edit that gains nothing, and how often its interval holds.

Each simulated edit helps 15% of the units and hurts 15% by as much. Exits 1 if a cell's false
positives are more than 3 standard errors over alpha, or if its interval or a one-sided bound holds
that much less often than 95% of the time.
"""

import argparse
import math
import random
import sys
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

from benchmarks.figures import table
from benchmarks.reruns import OBJECTIVE
from skillratchet.contracts.objective import Objective
from skillratchet.contracts.runs import CaseResult, Run, Trial
from skillratchet.gate.evidence import evidence_of_pairing
from skillratchet.gate.holdout import repeats_for
from skillratchet.gate.parent_history import ParentPool
from skillratchet.gate.promotion import decide
from skillratchet.gate.thresholds import final_outcome, final_thresholds, validation_thresholds
from skillratchet.gate.versions import RULES_1, Rules, current_rules

ALPHA, GAPS = 0.05, 3
TRIALS = {"1 v 1": (1, 1), "3 v 3": (3, 3), "4 v 5": (4, 5), "pooled": (1, 1)}
SEALED = {"13 cases": [1] * 13, "26 cases": [1] * 26, "72 cases": [1] * 72, "13 families": [2] * 13}
"""Test sets of a single holdout. Each case gets the trials that `finalize` would give it."""
FAMILIES = {"none": [1] * 60, "even": [4] * 15, "dominant": [30] + [2] * 15}
METRICS = {
    "pass": ("task_success_rate", "maximize"),
    "score": ("score", "maximize"),
    "criteria": ("score", "maximize"),
    "median": ("median_tokens", "minimize"),
    "total": ("total_cost", "minimize"),
}
GATE_METRICS, SEALED_METRICS = ("pass", "score", "median", "total"), ("pass", "criteria")


@dataclass(frozen=True)
class Cell:
    trials: str = "1 v 1"
    families: str = "none"
    metric: str = "pass"
    gaps: int = 0
    helped: float = 0.15
    hurt: float = 0.15
    hurt_by: float = 1
    """For a score: how large a loss is, as a multiple of a gain."""

    @property
    def sizes(self) -> list[int]:
        return (FAMILIES | SEALED)[self.families]

    @property
    def repeats(self) -> tuple[int, int]:
        is_sealed = self.families in SEALED
        return (repeats_for(sum(self.sizes)),) * 2 if is_sealed else TRIALS[self.trials]

    @property
    def truth(self) -> float:
        size = {"pass": 0.8, "score": 0.2}.get(self.metric, 0)
        return round(size * (self.helped - self.hurt * self.hurt_by), 12)


def _trial_maker(cell: Cell, source: random.Random, move: float):
    """One case. The result makes a trial of it for the parent (side -1) or the candidate (1)."""
    steady = source.choices([0.95, 0.5, 0.05], [55, 20, 25])[0]
    middle, size = source.uniform(0.35, 0.65), source.lognormvariate(7, 0.6)
    criteria = source.choices(
        [0.95, 0.5, 0.05], [70, 20, 10], k=source.randint(3, 6) if cell.metric == "criteria" else 0
    )

    def trial(side: int) -> Trial:
        if criteria:  # a move falls on two of them
            chances = [0.5 + 0.4 * side * move] * 2 + criteria[2:] if move else criteria
            met = [source.random() < chance for chance in chances]
            return Trial(all(met), values={"score": round(sum(met) / len(met), 6)})
        if cell.metric == "pass":
            return Trial(source.random() < (0.5 + 0.4 * side * move if move else steady))
        if cell.metric == "score":
            score = middle + 0.1 * side * move + source.uniform(-0.04, 0.04)
            return Trial(True, values={"score": round(min(1, max(0, score)), 3)})
        used = round(size * source.lognormvariate(-0.2 * side * move, 0.15))
        return Trial(True, values={"tokens": used, "cost": used / 1e5})

    return trial


def _pairing(cell: Cell, source: random.Random):
    sides, earlier = ([], []), {}
    for unit, size in enumerate(cell.sizes):
        chances = [cell.helped, cell.hurt, 1 - cell.helped - cell.hurt]
        move = source.choices([1, -cell.hurt_by, 0], chances)[0]
        for member in range(size):
            name, trial = f"{unit}-{member}", _trial_maker(cell, source, move)
            family = None if max(cell.sizes) == 1 else f"f{unit}"
            for cases, side, times in zip(sides, (-1, 1), cell.repeats, strict=True):
                cases.append(
                    CaseResult(name, {n: trial(side) for n in range(times)}, family=family)
                )
            if cell.trials == "pooled":
                earlier[name] = [trial(-1) for _ in range(source.choice([1, 2, 2]))]
    for position in source.sample(range(len(sides[0])), cell.gaps):
        source.choice(sides)[position].trials[0] = Trial(None, "outage")
    return ParentPool(earlier).pair(*(Run("simulated", cases) for cases in sides))


def simulate(cell: Cell, draws: int, rules: Rules | None = None) -> dict[str, float]:
    """The shares of edits that pass, that are called harm, and whose interval holds the truth."""
    rules = rules or current_rules()
    # Sampled p-values take their fewest draws here. That adds noise to each, and no bias.
    rules = replace(rules, resampling=replace(rules.resampling, max_draws=1_999))
    metric, direction = METRICS[cell.metric]
    terms = {"primary_metric": metric, "direction": direction, "min_delta": 0}
    objective = Objective.model_validate(
        {**OBJECTIVE, **terms, "max_infrastructure_failures": GAPS}
    )
    thresholds, source, seen = (
        (final_thresholds if cell.families in SEALED else validation_thresholds)(rules, objective),
        random.Random(repr(cell)),
        Counter(),
    )
    for _ in range(draws):
        decision = decide(
            thresholds, evidence_of_pairing(_pairing(cell, source), "imported"), (0, 0)
        )
        seen[final_outcome(thresholds, decision)] += 1
        if interval := decision.statistics.interval:
            seen["intervals"] += 1
            seen["covered"] += interval[0] <= cell.truth <= interval[1]
        if bounds := decision.statistics.bounds:
            seen["too_high"] += bounds.at_least > cell.truth
            seen["too_low"] += bounds.at_most < cell.truth
    return {
        "passed": seen["passed"] / draws,
        "harm": seen["harm"] / draws,
        "coverage": seen["covered"] / seen["intervals"],
        "bound": 1 - max(seen["too_high"], seen["too_low"]) / seen["intervals"],
        "declined": 1 - seen["intervals"] / draws,
    }


def is_calibrated(found: dict[str, float], draws: int) -> bool:
    error = 3 * math.sqrt(ALPHA * (1 - ALPHA) / draws)
    misses = found["passed"], found["harm"], 1 - found["coverage"], 1 - found["bound"]
    return max(misses) <= ALPHA + error


def _print_table(results: dict[Cell, dict[str, float]]) -> None:
    def figures(cell: Cell) -> str:
        return f"{100 * results[cell]['passed']:.1f} / {100 * results[cell]['coverage']:.1f}"

    rows = (
        [trials, families, gaps, *(figures(Cell(trials, families, m, gaps)) for m in GATE_METRICS)]
        for gaps, trials, families in product((0, GAPS), TRIALS, FAMILIES)
    )
    print(table(["Trials", "Families", "Gaps", *map(str.title, GATE_METRICS)], rows))
    sealed = ([Cell(families=name, metric=m) for m in SEALED_METRICS] for name in SEALED)
    rows = ([cells[0].families, cells[0].repeats[0], *map(figures, cells)] for cells in sealed)
    print(table(["Sealed", "Trials", *map(str.title, SEALED_METRICS)], rows))
    worsts = {"passed": max, "harm": max, "coverage": min, "bound": min, "declined": max}
    for key, worst in worsts.items():
        cell = worst(results, key=lambda cell: results[cell][key])
        print(f"Worst for {key}: {results[cell][key]:.1%}, in {cell}")


def _print_limits(draws: int) -> None:
    gain = Cell(helped=0.25, hurt=0.05)
    for rules in (RULES_1, current_rules()):
        power = simulate(gain, draws, rules)["passed"]
        print(f"Power for {100 * gain.truth:g} points under rules {rules.version}: {power:.1%}")
    for what, cell in (
        ("A true gain", gain),
        ("A true loss of almost nothing", Cell(hurt=0.151)),
        (
            "Many small gains, few large losses",
            Cell(metric="score", helped=0.6, hurt=0.2, hurt_by=3),
        ),
    ):
        print(f"{what}: {simulate(cell, draws)}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--draws", type=int, default=2000, help="simulated edits in each cell")
    draws = parser.parse_args().draws
    cells = [Cell(*row) for row in product(TRIALS, FAMILIES, GATE_METRICS, (0, GAPS))]
    cells += [Cell(families=name, metric=m) for name, m in product(SEALED, SEALED_METRICS)]
    with ProcessPoolExecutor() as pool:
        results = dict(zip(cells, pool.map(partial(simulate, draws=draws), cells), strict=True))
    _print_table(results)
    _print_limits(5 * draws)
    sys.exit(not all(is_calibrated(found, draws) for found in results.values()))
