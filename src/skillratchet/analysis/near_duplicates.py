"""Cases in different splits whose inputs are nearly the same."""

import heapq
from collections.abc import Iterator, Sequence
from itertools import combinations, pairwise
from typing import Any, NamedTuple
from zlib import crc32

import numpy as np
from rapidfuzz import fuzz, process

from skillratchet.contracts.analyses import NearDuplicate
from skillratchet.contracts.cases import Case
from skillratchet.contracts.runs import SPLITS
from skillratchet.skill.words import words

_SIMILAR = 90
_LISTED = 100
_MAX_WORK = 10**11
"""Characters times characters. Past this, only neighbours in a few sorted orders are compared."""

_NEIGHBOURS, _SKETCH = 8, 4
_HASH_FACTORS = (1, 0x9E3779B1, 0x85EBCA6B, 0xC2B2AE35, 0x27D4EB2F)
_BLOCK = 256


class NearDuplicates(NamedTuple):
    count_found: int
    closest: list[NearDuplicate]
    exhaustive: bool


def near_duplicates(cases: list[Case]) -> NearDuplicates:
    said = {case.id: " ".join(words(case.input)) for case in cases}
    cases = sorted((case for case in cases if said[case.id]), key=lambda case: case.id)
    texts = [said[case.id] for case in cases]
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
