"""Taking candidates through the screen, validation and the gate, for any strategy."""

from collections.abc import Callable

from skillratchet.base.errors import Refusal
from skillratchet.contracts.calls import purpose_of
from skillratchet.contracts.decision import Decision
from skillratchet.contracts.events import (
    AttemptRefused,
    ProposalRefused,
    SearchStopped,
    Staged,
    Submission,
)
from skillratchet.experiment import decide, rejected_ideas, stage
from skillratchet.experiment.stage import EDIT_FAULTS
from skillratchet.experiment.validation import validation_cases
from skillratchet.gate.stops import Stop
from skillratchet.search import measurements
from skillratchet.search.evaluator import Evaluator
from skillratchet.search.proposers.proposer import (
    Done,
    Edit,
    InvalidProposal,
    Proposer,
    fit_to_keep,
)
from skillratchet.trials.budget import OutOfBudgetError
from skillratchet.trials.measure import answers
from skillratchet.trials.outages import TRIES, OutageError
from skillratchet.workspace.state import Candidate

_SCREENED_IN_A_ROW = 50
_BROKEN_IN_A_ROW = 5
_OVERTAKEN = ("stale_candidate", "candidate_already_decided")

_SILENT_PROPOSER = 3
_REFUSED_IN_A_ROW = 10
_ENDINGS = {
    "candidates_exhausted": "Every prepared edit has been tried.",
    "proposer_done": "The proposer has nothing more to offer.",
}


def attempt(evaluator: Evaluator, candidate_id: str) -> Decision | None:
    """None if the candidate broke the agent. Refuses if the agent is broken for the parent too."""
    staged = decide.open_candidate(evaluator.workspace.state, candidate_id)
    try:
        return _decided(evaluator, staged)
    except Refusal as refusal:
        crashed = evaluator.runner.cache.has_crashed
        is_alone = crashed(staged.candidate.fingerprint) and not crashed(staged.parent.fingerprint)
        if refusal.code != "missing_metric" or not is_alone:
            raise
    reason = "It crashed the agent, so a metric that the objective needs could not be measured."
    stage.withdraw(evaluator.workspace, candidate_id, reason)
    return None


def _decided(evaluator: Evaluator, staged: Staged) -> Decision | None:
    workspace, candidate_id = evaluator.workspace, staged.candidate_id
    try:
        # A draft is tried seldom, and a whole run gives the estimate that is quoted if it fails.
        measured = measurements.failed_screen(evaluator, staged) or measurements.validate(
            evaluator, staged, stop_if_futile=not staged.edits
        )
    except OutageError as outage:
        _record_outage(evaluator, staged, outage)
        return None
    measurements.require_rulings(evaluator, measured)
    return decide.decide(workspace, candidate_id, measured.runs, stage=measured.stage)


def _record_outage(evaluator: Evaluator, staged: Staged, outage: OutageError) -> None:
    workspace, name = evaluator.workspace, staged.candidate_id
    alone = all(gap.trials[0].passed is not None for gap in outage.gaps) and answers(
        evaluator, purpose_of(name, "probe"), evaluator.arm(staged.parent), outage.gaps[-1].case
    )
    workspace.record(
        AttemptRefused(
            rules=workspace.rules.version,
            candidate_id=name,
            evidence=Submission(origin="measured"),
            gaps=len(outage.gaps),
            candidate_alone=alone,
        )
    )
    if not alone:
        raise outage
    if workspace.state.candidates[name].breakages >= TRIES:
        reason = f"It broke the agent in {TRIES} tries, while the parent ran."
        stage.withdraw(workspace, name, reason)


def carry_over(evaluator: Evaluator, staged: Staged) -> None:
    """Stage a stale candidate's edit on the new best, if it merges, and withdraw it."""
    workspace, source = evaluator.workspace, f"{staged.candidate_id} again"
    if staged.edits:
        reason = "Its parent was replaced. Its edits stay in the pool."
        stage.withdraw(workspace, staged.candidate_id, reason)
        return
    proposal = stage.Proposal(
        hypothesis=staged.hypothesis,
        repairs=staged.repairs,
        protects=staged.protects,
        rollback_if=staged.rollback_if,
        new_evidence=staged.new_evidence,
        base=workspace.state.name_of(staged.parent),
        source=source,
    )
    reason = "Its parent was replaced, so it was staged again on the new best."
    try:
        if source not in workspace.state.sources:
            stage.stage(workspace, workspace.package(staged.candidate), proposal)
    except Refusal as refusal:
        if refusal.code not in (*stage.EDIT_FAULTS, "experiment_not_open", "invalid_proposal"):
            raise
        rejected_ideas.explain(refusal, evaluator.describe)
        reason = f"Its parent was replaced, and it could not be carried over. {refusal.message}"
    stage.withdraw(workspace, staged.candidate_id, reason)
    evaluator.log(f"{staged.candidate_id}: {reason}")


class WaitingCandidates:
    """Decides the candidates that wait, whoever staged them. Every strategy does that first."""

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
        name = waiting.staged.candidate_id
        workspace, validations = self._workspace, len(self._workspace.state.validations)
        try:
            decision = attempt(self._evaluator, name)
        except Refusal as refusal:
            if refusal.code == "rulings_needed":
                return Stop(refusal.code, refusal.message)
            if refusal.code == "already_rejected":
                stage.withdraw(workspace, name, "The same package was rejected meanwhile.")
                return None
            # Someone else's decision changes the order of the cases and the parent's pool. The
            # ledger then says what is next.
            workspace.refresh()
            if refusal.code in _OVERTAKEN or len(workspace.state.validations) > validations:
                return None
            raise
        return self._tally(name, decision)

    def _tally(self, name: str, decision: Decision | None) -> Stop | None:
        """Breakages and rejections at the screen are no part of the plateau. Each has a limit."""
        if decision is None:
            self._broken += 1
            self._evaluator.log(f"{name}: the agent broke on this candidate alone.")
            message = f"{_BROKEN_IN_A_ROW} candidates in a row broke the agent."
            is_over = self._broken >= TRIES * _BROKEN_IN_A_ROW
            return Stop("agent_breakages", message) if is_over else None
        verdict = "accepted" if decision.accepted else "rejected"
        self._evaluator.log(f"{name}: {verdict}. {self._evaluator.describe(decision)}")
        at_the_screen = self._workspace.state.candidates[name].decided_at == "screen"
        self._broken, self._screened = 0, self._screened + 1 if at_the_screen else 0
        if self._screened < _SCREENED_IN_A_ROW:
            return None
        message = f"{_SCREENED_IN_A_ROW} candidates in a row failed on their own train cases."
        return Stop("screen_failures", message)


class ProposalIntake:
    """Takes a proposer's edits, and records those that are refused and its giving up."""

    def __init__(self, evaluator: Evaluator, proposer: Proposer) -> None:
        self._evaluator, self._proposer = evaluator, proposer
        self._in_a_row: list[InvalidProposal] = []

    def _record(self, offer: InvalidProposal) -> None:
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

    def take(self, parts: list[Edit | InvalidProposal], admit: Callable[[Edit], None]) -> int:
        """Passes each edit of one proposal to `admit`, which may refuse it. Counts those taken."""
        refused = []
        for part in parts:
            if isinstance(part, InvalidProposal):
                refused.append(part)
                continue
            try:
                admit(part)
            except Refusal as refusal:
                if refusal.code not in (*EDIT_FAULTS, "invalid_proposal"):
                    raise  # it is about the experiment, and not about the edit
                source, hypothesis = part.proposal.source or "", part.proposal.hypothesis
                refused.append(InvalidProposal(source, hypothesis, refusal))
        for offer in refused:
            self._record(offer)
        taken = len(parts) - len(refused)
        self._in_a_row = [] if taken else [*self._in_a_row, *refused[-1:]]
        return taken

    def stop(self) -> Stop | None:
        """After too many refusals in a row. Raises if the proposer has been silent too often."""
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
