"""An experiment's validation cases, and the unit in which they are counted.

All of it follows from the ledger, so an audit works out the same.
"""

from skillratchet.base.errors import Refusal
from skillratchet.contracts.cases import CaseEntry
from skillratchet.contracts.objective import Unit
from skillratchet.gate.case_identity import entry_of
from skillratchet.workspace.handle import Workspace


def validation_cases(workspace: Workspace) -> list[CaseEntry]:
    """The cases that `decide` runs. After a summary baseline, the first per-case results fix them.

    With a single holdout they are the train cases, so a pass there proves nothing yet.
    """
    if workspace.state.has_one_holdout:
        return workspace.registry.train
    if workspace.registry.validation or workspace.state.first_run is None:
        return workspace.registry.validation
    return [entry_of(case) for case in workspace.run(workspace.state.first_run).cases]


def require_frozen_unit(workspace: Workspace, unit: Unit | None) -> None:
    """Choosing the unit after seeing the results would be choosing the test."""
    if unit is None:
        return
    frozen, registry = workspace.objective.statistics.unit or "family", workspace.registry
    cases = registry.train if workspace.state.has_one_holdout else registry.validation
    if unit != frozen and (not cases or any(case.family for case in cases)):
        raise Refusal(
            "objective_drift",
            f"The unit was frozen as `{frozen}` at `init`. Leave out --unit, or start a "
            "successor with `init --from` and that unit.",
        )
