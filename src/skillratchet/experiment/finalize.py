"""Spending the final test, once, and shipping the best if it passes.

Order: usage checks, the evidence, a claim in the custody file, the ledger line (the commit), then
the custody file again and the export. A mark that outlives a crash says those two are still due.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import count, join_truncated
from skillratchet.contracts.cases import CaseSet
from skillratchet.contracts.events import TestEvent, TestJudged, TestOpened
from skillratchet.contracts.outputs import FinalizePreview, FinalizeResult
from skillratchet.experiment import final_test
from skillratchet.experiment.custody import (
    CustodyEntry,
    add_entry,
    check_unspent,
    custody_path,
    from_workspace,
)
from skillratchet.experiment.live_skill import live_notices
from skillratchet.experiment.provenance import provenance_notices
from skillratchet.experiment.side_measurements import transfers_in_the_test
from skillratchet.experiment.submissions import Results, report_behind, run_identity, submit
from skillratchet.workspace import disk, outputs
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.layout import utc_now
from skillratchet.workspace.snapshots import inspect_copy
from skillratchet.workspace.state import WITHOUT_A_TEST


@dataclass(frozen=True)
class FinalizeOptions:
    custody: Path | None = None
    reuse_test: str | None = None
    live: Path | None = None
    independent: bool = False
    """The user's word that the test's cases are unrelated, though validation had families."""


def finalize(
    workspace: Workspace, output: Path, load: Callable[[], Results], options: FinalizeOptions
) -> FinalizeResult:
    with workspace.transaction():
        notices = live_notices(workspace.state, options.live)
        verdict = workspace.state.verdict
        if verdict and _is_unfinished(workspace, verdict, output):
            message = "The verdict was already recorded. No evidence was read this time."
            notices.append(Notice(code="finalize_resumed", message=message))
        else:
            final_test.require_ready(workspace.state)
            outputs.check_output(output, folder=True, workspace=workspace.root)
            verdict = _take_test(workspace, output, load(), options)
        notices += _export(workspace, verdict, output, options)
        notices += provenance_notices(workspace, "test")
        state = workspace.state
        return FinalizeResult(
            **{**dict(verdict.decision), "warnings": [*verdict.decision.warnings, *notices]},
            event=verdict.kind,
            head=workspace.head,
            evaluated_at=next(r.time for r in workspace.records if r.event.kind == verdict.kind),
            candidate_fingerprint=state.best.fingerprint,
            test_identity=_identity(workspace, verdict),
            passed=verdict.decision.accepted,
            outcome=verdict.outcome,
            transfer=transfers_in_the_test(state),
            output=str(output) if verdict.decision.accepted else None,
            candidates_tried=verdict.candidates_tried,
            stop_reason=verdict.stop_reason,
            best_candidate_id=verdict.candidate_id,
            best_fingerprint=state.best.fingerprint,
            baseline_fingerprint=state.baseline.fingerprint,
            experiment_status=state.status,
        )


def preview(workspace: Workspace, output: Path | None, options: FinalizeOptions) -> FinalizePreview:
    state = workspace.state
    candidate_id = final_test.require_ready(state)
    if output:
        outputs.check_output(output, folder=True, workspace=workspace.root)
    _check_unspent(workspace, workspace.registry.test, options)
    notices = live_notices(workspace.state, options.live)
    if state.lacks_a_test:
        notices.append(Notice(code="no_test_cases", message=WITHOUT_A_TEST))
    return FinalizePreview(
        event="final_test_previewed",
        warnings=[*notices, *provenance_notices(workspace, "test")],
        head=workspace.head,
        best_candidate_id=candidate_id,
        best_fingerprint=state.best.fingerprint,
        baseline_fingerprint=state.baseline.fingerprint,
        candidates_tried=state.candidates_tried,
        stop_reason=final_test.stop_reason(state),
        final_test_power=final_test.final_test_power(workspace),
    )


def open_test(
    workspace: Workspace,
    options: FinalizeOptions,
    trials: int | None = None,
    also: Sequence[str] = (),
) -> None:
    """Claim the sealed test and pin the best, unless the harness has done so already."""
    with workspace.transaction():
        state = workspace.state
        final_test.require_ready(state)
        if state.opened and state.opened[0].evidence.origin != "measured":
            raise Refusal(
                "test_already_used", "The final test began with imported evidence. Fill its gaps."
            )
        custody = _custody(workspace, options)
        with disk.locked_beside(custody):
            reuse_test = _check_unspent(workspace, workspace.registry.test, options)
            if not state.opened:
                event = final_test.opening(workspace, reuse_test, options.independent, trials, also)
                _note_in_custody(workspace, custody, event, "claimed")
                workspace.commit(event)


def _custody(workspace: Workspace, options: FinalizeOptions) -> Path:
    return options.custody or custody_path(workspace.root, workspace.state.start.custody)


def _check_unspent(workspace: Workspace, test_set: CaseSet, options: FinalizeOptions) -> str | None:
    state = workspace.state
    reason = options.reuse_test or (state.opened[-1] if state.opened else state.start).reuse_test
    custody, spent = _custody(workspace, options), workspace.registry.spent
    return check_unspent(test_set, custody, spent, workspace.experiment_id, reason)


def _identity(workspace: Workspace, verdict: TestJudged) -> dict[str, str]:
    if report := report_behind(workspace, verdict.evidence):
        return report.identity
    return run_identity(workspace.run(verdict.evidence.objects[0]))


def _is_unfinished(workspace: Workspace, verdict: TestJudged, output: Path) -> bool:
    lost = from_workspace(workspace.root, output) == verdict.output and not output.exists()
    return workspace.folder.export_pending or (lost and verdict.decision.accepted)


def _take_test(
    workspace: Workspace, output: Path, results: Results, options: FinalizeOptions
) -> TestJudged:
    submission = submit(workspace, results, "test")
    submission = submission.model_copy(update={"independent": options.independent or None})
    evidence = final_test.final_evidence(workspace, submission)
    custody, place = _custody(workspace, options), from_workspace(workspace.root, output)
    with disk.locked_beside(custody):
        test_set = final_test.tested_cases(workspace, evidence)
        reuse_test = _check_unspent(workspace, test_set, options)
        event = final_test.judge_test(workspace, submission, evidence, reuse_test, place)
        _note_in_custody(workspace, custody, event, "claimed")
        workspace.folder.mark_export(pending=isinstance(event, TestJudged))
        workspace.commit(event)
    if isinstance(event, TestOpened):
        raise Refusal(
            "infrastructure_failures",
            f"{count(event.gaps, 'pair')} of the final test had an infrastructure failure or no "
            f"result, so there is no verdict yet. {event.candidate_id} is pinned and staging is "
            "closed. Rerun only those, and submit them together with the results you have.",
            infrastructure_failures=event.gaps,
            cases=evidence.pairing.gap_ids()[:1000] if evidence.pairing else [],
            head=workspace.head,
        )
    return event


def _note_in_custody(
    workspace: Workspace, custody: Path, event: TestEvent, state: Literal["claimed", "spent"]
) -> None:
    entry = CustodyEntry(
        state=state,
        experiment=workspace.experiment_id,
        workspace=workspace.root.resolve().name,
        time=utc_now(),
        test_set=workspace.objects.read(CaseSet, event.test_set),
        reuse_test=event.reuse_test,
    )
    add_entry(custody, entry)


def _export(
    workspace: Workspace, verdict: TestJudged, output: Path, options: FinalizeOptions
) -> list[Notice]:
    """The steps after the commit. Each can be done again after a crash."""
    custody, best = _custody(workspace, options), workspace.package(workspace.state.best)
    try:
        with disk.locked_beside(custody):
            _note_in_custody(workspace, custody, verdict, "spent")
        if verdict.decision.accepted and inspect_copy(output, best).state != "current":
            outputs.check_output(output, folder=True, workspace=workspace.root)
            outputs.write_folder(output, best)
    except OSError as error:
        raise Refusal(
            "io_error",
            f"The verdict ({verdict.outcome}) is recorded, but {error.filename or output} could "
            f"not be written ({error.strerror}). Run the same command again to finish.",
            head=workspace.head,
        ) from None
    workspace.folder.mark_export(pending=False)
    harness = workspace.state.start.harness
    if not (verdict.decision.accepted and harness and harness.credentials):
        return workspace.notices
    message = (
        f"No version holds credential files, so {output} lacks the skill's "
        f"{join_truncated(harness.credentials)}. Keep your own when you install it."
    )
    return [*workspace.notices, Notice(code="credentials_left_out", message=message)]
