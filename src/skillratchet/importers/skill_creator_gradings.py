"""skill-creator's gradings. A model writes them, so their keys and wording vary.

A grader that retyped its expectations is told from one that was given others. That test is narrow
on purpose: a word that was replaced, a number that changed, or a lost `not` makes another
expectation.
"""

import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from skillratchet.base.json_text import dig, numbers, text_of
from skillratchet.base.phrases import join_truncated
from skillratchet.importers.result_format import invalid, is_pass_or_fail, is_verdict, verdict

_LISTS = ("expectations", "assertion_results", "assertions")
_VERDICTS = ("passed", "pass", "met", "verdict", "result", "status", "success")
_TEXTS = ("text", "assertion", "expectation", "criterion", "check", "description", "name", "id")
# The grader's remarks on the reply and on the eval. They decide nothing.
_REMARKS = ("claims", "eval_feedback", "user_notes_summary", "summary", "timing")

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


@dataclass(frozen=True)
class Grading:
    score: float | None = None
    """The share of expectations that were met, or None if the run has no verdict."""
    wording: Wording = ()
    """The expectations' texts, sorted."""
    binding: bool = True
    """Whether later runs must repeat the wording. Totals beside a list of another form need not."""


def read_grading(document: object, place: str) -> Grading:
    """One run's grading. The listed expectations decide, or else the totals do."""
    stated, standard = _share(dig(document, "summary")), dig(document, "expectations")
    has_list = isinstance(standard, list) and standard
    if has_list and all(dig(item, "passed") is not None for item in standard):
        items, binding = standard, all("text" in item for item in standard)
    else:
        items, binding = _listed(document, stated is not None, place), stated is None
    if not items:
        return Grading(stated)
    verdicts = [_verdict(item, place) for item in items]
    score = None if None in verdicts else verdicts.count(True) / len(verdicts)
    return Grading(score, wording_of(items), binding)


def wording_of(items: object) -> Wording:
    """The sorted texts of a list of expectations, each plain text or an object."""
    texts = (
        next((item[key] for key in _TEXTS if key in item), "") if isinstance(item, dict) else item
        for item in (items if isinstance(items, list) else [])
    )
    return tuple(sorted(map(text_of, texts)))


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


def _share(totals: object) -> float | None:
    stated = numbers(**{key: dig(totals, key) for key in ("passed", "total", "pass_rate")})
    if "total" in stated:
        # The aggregator writes a total of 0, and a rate of 0, for a grading that it could not read.
        return stated.get("passed", 0) / stated["total"] if stated["total"] else None
    return rate if 0 <= (rate := stated.get("pass_rate", -1)) <= 1 else None


def _listed(document: object, has_totals: bool, place: str) -> list[dict[str, Any]]:
    """The items of the one list of verdicts, whatever it is called."""
    if not isinstance(document, dict):
        return _items(document)
    lists = {
        key: items
        for key, value in document.items()
        if key not in _REMARKS and (items := _items(value, named=key in _LISTS))
    }
    if known := next((key for key in _LISTS if key in lists), None):
        lists = {known: lists[known]}
    readable = all(
        is_pass_or_fail(_verdict_word(item)) for items in lists.values() for item in items
    )
    if has_totals and (len(lists) > 1 or not readable):
        return []
    if len(lists) > 1:
        raise invalid(
            place,
            f"{join_truncated(map(repr, lists))} each hold verdicts. Put those that count under "
            "`expectations`",
        )
    return next(iter(lists.values()), [])


def _items(value: object, *, named: bool = False) -> list[dict[str, Any]]:
    """A list of verdicts. An object keyed by expectation is one too."""
    if isinstance(value, dict):
        value = [
            {"text": key, **item} if isinstance(item, dict) else {"text": key, "passed": item}
            for key, item in value.items()
            if named or isinstance(item, dict)
        ]
    items = value if isinstance(value, list) else []
    graded = any(isinstance(item, dict) and item.keys() & _VERDICTS for item in items)
    return items if graded and all(isinstance(item, dict) for item in items) else []


def _verdict_word(item: dict[str, Any]) -> str:
    return text_of(next((item[key] for key in _VERDICTS if key in item), None)).strip()


def _verdict(item: dict[str, Any], place: str) -> bool | None:
    if not is_verdict(word := _verdict_word(item)):
        raise invalid(place, f"an expectation's verdict is {word[:40]!r}, not true or false")
    return verdict(word)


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
