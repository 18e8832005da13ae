"""Cases that are not independent: nearly the same input, or one answer that settles several.

Five questions whose answer is "30 days" are one task, since a line in the skill mends them all.
Five reviews whose answer is "positive" are five tasks, because that answer is a label.
"""

import heapq
import re
from collections import Counter, defaultdict
from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, pairwise
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from rapidfuzz import fuzz, process

from skillratchet.base.canonical import label_key
from skillratchet.base.json_text import text_of
from skillratchet.cases.splits import groups_of
from skillratchet.contracts.cases import Case
from skillratchet.contracts.runs import SPLITS
from skillratchet.contracts.suites import NearDuplicate
from skillratchet.skill.words import FILLERS, NUMBER_WORDS, folded, normalized
from skillratchet.trials.graders.choices import WORDS_IN_AN_ANSWER

_SIMILAR = 90
_LISTED = 100
_MAX_WORK = 10**11
"""The square of all inputs' length, past which only neighbours in sorted orders are compared."""

_NEIGHBOURS, _SKETCH = 8, 4
_HASH_FACTORS = (1, 0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35, 0x27D4EB2F)
_BLOCK = 256

_TOKEN = re.compile(r"-?\d+(?:[.,:/-]\d+)*|[^\W\d_]+|[^\w\s.,;:!?'\"`*_$\u20ac\u00a3()-]")
_ANSWER_FILLERS = frozenset(
    ("the", "within", "in", "at", "for", "from", "up", "to", "it", "is", "only")
)
_ALWAYS_LABELS = frozenset(("yes", "no", "true", "false", "none", "null", "unknown", "n / a", "ok"))
_ASKS_FOR_A_LABEL = re.compile(
    r"(?i)\b(?:classif|categori[sz]|sentiment|triage|one of:|(?:one|the) (?:label|category)\b)"
)
_WORDS = "words"
_FEW_LABELS, _MOST_LABELS, _MOST_REWORDINGS = 5, 12, 8
_ONE_SHAPE, _MORE_WORDS = 0.8, 3


class NearDuplicates(NamedTuple):
    count_found: int
    closest: list[NearDuplicate]
    exhaustive: bool


def near_duplicates(cases: list[Case]) -> NearDuplicates:
    """The pairs of cases in different splits whose inputs are nearly the same."""
    said = {case.id: normalized(case.input) for case in cases}
    cases = sorted((case for case in cases if said[case.id]), key=lambda case: case.id)
    texts = [said[case.id] for case in cases]
    exhaustive = sum(map(len, texts)) ** 2 <= _MAX_WORK
    found, closest = 0, list[tuple[float, int, int]]()
    for score, one, other in (_all_pairs if exhaustive else _neighbours)(cases, texts):
        found += 1
        push = heapq.heappush if len(closest) < _LISTED else heapq.heappushpop
        push(closest, (score, -one, -other))
    listed = [
        NearDuplicate(
            ids=(cases[-one].id, cases[-other].id),
            splits=(cases[-one].split, cases[-other].split),
            similarity=round(score / 100, 3),
        )
        for score, one, other in sorted(closest, reverse=True)
    ]
    return NearDuplicates(found, listed, exhaustive)


def _all_pairs(cases: list[Case], texts: list[str]) -> Iterator[tuple[float, int, int]]:
    parts = [[n for n, case in enumerate(cases) if case.split == split] for split in SPLITS]
    for left, right in combinations(filter(None, parts), 2):
        choices = [texts[n] for n in right]
        for start in range(0, len(left), _BLOCK):
            block = left[start : start + _BLOCK]
            scores = process.cdist(
                [texts[n] for n in block], choices, scorer=fuzz.ratio, score_cutoff=_SIMILAR
            )
            for row, column in zip(*np.nonzero(scores), strict=True):
                yield float(scores[row, column]), block[row], right[column]


def _neighbours(cases: list[Case], texts: list[str]) -> Iterator[tuple[float, int, int]]:
    splits, pairs = np.array([str(case.split) for case in cases]), []
    for keys in _sort_keys(texts):
        order = np.array(sorted(range(len(texts)), key=keys.__getitem__), dtype=np.int64)
        for step in range(1, _NEIGHBOURS + 1):
            one, other = np.sort([order[:-step], order[step:]], axis=0)
            pairs.append((one * len(texts) + other)[splits[one] != splits[other]])
    ones, others = np.divmod(np.unique(np.concatenate(pairs)), max(1, len(texts)))
    sides = [[texts[n] for n in side.tolist()] for side in (ones, others)]
    scores = process.cpdist(*sides, scorer=fuzz.ratio, score_cutoff=_SIMILAR)
    for found in np.flatnonzero(scores):
        yield float(scores[found]), int(ones[found]), int(others[found])


def _sort_keys(texts: list[str]) -> Iterator[Sequence[Any]]:
    """Texts that start alike, that end alike, and then MinHash sketches of their pairs of words."""
    yield texts
    yield [text[::-1] for text in texts]
    shingles = [{crc32(f"{a} {b}".encode()) for a, b in pairwise(text.split())} for text in texts]
    for factor in _HASH_FACTORS:
        yield [sorted(each * factor % 2**32 for each in own)[:_SKETCH] for own in shingles]


class AskedTask(NamedTuple):
    """A case's task, as far as its answer tells. It is equal for cases that one answer settles."""

    answer: str
    files: Hashable
    figures: frozenset[str]
    """The input's figures, if the answer is one. From other data, it is equal only by chance."""

    def is_like(self, other: "AskedTask") -> bool:
        """Whether it is the same but for a few more words, as in "30 days of delivery"."""
        short, long = sorted((self.answer, other.answer), key=len)
        is_within = len(short) > 3 and f" {short} " in f" {long} "
        is_close = is_within and long.count(" ") - short.count(" ") <= _MORE_WORDS
        return self == other or (is_close and self[1:] == other[1:])


@dataclass(frozen=True)
class CommonAnswers:
    """The answers that many different tasks of a suite have, and which so join no family.

    The graders' `AnswerSet` also tells labels from facts, but by a stricter rule, since there a
    label makes a reply fail for naming two.
    """

    are_all_labels: bool
    common: frozenset[str]

    @staticmethod
    def of(cases: Sequence[Case], skill_text: str = "") -> "CommonAnswers":
        """Finds them among an author's cases, each family of which counts once."""
        answers = [answer for group in groups_of(list(cases)) if (answer := _answer_of(group[0]))]
        counts = Counter(answers)
        are_all_labels = _have_one_shape(answers) and (
            _are_reused(len(answers), len(counts)) or _are_offered(counts, skill_text)
        )
        common = (
            answer
            for answer, times in counts.items()
            if times > max(1, len(answers) / 2)
            or (times > _MOST_REWORDINGS and _shape(answer) == _WORDS)
        )
        return CommonAnswers(are_all_labels, _ALWAYS_LABELS.union(common))

    def task_of(self, case: Case, files: Hashable) -> AskedTask | None:
        """The case's task, or None if its answer tells nothing. `files` stands for its files."""
        answer = _answer_of(case)
        if not answer or self.are_all_labels or answer in self.common:
            return None
        is_a_figure = not any(map(str.isalpha, answer))
        figures = frozenset(re.findall(r"\d+", case.input) if is_a_figure else ())
        return AskedTask(answer, files, figures)


def _answer_of(case: Case) -> str:
    """What a case is graded on, without letter case, punctuation or fillers. It may be empty."""
    parts = [case.expected, *(text_of(check.get("expected")) for check in case.checks)]
    wanted = [part for part in parts if part.strip()] or case.rubric
    tokens = [NUMBER_WORDS.get(token, token) for token in _TOKEN.findall(folded(" ".join(wanted)))]
    return " ".join([token for token in tokens if token not in _ANSWER_FILLERS] or tokens)


def with_shared_answers_joined(cases: Sequence[Case]) -> list[Case]:
    """Cases that name no family get one if they share an answer, and any `split` too."""
    labels, tasks = CommonAnswers.of(cases), defaultdict[Hashable, list[str]](list)
    for case in cases:
        is_open = not case.family and bool(case.expected or case.checks)
        if is_open and (task := labels.task_of(case, case.circumstances) or _wording_of(case)):
            tasks[task, case.split].append(case.id)
    taken = {label_key(case.family) for case in cases if case.family}
    families: dict[str, str] = {}
    for ids in (ids for ids in tasks.values() if len(ids) > 1):
        name = f"answer-of-{min(ids)}"
        while label_key(name) in taken:
            name += "-2"
        taken.add(label_key(name))
        families |= dict.fromkeys(ids, name)
    return [replace(c, family=families[c.id]) if c.id in families else c for c in cases]


def _wording_of(case: Case) -> Hashable:
    """Under a label, two cases are one task if they ask it in the same words but for fillers."""
    terms = frozenset(_TOKEN.findall(folded(case.input))) - FILLERS
    return (_answer_of(case), terms, case.circumstances) if terms else None


def _shape(answer: str) -> str:
    """Labels are a few words each, or codes of one pattern, such as P1 and P2, or 200 and 404."""
    if not any(map(str.isdigit, answer)):
        return _WORDS if len(answer.split()) <= WORDS_IN_AN_ANSWER else answer
    return re.sub(r"\d+" if any(map(str.isalpha, answer)) else r"\d", "0", answer)


def _have_one_shape(answers: Collection[str]) -> bool:
    shapes = Counter(map(_shape, answers))
    return max(shapes.values(), default=0) >= max(2, _ONE_SHAPE * len(answers))


def _are_reused(answers: int, distinct: int) -> bool:
    if distinct <= _FEW_LABELS:
        return answers > distinct
    return answers >= (1.5 if distinct <= _MOST_LABELS else _MOST_REWORDINGS) * distinct


def _are_offered(answers: Iterable[str], skill_text: str) -> bool:
    """Whether the skill asks for a label, or has a line that is little more than a list of them."""
    wanted = {word for answer in answers for word in answer.split()}
    lines = (_TOKEN.findall(line) for line in folded(skill_text).splitlines())
    is_listed = any(wanted <= set(line) and len(line) <= 2 * len(wanted) + 8 for line in lines)
    return is_listed or bool(_ASKS_FOR_A_LABEL.search(skill_text))
