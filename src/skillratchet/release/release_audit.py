"""Release evidence in an audit: the replay of each step, a summary, and disclosures."""

from collections import Counter
from collections.abc import Iterable, Iterator

from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import count, join_truncated
from skillratchet.contracts.audits import Disclosure, EvidenceRow, ReleaseEvidence
from skillratchet.contracts.events import Assured, QuestionLogged, Standing
from skillratchet.experiment.required_evidence import shortfall, standings
from skillratchet.release import log
from skillratchet.release.field.field_trial import FieldTrial
from skillratchet.release.field.terms import counts_text, spelled
from skillratchet.release.field.trial_log import FieldTrials, release_record
from skillratchet.release.review.synthesis import Reviews, caveats, summary
from skillratchet.release.verify.outcome import Tasks
from skillratchet.workspace.handle import Workspace

_DISCLOSURES = {
    "field_attested": "Only the acting agent observed some field checks.",
    "field_gap": "A field phase used a fallback, so these were not shown to work.",
    "field_remediated": "A field phase did not pass at first, and was remediated.",
    "field_replaced": "A field trial was replaced by another of the same bytes.",
    "field_unsafe": "A field trial left its target unsafe, at least for a time.",
    "field_observation_mended": "A remediation changed how a check is read.",
    "field_skill_unhashed": "Which bytes ran in a field trial is the agent's word.",
    "credential_exposed": "A field trial exposed a credential, or seemed to.",
    "verify_left_out": "Verifiers did not see all of the tree.",
    "verify_repeated": "Criteria were checked more than once on the same bytes.",
    "criteria_dropped": "A criterion that had not passed was changed or taken out.",
    "open_questions": "Questions about criteria are still open.",
    "blockers_rejected": "A reviewer's blocker was overruled.",
    "findings_unanswered": "Some review findings were neither accepted nor rejected.",
}
_Quotes = dict[str, list[str]]
"""What each disclosure quotes, by its code. One with nothing to quote is not made."""


class ReleaseCheck:
    """The audit's `ReleaseReplay`, for one workspace. The events must be given in order."""

    def __init__(self) -> None:
        self.trials, self.tasks, self.reviews = FieldTrials(), Tasks(), Reviews()

    def recomputed(self, workspace: Workspace, event: Assured) -> Assured:
        core: log.StepFold = next(
            c for c in (self.trials, self.tasks, self.reviews) if type(event) in c.steps
        )
        if event.standing.version not in workspace.state.versions():
            raise Refusal("invalid_candidate_id", "It is for bytes that were never recorded.")
        standing = log.replay(workspace, core, event)
        step = workspace.objects.read(core.steps[type(event)], event.step)
        named = {*getattr(step, "files", {}).values()}
        if packet := getattr(step, "packet", None):
            named.add(packet)
        for name in named:
            workspace.objects.get(name)
        return event.model_copy(update={"standing": standing, "files": sorted(named)})

    def evidence(self, workspace: Workspace) -> list[ReleaseEvidence]:
        """The latest standing of each field trial, each task on each version, and the review."""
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
            runs = [run for version, run in self.tasks.runs if (run.task, version) == key]
            for result in filter(None, map(self.tasks.results[key].get, runs[-1].criteria)):
                yield EvidenceRow(name=result.text, result=result.verdict, detail=result.evidence)
        else:
            yield from _review_rows(self.reviews)

    def disclosures(self, workspace: Workspace) -> Iterator[Disclosure]:
        state = workspace.state
        if lacking := [kind for kind in state.objective.requires if shortfall(state, kind)]:
            kinds = join_truncated(lacking)
            message = f"The objective requires {kinds} evidence that the best version lacks."
            yield Disclosure(code="required_evidence_missing", message=message)
        found = {
            **_field_weaknesses(list(self.trials.trials.values())),
            **_verify_weaknesses(self.tasks, state.noted(QuestionLogged)),
            **_review_weaknesses(self.reviews),
        }
        for code, message in _DISCLOSURES.items():
            if quotes := list(dict.fromkeys(found[code])):
                yield Disclosure(code=code, message=message, quotes=quotes)
        for notice in caveats(self.reviews) if self.reviews.rounds else ():
            yield Disclosure(code=notice.code, message=notice.message)


def _field_weaknesses(trials: list[FieldTrial]) -> _Quotes:
    attempts = [(trial.id, attempt) for trial in trials for attempt in trial.attempts.values()]
    judged = [(name, attempt, attempt.business) for name, attempt in attempts if attempt.business]
    return {
        "field_attested": [
            f"{name} {c.id}" for name, _, b in judged for c in b.checks if c.source == "attested"
        ],
        "field_gap": [text for _, _, business in judged for text in business.gaps.values()],
        "field_remediated": [
            f"{name} {a.id}: {a.remediation.cause}" for name, a, _ in judged if a.remediation
        ],
        "field_replaced": [f"{t.id} was {t.aggregate}" for t in trials if t.superseded],
        "field_unsafe": [
            f"{name} {state.id}"
            for name, attempt in attempts
            for closeout in attempt.closeouts
            for state in attempt.safety(closeout)
            if not state.safe and (state.kind == "containment" or closeout is attempt.closeouts[-1])
        ],
        "field_observation_mended": [
            f"{name} {a.id}: {text}" for name, a, _ in judged for text in a.mended_observations
        ],
        "field_skill_unhashed": [trial.id for trial in trials if not trial.contract.skill],
        "credential_exposed": [
            f"{e.credential} ({e.false_alarm or ('rotated' if e.settled_by else 'not rotated')})"
            for trial in trials
            for e in trial.exposures
        ],
    }


def _verify_weaknesses(tasks: Tasks, logged: Iterable[QuestionLogged]) -> _Quotes:
    runs = Counter((run.task, version) for version, run in tasks.runs if run.inquiries)
    latest = {(run.task, version): run for version, run in tasks.runs}
    questions = {question.id: question for question in logged}.values()
    return {
        "verify_left_out": [path for _, run in tasks.runs for path in run.left_out[:10]],
        "verify_repeated": [f"{task}: {count(n, 'run')}" for (task, _), n in runs.items() if n > 1],
        "criteria_dropped": [
            result.text
            for subject, run in latest.items()
            for key, result in tasks.results[subject].items()
            if key not in run.criteria and not result.confirmed
        ],
        "open_questions": [f"{q.id}: {q.question}" for q in questions if q.state == "open"],
    }


def _review_weaknesses(reviews: Reviews) -> _Quotes:
    raised = reviews.findings.values()
    return {
        "blockers_rejected": [
            f"{r.id}: {r.resolution.reason}"
            for r in raised
            if r.finding.severity == "blocker" and r.resolution and not r.resolution.accepted
        ],
        "findings_unanswered": [r.id for r in raised if not r.resolution],
    }


def _field_rows(trial: FieldTrial) -> Iterator[EvidenceRow]:
    for phase in release_record(trial, "").phases:
        promoted = f"Promoted by {phase.promoted_by}." if phase.promoted_by else ""
        yield EvidenceRow(name=f"Phase {phase.id}", result=phase.verdict, detail=promoted)
        for attempt in (attempt for attempt in phase.attempts if attempt.approval):
            counts = f" Counts: {counts_text(attempt.counts)}." if attempt.counts else ""
            problems = "".join(f" {problem.message}" for problem in attempt.problems)
            detail = f"Approved by {attempt.approved_by}.{counts}{problems}"
            yield EvidenceRow(name=f"Attempt {attempt.id}", result=attempt.verdict, detail=detail)
            for check in attempt.checks:
                name = f"{attempt.id}: {check.id}"
                detail = f"{spelled(check.observed)}, {check.source} at {check.boundary}."
                yield EvidenceRow(name=name, result=check.result, detail=detail)


def _review_rows(reviews: Reviews) -> Iterator[EvidenceRow]:
    result = summary(reviews, "")
    for lens in result.lenses:
        detail = "No review" if lens.label == "none" else lens.label.capitalize()
        detail += ", carried over." if lens.carried else "."
        yield EvidenceRow(name=f"Lens {lens.lens}", result=lens.state, detail=detail)
    for record in result.findings:
        finding, decided = record.finding, record.resolution
        said = [finding.invariant, f"Evidence: {finding.evidence}", f"Change: {finding.change}"]
        said += [f"Reason: {decided.reason}"] if decided and decided.reason else []
        yield EvidenceRow(
            name=f"{record.id}: {finding.severity} ({record.lens}, by a {record.author})",
            result="open" if not decided else "accepted" if decided.accepted else "rejected",
            detail=" | ".join(said),
        )
