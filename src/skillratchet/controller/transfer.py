"""The best against the baseline under another agent or model. It never promotes."""

from skillratchet.contracts.events import Submission, TransferRecorded
from skillratchet.contracts.runs import Run
from skillratchet.rules import gate
from skillratchet.rules.evidence import evidence_of_pairing
from skillratchet.rules.pairing import pair_runs
from skillratchet.rules.thresholds import validation_thresholds
from skillratchet.workspace.handle import Workspace


def judge_transfer(workspace: Workspace, agent: str, submission: Submission) -> TransferRecorded:
    state, thresholds = workspace.state, validation_thresholds(workspace.rules, workspace.objective)
    evidence = evidence_of_pairing(pair_runs(*map(workspace.run, submission.objects)), "measured")
    decision = gate.decide(thresholds, evidence, (state.baseline.bytes, state.best.bytes))
    return TransferRecorded(
        rules=workspace.rules.version,
        version=state.best,
        agent=agent,
        evidence=submission,
        decision=decision,
        outcome=gate.final_outcome(thresholds, decision),
    )


def record_transfer(workspace: Workspace, agent: str, runs: tuple[Run, Run]) -> TransferRecorded:
    with workspace.transaction():
        parent, candidate = map(workspace.add_run, runs)
        submission = Submission(origin="measured", parent=parent, candidate=candidate)
        event = judge_transfer(workspace, agent, submission)
        workspace.commit(event)
        return event
