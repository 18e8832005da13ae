"""`status`: where an experiment stands. It reads the workspace and never changes it."""

from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any, Literal

from skillratchet.base.model import Notice
from skillratchet.contracts.events import Spend
from skillratchet.contracts.objective import Objective
from skillratchet.contracts.outputs import CandidateSummary, InWords, StateSummary, StatusResult
from skillratchet.experiment.live_skill import live_notices
from skillratchet.experiment.metric_text import amount
from skillratchet.experiment.provenance import provenance_notices
from skillratchet.experiment.submissions import identity_summary, spend_around_the_search
from skillratchet.gate.versions import rules_for
from skillratchet.report.next_steps import next_steps
from skillratchet.report.sentences.decisions import (
    decision_in_words,
    final_test_in_words,
    verdict_of,
)
from skillratchet.workspace import snapshots
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.state import Candidate, State


def status(workspace: Workspace, live: Path | None, archive: Path | None = None) -> StatusResult:
    """`archive` is the zip that the workspace was unpacked from, if it was."""
    copies = _survey_copies(workspace)
    snapshots.refuse_tampered(copies)
    state = workspace.state
    stale = [
        Notice(code="copies_stale", message=f"{copy.message} `audit --repair` restores it.")
        for copy in copies
        if copy.condition.state == "stale"
    ]
    # `status` decides nothing, so it also reads a workspace that a newer release wrote.
    counts_all = rules_for(min(state.newest_rules, state.rules.version)).counts_all_imported_calls
    imported = list(spend_around_the_search(workspace).values()) if counts_all else []
    return StatusResult(
        event="status",
        warnings=[
            *stale,
            *live_notices(state, live),
            *provenance_notices(workspace, "validation", "test"),
        ],
        head=workspace.head,
        objective=workspace.objective,
        objective_fingerprint=state.start.objective,
        identity=identity_summary(workspace),
        state=_summary(state, imported),
        candidates=[
            candidate_summary(state.objective, candidate) for candidate in state.candidates.values()
        ],
        in_words=_latest_verdict(state),
        next_step=state.next_step(),
        next_steps=next_steps(workspace, archive or workspace.root),
        **_pool_summary(workspace),
    )


def _survey_copies(workspace: Workspace) -> list[snapshots.Copy]:
    """A writer may swap copies while we look, so a difference counts only if it is seen twice."""
    seen = None
    while True:
        copies = snapshots.survey(workspace.folder, workspace.state, [])
        tampered = [copy.message for copy in copies if copy.condition.state == "tampered"]
        if not tampered or seen == (workspace.head, tampered):
            return copies
        seen = (workspace.head, tampered)
        workspace.refresh()


def _latest_verdict(state: State) -> InWords | None:
    if state.verdict:
        return final_test_in_words(state.objective, state.verdict)
    promoted = state.candidates[state.lineage[-1].candidate_id].decision if state.lineage else None
    return decision_in_words(state.objective, promoted) if promoted else None


def _pool_summary(workspace: Workspace) -> dict[str, Any]:
    if not (edits := workspace.state.pool.edits):
        return {}
    from skillratchet.search.pool.prospects import draft_summary, edit_summaries  # loads NumPy

    return {"edits": edit_summaries(workspace, edits), "draft": draft_summary(workspace)}


def candidate_summary(objective: Objective, candidate: Candidate) -> CandidateSummary:
    staged, decision = candidate.staged, candidate.decision
    verdict = verdict_of(objective, decision) if decision else None
    change = verdict.change if verdict else None
    return CandidateSummary(
        candidate_id=staged.candidate_id,
        status=candidate.status,
        hypothesis=staged.hypothesis,
        parent_fingerprint=staged.parent.fingerprint,
        candidate_fingerprint=staged.candidate.fingerprint,
        gain=decision.gain if decision else None,
        change=amount(change.difference, change.metric) if change else None,
        p_value=decision.statistics.p_value if decision else None,
        refused_attempts=candidate.refused_attempts,
        decided_at=candidate.decided_at,
        result=verdict.plain if verdict else candidate.withdrawn_for,
    )


def _summary(state: State, imported: Collection[Spend]) -> StateSummary:
    counts, stop = Counter(c.status for c in state.candidates.values()), state.stop
    predecessor = state.start.predecessor
    unjudged: Literal["opened", "unspent"] = "opened" if state.opened else "unspent"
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
        calls=state.progress.calls + sum(spend.calls for spend in imported),
        cost=state.progress.cost + sum(spend.cost for spend in imported),
        final_test=state.verdict.outcome if state.verdict else unjudged,
        accepted_earlier=(predecessor and predecessor.accepted) or 0,
    )
