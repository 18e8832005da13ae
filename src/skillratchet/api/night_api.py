"""`run`: choosing the proposer that the caller named, and running a night with it."""

import os
import shlex
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from skillratchet.agents.named import agent_named
from skillratchet.base.arguments import PathLike
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.shell_quoting import Word, given
from skillratchet.contracts.calls import Options
from skillratchet.contracts.nights import RunResult
from skillratchet.contracts.objective import Objective
from skillratchet.gate.stops import Stop
from skillratchet.report.live.publisher import watched_evaluator
from skillratchet.report.next_steps import next_steps
from skillratchet.report.night_result import BeforeTheNight, night_result
from skillratchet.search.night import run_night
from skillratchet.search.proposers.command_proposer import CommandProposer
from skillratchet.search.proposers.folder_proposer import FolderProposer
from skillratchet.search.proposers.model_proposer import ModelProposer
from skillratchet.search.proposers.proposer import Proposer
from skillratchet.skill.redaction import without_secrets
from skillratchet.trials.budget import Budget
from skillratchet.workspace.handle import Workspace

ProposerFor = Callable[[Objective], Proposer]
_SPENT_PROPOSER = ("candidates_exhausted", "proposer_done", "proposals_refused")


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
    before, budget = BeforeTheNight.of(workspace.state), Budget([])
    stop = _closed(workspace)
    if stop is None:
        try:
            with watched_evaluator(workspace, options, is_a_night=True) as evaluator:
                before, budget = BeforeTheNight.of(workspace.state), evaluator.budget
                stop = run_night(evaluator, proposer(workspace.objective))
        except Refusal as refusal:
            refusal.details.update(calls=budget.calls, cost=budget.cost)
            raise
        notices += evaluator.warnings()
        is_capped = any(cap.rule == "max_cost" for cap in budget.caps)
        if is_capped and budget.dearest == 0 and all(n.code != "cost_unknown" for n in notices):
            message = "No call reported a cost, so the cap on cost limits nothing."
            notices.append(Notice(code="cost_unknown", message=message))
    result = night_result(before, workspace, stop, budget, notices, live)
    again = () if stop.rule in _SPENT_PROPOSER else flags
    return result.model_copy(update={"next_steps": next_steps(workspace, workspace.root, again)})


def _closed(workspace: Workspace) -> Stop | None:
    state = workspace.state
    return Stop(state.status, "The final test is spent.") if state.verdict else state.stop
