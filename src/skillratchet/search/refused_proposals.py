"""Recording the proposals that a night turns down, and a proposer's giving up."""

from skillratchet.base.errors import Refusal
from skillratchet.contracts.events import ProposalRefused, SearchStopped
from skillratchet.experiment import rejected_ideas
from skillratchet.experiment.stage import EDIT_FAULTS
from skillratchet.gate.stops import Stop
from skillratchet.search.evaluator import Evaluator
from skillratchet.search.proposers.proposer import (
    Done,
    Edit,
    InvalidProposal,
    Proposer,
    fit_to_keep,
)

_SILENT_PROPOSER = 3
_REFUSED_IN_A_ROW = 10
_ENDINGS = {
    "candidates_exhausted": "Every prepared edit has been tried.",
    "proposer_done": "The proposer has nothing more to offer.",
}


class RefusedProposals:
    def __init__(self, evaluator: Evaluator, proposer: Proposer) -> None:
        self._evaluator, self._proposer = evaluator, proposer
        self._in_a_row: list[InvalidProposal] = []

    def record(self, offer: InvalidProposal) -> None:
        rejected_ideas.explain(offer.refusal, self._evaluator.describe)
        code, message = offer.refusal.code, fit_to_keep(offer.refusal.message)
        rules = sorted({finding["rule"] for finding in offer.refusal.details.get("findings", [])})
        self._evaluator.workspace.record(
            ProposalRefused(
                source=offer.source,
                hypothesis=offer.hypothesis,
                code=code,
                message=message,
                failed_rules=rules or None,
            )
        )
        self._evaluator.log(f"A proposal ({offer.source}) was refused: {message}")

    def after_a_proposal(self, refused: list[InvalidProposal], *, any_taken: bool) -> Stop | None:
        """Record its refused edits. Raises if the proposer has been silent too often."""
        for offer in refused:
            self.record(offer)
        self._in_a_row = [] if any_taken else [*self._in_a_row, *refused[-1:]]
        latest = [offer.refusal for offer in self._in_a_row[-_SILENT_PROPOSER:]]
        if [refusal.code for refusal in latest] == ["agent_unavailable"] * _SILENT_PROPOSER:
            raise latest[-1]
        if len(self._in_a_row) < _REFUSED_IN_A_ROW or self._proposer.runs_out:
            return None
        return Stop("proposals_refused", f"{_REFUSED_IN_A_ROW} proposals in a row were refused.")

    def end(self, offer: Done) -> Stop:
        message = f"{_ENDINGS[offer.rule]} {offer.reason or ''}".strip()
        if offer.reason:
            self._evaluator.workspace.record(SearchStopped(rule=offer.rule, message=message))
        return Stop(offer.rule, message)


def as_invalid(edit: Edit, refusal: Refusal) -> InvalidProposal:
    """A refusal that is about the experiment, and not about the edit, is raised again."""
    if refusal.code not in (*EDIT_FAULTS, "invalid_proposal"):
        raise refusal
    return InvalidProposal(edit.proposal.source or "", edit.proposal.hypothesis, refusal)
