"""Pairs of outputs that judges disagreed on, and a person's rulings."""

from pathlib import Path

from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.events import Ruled
from skillratchet.contracts.nights import Dispute, DisputesResult
from skillratchet.workspace.handle import journal_of, reading, writing


def disputes(root: Path, ruling: Ruled | None) -> DisputesResult:
    session = reading(root)
    listed = [entry for entry in journal_of(session).entries if entry.role == "dispute"]
    if ruling:
        with writing(root) as session:
            ruled = {event.dispute for event in session.state.noted(Ruled)}
            if ruling.dispute in ruled or all(
                e.reply.shown["id"] != ruling.dispute for e in listed
            ):
                raise Refusal(
                    "usage_error", f"{ruling.dispute!r} is not an open dispute. A ruling is final."
                )
            session.commit(ruling)
    rulings = {event.dispute: event.winner for event in session.state.noted(Ruled)}
    return DisputesResult(
        event="disputes",
        head=session.head,
        disputes=[
            Dispute(
                case_id=e.case_id or "", ruling=rulings.get(e.reply.shown["id"]), **e.reply.shown
            )
            for e in listed
        ],
    )
