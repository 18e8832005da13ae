"""The loop: propose, stage, screen, validate, decide, until a stop rule or a cap.

It keeps no state of its own that matters. The ledger says what to do next, and the journal holds
the calls, so running it again after any interruption carries on.
"""

from dataclasses import dataclass, field

from skillratchet.contracts.decision import Decision
from skillratchet.contracts.errors import Refusal, count
from skillratchet.contracts.events import ProposalRefused, SearchStopped
from skillratchet.contracts.model import Notice
from skillratchet.controller import deciding, staging
from skillratchet.controller.validation import validation_cases
from skillratchet.evaluation.budget import Cap, OutOfBudgetError
from skillratchet.evaluation.measuring import validation_purpose
from skillratchet.evaluation.runner import TRIES, OutageError, Runner
from skillratchet.rules.gate import require_validity
from skillratchet.rules.stops import Stop
from skillratchet.rules.thresholds import validation_thresholds
from skillratchet.search.attempt import attempt, carry_over
from skillratchet.search.proposers.folder import FolderProposer
from skillratchet.search.proposers.interface import Done, Edit, InvalidProposal, Proposer
from skillratchet.workspace.handle import Workspace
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


def _has_moved_on(workspace: Workspace, validations: int) -> bool:
    """Another decision changes the order of the cases, and the parent's pool."""
    workspace.refresh()
    return len(workspace.state.validations) > validations


@dataclass
class SearchLoop:
    runner: Runner
    proposer: Proposer
    notices: list[Notice] = field(default_factory=list)
    _refused: list[str] = field(default_factory=list)
    _screened: int = 0
    _broken: int = 0

    def run(self) -> Stop:
        workspace = self.runner.workspace
        self._check_budget(workspace)
        try:
            while not (stop := workspace.state.stop or self._step(workspace)):
                workspace.refresh()
        except OutOfBudgetError as spent:
            return self._capped(spent.cap)
        except OutageError as outage:
            raise outage.refusal() from None
        return stop

    def _decision_calls(self, workspace: Workspace) -> int:
        return self.runner.calls_for(len(validation_cases(workspace)))

    def _check_budget(self, workspace: Workspace) -> None:
        runner = self.runner
        pairs = len(validation_cases(workspace)) * runner.suite.evaluation.trials
        require_validity(validation_thresholds(workspace.rules, workspace.objective), pairs, 0)
        runner.budget.held_calls = runner.calls_for(len(workspace.registry.test.cases))
        needed = self._decision_calls(workspace)
        if (cap := runner.budget.blocking(0, needed)) and cap.rule != "max_minutes":
            held = (
                f", with {runner.budget.held_calls:,} held back for the final test" * cap.lifetime
            )
            then = "" if cap.lifetime else " The work is kept, and the next run carries on from it."
            message = (
                f"{cap.rule} leaves {cap.left:,g}{held}. That is too little for one whole "
                f"decision, which takes {count(needed, 'call')}.{then}"
            )
            self.notices.append(Notice(code="budget_too_small", message=message))
            runner.listener.log(message)

    def _capped(self, cap: Cap) -> Stop:
        if not cap.lifetime:
            return Stop(cap.rule, f"This run reached its --{cap.rule.replace('_', '-')}.")
        message = (
            f"The objective's {cap.rule} has room for the final test, but no further decision."
        )
        self.runner.workspace.record(SearchStopped(rule=cap.rule, message=message))
        return Stop(cap.rule, message)

    def _step(self, workspace: Workspace) -> Stop | None:
        waiting = [c for c in workspace.state.candidates.values() if c.undecided]
        made = self.runner.calls_made(validation_purpose(waiting[0].staged)) if waiting else 0
        whole = self.runner.budget.blocking(0, max(0, self._decision_calls(workspace) - made))
        if whole and whole.lifetime:
            raise OutOfBudgetError(whole)
        if waiting:
            return self._settle(workspace, waiting[0])
        if cap := self.runner.budget.blocking(1):
            raise OutOfBudgetError(cap)
        offer = self.proposer(self.runner, workspace)
        if isinstance(offer, Done):
            return self._done(offer)
        return self._stage(workspace, offer) if isinstance(offer, Edit) else self._refuse(offer)

    def _done(self, offer: Done) -> Stop:
        message = f"{_ENDINGS[offer.rule]} {offer.reason or ''}".strip()
        if offer.reason:
            self.runner.workspace.record(SearchStopped(rule=offer.rule, message=message))
        return Stop(offer.rule, message)

    def _stage(self, workspace: Workspace, edit: Edit) -> Stop | None:
        proposal, version = edit.proposal, edit.package.version()
        if any(
            c.breakages >= TRIES and c.staged.candidate == version
            for c in workspace.state.candidates.values()
        ):
            again = Refusal("invalid_proposal", "This very edit broke the agent before.")
            return self._refuse(InvalidProposal(proposal.source or "", proposal.hypothesis, again))
        try:
            staged = staging.stage(self.runner.workspace, edit.package, proposal, None)
        except Refusal as refusal:
            if refusal.code not in staging.EDIT_FAULTS:
                raise
            return self._refuse(
                InvalidProposal(proposal.source or "", proposal.hypothesis, refusal)
            )
        self._refused.clear()
        self.runner.listener.log(f"{staged.candidate_id}: staged. {proposal.hypothesis}")
        return None

    def _refuse(self, offer: InvalidProposal) -> Stop | None:
        code, message = offer.refusal.code, offer.refusal.message
        event = ProposalRefused(
            source=offer.source, hypothesis=offer.hypothesis, code=code, message=message
        )
        self.runner.workspace.record(event)
        self.runner.listener.log(f"A proposal ({offer.source}) was refused: {message}")
        self._refused.append(code)
        if self._refused[-_SILENT_PROPOSER:] == ["agent_unavailable"] * _SILENT_PROPOSER:
            raise offer.refusal
        if len(self._refused) >= _REFUSED_IN_A_ROW and not isinstance(
            self.proposer, FolderProposer
        ):
            return Stop(
                "proposals_refused", f"{_REFUSED_IN_A_ROW} proposals in a row were refused."
            )
        return None

    def _settle(self, workspace: Workspace, candidate: Candidate) -> Stop | None:
        runner, staged, name = self.runner, candidate.staged, candidate.staged.candidate_id
        if candidate.status == "stale":
            carry_over(runner, workspace, staged)
            return None
        validations = len(workspace.state.validations)
        try:
            decision = attempt(runner, workspace, deciding.open_candidate(workspace.state, name))
        except Refusal as refusal:
            if refusal.code == "rulings_needed":
                return Stop(refusal.code, refusal.message)
            if refusal.code == "already_rejected":
                staging.withdraw(
                    runner.workspace, name, "The same package was rejected meanwhile.", None
                )
            # Someone else decided a candidate meanwhile; the ledger will say what is next.
            elif refusal.code not in _OVERTAKEN and not _has_moved_on(workspace, validations):
                raise
            return None
        return self._tally(name, decision)

    def _tally(self, name: str, decision: Decision | None) -> Stop | None:
        """Breakages and the screen are no part of the plateau, so each has its own limit."""
        runner = self.runner
        self._broken = 0 if decision else self._broken + 1
        if decision is None:
            runner.listener.log(f"{name}: the agent broke on this candidate alone.")
            message = f"{_BROKEN_IN_A_ROW} candidates in a row broke the agent."
            return (
                Stop("agent_breakages", message)
                if self._broken >= TRIES * _BROKEN_IN_A_ROW
                else None
            )
        verdict = "accepted" if decision.accepted else "rejected"
        runner.listener.log(" ".join([f"{name}: {verdict}.", *decision.reasons]))
        at_screen = decision.checks[0].name.startswith("screen")
        self._screened = self._screened + 1 if at_screen else 0
        if self._screened >= _SCREENED_IN_A_ROW:
            return Stop(
                "screen_failures", f"{_SCREENED_IN_A_ROW} candidates in a row failed the screen."
            )
        return None
