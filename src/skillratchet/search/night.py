"""A night: a strategy's steps, until a stop rule, a cap or an outage ends them.

The loop keeps no state that matters. The ledger says what to do next and the journal holds the
calls, so running it again after any interruption carries on.
"""

from dataclasses import dataclass

from skillratchet.base.phrases import count
from skillratchet.contracts.events import SearchStopped
from skillratchet.experiment.validation import validation_cases
from skillratchet.gate.metrics import dollars
from skillratchet.gate.promotion import require_validity
from skillratchet.gate.stops import Stop
from skillratchet.gate.thresholds import validation_thresholds
from skillratchet.search.evaluator import Evaluator
from skillratchet.search.strategy import Strategy
from skillratchet.trials.budget import Cap, OutOfBudgetError
from skillratchet.trials.outages import OutageError


@dataclass
class SearchLoop:
    evaluator: Evaluator
    strategy: Strategy

    def run(self) -> Stop:
        workspace = self.evaluator.workspace
        self.evaluator.hold_back_the_final_test()
        self._check_that_a_decision_fits()
        try:
            while not (stop := workspace.state.stop or self.strategy.step()):
                workspace.refresh()  # a person may stage or decide while the night runs
        except OutOfBudgetError as spent:
            return self._capped(spent.cap)
        except OutageError as outage:
            raise outage.refusal() from None
        return stop

    def _check_that_a_decision_fits(self) -> None:
        """Too few cases are refused. Too small a budget is only a warning, since work is kept."""
        workspace, suite = self.evaluator.workspace, self.evaluator.suite
        budget, cases = self.evaluator.budget, len(validation_cases(workspace))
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
        self.evaluator.warn("budget_too_small", message)

    def _capped(self, cap: Cap) -> Stop:
        if not cap.lifetime:
            return Stop(cap.rule, f"This run reached its --{cap.rule.replace('_', '-')}.")
        message = (
            f"The objective's {cap.rule} has room for the final test, but no further decision."
        )
        self.evaluator.workspace.record(SearchStopped(rule=cap.rule, message=message))
        return Stop(cap.rule, message)
