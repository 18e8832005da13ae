"""decide."""

import math
from collections.abc import Callable, Iterator
from pathlib import Path

from skillratchet.contracts.decision import Decision
from skillratchet.contracts.errors import Refusal, count
from skillratchet.contracts.events import (
    Accepted,
    AttemptRefused,
    Judged,
    Rejected,
    Staged,
    Submission,
)
from skillratchet.contracts.model import Notice
from skillratchet.contracts.objective import PASS_RATE
from skillratchet.contracts.outputs import DecideResult
from skillratchet.controller import memory
from skillratchet.controller.evidence.checking import Admitted, admit, spend_of
from skillratchet.controller.evidence.storing import Offered, submit
from skillratchet.controller.live_skill import live_notices
from skillratchet.rules import gate
from skillratchet.rules.pairing import changed_cases
from skillratchet.rules.thresholds import validation_thresholds
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.state import State


def open_candidate(state: State, candidate_id: str) -> Staged:
    """The candidate, if it can be decided now."""
    candidate = state.undecided(candidate_id)
    staged = candidate.staged
    state.require_open()
    if candidate.status == "stale":
        raise Refusal(
            "stale_candidate",
            f"{candidate_id} was staged on an older version; the best is now {state.best_id}. Run "
            f"`checkout {candidate_id}`, stage that with --base {staged.parent.fingerprint[:12]}, "
            "and evaluate it again.",
            parent_fingerprint=staged.parent.fingerprint,
            best_fingerprint=state.best.fingerprint,
        )
    for other in state.candidates.values():
        same = other.staged.candidate == staged.candidate
        if same and other.status == "rejected" and other.decision and not staged.new_evidence:
            raise memory.already_rejected(memory.RejectedIdea(other.staged, other.decision))
    return staged


def _parent_drift(state: State, decision: Decision) -> Iterator[Notice]:
    """A parent's rate that is far from its earlier one points at a wrong or broken run."""
    promoted = state.candidates[state.best_id].decision if state.best_id else None
    was = (promoted.candidate_metrics if promoted else state.start.metrics).get(PASS_RATE)
    now, units = decision.parent_metrics[PASS_RATE], decision.statistics.units
    if was is not None and abs(now - was) > state.rules.parent_drift_sigmas * math.sqrt(
        (was + now) * (2 - was - now) / 2 / units
    ):
        message = (
            f"The parent passes {now:.0%} here, but passed {was:.0%} before. Is this run sound?"
        )
        yield Notice(code="parent_drift", message=message)


def judge(
    workspace: Workspace, staged: Staged, submission: Submission, admitted: Admitted
) -> Judged:
    sizes = staged.parent.bytes, staged.candidate.bytes
    decision = gate.decide(
        validation_thresholds(workspace.rules, workspace.objective), admitted.evidence, sizes
    )
    notices = [*admitted.notices, *decision.warnings, *_parent_drift(workspace.state, decision)]
    if refused := workspace.state.candidates[staged.candidate_id].refused_attempts:
        message = f"This evidence came after {count(refused, 'refused attempt')}."
        notices.append(Notice(code="after_refused_attempts", message=message))
    return (Accepted if decision.accepted else Rejected)(
        rules=workspace.rules.version,
        candidate_id=staged.candidate_id,
        evidence=submission,
        decision=decision.model_copy(update={"warnings": notices}),
        spend=spend_of(workspace, submission, admitted),
    )


def decide(
    workspace: Workspace, candidate_id: str, load: Callable[[], Offered], live: Path | None
) -> DecideResult:
    with workspace.transaction(candidate_id):
        state = workspace.state
        staged = open_candidate(state, candidate_id)
        notices = live_notices(workspace.state, live)
        submission = submit(workspace, load(), "validation")
        admitted = admit(workspace, submission, staged.parent, staged.candidate, "validation")
        try:
            event = judge(workspace, staged, submission, admitted)
        except Refusal as refusal:
            if refusal.code == "infrastructure_failures":
                gaps = admitted.evidence.gaps
                workspace.commit(
                    AttemptRefused(
                        rules=workspace.rules.version,
                        candidate_id=candidate_id,
                        evidence=submission,
                        gaps=gaps,
                    )
                )
                refusal.details["head"] = workspace.head
            raise
        workspace.commit(event)
        if state.stop:
            message = f"{state.stop.message} {state.next_step()}"
            notices.append(Notice(code="search_stopped", message=message))
        pairing = admitted.evidence.pairing
        repaired, regressed = changed_cases(pairing.cases if pairing else [])
        return DecideResult(
            **{
                **dict(event.decision),
                "warnings": [*event.decision.warnings, *notices, *workspace.notices],
            },
            event=event.kind,
            head=workspace.head,
            candidate_id=candidate_id,
            repaired_cases=repaired,
            regressed_cases=regressed,
            best_candidate_id=state.best_id,
            best_fingerprint=state.best.fingerprint,
            experiment_status=state.status,
            stop_reason=state.stop.rule if state.stop else None,
        )
