"""One staged candidate, taken through the screen, validation and the gate, for any strategy."""

from skillratchet.contracts.calls import purpose_of
from skillratchet.contracts.decision import Decision
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.events import AttemptRefused, Staged, Submission
from skillratchet.controller import deciding, staging
from skillratchet.evaluation import measuring
from skillratchet.evaluation.evaluator import Evaluator
from skillratchet.evaluation.outages import TRIES, OutageError


def attempt(evaluator: Evaluator, candidate_id: str) -> Decision | None:
    """None if the candidate broke the agent. Refuses if the agent is broken for the parent too."""
    staged = deciding.open_candidate(evaluator.workspace.state, candidate_id)
    try:
        return _decided(evaluator, staged)
    except Refusal as refusal:
        crashed = evaluator.runner.cache.has_crashed
        is_alone = crashed(staged.candidate.fingerprint) and not crashed(staged.parent.fingerprint)
        if refusal.code != "missing_metric" or not is_alone:
            raise
    reason = "It crashed the agent, so a metric that the objective needs could not be measured."
    staging.withdraw(evaluator.workspace, candidate_id, reason)
    return None


def _decided(evaluator: Evaluator, staged: Staged) -> Decision | None:
    workspace, candidate_id = evaluator.workspace, staged.candidate_id
    try:
        measured = measuring.failed_screen(evaluator, staged)
        # A draft is tried seldom, and a whole run gives the estimate that is quoted if it fails.
        measured = measured or measuring.validate(
            evaluator, staged, stop_if_futile=not staged.edits
        )
    except OutageError as outage:
        _record_outage(evaluator, staged, outage)
        return None
    measuring.require_rulings(evaluator, measured)
    return deciding.decide(workspace, candidate_id, measured.runs, stage=measured.stage)


def _record_outage(evaluator: Evaluator, staged: Staged, outage: OutageError) -> None:
    workspace, name = evaluator.workspace, staged.candidate_id
    alone = all(gap.trials[0].passed is not None for gap in outage.gaps) and evaluator.answers(
        purpose_of(name, "probe"), evaluator.arm(staged.parent), outage.gaps[-1].case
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
        raise outage.refusal() from None
    if workspace.state.candidates[name].breakages >= TRIES:
        reason = f"It broke the agent in {TRIES} tries, while the parent ran."
        staging.withdraw(workspace, name, reason)


def carry_over(evaluator: Evaluator, staged: Staged) -> None:
    """Stage a stale candidate's edit on the new best, if it merges, and withdraw it."""
    workspace, source = evaluator.workspace, f"{staged.candidate_id} again"
    if staged.edits:
        reason = "Its parent was replaced. Its edits stay in the pool."
        staging.withdraw(workspace, staged.candidate_id, reason)
        return
    proposal = staging.Proposal(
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
            staging.stage(workspace, workspace.package(staged.candidate), proposal)
    except Refusal as refusal:
        if refusal.code not in (*staging.EDIT_FAULTS, "experiment_not_open", "invalid_proposal"):
            raise
        reason = f"Its parent was replaced, and it could not be carried over. {refusal.message}"
    staging.withdraw(workspace, staged.candidate_id, reason)
    evaluator.log(f"{staged.candidate_id}: {reason}")
