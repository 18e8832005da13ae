"""Looks at validation cases: recording one, and saying what it means for a later decision.

An edit that is written after its author read a validation case may fit that case and no other. The
gate cannot tell, so a look changes no verdict. It is recorded before anything is shown, and every
claim that it weakens says so.
"""

from collections.abc import Collection, Iterable

from skillratchet.contracts.errors import Refusal, count
from skillratchet.contracts.events import CasesShown, Measured
from skillratchet.contracts.model import Notice
from skillratchet.workspace.handle import Workspace


def record_shown_cases(
    workspace: Workspace,
    command: str,
    case_ids: Iterable[str],
    *,
    fingerprint: str | None = None,
    candidates: Collection[str] = (),
) -> list[Notice]:
    """Call it before `command` shows these validation cases. It gives that command's warnings.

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
        notices.insert(0, _recorded(workspace, len(event.cases)))
    if workspace.state.verdict and workspace.head != head:
        message = (
            f"That moved the ledger's head on from {head[:12]}. Give `audit --expect-head` the "
            "new one."
        )
        notices.append(Notice(code="head_moved", message=message))
    return [*notices, *workspace.notices]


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


def _recorded(workspace: Workspace, cases: int) -> Notice:
    later = "a successor's" if workspace.state.verdict else "later"
    message = (
        f"This look at {count(cases, 'validation case')} is recorded. An edit that is written "
        f"now may be tuned to what you saw, so {later} decisions and the audit will say so."
    )
    return Notice(code="look_recorded", message=message)
