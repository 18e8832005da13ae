"""Where a search stands: its best version, and how each of the pool's edits is moving."""

from skillratchet.contracts.live import EditTrend, Standing
from skillratchet.contracts.pool import Fit
from skillratchet.rules.thresholds import sign_of
from skillratchet.workspace.handle import Workspace

_ROUNDS_TRACED = 16
_ROUNDS_AFTER_LEAVING = 2
"""An edit that has left the pool is shown for this many more rounds, so that its end is seen."""


def standing_of(workspace: Workspace) -> Standing:
    state = workspace.state
    pool, metric = state.pool, state.objective.primary_metric
    decisions = [
        candidate.decision
        for candidate in state.candidates.values()
        if candidate.decision and candidate.decided_at == "validation"
    ]
    first = decisions[0].parent_metrics.get(metric) if decisions else None
    promoted = state.candidates[state.lineage[-1].candidate_id].decision if state.lineage else None
    names = [fitted.fit for _, fitted in pool.rounds if fitted.fit]
    fits = [workspace.read(Fit, name) for name in names[-_ROUNDS_TRACED:]]
    recent = {name for fit in fits[-1 - _ROUNDS_AFTER_LEAVING :] for name in fit.estimates}
    trends = [_trend(workspace, name, fits) for name in pool.edits if name in recent]
    return Standing(
        metric=metric,
        best_candidate_id=state.best_id,
        first_score=first,
        best_score=promoted.candidate_metrics.get(metric) if promoted else first,
        rounds=len(names),
        edits=sorted(trends, key=lambda trend: -trend.gains[-1]),
        untested=len(pool.live.keys() - recent),
    )


def _trend(workspace: Workspace, name: str, fits: list[Fit]) -> EditTrend:
    pool, sign = workspace.state.pool, sign_of(workspace.objective.direction)
    gains = [fit.estimates[name].effect for fit in fits if name in fit.estimates]
    has_moved = len(gains) > 1 and name in fits[-1].estimates
    return EditTrend(
        id=name,
        hypothesis=pool.edits[name].pooled.hypothesis,
        state=pool.state_of(name),
        effect=sign * gains[-1],
        gains=gains,
        rise=gains[-1] - gains[-2] if has_moved else None,
    )
