"""The measured runs that a validation leans on. All are in the ledger, so audits see the same."""

from collections.abc import Iterator

from skillratchet.contracts.errors import Refusal, join_truncated
from skillratchet.contracts.events import Accepted
from skillratchet.contracts.runs import Run
from skillratchet.rules import parent_history
from skillratchet.rules.pairing import Pairing, pair_runs
from skillratchet.rules.parent_history import Pool
from skillratchet.workspace.handle import Session

_LATEST = 12
_POOLED_FROM = 100


def _runs_of_the_best(session: Session) -> Iterator[Run]:
    """Newest first. Rejections cover few cases, so the last promotion is always among them."""
    state = session.state
    events = state.validations[-_LATEST:][::-1]
    if 0 < state.promoted_at <= len(state.validations) - _LATEST:
        events.append(state.validations[state.promoted_at - 1])
    for event in events:
        names = (
            event.evidence.objects[::-1]
            if isinstance(event, Accepted)
            else event.evidence.objects[:1]
        )
        yield from map(session.run, names)


def failure_chances(session: Session) -> dict[str, float]:
    return parent_history.failure_chances(_runs_of_the_best(session))


def parent_pool(session: Session) -> Pool:
    """The best's runs as a parent. The run that promoted it was lucky, and is not among them."""
    state = session.state
    if not session.objective.statistics.pool_parent:
        return {}
    since = state.validations[state.promoted_at :][:_POOLED_FROM]
    return parent_history.pool_of(session.run(event.evidence.objects[0]) for event in since)


def pooled_pairing(session: Session, parent: Run, candidate: Run) -> Pairing:
    pool = parent_pool(session)
    reused = parent_history.reused(pool)
    if wrong := [c.id for c in parent.cases if c.id in reused and c.trials != reused[c.id]]:
        message = (
            f"The parent's pool has moved on since {join_truncated(wrong)} ran. Run this again."
        )
        raise Refusal("invalid_report", message)
    return parent_history.with_pool(pair_runs(parent, candidate), pool)
