"""The best against the baseline under another agent or model. It never promotes."""

from pathlib import Path

from skillratchet.contracts.events import Submission, TransferRecorded
from skillratchet.contracts.runs import Run
from skillratchet.rules import gate
from skillratchet.rules.evidence import evidence_of_pairing
from skillratchet.rules.pairing import pair_runs
from skillratchet.rules.thresholds import validation_thresholds
from skillratchet.workspace.handle import Session, writing


def judge_transfer(session: Session, agent: str, submission: Submission) -> TransferRecorded:
    state, thresholds = session.state, validation_thresholds(session.rules, session.objective)
    evidence = evidence_of_pairing(pair_runs(*map(session.run, submission.objects)), "measured")
    decision = gate.decide(thresholds, evidence, (state.baseline.bytes, state.best.bytes))
    return TransferRecorded(
        rules=session.rules.version,
        version=state.best,
        agent=agent,
        evidence=submission,
        decision=decision,
        outcome=gate.final_outcome(thresholds, decision),
    )


def record_transfer(root: Path, agent: str, runs: tuple[Run, Run]) -> TransferRecorded:
    with writing(root) as session:
        parent, candidate = map(session.add_run, runs)
        submission = Submission(origin="measured", parent=parent, candidate=candidate)
        event = judge_transfer(session, agent, submission)
        session.commit(event)
        return event
