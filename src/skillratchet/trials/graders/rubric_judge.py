"""The `judge` grader: a model says yes or no, with evidence, to each criterion of a rubric."""

import re
from collections.abc import Iterator, Mapping
from functools import cache, partial
from typing import Any

from skillratchet.base.model_output import LooseObject
from skillratchet.contracts.cases import Case
from skillratchet.contracts.evaluation import JudgeGrader, Settings
from skillratchet.trials.graders.grader import Grade, Grader, GradingCall, Work
from skillratchet.trials.graders.judge_replies import final_answers, rubric_grade
from skillratchet.trials.graders.judge_requests import (
    REMINDER,
    exhibits_of,
    input_files_of,
    judge_request,
)
from skillratchet.trials.graders.legacy_judges import released_verdict

_EXAMPLE = (
    '{"criteria": [{"id": "c1", "met": true, "evidence": "a short quotation from the response, or '
    'what it lacks"}]}'
)
_INSTRUCTION = (
    "Decide whether the response meets each criterion. Reply with JSON only, with one entry "
    f"for every criterion id: {_EXAMPLE}"
)
_OF_QUOTING = (
    " Length is no merit. Where a criterion is met, quote word for word every passage that is "
    "needed to meet it, with ... between passages."
)
_OF_FILES = (
    " The files that the agent left and its tool calls are part of the response. Judge what they "
    "show, not what it claims. If you can open files, your working folder holds them all."
)
_MET = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}
_ID = re.compile(r"(?:c|criterion[ _]?)?(\d+)")
_STATED = re.compile(
    r"\b(?:(?:c|criterion )(?P<number>\d+)|criterion)\W{1,4}(?:(?:is|was|should be) )?(?:\w+ly )?"
    r"\**(?:(?P<no>(?:not|isn't) (?:met|satisfied)|unmet|false|fails)|met|satisfied|true)\b",
    re.IGNORECASE,
)


class RubricJudge(Grader):
    settings: JudgeGrader

    def agents(self) -> list[Settings]:
        return [self.settings.judge]

    def judge_calls(self) -> int:
        return 1

    def applies_to(self, case: Case) -> bool:
        return bool(self.settings.rubric or case.rubric)

    def check_case(self, case: Case) -> None:
        if not self.applies_to(case):
            raise ValueError("neither it nor the grader has a `rubric`")

    def grade(self, work: Work) -> GradingCall:
        rubric = [*self.settings.rubric, *work.case.rubric]
        criteria = {f"c{number}": text for number, text in enumerate(rubric, 1)}
        material = cache(partial(_material, criteria, work))

        def request() -> dict[str, Any]:
            instruction = _INSTRUCTION if work.as_released else _INSTRUCTION + _OF_QUOTING
            if exhibits_of(work.output, as_released=work.as_released):
                instruction += _OF_FILES
            return judge_request(instruction, material())

        def read(reply: str) -> Grade:
            if work.as_released:
                return released_verdict(criteria, reply)
            return rubric_verdict(criteria, reply, material())

        return GradingCall(
            role="judge",
            agent=self.settings.judge,
            request=request,
            read=read,
            reminder="" if work.as_released else REMINDER,
            in_folder=bool(work.output.files or work.case_files),
        )


def _material(criteria: Mapping[str, str], work: Work) -> dict[str, Any]:
    case = work.case
    reference = {"reference_answer": case.wanted} if case.expected else {}
    return {
        "criteria": criteria,
        "task": case.given,
        **input_files_of(work.case_files),
        **reference,
        "response": work.output.text,
        **exhibits_of(work.output, as_released=work.as_released),
    }


def rubric_verdict(criteria: Mapping[str, str], reply: str, material: Any = None) -> Grade:
    """The verdict is computed from the answers. Any overall verdict of the judge's is ignored."""
    only = "c1" if len(criteria) == 1 else ""

    def id_of(record: LooseObject) -> str:
        names = [record.fields.get(key, "") for key in ("id", "criterion_id", "criterion")]
        found = next(filter(None, (_ID.fullmatch(n.lower()) for n in (*names, record.name))), None)
        return f"c{found[1]}" if found else record.fields.get("id", only)

    def stated_in(prose: str) -> Iterator[tuple[str, bool]]:
        for found in _STATED.finditer(prose):
            yield f"c{found['number']}" if found["number"] else only, not found["no"]

    answers = final_answers(reply, "met", _MET, [material, _EXAMPLE], id_of, stated_in)
    if answers.keys() != criteria.keys():
        raise ValueError(f"the judge did not answer each of {', '.join(criteria)}, and no other")
    return rubric_grade(criteria, answers)
