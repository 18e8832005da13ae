"""Any program that edits a copy of the best version, such as a coding agent."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.events import FROM_COMMAND
from skillratchet.evaluation.commands import resolved
from skillratchet.evaluation.evaluator import Evaluator
from skillratchet.evaluation.jobs import unpack
from skillratchet.evaluation.process import Processes
from skillratchet.evaluation.redaction import without_secrets
from skillratchet.formats.model_output import object_in
from skillratchet.search.proposer_context import proposer_context
from skillratchet.search.proposers import interface
from skillratchet.search.proposers.interface import Edit, InvalidProposal, Offer, Proposer
from skillratchet.skill.folder import read_skill
from skillratchet.skill.tree import Package

_TIMEOUT_S = 3600


@dataclass(frozen=True)
class CommandProposer(Proposer):
    command: list[str]

    def propose(self, evaluator: Evaluator) -> Offer:
        workspace = evaluator.workspace
        request = proposer_context(evaluator)
        command = resolved(self.command, Path.cwd(), evaluator.suite.folder)
        shown = evaluator.arm(workspace.state.best).files
        hidden = {
            p: f
            for p, f in workspace.package(workspace.state.best).files().items()
            if p not in shown
        }
        timeout_s = max(1.0, min(_TIMEOUT_S, evaluator.budget.seconds_left))
        with tempfile.TemporaryDirectory(prefix="edit-", ignore_cleanup_errors=True) as folder:
            skill = Path(folder, evaluator.skill_name)
            unpack(shown, skill)
            stdin = json.dumps({"skill_dir": str(skill), **request}) + "\n"
            try:
                done = Processes().run(command, stdin, Path(folder), timeout_s)
            except OSError as error:
                raise Refusal(
                    "usage_error", f"The proposer {command[0]} cannot be run ({error.strerror})."
                ) from None
            if done.status != 0:
                cause = (
                    "it ran out of time" if done.status is None else without_secrets(done.failure)
                )
                return InvalidProposal(
                    FROM_COMMAND, "", Refusal("agent_unavailable", f"The proposer failed: {cause}.")
                )
            answer = object_in(done.stdout)
            try:
                return interface.done_in(answer) or Edit(
                    Package.of({**hidden, **read_skill(skill).files()}),
                    interface.proposal_in(answer, interface.train_ids(evaluator), FROM_COMMAND),
                )
            except Refusal as refusal:
                scrubbed = Refusal(refusal.code, refusal.message.replace(f"{folder}/", ""))
                return InvalidProposal(
                    FROM_COMMAND, interface.text_field(answer, "hypothesis") or "", scrubbed
                )
