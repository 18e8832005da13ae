"""The strategy that takes one proposed edit at a time all the way to a decision."""

from skillratchet.base.errors import Refusal
from skillratchet.experiment import stage
from skillratchet.gate.stops import Stop
from skillratchet.search.candidates import RefusedProposals, WaitingCandidates, as_invalid
from skillratchet.search.evaluator import Evaluator
from skillratchet.search.night import Strategy
from skillratchet.search.proposers.proposer import Done, Edit, InvalidProposal, Proposer, parts_of
from skillratchet.trials.budget import OutOfBudgetError
from skillratchet.trials.outages import TRIES


class OneAtATime(Strategy):
    def __init__(self, evaluator: Evaluator, proposer: Proposer) -> None:
        self.evaluator, self.proposer, self._workspace = evaluator, proposer, evaluator.workspace
        self._waiting, self._refusals = (
            WaitingCandidates(evaluator),
            RefusedProposals(evaluator, proposer),
        )

    def step(self) -> Stop | None:
        """Decide the oldest waiting candidate or, if none waits, stage the next proposal."""
        if waiting := self._waiting.oldest:
            return self._waiting.decide(waiting)
        self._waiting.require_budget()
        if cap := self.evaluator.budget.blocking(1):
            raise OutOfBudgetError(cap)
        self.evaluator.runner.listener.note_step("proposing", 0)
        if isinstance(offer := self.proposer.propose(self.evaluator), Done):
            return self._refusals.end(offer)
        parts = parts_of(offer)
        if (most := self._workspace.objective.max_candidates) is not None:
            parts = parts[: max(1, most - self._workspace.state.progress.staged)]
        found = (self._stage(part) if isinstance(part, Edit) else part for part in parts)
        refused = [each for each in found if each]
        return self._refusals.after_a_proposal(refused, any_taken=len(refused) < len(parts))

    def _stage(self, edit: Edit) -> InvalidProposal | None:
        proposal, version = edit.proposal, edit.package.version()
        earlier = self._workspace.state.candidates.values()
        try:
            if any(c.breakages >= TRIES and c.staged.candidate == version for c in earlier):
                raise Refusal("invalid_proposal", "This very edit broke the agent before.")
            staged = stage.stage(self._workspace, edit.package, proposal)
        except Refusal as refusal:
            return as_invalid(edit, refusal)
        self.evaluator.log(f"{staged.candidate_id}: staged. {proposal.hypothesis}")
        return None
