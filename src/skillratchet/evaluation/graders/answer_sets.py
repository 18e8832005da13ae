"""The answers of a suite's cases, against which a reply that names several is read."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

from skillratchet.evaluation.graders.choices import Mention, mentions_in
from skillratchet.evaluation.graders.prose import Prose, Span
from skillratchet.evaluation.graders.spelling import (
    as_read,
    caseless,
    whole_words,
    with_signs_on_digits,
)
from skillratchet.skill.words import word_count

WORDS_IN_AN_ANSWER = 4
"""A longer text describes an answer."""


def key_of(text: str) -> str:
    """What an answer is known by, whatever its spelling and case."""
    return caseless(with_signs_on_digits(as_read(text))).strip()


@dataclass(frozen=True)
class AnswerSet:
    answers: tuple[str, ...] = ()
    """Each once, as it is first written."""
    are_labels: bool = False
    """Whether the cases choose among a few short answers, so that a reply must give only one."""
    are_keywords: bool = False
    """Whether a sound reply may name most of them."""

    @staticmethod
    def of(
        answers: Sequence[str], *, may_be_labels: bool, may_be_keywords: bool = False
    ) -> "AnswerSet":
        """From one answer for each case. Labels are used twice each on average, or more."""
        distinct = {key_of(answer): answer.strip() for answer in reversed(answers)}
        distinct.pop("", None)
        are_few = 2 <= len(distinct) <= len(answers) / 2
        are_short = all(word_count(key) <= WORDS_IN_AN_ANSWER for key in distinct)
        # "30 days" and "receipt" are facts that several cases ask for, and a reply may have both.
        are_alike = len({any(map(str.isdigit, key)) for key in distinct}) == 1
        are_labels = may_be_labels and are_few and are_short and are_alike
        return AnswerSet(
            tuple(sorted(distinct.values())), are_labels, may_be_keywords and not are_few
        )

    @cached_property
    def keys(self) -> frozenset[str]:
        return frozenset(map(key_of, self.answers))

    def mentions(self, reply: str, keys: Iterable[str]) -> list[Mention]:
        """Of the answers with these keys. Labels of one capital letter keep their case."""
        is_lettered = self.are_labels and all(len(a) == 1 and a.isupper() for a in self.answers)
        prose = Prose.of(with_signs_on_digits(as_read(reply)) if is_lettered else key_of(reply))

        def places() -> Iterator[tuple[Span, str]]:
            for key in keys:
                words = Prose.of(key.upper() if is_lettered else key).text
                for span in whole_words(words, prose.text):
                    yield span, key

        return mentions_in(prose, places())
