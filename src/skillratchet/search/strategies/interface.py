"""What a search strategy does: it chooses what to try, and the controller decides what is kept."""

from abc import abstractmethod
from typing import Protocol

from skillratchet.evaluation.evaluator import Evaluator
from skillratchet.rules.stops import Stop
from skillratchet.search.proposers.interface import Proposer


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
