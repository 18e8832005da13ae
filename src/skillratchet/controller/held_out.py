"""Notices for a decision whose cases were not wholly held out from the edit."""

from collections.abc import Iterator

from skillratchet.contracts.errors import count
from skillratchet.contracts.events import Submission, Version
from skillratchet.contracts.model import Notice
from skillratchet.contracts.runs import Split
from skillratchet.skill.diff import file_changes
from skillratchet.skill.leaks import answered_cases
from skillratchet.workspace.handle import Workspace


def pasted_answer_notices(
    workspace: Workspace, parent: Version, candidate: Version, split: Split
) -> Iterator[Notice]:
    """Staging refuses longer copies. A short one may be an honest example, so it is let in."""
    index = workspace.leak_index
    if split not in index.answered.values():
        return
    old, new = workspace.package(parent), workspace.package(candidate)
    pasted = {
        pair
        for change in file_changes(old, new)
        for pair in answered_cases(new.text(change.path) or "", index)
        - answered_cases(old.text(change.path) or "", index)
        if index.answered[pair] == split
    }
    if pasted:
        message = (
            f"The edit spells out the input and answer of {count(len(pasted), f'{split} case')}, "
            "so a gain there says nothing of other cases. State the rule instead."
        )
        yield Notice(code="answers_in_skill", message=message)


def exposure_notices(workspace: Workspace) -> Iterator[Notice]:
    """What the search could have known of the final test's cases."""
    state, registry = workspace.state, workspace.registry
    yield from pasted_answer_notices(workspace, state.baseline, state.best, "test")
    tuned = {entry.sealed().family for entry in (*registry.train, *registry.validation)}
    if related := sum(bool(case.family) and case.family in tuned for case in registry.test.cases):
        message = (
            f"Train or validation has the family of {count(related, 'test case')}, so this "
            "result runs high."
        )
        yield Notice(code="test_shares_families", message=message)
    submissions = (getattr(record.event, "evidence", None) for record in workspace.records)
    notes = [note for each in submissions if isinstance(each, Submission) for note in each.notes]
    if any(note.code == "test_cases_were_run" for note in (*state.start.notes, *notes)):
        message = "Test cases were run before the final test, so the search may have seen them."
        yield Notice(code="test_cases_were_run", message=message)
    yield from (note for note in state.start.notes if note.code == "near_duplicates")
