"""Graders that compare text: the whole of it, parts of it, or a pattern."""

import math
import re
from abc import abstractmethod
from copy import copy
from typing import Self

from skillratchet.contracts.cases import Case
from skillratchet.contracts.evaluation import TextGrader
from skillratchet.evaluation.graders import choices, matching, spelling
from skillratchet.evaluation.graders.answer_sets import AnswerSet, key_of
from skillratchet.evaluation.graders.expected import ExpectedAnswer
from skillratchet.evaluation.graders.interface import Grade, Work
from skillratchet.evaluation.graders.prose import Prose
from skillratchet.formats.model_output import json_in
from skillratchet.importers.interface import text_of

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
    settings: TextGrader

    def matches(self, case: Case, text: str) -> bool:
        if isinstance(case.wanted, str):
            return self.is_same_text(case, text)
        value = json_in(text)
        # In Python, True equals 1. As answers they differ.
        return value == case.wanted and isinstance(value, bool) == isinstance(case.wanted, bool)

    def is_same_text(self, case: Case, reply: str) -> bool:
        wanted, said = comparable(case.expected, reply, case, self.settings.ignore_case)
        return wanted.strip() == said.strip()


class TextSearch(ExpectedAnswer):
    """A grader that looks for its answer inside the reply, where other answers can stand too."""

    settings: TextGrader
    answer_set = AnswerSet()

    @abstractmethod
    def graded(self, case: Case, reply: str) -> Grade: ...

    @abstractmethod
    def answers_of(self, case: Case) -> list[str]:
        """The texts that it looks for."""

    def among(self, answer_set: AnswerSet) -> Self:
        """The same grader, which also fails a reply that hedges between these answers."""
        grader = copy(self)
        grader.answer_set = answer_set
        return grader

    def matches(self, case: Case, text: str) -> bool:
        return self.graded(case, text).passed

    def grade(self, work: Work) -> Grade:
        return self.graded(work.case, work.output.text)

    def unless_hedged(self, case: Case, reply: str) -> Grade:
        """For a reply that holds what is looked for."""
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
    def answers_of(self, case: Case) -> list[str]:
        return list(map(text_of, case.wanted)) if isinstance(case.wanted, list) else [case.expected]

    def graded(self, case: Case, reply: str) -> Grade:
        plain = Prose.of(reply).text

        def is_found(answer: str) -> bool:
            texts = (reply, plain) if _MARKDOWN.search(answer) else (plain,)
            return any(self._holds(case, text, answer.strip()) for text in texts)

        if all(map(is_found, self.answers_of(case))):
            return self.unless_hedged(case, reply)
        return Grade(passed=False)

    def _holds(self, case: Case, reply: str, answer: str) -> bool:
        if not self.settings.whole_words or not answer:
            wanted, said = comparable(answer, reply, case, self.settings.ignore_case)
            return wanted in said
        wanted, said = map(spelling.with_signs_on_digits, comparable(answer, reply, case, False))
        if self.settings.ignore_case or self._is_prose(answer, case):
            wanted, said = spelling.caseless(wanted), spelling.caseless(said)
        return any(spelling.whole_words(wanted, said))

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
    @property
    def flags(self) -> int:
        return re.IGNORECASE if self.settings.ignore_case else re.NOFLAG

    def answers_of(self, case: Case) -> list[str]:
        """A pattern of plain words is an answer, as promptfoo's `icontains` becomes one."""
        return [case.expected.replace("\\", "")] if _PLAIN_WORDS.fullmatch(case.expected) else []

    def graded(self, case: Case, reply: str) -> Grade:
        try:
            re.compile(case.expected, self.flags)
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"its `expected` is not a regular expression ({error})") from None
        written = case.expected, reply.strip()
        for pattern, text in dict.fromkeys([written, tuple(map(spelling.composed, written))]):
            grade = matching.search(pattern, self.flags, text)
            if grade.passed:
                return self.unless_hedged(case, reply)
            if grade.undecided:
                break
        return grade


def comparable(answer: str, text: str, case: Case, ignore_case: bool) -> tuple[str, str]:
    """Both, in the spelling in which they are compared."""
    is_literal = spelling.is_about_spelling(answer, case.input)
    answer, text = map(spelling.composed if is_literal else spelling.as_read, (answer, text))
    return (spelling.caseless(answer), spelling.caseless(text)) if ignore_case else (answer, text)


def _is_only_in_lists(number: str, reply: str) -> bool:
    """Such as `3, 4, 5` or `4 or 5`."""
    rest = _NUMBER_LIST.sub(" ", reply)
    return any(spelling.whole_words(number, reply)) and not any(spelling.whole_words(number, rest))
