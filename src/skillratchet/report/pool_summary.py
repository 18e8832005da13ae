"""What commands say about the pool's edits and its draft."""

from collections.abc import Iterable

from skillratchet.contracts.pool import DraftSummary, EditSummary
from skillratchet.gate.pool_fit import interval_of
from skillratchet.gate.thresholds import sign_of
from skillratchet.search.pool.contents import Pool
from skillratchet.search.pool.draft import measured_on, outlook_for
from skillratchet.workspace.handle import Workspace


def edit_summaries(workspace: Workspace, names: Iterable[str]) -> list[EditSummary]:
    pool, summaries, sign = Pool.of(workspace), [], sign_of(workspace.objective.direction)
    for name in names:
        edit, estimate = pool.state.edits[name], pool.estimate_of(name)
        summary = EditSummary(
            id=name,
            hypothesis=edit.pooled.hypothesis,
            state=pool.state.state_of(name),
            effect=sign * estimate.effect if estimate else None,
            interval=_rounded(sign * x for x in interval_of(estimate)) if estimate else None,
            pairs=estimate.pairs if estimate else 0,
            in_sample=edit.pooled.in_sample,
            reason=edit.closed.reason if edit.closed else None,
            candidate_id=edit.promoted_by,
        )
        summaries.append(summary)
    return summaries


def draft_summary(workspace: Workspace) -> DraftSummary | None:
    pool = Pool.of(workspace)
    if (draft := pool.state.draft) is None:
        return None
    outlook, run = outlook_for(pool, draft.edits), measured_on(pool, draft.edits)
    gain = outlook.gain(draft.edits)
    return DraftSummary(
        fingerprint=draft.version.fingerprint,
        edits=sorted(draft.edits),
        estimated_gain=round(gain.mean, 6),
        interval=_rounded(gain.interval),
        measured_on=run.split if run else None,
        in_sample=any(pool.state.edits[name].pooled.in_sample for name in draft.edits),
        chance_of_passing=round(outlook.chance(draft.edits), 3),
        cases_needed=outlook.cases_needed(draft.edits),
        tries=len(workspace.state.draft_tries),
    )


def _rounded(limits: Iterable[float]) -> tuple[float, float]:
    low, high = sorted(limits)
    return round(low, 6), round(high, 6)
