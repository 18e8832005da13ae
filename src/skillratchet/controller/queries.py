"""status, diff and checkout: commands that read a workspace and never change it."""

import json
from collections import Counter
from pathlib import Path

from skillratchet.contracts.model import Notice
from skillratchet.contracts.outputs import (
    CandidateSummary,
    CheckoutResult,
    DiffResult,
    StateSummary,
    StatusResult,
)
from skillratchet.contracts.reports import IDENTITY_KEYS
from skillratchet.rules.identity import corpus_of, identity_of
from skillratchet.workspace import disk, outputs, snapshots
from skillratchet.workspace.handle import Session, reading
from skillratchet.workspace.state import Candidate, State


def surveyed(root: Path) -> tuple[Session, list[snapshots.Copy]]:
    """A writer may swap copies while we look, so a difference counts only if it is seen twice."""
    seen = None
    while True:
        session = reading(root)
        copies = session.survey([])
        tampered = [copy.message for copy in copies if copy.condition.state == "tampered"]
        if not tampered or seen == (session.head, tampered):
            return session, copies
        seen = (session.head, tampered)


def frozen_identity(session: Session) -> dict[str, str]:
    """The five strings that reports must repeat."""
    first = session.state.first_report
    document = json.loads(session.objects.get(first)) if first else {}
    return {key: document[key] for key in IDENTITY_KEYS if key in document}


def identity_summary(session: Session) -> dict[str, str]:
    if session.state.first_report or not session.state.first_run:
        return frozen_identity(session)
    run = session.run(session.state.first_run)
    return {"corpus_fingerprint": corpus_of(run), **identity_of(run)}


def status(root: Path, live: Path | None) -> StatusResult:
    session, copies = surveyed(root)
    snapshots.refuse_tampered(copies)
    state = session.state
    stale = [
        Notice(code="copies_stale", message=f"{copy.message} `audit --repair` restores it.")
        for copy in copies
        if copy.condition.state == "stale"
    ]
    return StatusResult(
        event="status",
        warnings=[*stale, *session.live_notices(live)],
        head=session.head,
        objective=session.objective,
        objective_fingerprint=state.start.objective,
        identity=identity_summary(session),
        state=_summary(state),
        candidates=[candidate_summary(candidate) for candidate in state.candidates.values()],
        next_step=state.next_step(),
    )


def candidate_summary(candidate: Candidate) -> CandidateSummary:
    staged, decision = candidate.staged, candidate.decision
    return CandidateSummary(
        candidate_id=staged.candidate_id,
        status=candidate.status,
        hypothesis=staged.hypothesis,
        parent_fingerprint=staged.parent.fingerprint,
        candidate_fingerprint=staged.candidate.fingerprint,
        gain=decision.gain if decision else None,
        p_value=decision.statistics.p_value if decision else None,
        refused_attempts=candidate.refused_attempts,
        decided_at=candidate.decided_at,
    )


def _summary(state: State) -> StateSummary:
    counts, stop = Counter(c.status for c in state.candidates.values()), state.stop
    return StateSummary(
        status=state.status,
        stop_reason=stop.rule if stop else None,
        stop_message=stop.message if stop else None,
        baseline_fingerprint=state.baseline.fingerprint,
        best_fingerprint=state.best.fingerprint,
        best_candidate_id=state.best_id,
        accepted_candidates=counts["accepted"],
        rejected_candidates=counts["rejected"],
        consecutive_rejections=state.progress.consecutive_rejections,
        candidates_tried=state.candidates_tried,
        calls=state.progress.calls,
        cost=state.progress.cost,
        final_test=state.verdict.outcome
        if state.verdict
        else "opened"
        if state.opened
        else "unspent",
    )


def diff(root: Path, old: str | None, new: str, prefix: str, output: Path | None) -> DiffResult:
    """`old` defaults to a candidate's parent, or else to the baseline."""
    from skillratchet.skill.diff import file_changes, summarise
    from skillratchet.skill.patch import git_patch

    session = reading(root)
    state, after = session.state, session.state.version(new)
    own = state.candidates[new].staged.parent if new in state.candidates else state.baseline
    before = state.version(old) if old else own
    packages = session.package(before), session.package(after)
    patch = git_patch(*packages, prefix)
    if output:
        outputs.check_output(output, folder=False, workspace=root)
        disk.write_file(output, patch.encode())
    return DiffResult(
        event="diff",
        head=session.head,
        from_fingerprint=before.fingerprint,
        to_fingerprint=after.fingerprint,
        diff=summarise(file_changes(*packages)),
        patch=patch,
        output=str(output) if output else None,
    )


def checkout(root: Path, name: str, output: Path) -> CheckoutResult:
    session = reading(root)
    version = session.state.version(name)
    outputs.check_output(output, folder=True, workspace=root)
    outputs.write_folder(output, session.package(version))
    return CheckoutResult(
        event="checked_out", head=session.head, fingerprint=version.fingerprint, output=str(output)
    )
