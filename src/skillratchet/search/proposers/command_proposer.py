"""The command proposer: any program that edits a copy of the skill, such as a coding agent."""

import json
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skillratchet.agents.command_files import resolved
from skillratchet.agents.interface import AgentOutput, AgentTask, usage
from skillratchet.agents.process import Finished, Processes
from skillratchet.agents.sandbox.hiding import Hiding
from skillratchet.base.canonical import canonical, sha256
from skillratchet.base.errors import Refusal
from skillratchet.base.model_output import object_in
from skillratchet.contracts.events import FROM_COMMAND
from skillratchet.search.evaluator import Evaluator
from skillratchet.search.proposers import edit_operations, proposer
from skillratchet.search.proposers.context import proposer_context
from skillratchet.search.proposers.edit_operations import VisibleSkill
from skillratchet.search.proposers.proposer import Edit, InvalidProposal, Offer, Proposer
from skillratchet.trials.budget import OutOfBudgetError

_TIMEOUT_S = 3600


@dataclass(frozen=True)
class CommandProposer(Proposer):
    command: list[str]

    def check_hiding(self, hiding: Hiding) -> None:
        hiding.check()

    def propose(self, evaluator: Evaluator) -> Offer:
        context, skill = proposer_context(evaluator), VisibleSkill.of_the_best(evaluator.workspace)
        if cap := evaluator.budget.blocking(1):
            raise OutOfBudgetError(cap)
        with proposer.scratch_copy(evaluator.suite.skill_name, skill.shown) as copy:
            done = self._run(evaluator, {"skill_dir": str(copy), **context}, copy.parent)
            answer = object_in(done.stdout[-proposer.LONGEST_ANSWER :])
            # An answer that says what it spent is a call, whatever becomes of its edit.
            if spent := usage(cost=answer.get("cost"), tokens=answer.get("tokens")):
                key = proposer.call_key(evaluator, sha256(canonical(self.command))[:16])
                evaluator.runner.cache.put(key, AgentOutput(**spent), attempt=1)
                evaluator.budget.charge(key.metered, spent.get("cost"), answered=True)
            if done.status != 0:
                cause = "it ran out of time" if done.status is None else done.failure
                return proposer.no_answer(evaluator, FROM_COMMAND, cause)
            try:
                if several := edit_operations.several_in(answer, skill, evaluator, FROM_COMMAND):
                    return several
                return proposer.done_in(answer) or Edit(
                    skill.restored(proposer.read_copy(copy, skill.shown)),
                    proposer.proposal_in(answer, evaluator, FROM_COMMAND),
                    skill.foundation,
                )
            except Refusal as refusal:
                return InvalidProposal.of(answer, FROM_COMMAND, refusal)

    def _run(self, evaluator: Evaluator, request: dict[str, Any], folder: Path) -> Finished:
        command = resolved(self.command, Path.cwd(), evaluator.suite.folder)
        timeout_s = min(_TIMEOUT_S, evaluator.budget.seconds_left)
        with closing(Processes()) as processes:
            task = AgentTask(
                request=request,
                folder=folder,
                base=folder,
                timeout_s=timeout_s,
                processes=processes,
                hiding=evaluator.suite.hiding,
            )
            try:
                return task.run(command, json.dumps(request) + "\n")
            except OSError as error:
                raise Refusal(
                    "usage_error", f"The proposer {command[0]} cannot be run ({error.strerror})."
                ) from None
