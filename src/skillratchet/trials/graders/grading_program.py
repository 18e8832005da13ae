"""The `command` grader: a program that gets a trial as JSON, in a copy of its folder."""

import re
from collections.abc import Container
from functools import partial
from pathlib import PurePosixPath

from skillratchet.agents.exit_status import CIRCUMSTANCES, Circumstances
from skillratchet.base.json_text import numbers, text_of
from skillratchet.base.model_output import object_in
from skillratchet.base.phrases import join_truncated
from skillratchet.contracts.evaluation import CommandAgent, CommandGrader, Settings, StatusCommand
from skillratchet.importers import result_format
from skillratchet.skill.tree import File
from skillratchet.trials.attachments import place_of
from skillratchet.trials.graders.graded_folder import GradedFolder
from skillratchet.trials.graders.grader import Grade, Grader, GradingCall, Work
from skillratchet.trials.graders.test_runners import is_test_file, tests_run_by

_FEEDBACK = 2000
_SKIPS = re.compile(r"pytest\.(?:skip|xfail)\(|\bSkipTest\b")


class GradingProgram(Grader):
    settings: CommandGrader

    def agents(self) -> list[Settings]:
        command = self.settings.command
        if self.settings.verdict == "exit_status":
            return [StatusCommand(command=command)]
        return [CommandAgent(kind="command", command=command)]

    def grade(self, work: Work) -> GradingCall:
        case, output = work.case, work.output
        request = {
            "case_id": case.id,
            "trial": work.trial,
            "input": case.given,
            "expected": case.wanted,
            "rubric": case.rubric,
            "output": output.text,
            "tool_calls": output.tool_calls or [],
            "skills_used": output.skills,
        }
        restored: dict[str, File | None] = {}
        if not work.as_released:
            graded = GradedFolder(
                folder=work.folder,
                supplied=work.case_files,
                command=self.settings.command,
                task=case.input,
            )
            restored = graded.restored()
            if self.settings.verdict == "exit_status":
                request[CIRCUMSTANCES] = _circumstances(work, graded, restored).to_json()
        [program] = self.agents()
        return GradingCall(
            role="grader",
            agent=program,
            request=lambda: request,
            read=partial(_verdict, [path for path in restored if "__pycache__" not in path]),
            in_folder=True,
            restored=restored,
        )


def _circumstances(work: Work, graded: GradedFolder, restored: Container[str]) -> Circumstances:
    case, command = work.case, graded.command
    places = list(map(place_of, case.hidden_files))
    hidden = [p for p in work.case_files if any(map(PurePosixPath(p).is_relative_to, places))]
    words = (word.removeprefix("./") for word in command[1:])
    asked_for = [word for word in words if PurePosixPath(word).suffix and word in case.input]
    changed = [file.path for file in work.output.files or []]
    return Circumstances(
        runs_tests=graded.runs_tests,
        hidden=hidden,
        work=[path for path in (*changed, *asked_for) if path not in hidden and "." in path],
        tests=tests_run_by(command, work.case_files, graded.paths),
        can_skip=any(
            _SKIPS.search(file.text or "")
            for file in work.output.files or []
            if file.path.endswith(".py") and not is_test_file(file.path)
            if file.path not in restored
        ),
    )


def _verdict(restored: list[str], printed: str) -> Grade:
    found = object_in(printed)
    passed = found.get("passed")
    if not found and result_format.is_verdict(printed):
        passed = result_format.verdict(printed)
    if not isinstance(passed, bool):
        raise ValueError('the grader printed no {"passed": true or false}')
    feedback = text_of(found.get("feedback"))[:_FEEDBACK]
    if restored and not passed:
        names = join_truncated(restored)
        feedback = f"Changes to {names} could silence tests, and were undone first.\n{feedback}"
    return Grade(
        passed=passed,
        score=numbers(score=found.get("score")).get("score"),
        feedback=feedback,
    )
