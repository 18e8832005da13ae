"""The strategy that takes one proposed edit at a time all the way to a decision."""

from skillratchet.contracts.calls import purpose_of
from skillratchet.contracts.decision import Decision
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.events import ProposalRefused, SearchStopped
from skillratchet.controller import staging
from skillratchet.controller.validation import validation_cases
from skillratchet.evaluation.budget import OutOfBudgetError
from skillratchet.evaluation.evaluator import Evaluator
from skillratchet.evaluation.outages import TRIES
from skillratchet.rules.stops import Stop
from skillratchet.rules.verdicts import verdict_of
from skillratchet.search.attempt import attempt, carry_over
from skillratchet.search.proposers.interface import (
    Done,
    Edit,
    InvalidProposal,
    Proposer,
    fit_to_keep,
)
from skillratchet.search.strategies.interface import Strategy
from skillratchet.workspace.state import Candidate

_SILENT_PROPOSER = 3
_REFUSED_IN_A_ROW = 10
_SCREENED_IN_A_ROW = 50
_BROKEN_IN_A_ROW = 5
_ENDINGS = {
    "candidates_exhausted": "Every prepared edit has been tried.",
    "proposer_done": "The proposer has nothing more to offer.",
}
_OVERTAKEN = ("stale_candidate", "candidate_already_decided")


class OneAtATime(Strategy):
    def __init__(self, evaluator: Evaluator, proposer: Proposer) -> None:
        self.evaluator, self.proposer, self._workspace = evaluator, proposer, evaluator.workspace
        self._refused: list[str] = []
        self._screened = self._broken = 0

    def step(self) -> Stop | None:
        """Decide the oldest waiting candidate or, if none waits, stage the next proposal."""
        waiting = next((c for c in self._workspace.state.candidates.values() if c.undecided), None)
        self._require_budget(waiting)
        if waiting and waiting.status == "stale":
            carry_over(self.evaluator, waiting.staged)
            return None
        if waiting:
            return self._decide(waiting.staged.candidate_id)
        self.evaluator.runner.listener.note_step("proposing", 0)
        match offer := self.proposer.propose(self.evaluator):
            case Edit():
                return self._stage(offer)
            case InvalidProposal():
                return self._refuse(offer)
            case Done():
                return self._end(offer)

    def _require_budget(self, waiting: Candidate | None) -> None:
        """The objective's caps must hold a whole decision. A flag's cap may cut one short."""
        evaluator, budget = self.evaluator, self.evaluator.budget
        needed = evaluator.suite.calls_for(len(validation_cases(self._workspace)))
        if waiting:
            purpose = purpose_of(waiting.staged.measured_as, "validation")
            needed -= evaluator.runner.cache.calls_made(purpose)
        if (cap := budget.blocking(0, max(0, needed))) and cap.lifetime:
            raise OutOfBudgetError(cap)
        if not waiting and (cap := budget.blocking(1)):
            raise OutOfBudgetError(cap)

    def _stage(self, edit: Edit) -> Stop | None:
        proposal, version = edit.proposal, edit.package.version()
        earlier = self._workspace.state.candidates.values()
        try:
            if any(c.breakages >= TRIES and c.staged.candidate == version for c in earlier):
                raise Refusal("invalid_proposal", "This very edit broke the agent before.")
            staged = staging.stage(self._workspace, edit.package, proposal)
        except Refusal as refusal:
            if refusal.code not in (*staging.EDIT_FAULTS, "invalid_proposal"):
                raise
            return self._refuse(
                InvalidProposal(proposal.source or "", proposal.hypothesis, refusal)
            )
        self._refused.clear()
        self.evaluator.log(f"{staged.candidate_id}: staged. {proposal.hypothesis}")
        return None

    def _refuse(self, offer: InvalidProposal) -> Stop | None:
        code, message = offer.refusal.code, fit_to_keep(offer.refusal.message)
        self._workspace.record(
            ProposalRefused(
                source=offer.source, hypothesis=offer.hypothesis, code=code, message=message
            )
        )
        self.evaluator.log(f"A proposal ({offer.source}) was refused: {message}")
        self._refused.append(code)
        if self._refused[-_SILENT_PROPOSER:] == ["agent_unavailable"] * _SILENT_PROPOSER:
            raise offer.refusal
        if len(self._refused) < _REFUSED_IN_A_ROW or self.proposer.runs_out:
            return None
        return Stop("proposals_refused", f"{_REFUSED_IN_A_ROW} proposals in a row were refused.")

    def _end(self, offer: Done) -> Stop:
        message = f"{_ENDINGS[offer.rule]} {offer.reason or ''}".strip()
        if offer.reason:
            self._workspace.record(SearchStopped(rule=offer.rule, message=message))
        return Stop(offer.rule, message)

    def _decide(self, name: str) -> Stop | None:
        workspace, validations = self._workspace, len(self._workspace.state.validations)
        try:
            decision = attempt(self.evaluator, name)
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
        self.evaluator.log(f"{name}: the agent broke on this candidate alone.")
        if self._broken < TRIES * _BROKEN_IN_A_ROW:
            return None
        return Stop("agent_breakages", f"{_BROKEN_IN_A_ROW} candidates in a row broke the agent.")

    def _tally(self, name: str, decision: Decision) -> Stop | None:
        """Rejections at the screen are no part of the plateau either, and have their own limit."""
        verdict = "accepted" if decision.accepted else "rejected"
        self.evaluator.log(
            f"{name}: {verdict}. {verdict_of(self._workspace.objective, decision).sentence()}"
        )
        at_the_screen = self._workspace.state.candidates[name].decided_at == "screen"
        self._broken, self._screened = 0, self._screened + 1 if at_the_screen else 0
        if self._screened < _SCREENED_IN_A_ROW:
            return None
        message = f"{_SCREENED_IN_A_ROW} candidates in a row failed the screen."
        return Stop("screen_failures", message)
