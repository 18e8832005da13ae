"""What earlier validations say of the best version: where it fails, and its runs to pool.

`validations` are the decisions that were measured on validation cases, oldest first. The first
`promoted_at` of them came up to and including the last promotion.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import join_truncated
from skillratchet.contracts.events import Accepted, Judged
from skillratchet.contracts.runs import Run, Trial
from skillratchet.gate.pairing import Pairing, pair_runs
from skillratchet.gate.versions import Rules


def latest_runs(rules: Rules, validations: Sequence[Judged], promoted_at: int) -> list[str]:
    """The names of the runs that show where the best fails, newest first.

    A rejection covers few cases, so the last promotion is always among them.
    """
    events = list(reversed(validations[-rules.history_validations :]))
    if 0 < promoted_at <= len(validations) - rules.history_validations:
        events.append(validations[promoted_at - 1])
    names = []
    for event in events:
        sides = event.evidence.objects
        names += sides[::-1] if isinstance(event, Accepted) else sides[:1]
    return names


def failure_chances(rules: Rules, runs: Iterable[Run]) -> dict[str, float]:
    """From each case's latest verdicts. `runs` are newest first."""
    verdicts: dict[str, list[bool]] = defaultdict(list)
    for run in runs:
        for case in run.cases:
            if len(known := verdicts[case.id]) < rules.history_verdicts:
                known += [t.passed for t in case.trials.values() if t.passed is not None]
    return {
        name: (seen.count(False) + rules.history_prior) / (len(seen) + 2 * rules.history_prior)
        for name, seen in verdicts.items()
        if seen
    }


def runs_to_pool(rules: Rules, validations: Sequence[Judged], promoted_at: int) -> list[str]:
    """The names of the best's runs as a parent. The run that promoted it was lucky: not that."""
    since = validations[promoted_at : promoted_at + rules.pool_validations]
    return [event.evidence.objects[0] for event in since]


@dataclass(frozen=True)
class ParentPool:
    """The parent's earlier runs of each case, which `pool_parent` adds to a comparison."""

    earlier: Mapping[str, list[Trial]] = field(default_factory=dict)
    """The trials that join the parent's as unpaired ones."""
    reused: Mapping[str, Mapping[int, Trial]] = field(default_factory=dict)
    """For a case whose pool is full: the run that stands in for a fresh one."""

    @staticmethod
    def of(rules: Rules, runs: Iterable[Run]) -> "ParentPool":
        """From each case's first whole runs. Later ones only repeat the last of those."""
        whole: dict[str, list[dict[int, Trial]]] = defaultdict(list)
        for run in runs:
            for case in run.cases:
                if all(trial.passed is not None for trial in case.trials.values()):
                    whole[case.id].append(case.trials)
        last = rules.pool_runs - 1
        return ParentPool(
            earlier={
                name: [trials[number] for trials in found[:last] for number in sorted(trials)]
                for name, found in whole.items()
            },
            reused={name: found[last] for name, found in whole.items() if len(found) > last},
        )

    def pair(self, parent: Run, candidate: Run) -> Pairing:
        """The runs, paired, with the pool added. Refuses a run from before the pool was filled."""
        if wrong := [c.id for c in parent.cases if self.reused.get(c.id, c.trials) != c.trials]:
            raise Refusal(
                "invalid_report",
                f"The parent's pool has moved on since {join_truncated(wrong)} ran. Run this "
                "again.",
            )
        pairing = pair_runs(parent, candidate)
        cases = [
            replace(case, parent=[*case.parent, *more])
            if (more := self.earlier.get(case.id))
            else case
            for case in pairing.cases
        ]
        return replace(pairing, cases=cases)
