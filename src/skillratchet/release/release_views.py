"""Terminal views of field trials, verified criteria and reviews."""

import json

from rich.text import Text

from skillratchet.base.phrases import count, join_truncated
from skillratchet.release.field import field_contracts
from skillratchet.release.field.field_contracts import Remediation
from skillratchet.release.field.terms import counts_text, spelled
from skillratchet.release.review import review_contracts
from skillratchet.release.verify import verify_contracts
from skillratchet.report.terminal.pieces import BAD, DOUBT, GOOD, Lines, facts, plain, table
from skillratchet.report.terminal.printer import Views

_STYLES = {
    **dict.fromkeys(("passed", "PASS", "closed", "safe", "implemented"), GOOD),
    **dict.fromkeys(("failed", "FAIL", "blocked", "UNSAFE"), BAD),
}


def _word(verdict: str) -> Text:
    return plain(verdict.replace("_", " "), _STYLES.get(verdict, DOUBT))


def _remedy(remedy: Remediation) -> list[tuple[str, object]]:
    return [
        ("Cause", f"{remedy.cause}: {remedy.explanation}"),
        ("Payload", spelled(remedy.payload)),
        *(("Change", change) for change in remedy.changes),
        *(("Read mended", f"{name}: {read}") for name, read in remedy.reads.items()),
    ]


def _brief(brief: field_contracts.Brief | None) -> Lines:
    if brief:
        yield plain("The brief, for the agent:", "bold")
        yield plain(json.dumps(brief.to_json(), indent=2, ensure_ascii=False))


def _exposure(exposure: field_contracts.Exposure) -> str:
    end = f"rotated by {exposure.settled_by}" if exposure.settled_by else "NOT ROTATED"
    end = f"a false alarm: {exposure.false_alarm}" if exposure.false_alarm else end
    return f"{exposure.credential} ({end})"


def _attempt(attempt: field_contracts.AttemptRecord) -> Lines:
    yield Text.assemble(plain(f"{attempt.id}: ", "bold"), _word(attempt.verdict))
    rows = [
        [c.id, _word(c.result), f"{spelled(c.observed)}, {c.source} at {c.boundary}. {c.evidence}"]
        for c in attempt.checks
    ]
    for state in attempt.closeouts[-1] if attempt.closeouts else ():
        when = f" after the {state.kind} ran" if state.ran else ""
        proof = f"{spelled(state.observed)}, read{when}. {state.note or ''}"
        rows.append([state.id, _word("safe" if state.safe else "UNSAFE"), proof])
    if rows:
        yield table(["check", "result", "proof"], rows)
    before = ", ".join(f"{name} {spelled(read.value)}" for name, read in attempt.before.items())
    yield facts(
        *(_remedy(attempt.remediation) if attempt.remediation else ()),
        ("Scripts mended", join_truncated(attempt.mended_scripts, 50)),
        ("Checks", None if attempt.checks else join_truncated(attempt.required_checks, 50)),
        ("Before", None if attempt.checks else before),
        ("Approval", attempt.approval and f"{attempt.approval}, by {attempt.approved_by}"),
        ("Budgets", counts_text(attempt.budgets)),
        ("Counts", counts_text(attempt.counts)),
        ("Gaps allowed", join_truncated(attempt.permitted_gaps, 50)),
        *(("Gap used", f"{name}: {lacking}") for name, lacking in attempt.gaps.items()),
        ("Unknown", join_truncated(attempt.unknown_outcomes, 50)),
        *(("Reconciled", text) for text in attempt.reconciliations),
        *(
            ("Kept", f"{name} as objects/{digest[:2]}/{digest[2:]}")
            for name, digest in attempt.kept.items()
        ),
        *(("Problem", problem.message) for problem in attempt.problems),
    )


def _field(result: field_contracts.FieldResult) -> Lines:
    yield from _attempt(result.attempt)
    yield from _brief(result.brief)
    yield Text.assemble(
        plain(f"Phase {result.phase} is "),
        _word(result.phase_verdict),
        plain(f". Trial {result.trial} is "),
        _word(result.aggregate),
        ".",
    )
    yield plain(result.next_step)


def _release_record(result: field_contracts.ReleaseRecord) -> Lines:
    contract = result.contract
    yield Text.assemble(
        plain(f"Trial {result.trial}, {result.name}: ", "bold"), _word(result.aggregate)
    )
    yield facts(
        ("Contract", f"version {result.contract_version}, {result.contract_fingerprint}"),
        ("Skill", result.skill_fingerprint),
        ("Settings", json.dumps(contract.settings, ensure_ascii=False)),
        ("Target", f"{contract.target} ({join_truncated(contract.resources, 50)})"),
        ("End state", contract.end_state),
        ("All counts", counts_text(result.counts)),
        ("Exposures", "; ".join(map(_exposure, result.exposures)) or "none"),
        *(("Limit", limit) for limit in result.limits),
    )
    for phase in result.phases:
        promoted = f", promoted by {phase.promoted_by}" if phase.promoted_by else ""
        yield Text.assemble(
            plain(f"\nPhase {phase.id}: ", "bold"), _word(phase.verdict), plain(promoted)
        )
        for attempt in phase.attempts:
            yield ""
            yield from _attempt(attempt)
    yield from _brief(result.brief)


def _verify(result: verify_contracts.VerifyResult) -> Lines:
    for item in result.criteria:
        notes = " (ticked)" if item.ticked else ""
        notes += f" (question {item.question})" if item.question else ""
        yield Text.assemble(_word(item.verdict), plain(f" line {item.line}: {item.text}{notes}"))
        yield plain(f"  {item.evidence}", "dim")
    passes = sum(item.verdict == "PASS" for item in result.criteria)
    ticks = sum(item.ticked for item in result.criteria)
    total = f"{passes} of {len(result.criteria)} passed, and {ticks} ticked."
    if result.skipped:
        skipped = count(result.skipped, "ticked box was", "ticked boxes were")
        total += f" {skipped} not checked again."
    yield plain(total, GOOD if result.passed else BAD)
    if result.change.trivial and result.calls:
        yield plain("The change is trivial, so one verifier took all the criteria.")
    if any(item.question for item in result.criteria):
        where = "--workspace" if result.head else f"--root {result.root}"
        yield plain(f"List and answer the questions with `questions {where}`.")


def _questions(result: verify_contracts.QuestionsResult) -> Lines:
    for question in result.questions:
        yield Text.assemble(
            plain(f"{question.id} ", "bold"),
            _word(question.state),
            plain(f" {question.task}: {question.criterion}"),
        )
        yield facts(
            ("  Question", question.question),
            ("  Answer", question.answer),
            ("  Done at", question.implemented_at),
        )
    if not result.questions:
        yield plain(f"{result.log} has no questions.")


def _lenses(result: review_contracts.LensesResult) -> Lines:
    yield table(
        ["lens", "reviewer", "implied because"],
        ([e.lens, e.title, e.implied_by or ""] for e in result.lenses),
    )


def _review(result: review_contracts.ReviewResult) -> Lines:
    yield Text.assemble(
        plain(f"Review, round {result.round} (packet {result.packet}): ", "bold"),
        _word(result.outcome),
    )
    rows = (
        [e.lens, _word(e.state), f"{e.label}, carried" if e.carried else e.label, e.reason]
        for e in result.lenses
    )
    yield table(["lens", "state", "by", "why"], rows)
    for record in result.findings:
        finding, decided = record.finding, record.resolution
        about = f", design {finding.design}" if finding.design else ""
        yield plain(
            f"\n{record.id}: {finding.severity} ({record.lens}{about}; {record.reviewer}, a "
            f"{record.author})",
            BAD if record.blocking else "bold",
        )
        parts = "invariant", "evidence", "consequence", "change"
        lines = [(name.capitalize(), getattr(finding, name)) for name in parts]
        if decided:
            said = f"By {decided.by}, a {decided.author}.", decided.reason, decided.evidence
            label = "Accepted" if decided.accepted else "Rejected"
            lines.append((label, " ".join(filter(None, said))))
        yield facts(*lines)
    if result.output:
        yield plain(f"Wrote {result.output}.")
    yield plain(result.next_step)


VIEWS: Views = {
    field_contracts.FieldResult: _field,
    field_contracts.ReleaseRecord: _release_record,
    verify_contracts.VerifyResult: _verify,
    verify_contracts.QuestionsResult: _questions,
    review_contracts.LensesResult: _lenses,
    review_contracts.ReviewResult: _review,
}
