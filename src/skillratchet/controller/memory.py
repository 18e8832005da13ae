"""Rejected ideas: this experiment's and its predecessors'."""

from collections.abc import Iterator
from typing import NamedTuple

from skillratchet.contracts.decision import Decision
from skillratchet.contracts.errors import Refusal, clip
from skillratchet.contracts.events import Rejection, Staged, Version
from skillratchet.skill.patch import git_patch
from skillratchet.skill.signature import Signature, same_idea
from skillratchet.workspace.handle import Session
from skillratchet.workspace.objects import Objects

_signatures: dict[str, Signature] = {}
"""By their hashes. Each step of a night looks through all of them."""


class RejectedIdea(NamedTuple):
    idea: Staged | Rejection
    decision: Decision


def inherited(session: Session) -> list[Rejection]:
    before = session.state.start.predecessor
    return [session.objects.read(Rejection, name) for name in (before.rejections if before else [])]


def rejections(session: Session) -> Iterator[RejectedIdea]:
    for rejection in inherited(session):
        yield RejectedIdea(rejection, rejection.decision)
    for candidate in session.state.candidates.values():
        if candidate.status == "rejected" and candidate.decision:
            yield RejectedIdea(candidate.staged, candidate.decision)


def patch_of(session: Session, idea: Staged | Rejection) -> str:
    if isinstance(idea, Rejection):
        return session.objects.get(idea.patch).decode()
    return git_patch(session.package(idea.parent), session.package(idea.candidate))


def _signature(objects: Objects, name: str) -> Signature:
    if name not in _signatures:
        _signatures[name] = objects.read(Signature, name)
    return _signatures[name]


def earlier_rejection(
    session: Session, version: Version, signature: Signature
) -> RejectedIdea | None:
    """The latest rejection of this same package or this same change."""
    for earlier in reversed(list(rejections(session))):
        if earlier.idea.candidate == version or same_idea(
            signature, _signature(session.objects, earlier.idea.signature)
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
