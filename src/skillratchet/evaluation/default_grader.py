"""The grader for cases that come with no objective, as in `check` and `start`."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal

from skillratchet.contracts.cases import Case
from skillratchet.contracts.errors import Refusal, clip
from skillratchet.contracts.evaluation import (
    Grader,
    JudgeGrader,
    NumericGrader,
    SchemaGrader,
    TextGrader,
)
from skillratchet.evaluation.checks import wants_a_judge
from skillratchet.evaluation.graders.answer_sets import WORDS_IN_AN_ANSWER
from skillratchet.evaluation.graders.spelling import as_read
from skillratchet.evaluation.named_agents import NamedAgent
from skillratchet.skill.words import word_count

GraderName = Literal["exact", "contains", "regex", "numeric", "json_schema"]
AGREES = "If a reference answer is given, the response agrees with it."
_NO_EXPECTED = ("file_exists", "tool_used", "skill_used")


def default_grader(
    cases: Sequence[Case],
    agent: NamedAgent,
    judge: NamedAgent | None,
    folder: Path,
    chosen: GraderName | None = None,
) -> Grader | None:
    """For an objective in `folder`. None if every case is graded by its own checks.

    Criteria in words go to the judge, which is the agent's own model unless another is named.
    """
    if chosen or not (judge or agent.is_a_model):
        cases = [_taken_literally(case, is_asked=bool(chosen)) for case in cases]
    judged = [case for case in cases if wants_a_judge(case)]
    bare = [case for case in cases if has_an_answer(case)]
    if chosen and (judged or judge):
        cause = f"the criteria of case {clip(judged[0].id)}" if judged else "--judge"
        raise Refusal("usage_error", f"--grader {chosen} cannot go with {cause}. Leave it out.")
    if chosen:
        return _computed(chosen)
    if not judged and not (judge and bare):
        return _fitting(bare) if bare else None
    if judge is None and not agent.is_a_model:
        raise Refusal(
            "usage_error",
            f"Case {clip(judged[0].id)} has criteria that only a model can judge. Name one with "
            "--judge, such as `--judge claude`.",
        )
    settings = (judge or agent).seen_from(folder)
    return JudgeGrader(kind="judge", judge=settings, **({"rubric": [AGREES]} if bare else {}))


def has_an_answer(case: Case) -> bool:
    """Whether it has an `expected` that none of its own checks or criteria would look at."""
    if not case.expected.strip() or wants_a_judge(case):
        return False
    if case.format == "skill-creator":
        return not case.checks  # beside assertions, `expected_output` only describes the result
    return all("expected" in check or check.get("kind") in _NO_EXPECTED for check in case.checks)


def has_only_an_answer(case: Case) -> bool:
    return has_an_answer(case) and not case.checks


def _taken_literally(case: Case, *, is_asked: bool) -> Case:
    """With no judge, an `expected_output` of a few words is the answer, and not a description."""
    is_short = word_count(case.expected) <= WORDS_IN_AN_ANSWER
    if case.format == "skill-creator" and not case.checks and (is_asked or is_short):
        return replace(case, format=None)
    return case


def _fitting(cases: Sequence[Case]) -> Grader:
    """An agent wraps its answer in sentences, so text is looked for and not compared whole."""
    if any(isinstance(case.wanted, dict) for case in cases):
        return _computed("exact")
    if all(re.fullmatch(r"-?[0-9]*\.?[0-9]+", as_read(case.expected).strip()) for case in cases):
        return _computed("numeric")
    return TextGrader(kind="contains", whole_words=True)


def _computed(kind: GraderName) -> Grader:
    if kind == "numeric":
        return NumericGrader(kind=kind)
    if kind == "json_schema":
        return SchemaGrader.model_validate({"kind": kind})
    return TextGrader(kind=kind)
