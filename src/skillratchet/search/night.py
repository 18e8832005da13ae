"""The loop: propose, stage, screen, validate, decide, until a stop rule or a cap.

It keeps no state of its own that matters. The ledger says what to do next, and the journal holds
the calls, so running it again after any interruption carries on.
"""

from dataclasses import dataclass, field

from skillratchet.contracts.decision import Decision
from skillratchet.contracts.errors import Refusal, count
from skillratchet.contracts.events import ProposalRefused, SearchStopped
from skillratchet.contracts.model import Notice
from skillratchet.experiment import deciding, staging
from skillratchet.experiment.intake import registered
from skillratchet.experiment.session import Session, reading, record
from skillratchet.experiment.state import Candidate
from skillratchet.gate.decide import require_validity
from skillratchet.gate.stops import Stop
from skillratchet.gate.terms import validation_terms
from skillratchet.harness.bench import TRIES, Bench, OutageError
from skillratchet.harness.budget import Cap, OutOfBudgetError
from skillratchet.harness.measuring import validation_purpose
from skillratchet.search.attempt import attempt, carry_over
from skillratchet.search.proposers.folder import FolderProposer
from skillratchet.search.proposers.interface import Done, Edit, Proposer, Unusable

_SILENT_PROPOSER = 3
_REFUSED_IN_A_ROW = 10
_SCREENED_IN_A_ROW = 50
_BROKEN_IN_A_ROW = 5
_ENDINGS = {
    "candidates_exhausted": "Every prepared edit has been tried.",
    "proposer_done": "The proposer has nothing more to offer.",
}
_OVERTAKEN = ("stale_candidate", "candidate_already_decided")


def _has_moved_on(session: Session) -> bool:
    """Another decision changes the order of the cases, and the parent's pool."""
    return len(reading(session.workspace.root).state.validations) > len(session.state.validations)


@dataclass
class Night:
    bench: Bench
    proposer: Proposer
    notices: list[Notice] = field(default_factory=list)
    _refused: list[str] = field(default_factory=list)
    _screened: int = 0
    _broken: int = 0

    def run(self) -> Stop:
        session = reading(self.bench.root)
        self._check_budget(session)
        try:
            while not (stop := session.state.stop or self._step(session)):
                session = reading(self.bench.root)
        except OutOfBudgetError as spent:
            return self._capped(spent.cap)
        except OutageError as outage:
            raise outage.refusal() from None
        return stop

    def _decision_calls(self, session: Session) -> int:
        return self.bench.calls_for(len(registered(session)))

    def _check_budget(self, session: Session) -> None:
        bench = self.bench
        pairs = len(registered(session)) * bench.setup.evaluation.trials
        require_validity(validation_terms(session.objective), pairs, 0)
        bench.budget.held_calls = bench.calls_for(len(session.registry.test.cases))
        needed = self._decision_calls(session)
        if (cap := bench.budget.blocking(0, needed)) and cap.rule != "max_minutes":
            held = f", with {bench.budget.held_calls:,} held back for the final test" * cap.lifetime
            then = "" if cap.lifetime else " The work is kept, and the next run carries on from it."
            message = (
                f"{cap.rule} leaves {cap.left:,g}{held}. That is too little for one whole "
                f"decision, which takes {count(needed, 'call')}.{then}"
            )
            self.notices.append(Notice(code="budget_too_small", message=message))
            bench.listener.log(message)

    def _capped(self, cap: Cap) -> Stop:
        if not cap.lifetime:
            return Stop(cap.rule, f"This run reached its --{cap.rule.replace('_', '-')}.")
        message = (
            f"The objective's {cap.rule} has room for the final test, but no further decision."
        )
        record(self.bench.root, SearchStopped(rule=cap.rule, message=message))
        return Stop(cap.rule, message)

    def _step(self, session: Session) -> Stop | None:
        waiting = [c for c in session.state.candidates.values() if c.undecided]
        made = self.bench.calls_made(validation_purpose(waiting[0].staged)) if waiting else 0
        whole = self.bench.budget.blocking(0, max(0, self._decision_calls(session) - made))
        if whole and whole.lifetime:
            raise OutOfBudgetError(whole)
        if waiting:
            return self._settle(session, waiting[0])
        if cap := self.bench.budget.blocking(1):
            raise OutOfBudgetError(cap)
        offer = self.proposer(self.bench, session)
        if isinstance(offer, Done):
            return self._done(offer)
        return self._stage(session, offer) if isinstance(offer, Edit) else self._refuse(offer)

    def _done(self, offer: Done) -> Stop:
        message = f"{_ENDINGS[offer.rule]} {offer.reason or ''}".strip()
        if offer.reason:
            record(self.bench.root, SearchStopped(rule=offer.rule, message=message))
        return Stop(offer.rule, message)

    def _stage(self, session: Session, edit: Edit) -> Stop | None:
        proposal, version = edit.proposal, edit.package.version()
        if any(
            c.breakages >= TRIES and c.staged.candidate == version
            for c in session.state.candidates.values()
        ):
            again = Refusal("invalid_proposal", "This very edit broke the agent before.")
            return self._refuse(Unusable(proposal.source or "", proposal.hypothesis, again))
        try:
            staged = staging.stage(self.bench.root, edit.package, proposal, None)
        except Refusal as refusal:
            if refusal.code not in staging.EDIT_FAULTS:
                raise
            return self._refuse(Unusable(proposal.source or "", proposal.hypothesis, refusal))
        self._refused.clear()
        self.bench.listener.log(f"{staged.candidate_id}: staged. {proposal.hypothesis}")
        return None

    def _refuse(self, offer: Unusable) -> Stop | None:
        code, message = offer.refusal.code, offer.refusal.message
        event = ProposalRefused(
            source=offer.source, hypothesis=offer.hypothesis, code=code, message=message
        )
        record(self.bench.root, event)
        self.bench.listener.log(f"A proposal ({offer.source}) was refused: {message}")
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

    def _settle(self, session: Session, candidate: Candidate) -> Stop | None:
        bench, staged, name = self.bench, candidate.staged, candidate.staged.candidate_id
        if candidate.status == "stale":
            carry_over(bench, session, staged)
            return None
        try:
            decision = attempt(bench, session, deciding.open_candidate(session.state, name))
        except Refusal as refusal:
            if refusal.code == "rulings_needed":
                return Stop(refusal.code, refusal.message)
            if refusal.code == "already_rejected":
                staging.withdraw(bench.root, name, "The same package was rejected meanwhile.", None)
            # Someone else decided a candidate meanwhile; the ledger will say what is next.
            elif refusal.code not in _OVERTAKEN and not _has_moved_on(session):
                raise
            return None
        return self._tally(name, decision)

    def _tally(self, name: str, decision: Decision | None) -> Stop | None:
        """Breakages and the screen are no part of the plateau, so each has its own limit."""
        bench = self.bench
        self._broken = 0 if decision else self._broken + 1
        if decision is None:
            bench.listener.log(f"{name}: the agent broke on this candidate alone.")
            message = f"{_BROKEN_IN_A_ROW} candidates in a row broke the agent."
            return (
                Stop("agent_breakages", message)
                if self._broken >= TRIES * _BROKEN_IN_A_ROW
                else None
            )
        verdict = "accepted" if decision.accepted else "rejected"
        bench.listener.log(" ".join([f"{name}: {verdict}.", *decision.reasons]))
        at_screen = decision.checks[0].name.startswith("screen")
        self._screened = self._screened + 1 if at_screen else 0
        if self._screened >= _SCREENED_IN_A_ROW:
            return Stop(
                "screen_failures", f"{_SCREENED_IN_A_ROW} candidates in a row failed the screen."
            )
        return None
