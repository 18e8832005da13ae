"""Deciding the candidates that wait, whoever staged them. Every strategy does that first."""

from skillratchet.contracts.calls import purpose_of
from skillratchet.contracts.decision import Decision
from skillratchet.contracts.errors import Refusal
from skillratchet.controller import staging
from skillratchet.controller.validation import validation_cases
from skillratchet.evaluation.budget import OutOfBudgetError
from skillratchet.evaluation.evaluator import Evaluator
from skillratchet.evaluation.outages import TRIES
from skillratchet.rules.sentences import verdict_of
from skillratchet.rules.stops import Stop
from skillratchet.search.attempt import attempt, carry_over
from skillratchet.workspace.state import Candidate

_SCREENED_IN_A_ROW = 50
_BROKEN_IN_A_ROW = 5
_OVERTAKEN = ("stale_candidate", "candidate_already_decided")


class WaitingCandidates:
    def __init__(self, evaluator: Evaluator) -> None:
        self._evaluator, self._workspace = evaluator, evaluator.workspace
        self._screened = self._broken = 0

    @property
    def oldest(self) -> Candidate | None:
        return next((c for c in self._workspace.state.candidates.values() if c.undecided), None)

    @property
    def calls_to_decide(self) -> int:
        return self._evaluator.suite.calls_for(len(validation_cases(self._workspace)))

    def require_budget(self, made: int = 0) -> None:
        """The objective's caps must hold a whole decision. A flag's cap may cut one short."""
        cap = self._evaluator.budget.blocking(0, max(0, self.calls_to_decide - made))
        if cap and cap.lifetime:
            raise OutOfBudgetError(cap)

    def decide(self, waiting: Candidate) -> Stop | None:
        purpose = purpose_of(waiting.staged.measured_as, "validation")
        self.require_budget(self._evaluator.runner.cache.calls_made(purpose))
        if waiting.status == "stale":
            carry_over(self._evaluator, waiting.staged)
            return None
        return self._decide(waiting.staged.candidate_id)

    def _decide(self, name: str) -> Stop | None:
        workspace, validations = self._workspace, len(self._workspace.state.validations)
        try:
            decision = attempt(self._evaluator, name)
        except Refusal as refusal:
            if refusal.code == "rulings_needed":
                return Stop(refusal.code, refusal.message)
            if refusal.code == "already_rejected":
                staging.withdraw(workspace, name, "The same package was rejected meanwhile.")
                return None
            # Someone else's decision changes the order of the cases and the parent's pool. The
            # ledger then says what is next.
            workspace.refresh()
            if refusal.code in _OVERTAKEN or len(workspace.state.validations) > validations:
                return None
            raise
        return self._tally(name, decision) if decision else self._tally_breakage(name)

    def _tally_breakage(self, name: str) -> Stop | None:
        """Breakages are no part of the plateau, so they have a limit of their own."""
        self._broken += 1
        self._evaluator.log(f"{name}: the agent broke on this candidate alone.")
        if self._broken < TRIES * _BROKEN_IN_A_ROW:
            return None
        return Stop("agent_breakages", f"{_BROKEN_IN_A_ROW} candidates in a row broke the agent.")

    def _tally(self, name: str, decision: Decision) -> Stop | None:
        """Rejections at the screen are no part of the plateau either, and have their own limit."""
        verdict = "accepted" if decision.accepted else "rejected"
        self._evaluator.log(
            f"{name}: {verdict}. {verdict_of(self._workspace.objective, decision).plain}"
        )
        at_the_screen = self._workspace.state.candidates[name].decided_at == "screen"
        self._broken, self._screened = 0, self._screened + 1 if at_the_screen else 0
        if self._screened < _SCREENED_IN_A_ROW:
            return None
        message = f"{_SCREENED_IN_A_ROW} candidates in a row failed on their own train cases."
        return Stop("screen_failures", message)
