"""Any program that edits a copy of the best version, such as a coding agent."""

import json
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from skillratchet.contracts.canonical import canonical, sha256
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.events import FROM_COMMAND
from skillratchet.evaluation.agents.interface import AgentOutput, AgentTask, usage
from skillratchet.evaluation.budget import OutOfBudgetError
from skillratchet.evaluation.commands import resolved
from skillratchet.evaluation.evaluator import Evaluator
from skillratchet.evaluation.process import Finished, Processes
from skillratchet.evaluation.sandbox import Hiding
from skillratchet.formats.model_output import object_in
from skillratchet.search.proposer_context import proposer_context
from skillratchet.search.proposers import answers, interface
from skillratchet.search.proposers.interface import Edit, InvalidProposal, Offer, Proposer
from skillratchet.search.proposers.visible import VisibleSkill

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
        with interface.scratch_copy(evaluator.skill_name, skill.shown) as copy:
            done = self._run(evaluator, {"skill_dir": str(copy), **context}, copy.parent)
            answer = object_in(done.stdout[-interface.LONGEST_ANSWER :])
            self._charge(evaluator, answer)
            if done.status != 0:
                cause = "it ran out of time" if done.status is None else done.failure
                return interface.silence(evaluator, FROM_COMMAND, cause)
            try:
                if answers.has_several(answer):
                    return answers.several_in(answer, skill, evaluator, FROM_COMMAND)
                return interface.done_in(answer) or Edit(
                    skill.restored(interface.read_copy(copy)),
                    interface.proposal_in(answer, interface.train_ids(evaluator), FROM_COMMAND),
                    skill.foundation,
                )
            except Refusal as refusal:
                return InvalidProposal(
                    FROM_COMMAND, interface.text_field(answer, "hypothesis") or "", refusal
                )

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

    def _charge(self, evaluator: Evaluator, answer: dict[str, Any]) -> None:
        """An answer that says what it spent is a call, whatever becomes of its edit."""
        if spent := usage(cost=answer.get("cost"), tokens=answer.get("tokens")):
            key = interface.call_key(evaluator, sha256(canonical(self.command))[:16])
            evaluator.runner.cache.put(key, AgentOutput(**spent), attempt=1)
            evaluator.budget.charge(key.metered, spent.get("cost"), answered=True)
