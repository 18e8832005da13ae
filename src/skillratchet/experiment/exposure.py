"""Exposure of held-out cases: looks that people took, and edits that quote them.

An edit that is written after its author read a validation case may fit that case and no other. The
gate cannot tell, so a look changes no verdict. It is recorded before anything is shown, and every
claim that it weakens says so.
"""

from collections.abc import Collection, Iterable, Iterator

from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import count
from skillratchet.contracts.cases import CaseEntry, CaseSet
from skillratchet.contracts.events import CasesShown, Measured, Staged, Submission, Version
from skillratchet.contracts.runs import Split
from skillratchet.experiment.validation import validation_cases
from skillratchet.gate.case_identity import CaseIndex
from skillratchet.skill.diff import file_changes
from skillratchet.skill.leaks import answered_cases
from skillratchet.workspace.handle import Workspace

CASES_SHOWN = "validation_cases_shown"


def record_shown_cases(
    workspace: Workspace,
    command: str,
    case_ids: Iterable[str],
    *,
    fingerprint: str | None = None,
    candidates: Collection[str] = (),
) -> list[Notice]:
    """Record that `command` is about to show these validation cases, and return its warnings.

    `fingerprint` is the version whose results are shown. A staged candidate that is that version,
    or is among `candidates`, then counts as measured. If this refuses, show nothing.
    """
    event = CasesShown(command=command, cases=sorted(set(case_ids)), fingerprint=fingerprint)
    try:
        with workspace.transaction():
            head = workspace.head
            notices = _mark_as_measured(workspace, fingerprint, candidates)
            if event.cases and not _was_just_recorded(workspace, event):
                workspace.commit(event)
    except OSError as error:
        raise Refusal(
            "io_error",
            f"A look at validation cases must be recorded, and {workspace.root} cannot be written "
            f"({error.strerror}). Nothing was shown. Make it writable, and run this again.",
            errno=error.errno,
        ) from None
    if event.cases:
        later = "a successor's" if workspace.state.verdict else "later"
        message = (
            f"This look at {count(len(event.cases), 'validation case')} is recorded. An edit that "
            f"is written now may be tuned to what you saw, so {later} decisions and the audit will "
            "say so."
        )
        notices.insert(0, Notice(code="look_recorded", message=message))
    if workspace.state.verdict and workspace.head != head:
        message = (
            f"That moved the ledger's head on from {head[:12]}. Give `audit --expect-head` the "
            "new one."
        )
        notices.append(Notice(code="head_moved", message=message))
    return [*notices, *workspace.notices]


def record_results_shown(workspace: Workspace, fingerprint: str) -> None:
    """Someone is about to see this version's validation score, with no decision and no case."""
    with workspace.transaction():
        _mark_as_measured(workspace, fingerprint, ())


def _mark_as_measured(
    workspace: Workspace, fingerprint: str | None, names: Collection[str]
) -> list[Notice]:
    state, notices = workspace.state, []
    for name, candidate in state.candidates.items():
        staged = candidate.staged
        is_seen = staged.candidate.fingerprint == fingerprint or staged.measured_as in names
        is_open = candidate.status == "staged" and state.status == "optimizing"
        if is_seen and is_open and staged.measured_as not in state.looked_at:
            workspace.commit(Measured(rules=workspace.rules.version, candidate_id=name))
            message = (
                f"{name} is undecided, and its validation results have now been seen. Withdrawing "
                "it counts as a rejection."
            )
            notices.append(Notice(code="candidate_measured", message=message))
    return notices


def _was_just_recorded(workspace: Workspace, event: CasesShown) -> bool:
    """Whether the ledger ends in looks that cover this one, so that it shows nothing new."""
    unseen = set(event.cases)
    for record in reversed(workspace.records):
        if not isinstance(look := record.event, CasesShown):
            break
        if (look.command, look.fingerprint) == (event.command, event.fingerprint):
            unseen.difference_update(look.cases)
    return not unseen


def shown_cases(workspace: Workspace, before: Staged | None = None) -> set[str]:
    """The validation cases that this line of experiments showed: ever, or `before` a staging."""
    state = workspace.state
    end = state.candidates[before.candidate_id].shown_before if before else None
    shown = set(list(state.shown)[:end])
    if inherited := _inherited(workspace):
        index = CaseIndex(inherited, sealed=True)
        shown |= {entry.id for entry in validation_cases(workspace) if index.find(entry)}
    return shown


def sealed_shown_cases(workspace: Workspace) -> CaseSet:
    """All that this line of experiments showed, as the hashes that a successor inherits."""
    known = {entry.id: entry for entry in validation_cases(workspace)}
    own = (known.get(case_id, CaseEntry(case_id)).sealed() for case_id in workspace.state.shown)
    return CaseSet(cases=list(dict.fromkeys([*_inherited(workspace), *own])))


def _inherited(workspace: Workspace) -> list[CaseEntry]:
    earlier = workspace.state.start.predecessor
    return workspace.read(CaseSet, earlier.shown).cases if earlier and earlier.shown else []


def tuning_notices(workspace: Workspace, staged: Staged) -> list[Notice]:
    """For a decision on validation cases, of which the edit's author may have read some."""
    if not (shown := shown_cases(workspace, before=staged)):
        return []
    remedy = "Only a final test on sealed cases can tell"
    if not workspace.registry.test.known:
        remedy += ", and this experiment has sealed none"
    message = (
        f"{staged.candidate_id} was staged after a look at {count(len(shown), 'validation case')}. "
        f"It may be tuned to what was seen, and do less well on other cases. {remedy}."
    )
    return [Notice(code=CASES_SHOWN, message=message)]


def edits_after_a_look(workspace: Workspace) -> list[str]:
    """The best version's edits that followed a look. Carried ones do if any case was shown."""
    state = workspace.state
    carried = [state.carried.candidate_id] if state.carried and _inherited(workspace) else []
    return carried + [s.candidate_id for s in state.lineage if shown_cases(workspace, before=s)]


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
    # A look weakens the final test only if it was at a case of a family that the test has too.
    looks = sealed_shown_cases(workspace).cases if edits_after_a_look(workspace) else []
    if {e.family for e in looks if e.family} & {e.family for e in registry.test.cases}:
        message = (
            "Edits were staged after a look at validation cases that share a family with test "
            "cases. If they were tuned to those, this result runs high."
        )
        yield Notice(code=CASES_SHOWN, message=message)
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
