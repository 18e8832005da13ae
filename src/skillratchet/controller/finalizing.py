"""finalize.

Order: usage checks, the evidence, a claim in the custody file, the ledger line (the commit), then
the custody file again and the export. A mark that outlives a crash says those two are still due.
"""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from skillratchet.contracts.cases import CaseSet
from skillratchet.contracts.errors import Refusal, count
from skillratchet.contracts.events import TestEvent, TestJudged, TestOpened
from skillratchet.contracts.model import Notice
from skillratchet.contracts.outputs import FinalizePreview, FinalizeResult
from skillratchet.controller import final_test
from skillratchet.controller.custody import check_unspent, custody_path, from_workspace
from skillratchet.controller.evidence.storing import Offered, submit
from skillratchet.workspace import outputs
from skillratchet.workspace.custody import Custody, CustodyEntry
from skillratchet.workspace.folder import utc_now
from skillratchet.workspace.handle import Session, reading, writing
from skillratchet.workspace.snapshots import inspect_copy


@dataclass(frozen=True)
class FinalizeOptions:
    custody: Path | None = None
    reuse_test: str | None = None
    live: Path | None = None


def _custody(session: Session, options: FinalizeOptions) -> Custody:
    return Custody(
        options.custody or custody_path(session.workspace.root, session.state.start.custody)
    )


def _check_unspent(session: Session, test_set: CaseSet, options: FinalizeOptions) -> str | None:
    state = session.state
    reason = options.reuse_test or (state.opened[-1] if state.opened else state.start).reuse_test
    spent = session.registry.spent
    return check_unspent(test_set, _custody(session, options), spent, session.experiment_id, reason)


def preview(root: Path, output: Path | None, options: FinalizeOptions) -> FinalizePreview:
    session = reading(root)
    state = session.state
    candidate_id = final_test.require_ready(state)
    if output:
        outputs.check_output(output, folder=True, workspace=root)
    _check_unspent(session, session.registry.test, options)
    return FinalizePreview(
        event="final_test_previewed",
        warnings=session.live_notices(options.live),
        head=session.head,
        best_candidate_id=candidate_id,
        best_fingerprint=state.best.fingerprint,
        baseline_fingerprint=state.baseline.fingerprint,
        candidates_tried=state.candidates_tried,
        stop_reason=final_test.stop_reason(state),
        final_test_power=final_test.final_test_power(session),
    )


def open_test(root: Path, options: FinalizeOptions) -> None:
    """Claim the sealed test and pin the best, unless the harness has done so already."""
    with writing(root) as session:
        state = session.state
        final_test.require_ready(state)
        if state.opened and state.opened[0].evidence.origin != "measured":
            raise Refusal(
                "test_already_used", "The final test began with imported evidence. Fill its gaps."
            )
        custody = _custody(session, options)
        with custody.holding():
            reuse_test = _check_unspent(session, session.registry.test, options)
            if not state.opened:
                event = final_test.opening(session, reuse_test)
                _record(session, custody, event, "claimed")
                session.commit(event)


def finalize(
    root: Path, output: Path, load: Callable[[], Offered], options: FinalizeOptions
) -> FinalizeResult:
    with writing(root) as session:
        notices = session.live_notices(options.live)
        verdict = session.state.verdict
        if verdict and _is_unfinished(session, verdict, output):
            message = "The verdict was already recorded. No evidence was read this time."
            notices.append(Notice(code="finalize_resumed", message=message))
        else:
            final_test.require_ready(session.state)
            outputs.check_output(output, folder=True, workspace=root)
            verdict = _take_test(session, output, load(), options)
        notices += _finish(session, verdict, output, options)
        state = session.state
        return FinalizeResult(
            **{**dict(verdict.decision), "warnings": [*verdict.decision.warnings, *notices]},
            event=verdict.kind,
            head=session.head,
            passed=verdict.decision.accepted,
            outcome=verdict.outcome,
            output=str(output) if verdict.decision.accepted else None,
            candidates_tried=verdict.candidates_tried,
            stop_reason=verdict.stop_reason,
            best_candidate_id=verdict.candidate_id,
            best_fingerprint=state.best.fingerprint,
            baseline_fingerprint=state.baseline.fingerprint,
            experiment_status=state.status,
        )


def _is_unfinished(session: Session, verdict: TestJudged, output: Path) -> bool:
    workspace = session.workspace
    lost = from_workspace(workspace.root, output) == verdict.output and not output.exists()
    return workspace.export_pending or (lost and verdict.decision.accepted)


def _take_test(
    session: Session, output: Path, offered: Offered, options: FinalizeOptions
) -> TestJudged:
    submission = submit(session, offered, "test")
    admitted = final_test.admit_test(session, submission)
    custody, place = _custody(session, options), from_workspace(session.workspace.root, output)
    with custody.holding():
        reuse_test = _check_unspent(session, final_test.tested_cases(session, admitted), options)
        event = final_test.judge_test(session, submission, admitted, reuse_test, place)
        _record(session, custody, event, "claimed")
        session.workspace.mark_export(pending=isinstance(event, TestJudged))
        session.commit(event)
    if isinstance(event, TestOpened):
        raise Refusal(
            "infrastructure_failures",
            f"{count(event.gaps, 'pair')} of the final test had an infrastructure failure or no "
            f"result, so there is no verdict yet. {event.candidate_id} is pinned and staging is "
            "closed. Rerun only those, and submit them together with the results you have.",
            infrastructure_failures=event.gaps,
            cases=admitted.evidence.pairing.gap_ids()[:1000] if admitted.evidence.pairing else [],
            head=session.head,
        )
    return event


def _record(
    session: Session, custody: Custody, event: TestEvent, state: Literal["claimed", "spent"]
) -> None:
    test_set, experiment = session.objects.read(CaseSet, event.test_set), session.experiment_id
    if all(
        (e.state, e.experiment, e.test_set) != (state, experiment, test_set)
        for e in custody.entries()
    ):
        custody.add(
            CustodyEntry(
                state=state,
                experiment=experiment,
                workspace=session.workspace.root.resolve().name,
                time=utc_now(),
                test_set=test_set,
                reuse_test=event.reuse_test,
            )
        )


def _finish(
    session: Session, verdict: TestJudged, output: Path, options: FinalizeOptions
) -> list[Notice]:
    custody, best = _custody(session, options), session.package(session.state.best)
    try:
        with custody.holding():
            _record(session, custody, verdict, "spent")
        if verdict.decision.accepted and inspect_copy(output, best).state != "current":
            outputs.check_output(output, folder=True, workspace=session.workspace.root)
            outputs.write_folder(output, best)
    except OSError as error:
        raise Refusal(
            "io_error",
            f"The verdict ({verdict.outcome}) is recorded, but {error.filename or output} could "
            f"not be written ({error.strerror}). Run the same command again to finish.",
            head=session.head,
        ) from None
    session.workspace.mark_export(pending=False)
    return session.notices
