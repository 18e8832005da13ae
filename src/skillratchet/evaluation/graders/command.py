"""A program that reads a trial as JSON, and prints `{"passed": true}` or one word."""

from skillratchet.contracts.evaluation import CommandAgent, CommandGrader
from skillratchet.evaluation.graders.interface import Grade, Grader, GradingCall, Work
from skillratchet.formats.model_output import object_in
from skillratchet.importers import columns
from skillratchet.importers.interface import numbers


class GradingProgram(Grader):
    settings: CommandGrader
    reads_files = False

    def agents(self) -> list[CommandAgent]:
        return [CommandAgent(kind="command", command=self.settings.command)]

    def grade(self, work: Work) -> GradingCall:
        case = work.case
        request = {
            "case_id": case.id,
            "trial": work.trial,
            "input": case.given,
            "expected": case.wanted,
            "rubric": case.rubric,
            "output": work.output.text,
        }
        [program] = self.agents()
        return GradingCall(role="grader", agent=program, request=lambda: request, read=_verdict)


def _verdict(printed: str) -> Grade:
    found = object_in(printed)
    passed = found.get("passed")
    if not found and columns.is_verdict(printed):
        passed = columns.verdict(printed)
    if not isinstance(passed, bool):
        raise ValueError('the grader printed no {"passed": true or false}')
    return Grade(passed=passed, score=numbers(score=found.get("score")).get("score"))
