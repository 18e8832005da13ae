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
from skillratchet.contracts.nights import AblateResult, RunResult
from skillratchet.contracts.objective import Objective
from skillratchet.contracts.pool import PartKind, PartWorth
from skillratchet.gate.stops import Stop
from skillratchet.report.live.publisher import watched_evaluator
from skillratchet.report.night_result import BeforeTheNight, night_result
from skillratchet.search import ablation
from skillratchet.search.ablation import SHARE_BEFORE_A_CUT, AblationRun, CutSearch, parts_to_test
from skillratchet.search.night import run_night
from skillratchet.search.proposers.command_proposer import CommandProposer
from skillratchet.search.proposers.folder_proposer import FolderProposer
from skillratchet.search.proposers.model_proposer import ModelProposer
from skillratchet.search.proposers.proposer import Proposer
from skillratchet.skill.redaction import without_secrets
from skillratchet.trials.budget import Budget
from skillratchet.workspace.handle import Workspace

ProposerFor = Callable[[Objective], Proposer]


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


def run(
    workspace: Workspace,
    proposer: ProposerFor,
    options: Options,
    live: Path | None,
    notices: list[Notice],
    flags: Sequence[Word] = (),
) -> RunResult:
    state = workspace.state
    before, budget = BeforeTheNight(state), Budget([])
    stop = Stop(state.status, "The final test is spent.") if state.verdict else state.stop
    if stop is None:
        try:
            with watched_evaluator(workspace, options, is_a_night=True) as evaluator:
                before, budget = BeforeTheNight(workspace.state), evaluator.budget
                stop = run_night(evaluator, proposer(workspace.objective))
        except Refusal as refusal:
            refusal.details.update(calls=budget.calls, cost=budget.cost)
            raise
        notices += evaluator.warnings()
        is_capped = any(cap.rule == "max_cost" for cap in budget.caps)
        if is_capped and budget.dearest == 0 and all(n.code != "cost_unknown" for n in notices):
            message = "No call reported a cost, so the cap on cost limits nothing."
            notices.append(Notice(code="cost_unknown", message=message))
    return night_result(
        workspace, before, stop, budget, live=live, notices=notices, proposer_flags=flags
    )
