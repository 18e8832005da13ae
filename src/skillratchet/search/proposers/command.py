"""Any program that edits a copy of the best version, such as a coding agent."""

import json
import tempfile
from dataclasses import dataclass
from pathlib import Path

from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.events import FROM_COMMAND
from skillratchet.experiment.session import Session
from skillratchet.harness import process
from skillratchet.harness.bench import Bench, side_of
from skillratchet.harness.graders.computed import object_in
from skillratchet.harness.jobs import unpack
from skillratchet.harness.recorder import without_secrets
from skillratchet.package.folder import read_skill
from skillratchet.package.tree import Package
from skillratchet.search.briefing import briefing
from skillratchet.search.proposers import interface
from skillratchet.search.proposers.interface import Edit, Offer, Unusable

_TIMEOUT_S = 3600


@dataclass(frozen=True)
class CommandProposer:
    command: list[str]

    def __call__(self, bench: Bench, session: Session) -> Offer:
        request = briefing(bench, session)
        command = process.resolved(self.command, Path.cwd(), bench.setup.folder)
        shown = side_of(session, session.state.best).files
        hidden = {
            p: f for p, f in session.package(session.state.best).files().items() if p not in shown
        }
        timeout_s = max(1.0, min(_TIMEOUT_S, bench.budget.seconds_left))
        with tempfile.TemporaryDirectory(prefix="edit-", ignore_cleanup_errors=True) as folder:
            skill = Path(folder, bench.observer.skill_name)
            unpack(shown, skill)
            stdin = json.dumps({"skill_dir": str(skill), **request}) + "\n"
            try:
                done = process.run(command, stdin, Path(folder), timeout_s, {})
            except OSError as error:
                raise Refusal(
                    "usage_error", f"The proposer {command[0]} cannot be run ({error.strerror})."
                ) from None
            if done.status != 0:
                cause = (
                    "it ran out of time" if done.status is None else without_secrets(done.failure)
                )
                return Unusable(
                    FROM_COMMAND, "", Refusal("agent_unavailable", f"The proposer failed: {cause}.")
                )
            answer = object_in(done.stdout)
            try:
                return interface.done_in(answer) or Edit(
                    Package.of({**hidden, **read_skill(skill).files()}),
                    interface.proposal_in(answer, interface.train_ids(bench), FROM_COMMAND),
                )
            except Refusal as refusal:
                scrubbed = Refusal(refusal.code, refusal.message.replace(f"{folder}/", ""))
                return Unusable(
                    FROM_COMMAND, interface.text_field(answer, "hypothesis") or "", scrubbed
                )
