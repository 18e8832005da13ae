"""What earlier validations say of the best version: where it fails, and its runs to pool."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace

from skillratchet.contracts.runs import Run, Trial
from skillratchet.rules.pairing import Pairing

POOLED_RUNS = 3
_REMEMBERED = 6
_PRIOR = 0.3
"""Passes and failures to add. It is under a half, because most cases nearly always do one."""

Pool = Mapping[str, list[dict[int, Trial]]]
"""For each case, the parent's earlier runs, oldest first."""


def failure_chances(runs: Iterable[Run]) -> dict[str, float]:
    """From each case's latest verdicts. `runs` are newest first."""
    verdicts: dict[str, list[bool]] = defaultdict(list)
    for run in runs:
        for case in run.cases:
            if len(known := verdicts[case.id]) < _REMEMBERED:
                known += [t.passed for t in case.trials.values() if t.passed is not None]
    return {
        name: (seen.count(False) + _PRIOR) / (len(seen) + 2 * _PRIOR)
        for name, seen in verdicts.items()
        if seen
    }


def pool_of(runs: Iterable[Run]) -> Pool:
    """Each case's first three whole runs. Later ones only repeat the third."""
    pool: dict[str, list[dict[int, Trial]]] = defaultdict(list)
    for run in runs:
        for case in run.cases:
            is_whole = all(trial.passed is not None for trial in case.trials.values())
            if is_whole and len(pool[case.id]) < POOLED_RUNS:
                pool[case.id].append(case.trials)
    return dict(pool)


def reused(pool: Pool) -> dict[str, dict[int, Trial]]:
    """The cases whose pool is full, and the run that stands in for a fresh one."""
    return {name: runs[-1] for name, runs in pool.items() if len(runs) == POOLED_RUNS}


def with_pool(pairing: Pairing, pool: Pool) -> Pairing:
    """The earlier runs become the parent's unpaired trials."""
    cases = []
    for case in pairing.cases:
        earlier = pool.get(case.id, [])[: POOLED_RUNS - 1]
        more = [trials[number] for trials in earlier for number in sorted(trials)]
        cases.append(replace(case, parent=[*case.parent, *more]) if more else case)
    return replace(pairing, cases=cases)
