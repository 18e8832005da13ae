"""A night: a strategy's steps, until a stop rule, a cap or an outage ends them.

The loop keeps no state that matters. The ledger says what to do next and the journal holds the
calls, so running it again after any interruption carries on.
"""

from abc import abstractmethod
from typing import Protocol

from skillratchet.agents.registry import KindRegistry
from skillratchet.base.phrases import count, dollars
from skillratchet.contracts.events import SearchStopped
from skillratchet.experiment.validation import validation_cases
from skillratchet.gate.promotion import require_validity
from skillratchet.gate.stops import Stop
from skillratchet.gate.thresholds import validation_thresholds
from skillratchet.search.evaluator import Evaluator
from skillratchet.search.pool.contents import uses_the_pool
from skillratchet.search.proposers.proposer import Proposer
from skillratchet.trials.budget import OutOfBudgetError


def run_night(evaluator: Evaluator, proposer: Proposer) -> Stop:
    """The whole of a night. A step asks for edits, tests them, or takes one to the gate."""
    workspace = evaluator.workspace
    if evaluator.suite.hiding:
        proposer.check_hiding(evaluator.suite.hiding)
    if not proposer.reports_cost():
        evaluator.warn_if_uncapped("The proposer")
    strategy = STRATEGIES.load(workspace.objective.search.strategy)(evaluator, proposer)
    evaluator.hold_back_the_final_test()
    _check_that_a_decision_fits(evaluator)
    try:
        while not (stop := workspace.state.stop or strategy.step()):
            workspace.refresh()  # a person may stage or decide while the night runs
    except OutOfBudgetError as spent:
        cap = spent.cap
        if not cap.lifetime:
            return Stop(cap.rule, f"This run reached its {cap.flag}.")
        why = f"The objective's {cap.rule} has room for the final test, but no further decision."
        workspace.record(SearchStopped(rule=cap.rule, message=why))
        return Stop(cap.rule, why)
    return stop


def _check_that_a_decision_fits(evaluator: Evaluator) -> None:
    """Too few cases are refused. Too small a budget is only a warning, since work is kept."""
    workspace, suite, budget = evaluator.workspace, evaluator.suite, evaluator.budget
    if workspace.state.has_one_holdout and uses_the_pool(workspace):
        needed = len(workspace.registry.unseen) * suite.calls_per_pair
    else:
        cases = len(validation_cases(workspace))
        thresholds = validation_thresholds(workspace.rules, workspace.objective)
        require_validity(thresholds, cases * suite.evaluation.trials, 0)
        needed = suite.calls_for(cases)
    cap = budget.blocking(0, needed)
    if cap is None or cap.rule == "max_minutes":
        return
    left = dollars(cap.left) if cap.rule == "max_cost" else f"{cap.left:,g}"
    held, then = "", " The work is kept, and the next run carries on from it."
    if cap.lifetime:
        held, then = f", with {budget.held_calls:,} held back for the final test", ""
    message = (
        f"{cap.rule} leaves {left}{held}. That is too little for one whole decision, "
        f"which takes {count(needed, 'call')}.{then}"
    )
    evaluator.warn("budget_too_small", message)


class Strategy(Protocol):
    """Chooses what to try, while the gate decides what is kept.

    It is made afresh for each night, so whatever must outlast one belongs in the ledger. To add
    one, subclass this in a new file and name it in `STRATEGIES`.
    """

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
        "auto": f"{__package__}.race.auto_strategy:AutoStrategy",
        "one_at_a_time": f"{__package__}.one_at_a_time:OneAtATime",
        "pool": f"{__package__}.pool.pool_strategy:PoolStrategy",
    },
)
