"""run."""

import shlex
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from skillratchet.contracts.calls import Options
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.evaluation import EndpointAgent
from skillratchet.contracts.events import ProposalRefused
from skillratchet.contracts.model import Notice, parse
from skillratchet.contracts.nights import RunResult
from skillratchet.contracts.objective import Objective
from skillratchet.controller.live_skill import live_notices
from skillratchet.controller.queries import candidate_summary
from skillratchet.evaluation.budget import Budget
from skillratchet.evaluation.runner import open_runner
from skillratchet.rules.stops import Stop
from skillratchet.search.loop import SearchLoop
from skillratchet.search.proposers.command import CommandProposer
from skillratchet.search.proposers.folder import FolderProposer
from skillratchet.search.proposers.interface import Proposer
from skillratchet.search.proposers.model import ModelProposer
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.journal import only_caller
from skillratchet.workspace.state import State

ProposerFor = Callable[[Objective], Proposer]


@dataclass(frozen=True)
class _Before:
    """What was so when the run began, so that its result tells only of its own work."""

    closed: set[str]
    refused_proposals: int

    @staticmethod
    def of(state: State) -> "_Before":
        closed = {name for name, c in state.candidates.items() if not c.undecided}
        return _Before(closed, len(state.noted(ProposalRefused)))


def proposer_for(
    candidates: Path | None,
    command: str | Sequence[str] | None,
    model: str | None,
    base_url: str | None,
) -> ProposerFor:
    if sum(choice is not None for choice in (candidates, command, model)) != 1:
        raise Refusal(
            "usage_error", "Give one of --candidates, --proposer-command and --proposer-model."
        )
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

    def at_an_endpoint(objective: Objective) -> Proposer:
        """By default, the endpoint and key that the agent uses."""
        agent = objective.evaluation.agent if objective.evaluation else None
        shared = isinstance(agent, EndpointAgent) and base_url is None
        access = (
            agent.model_dump(include={"base_url", "api_key_env"})
            if agent and shared
            else {"base_url": base_url}
        )
        return ModelProposer(
            parse(
                EndpointAgent,
                {"kind": "openai", "model": model, **access},
                "The proposer",
                "usage_error",
            )
        )

    return at_an_endpoint


def run(
    workspace: Workspace,
    proposer: ProposerFor,
    options: Options,
    live: Path | None,
    notices: list[Notice],
) -> RunResult:
    before, budget = _Before.of(workspace.state), Budget([])
    stop = _closed(workspace)
    if stop is None:
        with only_caller(workspace.root):
            with workspace.transaction():
                before = _Before.of(workspace.state)
            try:
                with open_runner(workspace, options) as runner:
                    night, budget = SearchLoop(runner, proposer(workspace.objective)), runner.budget
                    stop = night.run()
            except Refusal as refusal:
                refusal.details.update(calls=budget.calls, cost=budget.cost)
                raise
        notices += night.notices
        if budget.dearest == 0 and any(cap.rule == "max_cost" for cap in budget.caps):
            message = "No call reported a cost, so the cap on cost limits nothing."
            notices.append(Notice(code="cost_unknown", message=message))
    return _result(before, workspace, stop, budget, notices, live)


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
        candidate_summary(candidate)
        for name, candidate in state.candidates.items()
        if name not in before.closed
    ]
    return RunResult(
        event="run_finished",
        warnings=[*notices, *live_notices(workspace.state, live)],
        head=workspace.head,
        calls=budget.calls,
        cost=budget.cost,
        stop_reason=stop.rule,
        stop_message=stop.message,
        accepted_candidates=sum(candidate.status == "accepted" for candidate in touched),
        rejected_candidates=sum(candidate.status == "rejected" for candidate in touched),
        refused_proposals=len(state.noted(ProposalRefused)) - before.refused_proposals,
        candidates=touched,
        baseline_fingerprint=state.baseline.fingerprint,
        best_fingerprint=state.best.fingerprint,
        best_candidate_id=state.best_id,
        experiment_status=state.status,
        next_step=state.next_step(),
    )
