"""A grader's program whose exit status is its verdict, as pytest's is."""

import json
from collections.abc import Iterable
from pathlib import Path

from skillratchet.contracts.evaluation import StatusCommand
from skillratchet.evaluation.agents.interface import Agent, AgentOutput, AgentTask
from skillratchet.evaluation.changes import put_file
from skillratchet.evaluation.commands import scripts_in
from skillratchet.evaluation.process import Finished
from skillratchet.evaluation.runners.outcomes import (
    CIRCUMSTANCES,
    Circumstances,
    has_skipped_tests,
    is_broken_grader,
    is_broken_work,
)
from skillratchet.evaluation.runners.tripwire import tripped
from skillratchet.formats.model_output import object_in
from skillratchet.skill.tree import File

_FEEDBACK = 2000
_SKIPPED = "Its own code had some of the tests skipped."
_SILENCED = "The tests pass even when they are rewritten to fail, so they were not really run."


class StatusProgram(Agent):
    """It answers as a grader that prints its verdict does, with the end of its output as why."""

    settings: StatusCommand

    def run(self, task: AgentTask) -> AgentOutput:
        request, command = dict(task.request), task.resolved(self.settings.command)
        given = request.pop(CIRCUMSTANCES, None)
        known = Circumstances.model_validate(given) if given else None
        stdin = json.dumps(request) + "\n"
        done = task.run(command, stdin)
        printed = f"{done.stdout}\n{done.stderr}".strip()
        if done.status and known and is_broken_grader(printed, known):
            return AgentOutput(error=done.failure, retry=False, log=done.stderr)
        if done.status not in (0, 1):
            if not (known and is_broken_work(self.settings.command, done.status, printed, known)):
                error = None if done.status is None else done.failure
                return AgentOutput(error=error, timed_out=error is None, log=done.stderr)
            cause = "The command ran out of time." if done.status is None else done.failure
            return _verdict(done, passed=False, feedback=f"{printed}\n{cause}".strip()[-_FEEDBACK:])
        if known and has_skipped_tests(printed, known):
            return _verdict(done, passed=False, feedback=_SKIPPED)
        is_tripped = done.status == 0 and known and _trip(task.folder, known.tests)
        if is_tripped and task.run(command, stdin).status == 0:
            return _verdict(done, passed=False, feedback=_SILENCED)
        said = object_in(done.stdout)
        feedback = said.get("feedback") or printed[-_FEEDBACK:]
        return _verdict(done, passed=done.status == 0, score=said.get("score"), feedback=feedback)

    def scripts(self, base: Path) -> Iterable[str]:
        return scripts_in(self.settings.command, base)


def _verdict(done: Finished, **reply: object) -> AgentOutput:
    return AgentOutput(text=json.dumps(reply), log=done.stderr)


def _trip(folder: Path, tests: list[str]) -> bool:
    """Rewrite the tests to fail, and say whether any could be."""
    places = {name: folder / name for name in tests}
    rewritten = {
        name: tripped(name, place.read_bytes() if place.is_file() else b"")
        for name, place in places.items()
    }
    for name, content in rewritten.items():
        if content:
            put_file(folder, name, File(content))
    return any(rewritten.values())
