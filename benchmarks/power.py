"""`plan`'s power against the real gate, run on simulated results. Exits 1 if 2 points apart."""

import random
import sys
from dataclasses import dataclass
from functools import cache

from benchmarks.reruns import OBJECTIVE
from skillratchet.cases.planner import design_of
from skillratchet.contracts.objective import Objective
from skillratchet.contracts.runs import CaseResult, Run, Trial
from skillratchet.gate.evidence import evidence_of_pairing
from skillratchet.gate.pairing import pair_runs
from skillratchet.gate.promotion import decide
from skillratchet.gate.thresholds import Thresholds, validation_thresholds
from skillratchet.gate.versions import current_rules
from skillratchet.stats.power import power

DRAWS, MOST_APART = 6000, 0.02


@dataclass(frozen=True, kw_only=True)
class Scenario:
    cases: int
    flip_rate: float
    gain: float
    trials: int = 1
    family: int = 1
    test: str = "mid_p"
    max_regression_rate: float = 1

    def thresholds(self) -> Thresholds:
        cap = {"metric": "regression_rate", "op": "<=", "value": self.max_regression_rate}
        objective = {**OBJECTIVE, "statistics": {"test": self.test}, "hard_constraints": [cap]}
        return validation_thresholds(current_rules(), Objective.model_validate(objective))


SCENARIOS = [
    Scenario(cases=40, flip_rate=0.133, gain=0.1),
    Scenario(cases=200, flip_rate=0.133, gain=0.1, max_regression_rate=0.08),
    Scenario(cases=80, flip_rate=0.2, gain=0.15, test="exact"),
    Scenario(cases=60, flip_rate=0.1, gain=0, test="asymptotic"),
    Scenario(cases=60, flip_rate=0.1, gain=0.05, test="none"),
    Scenario(cases=30, flip_rate=0.133, gain=0.15, trials=3),
    Scenario(cases=15, flip_rate=0.1, gain=0.3, trials=5, test="exact"),
    Scenario(cases=45, flip_rate=0.1, gain=0.25, family=3),
]


def predicted(s: Scenario) -> float:
    design = design_of(s.thresholds(), s.flip_rate, s.cases, s.trials, s.cases // s.family)
    return power(design, s.gain)


def simulated(s: Scenario, draws: int) -> float:
    """The share of simulated experiments that the gate accepts."""
    generator, thresholds = random.Random(7), s.thresholds()
    passes, fails = (True,) * s.trials, (False,) * s.trials

    @cache
    def accepted(units) -> bool:
        sides = [
            Run(
                "table",
                [
                    CaseResult(
                        f"{u}-{n}",
                        {t: Trial(verdict) for t, verdict in enumerate(case[side])},
                        family=f"f{u}" if s.family > 1 else None,
                    )
                    for u, unit in enumerate(units)
                    for n, case in enumerate(unit)
                ],
            )
            for side in (0, 1)
        ]
        evidence = evidence_of_pairing(pair_runs(*sides), "imported")
        return decide(thresholds, evidence, (0, 0)).accepted

    def coins():
        return tuple(generator.random() < 0.5 for _ in range(s.trials))

    def unit():
        if generator.random() < s.gain:
            return ((fails, passes),) * s.family
        flaky = [generator.random() < 2 * s.flip_rate / (1 - s.gain) for _ in range(s.family)]
        drawn = [(coins(), coins()) if coin else (passes, passes) for coin in flaky]
        # Pairs that agree are alike to the gate, so making them equal lets the cache help.
        return tuple(case if case[0] != case[1] else (passes, passes) for case in drawn)

    def experiment():
        return tuple(sorted(unit() for _ in range(s.cases // s.family)))

    return sum(accepted(experiment()) for _ in range(draws)) / draws


if __name__ == "__main__":
    gaps = []
    for scenario in SCENARIOS:
        plan, gate = predicted(scenario), simulated(scenario, DRAWS)
        gaps.append(abs(plan - gate))
        print(f"plan {plan:6.1%}, gate {gate:6.1%}: {scenario}", flush=True)
    print(f"The largest gap is {100 * max(gaps):.1f} points.")
    sys.exit(max(gaps) > MOST_APART)
