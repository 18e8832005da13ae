"""What `run` says that a night did."""

from dataclasses import dataclass
from pathlib import Path

from skillratchet.base.model import Notice
from skillratchet.contracts.events import ProposalRefused
from skillratchet.contracts.nights import RunResult
from skillratchet.experiment.exposure import tuning_notices
from skillratchet.experiment.live_skill import live_notices
from skillratchet.experiment.provenance import provenance_notices
from skillratchet.gate.stops import Stop
from skillratchet.report.status import candidate_summary
from skillratchet.search.pool.draft import TRIED_AGAIN, draft_summary, edit_summaries, tried_again
from skillratchet.trials.budget import Budget
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.state import State


@dataclass(frozen=True)
class BeforeTheNight:
    """What was so when the run began, so that its result tells only of its own work."""

    closed: set[str]
    refused_proposals: int
    retired_edits: set[str]

    @staticmethod
    def of(state: State) -> "BeforeTheNight":
        closed = {name for name, c in state.candidates.items() if not c.undecided}
        retired = state.pool.edits.keys() - state.pool.live.keys()
        return BeforeTheNight(closed, len(state.noted(ProposalRefused)), retired)


def night_result(
    before: BeforeTheNight,
    workspace: Workspace,
    stop: Stop,
    budget: Budget,
    notices: list[Notice],
    live: Path | None,
) -> RunResult:
    state = workspace.state
    touched = [
        candidate_summary(state.objective, candidate)
        for name, candidate in state.candidates.items()
        if name not in before.closed
    ]
    promoted = (staged for staged in state.lineage if staged.candidate_id not in before.closed)
    tuning = [notice for staged in promoted for notice in tuning_notices(workspace, staged)]
    written = [each for each in provenance_notices(workspace, "validation") if each not in notices]
    if any(name not in before.closed for name in state.draft_retries):
        tuning.append(Notice(code=TRIED_AGAIN, message=tried_again(len(state.draft_retries))))
    return RunResult(
        event="run_finished",
        warnings=[*notices, *written, *tuning, *live_notices(workspace.state, live)],
        head=workspace.head,
        calls=budget.calls,
        cost=budget.cost,
        stop_reason=stop.rule,
        stop_message=stop.message,
        accepted_candidates=sum(candidate.status == "accepted" for candidate in touched),
        rejected_candidates=sum(candidate.status == "rejected" for candidate in touched),
        refused_proposals=len(state.noted(ProposalRefused)) - before.refused_proposals,
        candidates=touched,
        edits=edit_summaries(
            workspace, (name for name in state.pool.edits if name not in before.retired_edits)
        ),
        draft=draft_summary(workspace),
        primary_metric=state.objective.primary_metric,
        baseline_fingerprint=state.baseline.fingerprint,
        best_fingerprint=state.best.fingerprint,
        best_candidate_id=state.best_id,
        experiment_status=state.status,
        next_step=state.next_step(),
    )
