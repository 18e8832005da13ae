"""Search strategies. One chooses what to try, and the gate decides what is kept.

To add one, subclass `Strategy` in a new file and name it in `STRATEGIES`.
"""

from abc import abstractmethod
from typing import Protocol

from skillratchet.agents.registry import KindRegistry
from skillratchet.gate.stops import Stop
from skillratchet.search.evaluator import Evaluator
from skillratchet.search.proposers.proposer import Proposer


class Strategy(Protocol):
    """Made afresh for each night. Whatever must outlast a night belongs in the ledger."""

    evaluator: Evaluator
    proposer: Proposer

    def __init__(self, evaluator: Evaluator, proposer: Proposer) -> None:
        self.evaluator, self.proposer = evaluator, proposer

    @abstractmethod
    def step(self) -> Stop | None:
        """Do the next piece of work that the ledger calls for, or say why the night ends.

        A cap or an outage is raised from the call that meets it, and the loop deals with it.
        """


STRATEGIES = KindRegistry[Strategy](
    "search strategy",
    Strategy,
    {
        "one_at_a_time": f"{__package__}.one_at_a_time:OneAtATime",
        "pool": f"{__package__}.pool.pool_strategy:PoolStrategy",
    },
)
