"""Judges' replies as they were read before rules 3: by their last JSON object."""

from collections.abc import Mapping

from skillratchet.base.json_text import dig
from skillratchet.base.model_output import object_in
from skillratchet.trials.graders.grader import Grade
from skillratchet.trials.graders.judge_replies import Answer, rubric_grade


def released_verdict(criteria: Mapping[str, str], reply: str) -> Grade:
    listed, ids = object_in(reply).get("criteria"), sorted(criteria)
    if not isinstance(listed, list) or sorted(str(dig(a, "id")) for a in listed) != ids:
        raise ValueError(f"the judge did not answer each of {', '.join(criteria)} once")
    answers = {}
    for answer in listed:
        name, met, evidence = answer["id"], answer.get("met"), answer.get("evidence")
        if not isinstance(met, bool) or not isinstance(evidence, str) or not evidence.strip():
            raise ValueError(f"the judge gave {name} no true or false with evidence")
        answers[name] = Answer(met, evidence)
    return rubric_grade(criteria, answers)


def released_preference(reply: str, shares: Mapping[str, float]) -> Grade:
    """The grade of output a, given the score that it gets for each `winner`."""
    share = shares.get(str(object_in(reply).get("winner")).lower())
    if share is None:
        raise ValueError("the judge named no winner")
    return Grade(passed=share > 0, score=share)
