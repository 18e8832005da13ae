"""The measured runs that a validation leans on. All are in the ledger, so audits see the same."""

from skillratchet.contracts.runs import Run
from skillratchet.rules import parent_history
from skillratchet.rules.pairing import Pairing, pair_runs
from skillratchet.rules.parent_history import ParentPool
from skillratchet.workspace.handle import Workspace


def failure_chances(workspace: Workspace) -> dict[str, float]:
    state = workspace.state
    names = parent_history.latest_runs(state.rules, state.validations, state.promoted_at)
    return parent_history.failure_chances(state.rules, map(workspace.run, names))


def parent_pool(workspace: Workspace) -> ParentPool:
    state = workspace.state
    if not workspace.objective.statistics.pool_parent:
        return ParentPool()
    names = parent_history.runs_to_pool(state.rules, state.validations, state.promoted_at)
    return ParentPool.of(state.rules, map(workspace.run, names))


def pooled_pairing(workspace: Workspace, parent: Run, candidate: Run) -> Pairing:
    pool = parent_pool(workspace)
    pool.require_current(parent)
    return pool.added_to(pair_runs(parent, candidate))
