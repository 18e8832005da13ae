"""`run` and `ablate`: the commands that search, for edits to add or for parts to cut."""

import os
import shlex
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import get_args

from skillratchet.agents.named import agent_named
from skillratchet.api.measure_api import calling, spent_by
from skillratchet.base.arguments import PathLike
from skillratchet.base.errors import Refusal
from skillratchet.base.model import Notice
from skillratchet.base.phrases import clip, count
from skillratchet.base.shell_quoting import Word, command, given
from skillratchet.contracts.calls import Options
from skillratchet.contracts.events import ProposalRefused
from skillratchet.contracts.nights import AblateResult, RunResult
from skillratchet.contracts.objective import Objective
from skillratchet.contracts.pool import PartKind, PartWorth
from skillratchet.experiment.exposure import tuning_notices
from skillratchet.experiment.live_skill import live_notices
from skillratchet.experiment.provenance import provenance_notices
from skillratchet.gate.stops import Stop
from skillratchet.report.live.publisher import watched_evaluator
from skillratchet.report.next_steps import next_steps
from skillratchet.report.status import candidate_summary
from skillratchet.search import ablation
from skillratchet.search.ablation import SHARE_BEFORE_A_CUT, AblationRun, CutSearch, parts_to_test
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


def ablate(
    workspace: Workspace, options: Options, name: str, by: PartKind, *, stage: bool
) -> AblateResult:
    if by not in get_args(PartKind):
        raise Refusal("usage_error", f"--by takes heading, bullet or file, not {clip(str(by))!r}.")
    with calling(workspace, options) as evaluator:
        evaluator.hold_back_the_final_test()
        version = workspace.state.version(name)
        parts = parts_to_test(evaluator, version, by, stage=stage)
        begun = ablation.begin(workspace, version, by, parts)
        share = SHARE_BEFORE_A_CUT if stage else 1
        design, pairs, worths = AblationRun(evaluator, begun, share).run()
        found = [PartWorth(**dict(p), **dict(w)) for p, w in zip(parts, worths, strict=True)]
        search = CutSearch(evaluator, begun)
        cut = search.safe_cut(found) if stage else []
    staged, notices = ablation.stage_without(workspace, version, cut) if stage else (None, [])
    if unclear := sum(part.verdict == "unclear" for part in found):
        message = (
            f"{count(pairs, 'pair')} left {count(unclear, 'part')} unclear. Run it again with a "
            "larger --max-calls to narrow the intervals; the calls so far are used again."
        )
        notices.append(Notice(code="parts_unclear", message=message))
    where = "--workspace", workspace.root
    return AblateResult(
        event="ablated",
        fingerprint=version.fingerprint,
        by=by,
        primary_metric=workspace.objective.primary_metric,
        cases=min(pairs, len(design.cases)),
        pairs=pairs,
        parts_at_once=design.at_once,
        parts=found,
        cuts=search.cuts,
        candidate_id=staged.candidate_id if staged else None,
        next_step=staged and command("decide", *where, "--candidate-id", staged.candidate_id),
        **spent_by(evaluator, [*search.notices, *notices, *(staged.warnings if staged else [])]),
    )


def choose_proposer(
    agent: PathLike | None,
    candidates: Path | None,
    command: str | Sequence[str] | None,
    model: str | None,
    base_url: str | None,
) -> tuple[ProposerFor, list[Word]]:
    """The proposer, and its flags for the next step to repeat, unless they hold a secret."""
    if sum(choice is not None for choice in (agent, candidates, command, model)) != 1:
        raise Refusal(
            "usage_error",
            "Give one of --proposer, --candidates, --proposer-command and --proposer-model.",
        )
    named: dict[str, Word | None] = {
        "--proposer": None if agent is None else os.fspath(agent),
        "--candidates": candidates,
        "--proposer-command": command if isinstance(command, str) else shlex.join(command or ()),
        "--proposer-model": model,
        "--proposer-base-url": base_url,
    }
    flags = given(named)
    if any(without_secrets(str(word)) != str(word) for word in flags):
        flags = []
    if agent is not None:
        return partial(ModelProposer.named, agent_named(agent, "--proposer"), base_url), flags
    if candidates is not None:
        if not candidates.is_dir():
            raise Refusal("file_not_found", f"{candidates} is not a folder of candidates.")
        return lambda objective: FolderProposer(candidates), flags
    if command is None:
        return partial(ModelProposer.at_an_endpoint, model, base_url), flags
    try:
        words = shlex.split(command) if isinstance(command, str) else list(command)
    except ValueError as error:
        raise Refusal(
            "usage_error", f"--proposer-command cannot be split into words: {error}."
        ) from None
    if not words:
        raise Refusal("usage_error", "--proposer-command is empty.")
    return lambda objective: CommandProposer(words), flags


class _BeforeTheNight:
    """What was so when the run began, so that its result tells only of its own work."""

    def __init__(self, state: State) -> None:
        self.closed = {name for name, c in state.candidates.items() if not c.undecided}
        self.refused_proposals = len(state.noted(ProposalRefused))
        self.retired_edits = state.pool.edits.keys() - state.pool.live.keys()


def run(
    workspace: Workspace,
    proposer: ProposerFor,
    options: Options,
    live: Path | None,
    notices: list[Notice],
    flags: Sequence[Word] = (),
) -> RunResult:
    state = workspace.state
    before, budget = _BeforeTheNight(state), Budget([])
    stop = Stop(state.status, "The final test is spent.") if state.verdict else state.stop
    if stop is None:
        try:
            with watched_evaluator(workspace, options, is_a_night=True) as evaluator:
                before, budget = _BeforeTheNight(workspace.state), evaluator.budget
                stop = run_night(evaluator, proposer(workspace.objective))
        except Refusal as refusal:
            refusal.details.update(calls=budget.calls, cost=budget.cost)
            raise
        notices += evaluator.warnings()
        is_capped = any(cap.rule == "max_cost" for cap in budget.caps)
        if is_capped and budget.dearest == 0 and all(n.code != "cost_unknown" for n in notices):
            message = "No call reported a cost, so the cap on cost limits nothing."
            notices.append(Notice(code="cost_unknown", message=message))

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
    again = () if stop.rule in _SPENT_PROPOSER else flags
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
