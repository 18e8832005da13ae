"""How a candidate's validation is run: in what order, and with which earlier runs of its parent."""

from skillratchet.contracts.events import Staged
from skillratchet.contracts.objective import PASS_RATE
from skillratchet.experiment.validation import validation_cases
from skillratchet.gate import parent_history
from skillratchet.gate.checks import could_break_tie
from skillratchet.gate.early_rejection import Schedule
from skillratchet.gate.parent_history import ParentPool
from skillratchet.gate.versions import nearest_rules
from skillratchet.workspace.handle import Workspace


def schedule_for(workspace: Workspace, staged: Staged) -> Schedule:
    """Cases that the parent fails go first where the gain can only come from them."""
    state, rules, objective = workspace.state, workspace.rules, workspace.objective
    by_repairs = (objective.primary_metric, objective.direction) == (PASS_RATE, "maximize")
    by_tie = objective.tie_breaker and could_break_tie(objective.tie_breaker, staged.sizes)
    failing = {}
    if rules.failing_cases_first and by_repairs and not by_tie:
        names = parent_history.latest_runs(rules, state.validations, state.promoted_at)
        failing = parent_history.failure_chances(rules, map(workspace.run, names))
    cases = validation_cases(workspace)
    return Schedule(rules, objective, cases, staged.candidate.fingerprint, failing)


def parent_pool(workspace: Workspace) -> ParentPool:
    """Empty unless the objective sets `pool_parent`.

    The control for length needs the parent's reply beside the candidate's, so where a judge may
    grade there is no pool.
    """
    state = workspace.state
    controls_length = (
        state.may_be_judged and not nearest_rules(state.start.rules).grades_as_released
    )
    if not workspace.objective.statistics.pool_parent or controls_length:
        return ParentPool()
    names = parent_history.runs_to_pool(state.rules, state.validations, state.promoted_at)
    return ParentPool.of(state.rules, map(workspace.run, names))
