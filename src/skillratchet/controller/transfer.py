"""The best against the baseline under another agent or model. It never promotes."""

from skillratchet.contracts.events import Submission, TransferRecorded
from skillratchet.controller.evidence.checking import evidence_of
from skillratchet.controller.evidence.storing import MeasuredRuns, submit
from skillratchet.rules import gate
from skillratchet.rules.thresholds import validation_thresholds
from skillratchet.rules.verdicts import final_outcome
from skillratchet.workspace.handle import Workspace


def judge_transfer(workspace: Workspace, agent: str, submission: Submission) -> TransferRecorded:
    state, thresholds = workspace.state, validation_thresholds(workspace.rules, workspace.objective)
    evidence = evidence_of(workspace, submission, "transfer", state.baseline, state.best)
    decision = gate.decide(thresholds, evidence, (state.baseline.bytes, state.best.bytes))
    return TransferRecorded(
        rules=workspace.rules.version,
        version=state.best,
        agent=agent,
        evidence=submission,
        decision=decision,
        outcome=final_outcome(thresholds, decision),
    )


def record_transfer(workspace: Workspace, agent: str, results: MeasuredRuns) -> None:
    with workspace.transaction():
        submission = submit(workspace, results, "validation")
        workspace.commit(judge_transfer(workspace, agent, submission))
