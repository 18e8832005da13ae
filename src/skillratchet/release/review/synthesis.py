"""A review as a fold over rounds, reviews and resolutions, and its summary.

Nothing is counted or averaged. One blocker blocks, however many reviews found none, until someone
rejects it with evidence, or accepts it and the package changes.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import ClassVar, Literal

from rapidfuzz import fuzz

from skillratchet.base.errors import Refusal
from skillratchet.base.model import Model, Notice
from skillratchet.base.phrases import join_truncated
from skillratchet.contracts import events
from skillratchet.contracts.events import Standing, Version
from skillratchet.gate.versions import Rules
from skillratchet.release.review.review_contracts import (
    Adding,
    Author,
    Finding,
    FindingRecord,
    Lens,
    LensRecord,
    Resolution,
    ReviewRecord,
    ReviewResult,
    ReviewRound,
    ReviewSubmission,
    Seat,
    Upheld,
)
from skillratchet.skill.words import words

_FEWEST_LENSES = 3
_OUT_OF_ITS_FIELD = {
    ("domain", "consent"),
    ("security", "domain_fact"),
    ("reliability", "domain_fact"),
    ("adversarial", "domain_fact"),
}


def invalid(message: str) -> Refusal:
    return Refusal("invalid_review", message)


def packet_id(packet: str) -> str:
    return f"p-{packet[:12]}"


@dataclass
class Review:
    submission: ReviewSubmission
    round: ReviewRound
    version: Version
    not_counted: str | None

    @property
    def points(self) -> list[Upheld]:
        return [*self.submission.findings, *self.submission.upheld]


@dataclass
class RaisedFinding:
    id: str
    finding: Finding
    review: Review
    resolution: Resolution | None = None

    @property
    def versions(self) -> list[Version]:
        """The versions that the finding is about."""
        designs = self.review.round.designs
        return [v for label, v in designs.items() if self.finding.design in (None, label)]

    @property
    def is_acted_on(self) -> bool:
        is_accepted = self.resolution is not None and self.resolution.accepted
        return self.finding.severity == "blocker" or is_accepted

    def blocks(self, version: Version) -> bool:
        if self.finding.severity != "blocker":
            return False
        if self.resolution:
            return self.resolution.accepted and version in self.versions
        # An edit does not close a blocker that nobody has answered.
        return version in self.versions or self.review.version in self.versions


def _words_of(point: Upheld) -> list[str]:
    return words(f"{point.invariant} {point.evidence}")


def _repeats(rules: Rules, point: Upheld, earlier: Upheld, *, same_author: bool) -> bool:
    """A blocker, or a person's agreeing with a model, is a repeat only word for word."""
    kind, was = (getattr(each, "severity", None) for each in (point, earlier))
    design, about = (getattr(each, "design", None) for each in (point, earlier))
    if (kind == "blocker" != was) or (kind and not was) or about not in (None, design):
        return False
    texts = [" ".join(_words_of(each)) for each in (point, earlier)]
    if kind == "blocker" or not same_author:
        return texts[0] == texts[1]
    return fuzz.token_sort_ratio(*texts) >= rules.review_repeat_similarity


@dataclass
class Reviews:
    """The fold over every review step in a ledger."""

    steps: ClassVar[dict[type[events.Assured], type[Model]]] = {
        events.ReviewFrozen: ReviewRound,
        events.ReviewAdded: Adding,
        events.FindingResolved: Resolution,
    }
    rounds: list[tuple[ReviewRound, Version]] = field(default_factory=list)
    seats: dict[Lens, Seat] = field(default_factory=dict)
    reviews: list[Review] = field(default_factory=list)
    standing: list[Review] = field(default_factory=list)
    """Those that count for the present round."""
    findings: dict[str, RaisedFinding] = field(default_factory=dict)

    @property
    def current(self) -> tuple[ReviewRound, Version]:
        if not self.rounds:
            raise invalid("This workspace has no review. `review freeze` starts one.")
        return self.rounds[-1]

    def apply(self, rules: Rules, step: Model, version: Version, subject: str) -> Standing:
        match step:
            case ReviewRound():
                self._freeze(rules, step, version)
            case Adding():
                self._add(rules, step.submission)
            case Resolution():
                self._resolve(step)
        closed = sum(lens.state == "closed" for lens in self.lenses())
        return Standing(
            version=self.current[1],
            subject="review",
            name="the review",
            outcome=self.outcome,
            met=self.outcome == "passed",
            message=f"Round {len(self.rounds)}: {closed} of {len(self.seats)} lenses are closed.",
        )

    def require_seated(self, lenses: Iterable[Lens]) -> None:
        if strays := [lens for lens in lenses if lens not in self.seats]:
            seated = _listed(self.seats)
            raise invalid(f"The lens {join_truncated(strays)} is not in this review: {seated}.")

    def _freeze(self, rules: Rules, step: ReviewRound, version: Version) -> None:
        """A lens, and its need for a person, outlast the round that brought it in."""
        for seat in step.seats:
            earlier = self.seats.get(seat.lens)
            self.seats[seat.lens] = earlier if earlier and earlier.needs_person else seat
        if len(self.seats) < _FEWEST_LENSES:
            raise invalid(
                f"A review needs {_FEWEST_LENSES} lenses, and with those that the package implies "
                f"this has {join_truncated(self.seats) or 'none'}. Add to `lenses`; `review "
                "lenses` lists them."
            )
        if version not in step.designs.values():
            raise invalid("The packet lacks the version under review.")
        if self.rounds:
            kept = [r for r in self.standing if not self._reopens(r, step, version)]
            if rules.release_needs_known_results and version != self.current[1]:
                # Another review of the same lens, which saw no fault, has not seen the mend.
                mended = self._lenses_acted_on()
                kept = [review for review in kept if review.submission.lens not in mended]
            # New bytes that seem to bear on no lens have simply not been looked at.
            unseen = version != self.current[1] and len(kept) == len(self.standing)
            self.standing = [] if unseen else kept
        self.rounds.append((step, version))

    def _lenses_acted_on(self) -> set[Lens]:
        """Those with a blocker or an accepted finding on the version that is being replaced."""
        return {
            raised.review.submission.lens
            for raised in self.findings.values()
            if raised.is_acted_on
            and (raised.review in self.standing or self.current[1] in raised.versions)
        }

    def _reopens(self, review: Review, step: ReviewRound, version: Version) -> bool:
        last, was = self.current
        lens = review.submission.lens
        if step.context != last.context or lens in step.touched:
            return True
        cited = " ".join(point.evidence for point in review.points)
        acted_on = any(r.is_acted_on for r in self.findings.values() if r.review is review)
        named = any(path.rpartition("/")[2] in cited for path in step.changed_paths)
        return version != was and (self.seats[lens].needs_person or acted_on or named)

    def _add(self, rules: Rules, submission: ReviewSubmission) -> None:
        step, version = self.current
        if submission.packet != (packet := packet_id(step.packet)):
            raise invalid(f"This review is of {submission.packet}, but the packet is {packet}.")
        self.require_seated([submission.lens])
        if strays := {f.design for f in submission.findings} - {None, *step.designs}:
            known = join_truncated(step.designs)
            raise invalid(f"There is no design {join_truncated(strays)}. The packet has {known}.")
        review = Review(submission, step, version, None)
        new = [point for point in review.points if self._is_new(rules, point, submission.author)]
        weighty = [point for point in new if len(_words_of(point)) >= rules.review_min_words]
        if not weighty:
            is_repeat = len(new) < len(review.points)
            review.not_counted = (
                "it only repeats earlier reviews" if is_repeat else "it is empty, or nearly"
            )
        elif all(
            step.designs.get(getattr(p, "design", None) or "", version) != version for p in weighty
        ):
            review.not_counted = "it says nothing of the version under review"
        self.reviews.append(review)
        if review.not_counted is None:
            self.standing.append(review)
        # A new blocker is kept even where its review closes no lens.
        for finding in submission.findings:
            raised = RaisedFinding(f"r{len(self.findings) + 1}", finding, review)
            is_new = finding in new or (rules.release_needs_known_results and self._adds(raised))
            if review.not_counted is None or (finding.severity == "blocker" and is_new):
                self.findings[raised.id] = raised

    def _is_new(self, rules: Rules, point: Upheld, author: Author) -> bool:
        """Whether it repeats no point of a standing review. A rejected one may be made again."""
        raised = self.findings.values()
        rejected = [r.finding for r in raised if r.resolution and not r.resolution.accepted]
        return not any(
            _repeats(rules, point, old, same_author=other.submission.author == author)
            for other in self.standing
            for old in other.points
            if old not in rejected
        )

    def _adds(self, raised: RaisedFinding) -> bool:
        """Whether the finding blocks where no like one does. Labels can change between rounds."""
        version, said = self.current[1], _words_of(raised.finding)
        return raised.blocks(version) and not any(
            other.blocks(version) and _words_of(other.finding) == said
            for other in self.findings.values()
        )

    def _resolve(self, step: Resolution) -> None:
        if (raised := self.findings.get(step.finding)) is None:
            known = join_truncated(self.findings) or "none"
            raise invalid(f"There is no finding {step.finding!r}. There are: {known}.")
        lens, finding = raised.review.submission.lens, raised.finding
        if self.seats[lens].needs_person and step.author == "model":
            raise invalid(f"The lens {lens} needs a person, so a model cannot settle its findings.")
        if not step.accepted and not step.reason:
            raise invalid("A rejected recommendation keeps its reason: give --reason.")
        if not step.accepted and finding.severity == "blocker" and not step.evidence:
            raise invalid(
                "Only evidence overrules a blocker, not rank or numbers: give --evidence."
            )
        if step.accepted and (lens, finding.redefines) in _OUT_OF_ITS_FIELD and not step.evidence:
            what = "what users consent to" if finding.redefines == "consent" else "a domain fact"
            raise invalid(
                f"The {lens} lens cannot redefine {what} on its own word: give --evidence."
            )
        if raised.resolution and not raised.resolution.accepted:
            raise invalid(
                f"{raised.id} was rejected, and that stands. A new review can raise it again."
            )
        raised.resolution = step

    def lenses(self) -> list[LensRecord]:
        return [self._lens(seat) for seat in self.seats.values()]

    def _lens(self, seat: Seat) -> LensRecord:
        version = self.current[1]
        own = [review for review in self.standing if review.submission.lens == seat.lens]
        authors: set[Author] = {review.submission.author for review in own}
        state: Literal["open", "awaiting_person", "blocked", "closed"] = "closed" if own else "open"
        if seat.needs_person and "person" not in authors:
            state = "awaiting_person"
        raised = (r for r in self.findings.values() if r.review.submission.lens == seat.lens)
        if any(each.blocks(version) for each in raised):
            state = "blocked"
        return LensRecord(
            **dict(seat),
            state=state,
            label="person's review" if "person" in authors else "model review" if own else "none",
            carried=bool(own) and all(review.version != version for review in own),
        )

    def due(self) -> list[Lens]:
        """The lenses that have no review of this round's standing."""
        return [lens.lens for lens in self.lenses() if lens.label == "none"]

    @property
    def outcome(self) -> Literal["passed", "blocked", "incomplete"]:
        states = {lens.state for lens in self.lenses()}
        if "blocked" in states:
            return "blocked"
        return "passed" if states == {"closed"} else "incomplete"


def caveats(reviews: Reviews) -> Iterator[Notice]:
    """What the outcome should not be taken for. These hold no text of a user's or a model's."""
    lenses = reviews.lenses()
    if modelled := _listed(lens.lens for lens in lenses if lens.label == "model review"):
        message = f"Only a model reviewed {modelled}. That is not professional review."
        yield Notice(code="model_review", message=message)
    sources = {frozenset(words(point.evidence)) for r in reviews.standing for point in r.points}
    if len(reviews.standing) > 1 and len(sources) == 1:
        message = "Every review rests on the same evidence, so their agreement proves nothing."
        yield Notice(code="shared_evidence", message=message)
    if carried := _listed(lens.lens for lens in lenses if lens.carried):
        message = f"Carried over an edit that did not seem to touch them: {carried}."
        yield Notice(code="lenses_carried", message=message)


def _listed(lenses: Iterable[Lens]) -> str:
    return join_truncated(lenses, 12)


def _next_step(reviews: Reviews) -> str:
    blocking = [r for r in reviews.findings.values() if r.blocks(reviews.current[1])]
    if unanswered := [raised.id for raised in blocking if not raised.resolution]:
        return f"Accept or reject {join_truncated(unanswered)} with `review resolve`."
    if accepted := join_truncated(raised.id for raised in blocking):
        return f"Mend {accepted}, and run `review freeze` on the new version."
    if waiting := _listed(r.lens for r in reviews.lenses() if r.state == "awaiting_person"):
        return f"A person must review {waiting}: see `review packet` and `review add`."
    if due := _listed(reviews.due()):
        return f"Get reviews of {due} with `review ask`, or `review packet` and `review add`."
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
