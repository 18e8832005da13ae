"""Pairs of outputs that judges disagreed on, and a person's rulings."""

from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.events import Ruled
from skillratchet.contracts.nights import Dispute, DisputesResult
from skillratchet.workspace.handle import Workspace


def disputes(workspace: Workspace, ruling: Ruled | None) -> DisputesResult:
    listed = [entry for entry in workspace.journal().entries if entry.role == "dispute"]
    if ruling:
        with workspace.transaction():
            ruled = {event.dispute for event in workspace.state.noted(Ruled)}
            if ruling.dispute in ruled or all(
                e.reply.shown["id"] != ruling.dispute for e in listed
            ):
                raise Refusal(
                    "usage_error", f"{ruling.dispute!r} is not an open dispute. A ruling is final."
                )
            workspace.commit(ruling)
    rulings = {event.dispute: event.winner for event in workspace.state.noted(Ruled)}
    return DisputesResult(
        event="disputes",
        head=workspace.head,
        disputes=[
            Dispute(
                case_id=e.case_id or "", ruling=rulings.get(e.reply.shown["id"]), **e.reply.shown
            )
            for e in listed
        ],
    )
