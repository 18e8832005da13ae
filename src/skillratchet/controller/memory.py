"""Rejected ideas: this experiment's and its predecessors'."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, NamedTuple

from skillratchet.contracts.decision import Decision
from skillratchet.contracts.errors import Refusal, clip
from skillratchet.contracts.events import Rejection, Staged, Version
from skillratchet.skill.patch import git_patch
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


def patch_of(workspace: Workspace, idea: Staged | Rejection) -> str:
    if isinstance(idea, Rejection):
        return workspace.objects.get(idea.patch).decode()
    return git_patch(workspace.package(idea.parent), workspace.package(idea.candidate))


def earlier_rejection(
    workspace: Workspace, version: Version, signature: "Signature"
) -> RejectedIdea | None:
    """The latest rejection of this same package or this same change."""
    from skillratchet.skill.signature import Signature, same_idea  # `decide` does without it

    for earlier in reversed(list(rejections(workspace))):
        if earlier.idea.candidate == version or same_idea(
            signature, workspace.read(Signature, earlier.idea.signature)
        ):
            return earlier
    return None


def already_rejected(earlier: RejectedIdea) -> Refusal:
    idea, decision = earlier
    return Refusal(
        "already_rejected",
        f"This change was rejected as {idea.candidate_id} ({clip(idea.hypothesis)!r}). "
        f"{' '.join(decision.reasons)} To try it again, stage it with --new-evidence and say what "
        "is different now.",
        candidate_id=idea.candidate_id,
        reasons=decision.reasons,
        retry=decision.retry,
    )
