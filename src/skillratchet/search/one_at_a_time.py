"""The strategy that takes one proposed edit at a time all the way to a decision."""

from skillratchet.base.errors import Refusal
from skillratchet.experiment import stage
from skillratchet.gate.stops import Stop
from skillratchet.search.candidates import ProposalIntake, WaitingCandidates
from skillratchet.search.evaluator import Evaluator
from skillratchet.search.night import Strategy
from skillratchet.search.proposers.proposer import Done, Edit, Proposer, parts_of
from skillratchet.trials.budget import OutOfBudgetError
from skillratchet.trials.outages import TRIES


class OneAtATime(Strategy):
    def __init__(self, evaluator: Evaluator, proposer: Proposer) -> None:
        self.evaluator, self.proposer, self._workspace = evaluator, proposer, evaluator.workspace
        self._waiting = WaitingCandidates(evaluator)
        self._intake = ProposalIntake(evaluator, proposer)

    def step(self) -> Stop | None:
        """Decide the oldest waiting candidate or, if none waits, stage the next proposal."""
        if waiting := self._waiting.oldest:
            return self._waiting.decide(waiting)
        self._waiting.require_budget()
        if cap := self.evaluator.budget.blocking(1):
            raise OutOfBudgetError(cap)
        self.evaluator.runner.listener.note_step("proposing", 0)
        if isinstance(offer := self.proposer.propose(self.evaluator), Done):
            return self._intake.end(offer)
        parts = parts_of(offer)
        if (most := self._workspace.objective.max_candidates) is not None:
            parts = parts[: max(1, most - self._workspace.state.progress.staged)]
        self._intake.take(parts, self._stage)
        return self._intake.stop()

    def _stage(self, edit: Edit) -> None:
        version, earlier = edit.package.version(), self._workspace.state.candidates.values()
        if any(c.breakages >= TRIES and c.staged.candidate == version for c in earlier):
            raise Refusal("invalid_proposal", "This very edit broke the agent before.")
        staged = stage.stage(self._workspace, edit.package, edit.proposal)
        self.evaluator.log(f"{staged.candidate_id}: staged. {edit.proposal.hypothesis}")
