"""The one stream of a command's progress, from its runner to every listener."""

from collections.abc import Callable
from dataclasses import dataclass

from skillratchet.contracts.calls import Listener, SearchStanding
from skillratchet.trials.budget import Budget


@dataclass
class ProgressStream(Listener):
    """Passes each event on, and adds what the budget allows and has spent."""

    budget: Budget
    listeners: list[Listener]
    standing: Callable[[], SearchStanding | None] = lambda: None
    """During a night, it gives where the search stands."""
    has_begun: bool = False

    def note_step(self, label: str, total: int) -> None:
        self.has_begun = True
        allowance, standing = self.budget.allowance(), self.standing()
        for listener in self.listeners:
            listener.note_allowance(allowance)
            if standing:
                listener.note_standing(standing)
            listener.note_step(label, total)

    def advance(self, label: str, done: int, total: int) -> None:
        for listener in self.listeners:
            listener.progress(label, done, total, self.budget.calls, self.budget.cost)

    def note_spending(self, calls: int, cost: float) -> None:
        for listener in self.listeners:
            listener.note_spending(calls, cost)

    def log(self, message: str) -> None:
        for listener in self.listeners:
            listener.log(message)
