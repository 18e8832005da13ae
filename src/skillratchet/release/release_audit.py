"""Release evidence in an audit: each step worked out again, a summary, and what weakens it."""

from collections import Counter
from collections.abc import Iterator

from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import count, join_truncated
from skillratchet.contracts.audits import Disclosure, EvidenceRow, ReleaseEvidence
from skillratchet.contracts.events import Assured, QuestionLogged, Standing
from skillratchet.experiment.required_evidence import shortfall, standings
from skillratchet.release import log
from skillratchet.release.field.briefs import release_record
from skillratchet.release.field.field_trial import FieldTrial
from skillratchet.release.field.terms import spelled
from skillratchet.release.field.trial_log import FieldTrials
from skillratchet.release.review.synthesis import Reviews, caveats, summary
from skillratchet.release.verify.outcome import Tasks
from skillratchet.workspace.handle import Workspace


class ReleaseCheck:
    """Is given the events in order."""

    def __init__(self) -> None:
        self.trials, self.tasks, self.reviews = FieldTrials(), Tasks(), Reviews()

    def recomputed(self, workspace: Workspace, event: Assured) -> Assured:
        core: log.Core = next(
            c for c in (self.trials, self.tasks, self.reviews) if type(event) in c.steps
        )
        if event.standing.version not in workspace.state.versions():
            raise Refusal("invalid_candidate_id", "It is for bytes that were never recorded.")
        standing = log.replay(workspace, core, event)
        step = workspace.objects.read(core.steps[type(event)], event.step)
        named = {
            *getattr(step, "files", {}).values(),
            *filter(None, [getattr(step, "packet", None)]),
        }
        for name in named:
            workspace.objects.get(name)
        return event.model_copy(update={"standing": standing, "files": sorted(named)})

    def evidence(self, workspace: Workspace) -> list[ReleaseEvidence]:
        state, latest = workspace.state, dict[tuple[object, ...], tuple[str, Standing]]()
        for event in state.noted(Assured):
            kind, standing = event.requirement, event.standing
            latest[kind, standing.subject, kind == "verify" and standing.version] = kind, standing
        return [
            ReleaseEvidence(
                kind=kind,
                subject=self._title(kind, standing),
                version=state.name_of(standing.version),
                fingerprint=standing.version.fingerprint,
                outcome=standing.outcome,
                counts=standing in standings(state, kind, state.best),
                rows=list(self._rows(kind, standing)),
            )
            for kind, standing in latest.values()
        ]

    def _title(self, kind: str, standing: Standing) -> str:
        if kind == "review":
            return f"round {len(self.reviews.rounds)}"
        return f"{standing.subject} {standing.name}" if kind == "field" else standing.subject

    def _rows(self, kind: str, standing: Standing) -> Iterator[EvidenceRow]:
        if kind == "field":
            yield from _field_rows(self.trials.trials[standing.subject])
        elif kind == "verify":
            key = standing.subject, standing.version
            listed = [run for version, run in self.tasks.runs if (run.task, version) == key][
                -1
            ].criteria
            for result in filter(None, map(self.tasks.results[key].get, listed)):
                yield EvidenceRow(name=result.text, result=result.verdict, detail=result.evidence)
        else:
            yield from _review_rows(self.reviews)

    def disclosures(self, workspace: Workspace) -> Iterator[Disclosure]:
        state = workspace.state
        if lacking := [kind for kind in state.objective.requires if shortfall(state, kind)]:
            message = (
                f"The objective requires {join_truncated(lacking)} evidence that the best version "
                "lacks."
            )
            yield Disclosure(code="required_evidence_missing", message=message)
        trials, raised = self.trials.trials.values(), self.reviews.findings.values()
        attempts = [
            (t.id, a, a.business) for t in trials for a in t.attempts.values() if a.business
        ]
        runs = Counter((run.task, version) for version, run in self.tasks.runs if run.inquiries)
        dropped = [
            result.text
            for version, run in {(r.task, v): (v, r) for v, r in self.tasks.runs}.values()
            for key, result in self.tasks.results[run.task, version].items()
            if key not in run.criteria and not result.confirmed
        ]
        questions = {question.id: question for question in state.noted(QuestionLogged)}.values()
        found = {
            ("field_attested", "Only the acting agent observed some field checks."): [
                f"{name} {c.id}"
                for name, _, b in attempts
                for c in b.checks
                if c.source == "attested"
            ],
            ("field_gap", "A field phase used a fallback, so these were not shown to work."): [
                text for _, _, business in attempts for text in business.gaps.values()
            ],
            ("field_remediated", "A field phase did not pass at first, and was remediated."): [
                f"{name} {a.id}: {a.remediation.cause}" for name, a, _ in attempts if a.remediation
            ],
            ("field_replaced", "A field trial was replaced by another of the same bytes."): [
                f"{t.id} was {t.aggregate}" for t in trials if t.superseded
            ],
            ("field_unsafe", "A field trial left its target unsafe, at least for a time."): [
                f"{t.id} {state.id}"
                for t in trials
                for attempt in t.attempts.values()
                for closeout in attempt.closeouts
                for state in attempt.safety(closeout)
                if not state.safe
                and (state.kind == "containment" or closeout is attempt.closeouts[-1])
            ],
            ("field_observation_mended", "A remediation changed how a check is read."): [
                f"{name} {a.id}: {text}"
                for name, a, _ in attempts
                if a.remediation
                for text in (*a.remediation.reads.values(), *a.mended_scripts)
            ],
            ("field_skill_unhashed", "Which bytes ran in a field trial is the agent's word."): [
                t.id for t in trials if not t.contract.skill
            ],
            ("credential_exposed", "A field trial exposed a credential, or seemed to."): [
                f"{e.credential} "
                f"({e.false_alarm or ('rotated' if e.settled_by else 'not rotated')})"
                for t in trials
                for e in t.exposures
            ],
            ("verify_left_out", "Verifiers did not see all of the tree."): [
                path for _, run in self.tasks.runs for path in run.left_out[:10]
            ],
            ("verify_repeated", "Criteria were checked more than once on the same bytes."): [
                f"{task}: {count(number, 'run')}"
                for (task, _), number in runs.items()
                if number > 1
            ],
            (
                "criteria_dropped",
                "A criterion that had not passed was changed or taken out.",
            ): dropped,
            ("open_questions", "Questions about criteria are still open."): [
                f"{q.id}: {q.question}" for q in questions if q.state == "open"
            ],
            ("blockers_rejected", "A reviewer's blocker was overruled."): [
                f"{r.id}: {r.resolution.reason}"
                for r in raised
                if r.finding.severity == "blocker" and r.resolution and not r.resolution.accepted
            ],
            ("findings_unanswered", "Some review findings were neither accepted nor rejected."): [
                r.id for r in raised if not r.resolution
            ],
        }
        for (code, message), quotes in found.items():
            if quotes:
                yield Disclosure(code=code, message=message, quotes=list(dict.fromkeys(quotes)))
        for notice in caveats(self.reviews) if self.reviews.rounds else ():
            yield Disclosure(code=notice.code, message=notice.message)


def _field_rows(trial: FieldTrial) -> Iterator[EvidenceRow]:
    for phase in release_record(trial, "").phases:
        promoted = f"Promoted by {phase.promoted_by}." if phase.promoted_by else ""
        yield EvidenceRow(name=f"Phase {phase.id}", result=phase.verdict, detail=promoted)
        for attempt in (attempt for attempt in phase.attempts if attempt.approval):
            counts = ", ".join(
                f"{k} {'unknown' if n is None else n}" for k, n in attempt.counts.items()
            )
            said = [
                f"Approved by {attempt.approved_by}.",
                f"Counts: {counts}." * bool(counts),
                *(p.message for p in attempt.problems),
            ]
            yield EvidenceRow(
                name=f"Attempt {attempt.id}",
                result=attempt.verdict,
                detail=" ".join(filter(None, said)),
            )
            for check in attempt.checks:
                detail = f"{spelled(check.observed)}, {check.source} at {check.boundary}."
                yield EvidenceRow(
                    name=f"{attempt.id}: {check.id}", result=check.result, detail=detail
                )


def _review_rows(reviews: Reviews) -> Iterator[EvidenceRow]:
    result = summary(reviews, "")
    for lens in result.lenses:
        detail = "No review" if lens.label == "none" else lens.label.capitalize()
        yield EvidenceRow(
            name=f"Lens {lens.lens}",
            result=lens.state,
            detail=detail + ", carried over" * lens.carried + ".",
        )
    for record in result.findings:
        finding, decided = record.finding, record.resolution
        said = [finding.invariant, f"Evidence: {finding.evidence}", f"Change: {finding.change}"]
        said += [f"Reason: {decided.reason}"] if decided and decided.reason else []
        yield EvidenceRow(
            name=f"{record.id}: {finding.severity} ({record.lens}, by a {record.author})",
            result="open" if not decided else "accepted" if decided.accepted else "rejected",
            detail=" | ".join(said),
        )
