"""Cases in different splits whose inputs are nearly the same."""

import heapq
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np
from rapidfuzz import fuzz, process

from skillratchet.contracts.analyses import NearDuplicate
from skillratchet.contracts.cases import Case
from skillratchet.contracts.runs import SPLITS
from skillratchet.skill.words import words

_SIMILAR = 90
_LISTED = 100
_MAX_WORK = 10**12
"""Characters times characters. Past this, only neighbours in sorted order are compared."""

_NEIGHBOURS = 20
_BLOCK = 256


class NearDuplicates(NamedTuple):
    count_found: int
    closest: list[NearDuplicate]
    exhaustive: bool


def near_duplicates(cases: list[Case]) -> NearDuplicates:
    cases = sorted((case for case in cases if words(case.input)), key=lambda case: case.id)
    texts = [" ".join(words(case.input)) for case in cases]
    exhaustive = sum(map(len, texts)) ** 2 <= _MAX_WORK
    found, closest = 0, list[tuple[float, int, int]]()
    for score, one, other in (_all_pairs if exhaustive else _neighbours)(cases, texts):
        found += 1
        push = heapq.heappush if len(closest) < _LISTED else heapq.heappushpop
        push(closest, (score, -one, -other))
    listed = [
        NearDuplicate.model_validate(
            {
                "ids": (cases[-one].id, cases[-other].id),
                "splits": (cases[-one].split, cases[-other].split),
                "similarity": round(score / 100, 3),
            }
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
    seen = set()
    for step in (1, -1):
        keys = [text[::step] for text in texts]
        order = sorted(range(len(texts)), key=keys.__getitem__)
        for position, one in enumerate(order):
            for other in order[position + 1 : position + 1 + _NEIGHBOURS]:
                pair = (min(one, other), max(one, other))
                if cases[one].split == cases[other].split or pair in seen:
                    continue
                if score := fuzz.ratio(texts[one], texts[other], score_cutoff=_SIMILAR):
                    seen.add(pair)
                    yield score, *pair
