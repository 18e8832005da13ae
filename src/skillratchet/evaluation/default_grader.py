"""The grader for cases that come with no objective, as in `check` and `start`."""

from collections.abc import Sequence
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
from skillratchet.evaluation.named_agents import NamedAgent

GraderName = Literal["exact", "contains", "regex", "numeric", "json_schema"]
_AGREES = "If a reference answer is given, the response agrees with it."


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
    judged = [case for case in cases if wants_a_judge(case)]
    bare = [case for case in cases if has_only_an_answer(case)]
    if chosen and (judged or judge):
        cause = f"case {clip(judged[0].id)} has criteria for a judge" if judged else "--judge"
        raise Refusal("usage_error", f"--grader {chosen} cannot go with {cause}. Leave it out.")
    if chosen:
        return _computed(chosen)
    if not judged and not (judge and bare):
        return _computed(_kind_for(bare)) if bare else None
    if judge is None and not agent.is_a_model:
        raise Refusal(
            "usage_error",
            f"Case {clip(judged[0].id)} has criteria that only a model can judge. Name one with "
            "--judge, such as `--judge claude`.",
        )
    settings = (judge or agent).seen_from(folder)
    return JudgeGrader(kind="judge", judge=settings, **({"rubric": [_AGREES]} if bare else {}))


def has_only_an_answer(case: Case) -> bool:
    return bool(case.expected.strip()) and not case.checks and not wants_a_judge(case)


def _kind_for(cases: Sequence[Case]) -> GraderName:
    """An agent wraps its answer in sentences, so text is looked for and not compared whole."""
    if any(isinstance(case.wanted, dict) for case in cases):
        return "exact"
    is_a_number = (
        case.expected.strip().lstrip("-").replace(".", "", 1).isdigit() for case in cases
    )
    return "numeric" if all(is_a_number) else "contains"


def _computed(kind: GraderName) -> Grader:
    if kind == "numeric":
        return NumericGrader(kind=kind)
    if kind == "json_schema":
        return SchemaGrader.model_validate({"kind": kind})
    return TextGrader(kind=kind)
