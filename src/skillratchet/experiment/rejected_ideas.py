"""Rejected ideas: this experiment's and its predecessors'."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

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
from skillratchet.skill.diff import git_patch
from skillratchet.workspace.handle import Workspace

if TYPE_CHECKING:
    from skillratchet.skill.signature import Signature


class _AlreadyRejectedError(Refusal):
    """A refusal whose cause lacks the earlier decision's sentence until `explain` adds it."""

    decision: Decision | None = None


def inherited(workspace: Workspace) -> list[Rejection]:
    before = workspace.state.start.predecessor
    return [workspace.read(Rejection, name) for name in (before.rejections if before else [])]


def rejections(workspace: Workspace) -> Iterator[tuple[Staged | Rejection, Decision]]:
    for rejection in inherited(workspace):
        yield rejection, rejection.decision
    for candidate in workspace.state.candidates.values():
        if candidate.status == "rejected" and candidate.decision:
            yield candidate.staged, candidate.decision


def rejected_edits(workspace: Workspace) -> Iterator[tuple[EditPooled | RejectedEdit, str]]:
    """The edits that a pool rejected, each with the reason."""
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
    """The refusal to give, if this same package or this same change was rejected before."""
    from skillratchet.skill.signature import Signature, same_idea  # `decide` does without it

    def is_repeated(name: str) -> bool:
        return same_idea(signature, workspace.read(Signature, name))

    for idea, decision in reversed(list(rejections(workspace))):
        if idea.candidate == version or is_repeated(idea.signature):
            return already_rejected(idea, decision)
    for edit, reason in rejected_edits(workspace):
        if is_repeated(edit.signature):
            refusal = _refusal(edit.edit_id, edit.hypothesis, [reason], [])
            refusal.cause += f" {reason}"
            return refusal
    return None


def already_rejected(idea: Staged | Rejection, decision: Decision) -> Refusal:
    refusal = _refusal(idea.candidate_id, idea.hypothesis, decision.reasons, decision.retry)
    refusal.decision = decision
    return refusal


def explain(refusal: Refusal, describe: Callable[[Decision], str]) -> None:
    """Add why the change was rejected before, if that is what `refusal` is about."""
    if isinstance(refusal, _AlreadyRejectedError) and refusal.decision:
        refusal.cause += f" {describe(refusal.decision)}"
        refusal.decision = None


def _refusal(
    name: str, hypothesis: str, reasons: list[str], retry: list[str]
) -> _AlreadyRejectedError:
    return _AlreadyRejectedError(
        "already_rejected",
        f"This change was rejected as {name} ({clip(hypothesis)!r}).",
        "To try it again, stage it with --new-evidence and say what is different now.",
        candidate_id=name,
        reasons=reasons,
        retry=retry,
    )
