"""Rejected ideas: this experiment's and its predecessors'."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import clip
from skillratchet.contracts.decision import Decision
from skillratchet.contracts.events import (
    EditPooled,
    EditRejected,
    RejectedEdit,
    Rejection,
    Staged,
    Version,
)
from skillratchet.contracts.objective import Objective
from skillratchet.report.sentences.decisions import plain_in_hindsight
from skillratchet.skill.diff import git_patch
from skillratchet.workspace.handle import Workspace

if TYPE_CHECKING:
    from skillratchet.skill.signature import Signature


class RejectedIdea(NamedTuple):
    idea: Staged | Rejection
    decision: Decision


def inherited(workspace: Workspace) -> list[Rejection]:
    before = workspace.state.start.predecessor
    return [workspace.read(Rejection, name) for name in (before.rejections if before else [])]


def rejections(workspace: Workspace) -> Iterator[RejectedIdea]:
    for rejection in inherited(workspace):
        yield RejectedIdea(rejection, rejection.decision)
    for candidate in workspace.state.candidates.values():
        if candidate.status == "rejected" and candidate.decision:
            yield RejectedIdea(candidate.staged, candidate.decision)


def rejected_edits(workspace: Workspace) -> Iterator[tuple[EditPooled | RejectedEdit, str]]:
    """Those that a pool rejected, each with the reason."""
    before = workspace.state.start.predecessor
    for name in (before and before.rejected_edits) or []:
        earlier = workspace.read(RejectedEdit, name)
        yield earlier, earlier.reason
    for edit in workspace.state.pool.edits.values():
        if isinstance(edit.closed, EditRejected):
            yield edit.pooled, edit.closed.reason


def patch_of(workspace: Workspace, idea: Staged | Rejection | EditPooled | RejectedEdit) -> str:
    if isinstance(idea, Rejection | RejectedEdit):
        return workspace.objects.get(idea.patch).decode()
    if isinstance(idea, EditPooled):
        return git_patch(workspace.package(idea.base), workspace.package(idea.edited))
    return git_patch(workspace.package(idea.parent), workspace.package(idea.candidate))


def earlier_refusal(
    workspace: Workspace, version: Version, signature: "Signature"
) -> Refusal | None:
    """What to say, if this same package or this same change was rejected before."""
    from skillratchet.skill.signature import Signature, same_idea  # `decide` does without it

    for earlier in reversed(list(rejections(workspace))):
        if earlier.idea.candidate == version or same_idea(
            signature, workspace.read(Signature, earlier.idea.signature)
        ):
            return already_rejected(workspace.objective, earlier)
    for edit, reason in rejected_edits(workspace):
        if same_idea(signature, workspace.read(Signature, edit.signature)):
            return _refusal(edit.edit_id, edit.hypothesis, reason, [reason], [])
    return None


def already_rejected(objective: Objective, earlier: RejectedIdea) -> Refusal:
    idea, decision = earlier
    why = plain_in_hindsight(objective, decision)
    return _refusal(idea.candidate_id, idea.hypothesis, why, decision.reasons, decision.retry)


def _refusal(name: str, hypothesis: str, why: str, reasons: list[str], retry: list[str]) -> Refusal:
    return Refusal(
        "already_rejected",
        f"This change was rejected as {name} ({clip(hypothesis)!r}). {why} To try it "
        "again, stage it with --new-evidence and say what is different now.",
        candidate_id=name,
        reasons=reasons,
        retry=retry,
    )
