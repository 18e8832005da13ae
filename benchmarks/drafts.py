"""What a night had in hand as it went."""

from collections.abc import Iterator

from skillratchet.contracts import events
from skillratchet.contracts.pool import RaceResults
from skillratchet.workspace.handle import Workspace


def drafts_over_time(workspace: Workspace) -> Iterator[tuple[int, events.Version]]:
    """Each draft, and the calls that had been made when it was chosen. The last one ends it."""
    entries, calls = [entry for entry in workspace.journal().entries if entry.metered], 0
    by_purpose = {entry.purpose: n for n, entry in enumerate(entries, 1)}
    by_trial = {(e.skill_fingerprint, e.case_id, e.trial): n for n, e in enumerate(entries, 1)}
    for event in (record.event for record in workspace.records):
        if isinstance(event, events.RoundPlanned):
            calls = by_purpose.get(event.purpose, calls)
        elif isinstance(event, events.DraftChosen):
            yield calls, event.version
        elif isinstance(event, events.RaceRun):
            version_of = workspace.state.version
            last = [r for r in workspace.read(RaceResults, event.results).results if r.edit_id][-1]
            calls = by_trial[version_of(last.edit_id).fingerprint, last.case_id, last.number]
            won = (placing.edit_id for placing in event.placings if placing.fate == "won")
            yield from ((calls, version_of(name)) for name in won)
    yield calls, workspace.state.draft
