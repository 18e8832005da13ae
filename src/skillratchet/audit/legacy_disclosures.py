"""Disclosures for workspaces whose `init` recorded less than it does under the current rules."""

from skillratchet.base.model import Notice
from skillratchet.contracts.cases import Case
from skillratchet.experiment.case_registry import near_duplicate_notices
from skillratchet.workspace.handle import Workspace


def unrecorded_near_duplicates(workspace: Workspace) -> list[Notice]:
    """Near-duplicates among the stored cases, for rules under which `init` did not note them."""
    return near_duplicate_notices(
        Case(kept.id, kept.input, split=kept.split)
        for kept in workspace.kept_cases().values()
        if isinstance(kept.input, str) and not kept.rendered
    )
