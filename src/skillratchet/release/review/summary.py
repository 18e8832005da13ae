"""A review written out, with what its outcome should not be taken for."""

from collections.abc import Iterator

from skillratchet.contracts.errors import join_truncated
from skillratchet.contracts.model import Notice
from skillratchet.contracts.review import FindingRecord, ReviewRecord, ReviewResult
from skillratchet.release.review.synthesis import Reviews, packet_id
from skillratchet.skill.words import words


def caveats(reviews: Reviews) -> Iterator[Notice]:
    """These hold no text of a user's or a model's."""
    lenses = reviews.lenses()
    if modelled := [lens.lens for lens in lenses if lens.label == "model review"]:
        message = (
            f"Only a model reviewed {join_truncated(modelled, 12)}. That is not professional "
            "review."
        )
        yield Notice(code="model_review", message=message)
    sources = {frozenset(words(point.evidence)) for r in reviews.standing for point in r.points}
    if len(reviews.standing) > 1 and len(sources) == 1:
        message = "Every review rests on the same evidence, so their agreement proves nothing."
        yield Notice(code="shared_evidence", message=message)
    if carried := [lens.lens for lens in lenses if lens.carried]:
        message = (
            f"Carried over an edit that did not seem to touch them: {join_truncated(carried, 12)}."
        )
        yield Notice(code="lenses_carried", message=message)


def _next_step(reviews: Reviews) -> str:
    blocking = [r for r in reviews.findings.values() if r.blocks(reviews.current[1])]
    if unanswered := [raised.id for raised in blocking if not raised.resolution]:
        return f"Accept or reject {join_truncated(unanswered)} with `review resolve`."
    if blocking:
        return (
            f"Mend {join_truncated(r.id for r in blocking)}, and run `review freeze` on the new "
            "version."
        )
    if waiting := [lens.lens for lens in reviews.lenses() if lens.state == "awaiting_person"]:
        return (
            f"A person must review {join_truncated(waiting, 12)}: see `review packet` and `review "
            "add`."
        )
    if due := reviews.due():
        return (
            f"Get reviews of {join_truncated(due, 12)} with `review ask`, or `review packet` and "
            "`review add`."
        )
    return "Every lens is closed."


def summary(reviews: Reviews, head: str) -> ReviewResult:
    step, version = reviews.current
    return ReviewResult(
        event="review_status",
        warnings=list(caveats(reviews)),
        head=head,
        packet=packet_id(step.packet),
        round=len(reviews.rounds),
        skill_fingerprint=version.fingerprint,
        outcome=reviews.outcome,
        passed=reviews.outcome == "passed",
        lenses=reviews.lenses(),
        findings=[
            FindingRecord(
                **raised.review.submission.model_dump(include={"lens", "reviewer", "author"}),
                id=raised.id,
                finding=raised.finding,
                resolution=raised.resolution,
                blocking=raised.blocks(version),
            )
            for raised in reviews.findings.values()
        ],
        reviews=[
            ReviewRecord(
                **review.submission.model_dump(exclude={"findings"}), not_counted=review.not_counted
            )
            for review in reviews.reviews
        ],
        next_step=_next_step(reviews),
    )
