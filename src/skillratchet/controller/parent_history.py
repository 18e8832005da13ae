"""The measured runs that a validation leans on. All are in the ledger, so audits see the same."""

from skillratchet.contracts.runs import Run
from skillratchet.rules import parent_history
from skillratchet.rules.pairing import Pairing, pair_runs
from skillratchet.rules.parent_history import ParentPool
from skillratchet.workspace.handle import Session


def failure_chances(session: Session) -> dict[str, float]:
    state = session.state
    names = parent_history.latest_runs(state.rules, state.validations, state.promoted_at)
    return parent_history.failure_chances(state.rules, map(session.run, names))


def parent_pool(session: Session) -> ParentPool:
    state = session.state
    if not session.objective.statistics.pool_parent:
        return ParentPool()
    names = parent_history.runs_to_pool(state.rules, state.validations, state.promoted_at)
    return ParentPool.of(state.rules, map(session.run, names))


def pooled_pairing(session: Session, parent: Run, candidate: Run) -> Pairing:
    pool = parent_pool(session)
    pool.require_current(parent)
    return pool.added_to(pair_runs(parent, candidate))
