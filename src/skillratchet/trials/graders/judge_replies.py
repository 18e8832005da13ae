"""A judge's final answers, told apart from its reasoning, its drafts and what it quotes."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from skillratchet.base.canonical import well_formed
from skillratchet.base.json_text import strings_in
from skillratchet.base.model_output import LooseObject, ends_inside_an_object, records_in
from skillratchet.base.phrases import clip
from skillratchet.base.reasoning import without_reasoning
from skillratchet.contracts.calls import Criterion
from skillratchet.trials.graders.grader import Grade

T = TypeVar("T")
_LONGEST_EVIDENCE = 2000
_OPENS_WITH_JSON = re.compile(r"\s*(?:```\w*\s*)?[\[{]")
_SECOND_THOUGHT = re.compile(
    r"(?:^|[.!?])\W{0,9}(?:(?:but|oh|no|hmm+)\W+)?"
    r"(?:wait|hold on|actually|correction|oops|sorry|scratch that)(?:\s?[^\w\s]| (?:no|that|I)\b)"
    r"|\b(?:second thought|on reflection|closer (?:look|reading)|reconsider|my mistake"
    r"|I (?:was wrong|misread|retract|take (?:that|it) back)"
    r"|(?:final|revised|corrected) (?:verdict|JSON)\W*\Z|final(?: answer)?:\W*\Z)",
    re.IGNORECASE | re.MULTILINE,
)
_SUPPOSITION = re.compile(r"\b(?:if|unless|once|would|could|suppos\w+|example)\b", re.IGNORECASE)
_JSON = re.compile(r'\{[^{}]*+\}|"[^"\n]*+"|```\w*')


@dataclass(frozen=True)
class Answer(Generic[T]):
    value: T
    evidence: str


def final_answers(
    reply: str,
    key: str,
    meanings: Mapping[str, T],
    material: Any,
    question_of: Callable[[LooseObject], str] = lambda _: "",
    stated_in: Callable[[str], Iterable[tuple[str, T]]] = lambda _: (),
) -> dict[str, Answer[T]]:
    """The answer to each question. It is an object whose `key` holds one of `meanings`.

    `material` is the JSON value that the judge was shown. `stated_in` finds the answers that are
    given in plain words. Raises ValueError for an unclear reply, such as one at odds with itself.
    """
    reply = without_reasoning(reply)
    if ends_inside_an_object(reply):
        raise ValueError("the judge did not finish its verdict")
    shown = [record.fields for text in strings_in(material) for record in records_in(text, key)]
    records = defaultdict[str, list[LooseObject]](list)
    for record in records_in(reply, key):
        records[question_of(record)].append(record)
    own = {
        question: mine
        for question, said in records.items()
        if (mine := _without_quotations(said, shown, reply))
    }
    answers = {}
    for question, said in own.items():
        values = [meanings.get(record.fields[key].lower().strip(" .")) for record in said]
        if (value := values[-1]) is None:
            raise ValueError(f"the judge's `{key}` is not one of {', '.join(meanings)}")
        if len(set(values)) > 1 and not _is_revised(said, reply):
            raise ValueError("the judge gave two verdicts, and did not say which is final")
        answers[question] = Answer(value, well_formed(said[-1].fields.get("evidence", "")))
    afterword = _prose(reply[max((said[-1].end for said in own.values()), default=len(reply)) :])
    if _SECOND_THOUGHT.search(afterword) or any(
        question in answers and answers[question].value != value
        for question, value in stated_in(afterword)
    ):
        raise ValueError("the judge went back on its verdict")
    return answers


def rubric_grade(criteria: Mapping[str, str], answers: Mapping[str, Answer[bool]]) -> Grade:
    verdicts = []
    for name, text in criteria.items():
        reason = clip(well_formed(answers[name].evidence), _LONGEST_EVIDENCE)
        verdicts.append(Criterion(text=text, met=answers[name].value, reason=reason))
    return Grade.of(verdicts)


def _without_quotations(
    said: list[LooseObject], shown: Sequence[Mapping[str, str]], reply: str
) -> list[LooseObject]:
    """A lone answer with no evidence is so short that it can match the work's by chance."""
    if len(said) == 1 and "evidence" not in said[0].fields and _OPENS_WITH_JSON.match(reply):
        return said
    return [
        record
        for record in said
        if not any(record.fields.items() <= fields.items() for fields in shown)
    ]


def _is_revised(said: Sequence[LooseObject], reply: str) -> bool:
    """Whether the judge thought again before the last of these answers, and supposed nothing."""
    earlier, last = said[-2:]
    between = _prose(reply[earlier.end : last.start])
    return bool(_SECOND_THOUGHT.search(between)) and not _SUPPOSITION.search(between)


def _prose(text: str) -> str:
    """Without the strings, objects and fences of the JSON in it."""
    return _JSON.sub("", text)
