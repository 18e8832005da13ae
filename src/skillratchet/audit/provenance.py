"""Disclosing how many of the cases behind an experiment's claims a model wrote."""

from skillratchet.contracts.audits import Disclosure
from skillratchet.controller.provenance import provenance_notices
from skillratchet.workspace.handle import Workspace


def disclose_provenance(workspace: Workspace) -> list[Disclosure]:
    notices = provenance_notices(workspace, "validation", "test")
    return [Disclosure(code=notice.code, message=notice.message) for notice in notices]
