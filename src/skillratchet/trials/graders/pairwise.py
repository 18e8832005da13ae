"""The `pairwise` grader: each judge compares the two outputs, blind, in both orders."""

from collections.abc import Mapping, Sequence
from functools import cache
from typing import Any, Literal

from skillratchet.agents.interface import AgentOutput
from skillratchet.contracts.cases import Case
from skillratchet.contracts.evaluation import PairwiseGrader, Settings
from skillratchet.skill.tree import File
from skillratchet.trials.graders.grader import Grade, Grader, GradingCall, Work
from skillratchet.trials.graders.judge_replies import final_answers
from skillratchet.trials.graders.legacy_judges import released_preference
from skillratchet.trials.graders.rubric_judge import (
    OF_A_CONVERSATION,
    REMINDER,
    as_one_text,
    input_files_of,
    judge_request,
)

Preference = Literal["a", "b", "tie"]
SWAPPED: dict[Preference, Preference] = {"a": "b", "b": "a", "tie": "tie"}
_SHARE_FOR_A: dict[str, float] = {"a": 1, "tie": 0.5, "b": 0}
"""A preference as a score, which is how the journal keeps it."""
_INSTRUCTION = (
    "Answer the question about responses a and b. Reply with JSON only: "
    '{"evidence": "what decides it", "winner": "a", "b" or "tie"}'
)
_OF_QUOTING = (
    " Length is no merit. As evidence, quote word for word every passage that makes the winner "
    "better, with ... between passages."
)
_OF_FILES = " If you can open files, the folders a and b hold those that each response left."


class PairwiseJudges(Grader):
    settings: PairwiseGrader
    reads_rubric = False

    def agents(self) -> Sequence[Settings]:
        return self.settings.judges

    def judge_calls(self) -> int:
        """Each judge is asked twice about a pair, which is once for each of its trials."""
        return len(self.settings.judges)

    def grade(self, work: Work) -> Grade:
        """An output passes until it loses to the other."""
        return Grade(passed=True)

    def comparison(
        self,
        judge: Settings,
        case: Case,
        given: Mapping[str, File],
        shown: Sequence[AgentOutput],
        *,
        as_released: bool = False,
    ) -> GradingCall:
        """`given` are the case's files, and `shown` the two outputs, as a and b."""

        @cache
        def material() -> dict[str, Any]:
            a, b = (as_one_text(output, as_released=as_released) for output in shown)
            task = {"task": case.given, **input_files_of(given)}
            return {"question": self.settings.question, **task, "a": a, "b": b}

        def request() -> dict[str, Any]:
            instruction = _INSTRUCTION if as_released else _INSTRUCTION + _OF_QUOTING
            if any(output.files for output in shown):
                instruction += _OF_FILES
            if case.is_conversation:
                instruction += OF_A_CONVERSATION
            return judge_request(instruction, material())

        def read(reply: str) -> Grade:
            if as_released:
                return released_preference(reply, _SHARE_FOR_A)
            quotable = [material(), *(output.transcript.reported_calls for output in shown)]
            if not (answers := final_answers(reply, "winner", _SHARE_FOR_A, quotable)):
                raise ValueError("the judge named no winner")
            [answer] = answers.values()
            return Grade(passed=answer.value > 0, score=answer.value, feedback=answer.evidence)

        reminder = "" if as_released else REMINDER
        return GradingCall(role="judge", agent=judge, request=request, read=read, reminder=reminder)


def preference_in(grade: Grade | None, reply: str) -> Preference:
    """Release 0.1.0 kept no grade for a comparison, so there the stored reply is read again."""
    try:
        score = (grade or released_preference(reply, _SHARE_FOR_A)).score
    except ValueError:
        return "tie"
    return next(name for name in SWAPPED if _SHARE_FOR_A[name] == score)
