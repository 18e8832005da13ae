"""The best against the baseline under another agent or model. It never promotes."""

from pathlib import Path

from skillratchet.contracts.events import Submission, TransferRecorded
from skillratchet.contracts.runs import Run
from skillratchet.contracts.version import RULES_VERSION
from skillratchet.experiment.session import Session, writing
from skillratchet.gate import decide as gate
from skillratchet.gate.evidence import evidence_of_pairing
from skillratchet.gate.pairing import pair_runs
from skillratchet.gate.terms import validation_terms


def judge_transfer(session: Session, agent: str, submission: Submission) -> TransferRecorded:
    state, terms = session.state, validation_terms(session.objective)
    evidence = evidence_of_pairing(pair_runs(*map(session.run, submission.objects)), "measured")
    decision = gate.decide(terms, evidence, (state.baseline.bytes, state.best.bytes))
    return TransferRecorded(
        rules=RULES_VERSION,
        version=state.best,
        agent=agent,
        evidence=submission,
        decision=decision,
        outcome=gate.final_outcome(terms, decision),
    )


def record_transfer(root: Path, agent: str, runs: tuple[Run, Run]) -> TransferRecorded:
    with writing(root) as session:
        parent, candidate = map(session.add_run, runs)
        submission = Submission(origin="measured", parent=parent, candidate=candidate)
        event = judge_transfer(session, agent, submission)
        session.commit(event)
        return event
