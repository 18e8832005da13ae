"""The result of `run`: what one night changed in an experiment, and what to do next."""

from collections.abc import Sequence
from pathlib import Path

from skillratchet.base.model import Notice
from skillratchet.base.shell_quoting import Word
from skillratchet.contracts.events import ProposalRefused
from skillratchet.contracts.nights import RunResult
from skillratchet.experiment.exposure import tuning_notices
from skillratchet.experiment.live_skill import live_notices
from skillratchet.experiment.provenance import provenance_notices
from skillratchet.gate.stops import Stop
from skillratchet.report.next_steps import next_steps
from skillratchet.report.status import candidate_summary
from skillratchet.search.pool.draft import TRIED_AGAIN, tried_again
from skillratchet.search.pool.prospects import draft_summary, edit_summaries
from skillratchet.trials.budget import Budget
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.state import State

_SPENT_PROPOSER = ("candidates_exhausted", "proposer_done", "proposals_refused")


class BeforeTheNight:
    """What was so when the run began, so that its result tells only of its own work."""

    def __init__(self, state: State) -> None:
        self.closed = {name for name, c in state.candidates.items() if not c.undecided}
        self.refused_proposals = len(state.noted(ProposalRefused))
        self.retired_edits = {
            name
            for name in state.pool.edits
            if state.pool.state_of(name) not in ("testing", "in_draft")
        }


def night_result(
    workspace: Workspace,
    before: BeforeTheNight,
    stop: Stop,
    budget: Budget,
    *,
    live: Path | None,
    notices: Sequence[Notice],
    proposer_flags: Sequence[Word],
) -> RunResult:
    """The next step repeats `proposer_flags`, unless that proposer has nothing more to offer."""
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
    again = () if stop.rule in _SPENT_PROPOSER else proposer_flags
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
        next_steps=next_steps(workspace, workspace.root, again),
    )
