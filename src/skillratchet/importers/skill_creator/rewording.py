"""Telling a grader that retyped its expectations from one that was given others.

The test is narrow on purpose. A word that was replaced, a number that changed, or a lost `not`
makes another expectation.
"""

import re
from collections import Counter
from collections.abc import Mapping

Wording = tuple[str, ...]

_NUMBERING = re.compile(r"^\W*(?:[A-Za-z]?\d{1,2}[.):\]]\s+)?")
_ASIDE = re.compile(
    r"\s\([^()]*\)|\s[\u2014\u2013]\s.*|,?\s(?:e\.g\.|i\.e\.|such as\s).*", re.DOTALL
)
# A closing remark that stresses the expectation and asks for nothing new.
_EMPHASIS = re.compile(
    r",\s(?:in full|fully|completely|entirely|throughout|correctly|properly|clearly|indeed"
    r"|in the (?:output|response|reply|answer)"
    r"|as (?:asked|described|expected|instructed|intended|requested|required|specified|stated)"
    r")\W*$",
    re.IGNORECASE,
)
_WORD = re.compile(r"\d+(?:[.,]\d+)*|[^\W\d_]+|[<>=\u2264\u2265]+")
_FILLER = frozenset(
    {"a", "an", "the", "is", "are", "be", "was", "do", "does", "should", "must", "that", "s"}
    | {"output", "response", "reply", "answer"}
)
_SYNONYMS = {"contains": "include", "contain": "include", "has": "include", "have": "include"}
# To drop one of these words, a number or a sign changes what is asked for.
_DECISIVE = (
    "no not never none without nor and or but only all every each any exactly least most under "
    "over before after if unless except avoids omits one two three four five"
)
_MAY_DROP = 0.25
_BASELINE = re.compile("without|old|base|parent|before", re.IGNORECASE)


def usual_wording(first_runs: Mapping[str, Wording], declared: Wording) -> Wording:
    """The wording that stands for an eval, given each arm's and the one in its metadata.

    It is the one that most arms have, so that a wording which was frozen stays the same. Where each
    arm has its own, it is the declared one, or else the baseline's.
    """
    arms = sorted(first_runs, key=lambda arm: (not _BASELINE.search(arm), arm))
    [(wording, uses)] = Counter(first_runs[arm] for arm in arms).most_common(1)
    disputed = uses == 1 and len(arms) > 1
    if disputed and all(is_rewording(own, declared) for own in first_runs.values()):
        return declared
    return wording


def is_rewording(one: Wording, other: Wording) -> bool:
    """Whether each expectation on one side is one on the other, in any order."""
    if len(one) != len(other):
        return False
    left, right = Counter(one), Counter(other)
    waiting = list((right - left).elements())
    for text in (left - right).elements():
        alike = [candidate for candidate in waiting if _says_the_same(text, candidate)]
        if not alike:
            return False
        waiting.remove(min(alike, key=lambda candidate: abs(len(candidate) - len(text))))
    return True


def _says_the_same(one: str, other: str) -> bool:
    """An aside may be left out or added, but not exchanged for another."""
    one, other = _EMPHASIS.sub("", one), _EMPHASIS.sub("", other)
    forms = (one, other), (_ASIDE.sub("", one), other), (one, _ASIDE.sub("", other))
    return any(_abridges(*sorted(map(_words, pair), key=len)) for pair in forms)


def _abridges(short: list[str], long: list[str]) -> bool:
    remaining = iter(long)
    dropped = Counter(long) - Counter(short)
    return (
        bool(short)
        and all(word in remaining for word in short)
        and dropped.total() <= _MAY_DROP * len(long)
        and all(word.isalpha() and word not in _words(_DECISIVE) for word in dropped)
    )


def _words(text: str) -> list[str]:
    text = re.sub("n['\u2019]t", " not", _NUMBERING.sub("", text).casefold())
    words = (_SYNONYMS.get(word, word) for word in _WORD.findall(text) if word not in _FILLER)
    return [re.sub(r"(?<=[a-z]{2})(?:ing|ed|es|e|s)$", "", word) for word in words]
