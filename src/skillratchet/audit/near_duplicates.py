"""Disclosing cases in different splits that have nearly the same input."""

from skillratchet.contracts.audits import Disclosure
from skillratchet.contracts.cases import Case
from skillratchet.controller.init.cases import near_duplicate_notices
from skillratchet.workspace.handle import Workspace


def disclose_near_duplicates(workspace: Workspace) -> list[Disclosure]:
    """`init` notes them. Before rules 3 it did not, so there the kept cases are compared."""
    start = workspace.state.start
    notices = [note for note in start.notes if note.code == "near_duplicates"]
    if start.rules < 3:
        notices = near_duplicate_notices(
            Case(kept.id, kept.input, split=kept.split)
            for kept in workspace.kept_cases().values()
            if isinstance(kept.input, str) and not kept.rendered
        )
    return [Disclosure(code=notice.code, message=notice.message) for notice in notices]
