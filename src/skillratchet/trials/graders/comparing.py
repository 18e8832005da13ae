"""Graders that compare a reply with what is expected: text, numbers and schemas."""

import math
import re
from abc import abstractmethod
from copy import copy
from fractions import Fraction
from json import JSONDecodeError
from typing import Any, Self

from skillratchet.base.json_text import text_of
from skillratchet.base.model_output import json_in, strict_json
from skillratchet.base.tables import read_number
from skillratchet.contracts.cases import Case
from skillratchet.contracts.evaluation import (
    NumericGrader,
    SchemaGrader,
    TextGrader,
)
from skillratchet.gate.metrics import exact
from skillratchet.trials.graders import choices, prose
from skillratchet.trials.graders.choices import AnswerSet, key_of
from skillratchet.trials.graders.final_number import final_number, value_of
from skillratchet.trials.graders.grader import ExpectedAnswer, Grade, Work
from skillratchet.trials.graders.matching import grade_in_host, search, undecided

_HEDGED = Grade(passed=False, feedback="It names the answer, but does not give it as its own.")
_NUMBER = r"-?\d+(?:\.\d+)?"
_NUMBER_LIST = re.compile(
    rf"(?<![\d.]){_NUMBER}(?:(?:(?:, |\n){_NUMBER})*,? or {_NUMBER}|(?:(?:, |\n){_NUMBER}){{2,}})"
)
_PLAIN_WORDS = re.compile(r"(?:\w|\\?[ -])+")
_MARKDOWN = re.compile(r"[*_`\\]")
_SHORT_NAME = 4
"""A name of up to this many letters may be another word in lower case, as May and Will are."""


class ExactMatch(ExpectedAnswer):
    """Passes a reply that is the expected text or JSON value, and no more."""

    settings: TextGrader

    def matches(self, case: Case, text: str) -> bool:
        if isinstance(case.wanted, str):
            return self.is_same_text(case, text)
        value = json_in(text)
        # In Python, True equals 1. As answers they differ.
        return value == case.wanted and isinstance(value, bool) == isinstance(case.wanted, bool)

    def is_same_text(self, case: Case, reply: str) -> bool:
        wanted, said = _comparable(case.expected, reply, case, self.settings.ignore_case)
        return wanted.strip() == said.strip()


class _WithFeedback(ExpectedAnswer):
    """A grader that can say why a reply fails."""

    @abstractmethod
    def graded(self, case: Case, reply: str) -> Grade: ...

    def matches(self, case: Case, text: str) -> bool:
        return self.graded(case, text).passed

    def grade(self, work: Work) -> Grade:
        return self.graded(work.case, work.output.text)


class TextSearch(_WithFeedback):
    """A grader that looks for its answer inside the reply, where other answers can stand too."""

    settings: TextGrader
    answer_set = AnswerSet()

    @abstractmethod
    def answers_of(self, case: Case) -> list[str]:
        """The texts that it looks for."""

    def among(self, answer_set: AnswerSet) -> Self:
        """The same grader, which also fails a reply that hedges between these answers."""
        grader = copy(self)
        grader.answer_set = answer_set
        return grader

    def unless_hedged(self, case: Case, reply: str) -> Grade:
        """The grade of a reply that holds the answer: a pass, unless it is one guess of several."""
        answers, own = self.answer_set, set(map(key_of, self.answers_of(case)))
        if not own or not answers.answers:
            return Grade(passed=True)
        if answers.are_labels:
            label = choices.chosen(answers.mentions(reply, answers.keys))
            return Grade(passed=True) if label in own else _HEDGED
        said = key_of(reply)
        rivals = {key for key in answers.keys if key in said} - own
        if len(own) == 1 and all(
            re.fullmatch(_NUMBER, n) and _is_only_in_lists(n, said) for n in own
        ):
            return _HEDGED
        too_many = math.inf if answers.are_keywords else (len(answers.keys) - len(own)) / 2
        for answer in own:
            mentions = answers.mentions(reply, {answer, *rivals})
            if choices.is_hedged(answer, mentions, too_many):
                return _HEDGED
        return Grade(passed=True)


class Contains(TextSearch):
    """Passes a reply that holds the expected text, or each of a list."""

    def answers_of(self, case: Case) -> list[str]:
        return list(map(text_of, case.wanted)) if isinstance(case.wanted, list) else [case.expected]

    def graded(self, case: Case, reply: str) -> Grade:
        plain = prose.Prose.of(reply).text

        def is_found(answer: str) -> bool:
            texts = (reply, plain) if _MARKDOWN.search(answer) else (plain,)
            return any(self._holds(case, text, answer.strip()) for text in texts)

        if all(map(is_found, self.answers_of(case))):
            return self.unless_hedged(case, reply)
        return Grade(passed=False)

    def _holds(self, case: Case, reply: str, answer: str) -> bool:
        if not self.settings.whole_words or not answer:
            return is_in(answer, reply, case, self.settings.ignore_case)
        wanted, said = map(prose.with_signs_on_digits, _comparable(answer, reply, case, False))
        if self.settings.ignore_case or self._is_prose(answer, case):
            wanted, said = prose.caseless(wanted), prose.caseless(said)
        return any(prose.whole_words(wanted, said))

    def _is_prose(self, answer: str, case: Case) -> bool:
        """Whether a sentence or a heading may change its case, as it may not that of a code."""
        if self.answer_set.are_labels:
            return len(answer) > 1
        is_the_task = answer not in case.input and answer.lower() in case.input.lower()
        if is_the_task or len(answer) == 1 or "_" in answer:
            return False
        is_a_name = all(word == word.capitalize() or word.islower() for word in answer.split())
        return answer.islower() or (is_a_name and len(answer) > _SHORT_NAME)


class RegexMatch(TextSearch):
    """Passes a reply that the expected pattern matches."""

    @property
    def flags(self) -> int:
        return re.IGNORECASE if self.settings.ignore_case else re.NOFLAG

    def answers_of(self, case: Case) -> list[str]:
        """A pattern of plain words is an answer, as promptfoo's `icontains` becomes one."""
        return [case.expected.replace("\\", "")] if _PLAIN_WORDS.fullmatch(case.expected) else []

    def graded(self, case: Case, reply: str) -> Grade:
        require_a_pattern(case.expected)
        written = case.expected, reply.strip()
        for pattern, text in dict.fromkeys([written, tuple(map(prose.composed, written))]):
            grade = search(pattern, self.flags, text)
            if grade.passed:
                return self.unless_hedged(case, reply)
            if grade.undecided:
                break
        return grade


class LastNumber(ExpectedAnswer):
    """Passes a reply whose result is the expected number, within the tolerance."""

    settings: NumericGrader

    def matches(self, case: Case, text: str) -> bool:
        written = prose.as_read(case.expected).strip().removesuffix("%")
        try:
            wanted = value_of(written) or exact(read_number(written, "."))
        except ValueError:
            raise ValueError("its `expected` is not a number") from None
        number = final_number(text)
        return number is not None and any(self.is_near(each, wanted) for each in number.values)

    def is_near(self, value: Fraction, wanted: Fraction) -> bool:
        relative = abs(wanted) * exact(self.settings.relative_tolerance)
        return abs(value - wanted) <= max(exact(self.settings.tolerance), relative)


class FitsSchema(_WithFeedback):
    """Passes JSON that fits a JSON Schema: the grader's own, or else the case's."""

    settings: SchemaGrader

    def applies_to(self, case: Case) -> bool:
        return self.settings.json_schema is not None or super().applies_to(case)

    def graded(self, case: Case, reply: str) -> Grade:
        schema = self._schema(case)
        try:
            value = strict_json(reply)
        except JSONDecodeError as error:
            return Grade(passed=False, feedback=f"The output is not JSON ({error}).")
        except (ValueError, RecursionError):
            return undecided("it is nested too deep, or holds too long a number")
        return grade_in_host("schema", schema, value)

    def _schema(self, case: Case) -> dict[str, Any]:
        import jsonschema  # slow to load, and no other grader needs it

        schema = self.settings.json_schema
        if schema is None:
            schema = json_in(case.wanted) if isinstance(case.wanted, str) else case.wanted
        if not isinstance(schema, dict):
            raise ValueError("its `expected` is not a JSON Schema")
        try:
            jsonschema.validators.validator_for(schema).check_schema(schema)
        except jsonschema.SchemaError as error:
            raise ValueError(f"its schema is not valid ({error.message})") from None
        return schema


def require_a_pattern(expected: str) -> None:
    try:
        re.compile(expected)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"its `expected` is not a regular expression ({error})") from None


def _comparable(answer: str, text: str, case: Case, ignore_case: bool) -> tuple[str, str]:
    """The answer and the text, in the spelling in which they are compared."""
    is_literal = prose.is_about_spelling(answer, case.input)
    answer, text = map(prose.composed if is_literal else prose.as_read, (answer, text))
    return (prose.caseless(answer), prose.caseless(text)) if ignore_case else (answer, text)


def is_in(answer: str, text: str, case: Case, ignore_case: bool) -> bool:
    wanted, said = _comparable(answer, text, case, ignore_case)
    return wanted in said


def _is_only_in_lists(number: str, reply: str) -> bool:
    """Whether the reply has the number only in lists such as `3, 4, 5` or `4 or 5`."""
    rest = _NUMBER_LIST.sub(" ", reply)
    return any(prose.whole_words(number, reply)) and not any(prose.whole_words(number, rest))
