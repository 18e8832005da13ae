"""Starting a night from what the caller chose, and telling what it did."""

import os
import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from skillratchet.agents.named import agent_named
from skillratchet.base.arguments import PathLike
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.shell_quoting import Word, given
from skillratchet.contracts.calls import Options
from skillratchet.contracts.events import ProposalRefused
from skillratchet.contracts.nights import RunResult
from skillratchet.contracts.objective import Objective
from skillratchet.experiment.exposure import tuning_notices
from skillratchet.experiment.live_skill import live_notices
from skillratchet.experiment.provenance import provenance_notices
from skillratchet.gate.stops import Stop
from skillratchet.report.live.publisher import watched_evaluator
from skillratchet.report.next_steps import next_steps
from skillratchet.report.status import candidate_summary
from skillratchet.search.night import run_night
from skillratchet.search.pool.draft import TRIED_AGAIN, draft_summary, edit_summaries, tried_again
from skillratchet.search.proposers.command_proposer import CommandProposer
from skillratchet.search.proposers.folder_proposer import FolderProposer
from skillratchet.search.proposers.model_proposer import ModelProposer
from skillratchet.search.proposers.proposer import Proposer
from skillratchet.skill.redaction import without_secrets
from skillratchet.trials.budget import Budget
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.state import State

ProposerFor = Callable[[Objective], Proposer]
_SPENT_PROPOSER = ("candidates_exhausted", "proposer_done", "proposals_refused")


@dataclass(frozen=True)
class _Before:
    """What was so when the run began, so that its result tells only of its own work."""

    closed: set[str]
    refused_proposals: int
    retired_edits: set[str]

    @staticmethod
    def of(state: State) -> "_Before":
        closed = {name for name, c in state.candidates.items() if not c.undecided}
        retired = state.pool.edits.keys() - state.pool.live.keys()
        return _Before(closed, len(state.noted(ProposalRefused)), retired)


def proposer_for(
    candidates: Path | None,
    command: str | Sequence[str] | None,
    model: str | None,
    base_url: str | None,
    agent: PathLike | None = None,
) -> ProposerFor:
    if sum(choice is not None for choice in (agent, candidates, command, model)) != 1:
        raise Refusal(
            "usage_error",
            "Give one of --proposer, --candidates, --proposer-command and --proposer-model.",
        )
    if agent is not None:
        return partial(ModelProposer.named, agent_named(agent, "--proposer"), base_url)
    if candidates is not None:
        if not candidates.is_dir():
            raise Refusal("file_not_found", f"{candidates} is not a folder of candidates.")
        return lambda objective: FolderProposer(candidates)
    if command is not None:
        try:
            words = shlex.split(command) if isinstance(command, str) else list(command)
        except ValueError as error:
            raise Refusal(
                "usage_error", f"--proposer-command cannot be split into words: {error}."
            ) from None
        if not words:
            raise Refusal("usage_error", "--proposer-command is empty.")
        return lambda objective: CommandProposer(words)

    return partial(ModelProposer.at_an_endpoint, model, base_url)


def proposer_flags(
    candidates: Path | None,
    command: str | Sequence[str] | None,
    model: str | None,
    base_url: str | None,
    agent: PathLike | None,
) -> list[Word]:
    """The same choice as `run` takes it, for the next step to repeat, unless it holds a secret."""
    flags: dict[str, Word | None] = {
        "--proposer": None if agent is None else os.fspath(agent),
        "--candidates": candidates,
        "--proposer-command": command if isinstance(command, str) else shlex.join(command or ()),
        "--proposer-model": model,
        "--proposer-base-url": base_url,
    }
    words = given(flags)
    return words if all(without_secrets(str(word)) == str(word) for word in words) else []


def run(
    workspace: Workspace,
    proposer: ProposerFor,
    options: Options,
    live: Path | None,
    notices: list[Notice],
    flags: Sequence[Word] = (),
) -> RunResult:
    before, budget = _Before.of(workspace.state), Budget([])
    stop = _closed(workspace)
    if stop is None:
        try:
            with watched_evaluator(workspace, options, is_a_night=True) as evaluator:
                before, budget = _Before.of(workspace.state), evaluator.budget
                stop = run_night(evaluator, proposer(workspace.objective))
        except Refusal as refusal:
            refusal.details.update(calls=budget.calls, cost=budget.cost)
            raise
        notices += evaluator.warnings()
        is_capped = any(cap.rule == "max_cost" for cap in budget.caps)
        if is_capped and budget.dearest == 0 and all(n.code != "cost_unknown" for n in notices):
            message = "No call reported a cost, so the cap on cost limits nothing."
            notices.append(Notice(code="cost_unknown", message=message))
    result = _result(before, workspace, stop, budget, notices, live)
    again = () if stop.rule in _SPENT_PROPOSER else flags
    return result.model_copy(update={"next_steps": next_steps(workspace, workspace.root, again)})


def _closed(workspace: Workspace) -> Stop | None:
    state = workspace.state
    return Stop(state.status, "The final test is spent.") if state.verdict else state.stop


def _result(
    before: _Before,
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
