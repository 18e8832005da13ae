"""Telling an agent that is down from a trial that failed. An outage says nothing of an edit."""

from collections.abc import Sequence

from skillratchet.contracts.errors import Refusal
from skillratchet.evaluation.trials import TrialPair

TRIES = 3
"""How often a candidate may break the agent while its parent runs."""
_HUNG_FROM_THE_START = 8
_HUNG_IN_A_ROW = 16


class OutageError(Exception):
    """More calls failed, after their retries, than the objective tolerates."""

    def __init__(self, gaps: list[TrialPair], pairs: Sequence[TrialPair] = ()) -> None:
        """`pairs` are all that were run until then. None are given if the agent itself is dead."""
        super().__init__()
        self.gaps, self.pairs = gaps, pairs

    @property
    def details(self) -> dict[str, object]:
        """A refusal's fields. `sides` are those that had no verdict on the first such case."""
        first = self.gaps[0]
        named = zip(("old", "new")[-len(first.trials) :], first.trials, strict=True)
        sides = [side for side, trial in named if trial.passed is None]
        return {"case_id": first.case.id, "crashed": shows_a_broken_agent(first), "sides": sides}

    def refusal(self) -> Refusal:
        first = self.gaps[0]
        error = next(trial.error for trial in first.trials if trial.passed is None)
        return Refusal(
            "agent_unavailable",
            f"No verdict could be had for case {first.case.id} ({error}). That is no evidence "
            "about any edit. Mend it and run the same command again; finished calls are kept. "
            "If the mend changes the objective or a frozen script, start a successor with "
            "`init --from`.",
            **self.details,
        )


def shows_a_broken_agent(pair: TrialPair) -> bool:
    """A crash is left without a verdict only if the agent answered nothing after it."""
    sides = zip(reversed(pair.trials), reversed(pair.remarks), strict=False)
    return any(trial.passed is None and remarks.crashed for trial, remarks in sides)


def hung_pairs(pairs: list[TrialPair]) -> list[TrialPair]:
    """A slow case fails its task. A run of pairs in which nothing ever finishes is a dead agent."""
    latest = pairs[-_HUNG_IN_A_ROW:]
    all_hung = all(pair.timed_out and len(pair.trials) > 1 for pair in latest)
    return latest if all_hung and len(latest) >= _HUNG_FROM_THE_START else []
