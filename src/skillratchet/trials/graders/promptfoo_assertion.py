"""The `promptfoo` grader, which hands one assertion and the reply to the user's own promptfoo."""

import json

from skillratchet.contracts.evaluation import PromptfooCommand, PromptfooGrader, Settings
from skillratchet.trials.graders.grader import Grade, Grader, GradingCall, Work


class PromptfooAssertion(Grader):
    settings: PromptfooGrader
    reads_files = reads_rubric = False

    def agents(self) -> list[Settings]:
        return [PromptfooCommand(command=self.settings.command)]

    def grade(self, work: Work) -> GradingCall:
        request = {
            "input": work.case.given,
            "output": work.output.text,
            "assertion": self.settings.assertion,
            "vars": self.settings.vars,
        }
        return GradingCall(
            role="grader",
            agent=self.agents()[0],
            request=lambda: request,
            read=lambda printed: Grade(**json.loads(printed)),
        )
