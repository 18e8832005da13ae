"""The power that futility stopping loses, by the real order, stopping rule and gate."""

import numpy as np
from scipy.special import expit

from benchmarks.search.ours import objective_for
from benchmarks.search.worlds import SETTINGS, World
from skillratchet.contracts.cases import CaseEntry
from skillratchet.contracts.objective import Objective
from skillratchet.contracts.runs import CaseResult, Run, Trial
from skillratchet.gate.early_rejection import Schedule, futility_checks
from skillratchet.gate.evidence import evidence_of_pairing
from skillratchet.gate.pairing import pair_runs
from skillratchet.gate.parent_history import failure_chances
from skillratchet.gate.promotion import decide
from skillratchet.gate.thresholds import validation_thresholds
from skillratchet.gate.versions import current_rules

GAIN = 0.10


def validation(seed: int, earlier_runs: int) -> tuple[bool, bool]:
    """Whether the whole set passes an edit worth 10 points, and whether futility stops it first."""
    world, luck = World(SETTINGS["design"], seed), np.random.default_rng([seed, 4])
    parent = world.logits((), np.array(world.cases))[:, 0]
    candidate = parent.copy()
    for case in luck.permutation(len(parent)):
        # Stop at the nearer side of the mark, so that the gain is right on average.
        lift = (expit(parent[case] + 3) - expit(parent[case])) / len(parent)
        if (expit(candidate) - expit(parent)).mean() + lift / 2 >= GAIN:
            break
        candidate[case] += 3

    def run(logits) -> Run:
        passes = luck.random(len(logits)) < expit(logits)
        return Run(
            "simulated", [CaseResult(str(n), {1: Trial(bool(p))}) for n, p in enumerate(passes)]
        )

    rules, objective = current_rules(), Objective.model_validate(objective_for(world, "double"))
    thresholds, pairing = (
        validation_thresholds(rules, objective),
        pair_runs(run(parent), run(candidate)),
    )
    failing = failure_chances(rules, [run(parent) for _ in range(earlier_runs)])
    schedule = Schedule(
        rules, objective, [CaseEntry(case.id) for case in pairing.cases], "", failing
    )
    ordered = [pairing.cases[int(name)] for name in schedule.order]
    looks = (
        futility_checks(thresholds, schedule, ordered[:n], (0, 0)) for n in sorted(schedule.looks)
    )
    stopped = any(not check.passed for checks in looks for check in checks)
    return decide(thresholds, evidence_of_pairing(pairing, "measured"), (0, 0)).accepted, stopped
