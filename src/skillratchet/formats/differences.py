"""Two texts with their differences marked, each cut to size around those and its ends."""

import re
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise
from typing import Literal, NamedTuple

from rapidfuzz.distance import Levenshtein

from skillratchet.formats.shortening import mark

_Span = tuple[int, int]
_WORD = re.compile(r"\w+|\s+|.")
_CONTEXT = 60
"""Characters that are kept on each side of a difference."""
_LEAST_SAME = 4
"""A shorter match between two differences, such as a space, is part of them."""
_LEAST_CUT = 40


class Piece(NamedTuple):
    kind: Literal["same", "differs", "cut"]
    text: str


def marked(one: str, other: str, most: int) -> tuple[list[Piece], list[Piece]]:
    """Each keeps its end, its start and where the two differ, in about `most` characters."""
    spans = _differing(one, other)
    return _pieces(one, [a for a, _ in spans], most), _pieces(other, [b for _, b in spans], most)


def unmarked(text: str, most: int) -> list[Piece]:
    return _pieces(text, [], most)


def _differing(one: str, other: str) -> list[tuple[_Span, _Span]]:
    """By whole words. Where one text only adds, the other has an empty span at that place."""
    if one == other:
        return []
    words = _WORD.findall(one), _WORD.findall(other)
    starts, other_starts = ([0, *accumulate(map(len, side))] for side in words)
    found: list[tuple[_Span, _Span]] = []
    for step in Levenshtein.opcodes(*words):
        if step.tag == "equal":
            continue
        here = starts[step.src_start], starts[step.src_end]
        there = other_starts[step.dest_start], other_starts[step.dest_end]
        if found and here[0] - found[-1][0][1] < _LEAST_SAME:
            earlier = found.pop()
            here, there = (earlier[0][0], here[1]), (earlier[1][0], there[1])
        found.append((here, there))
    return found


def _pieces(text: str, differing: Sequence[_Span], most: int) -> list[Piece]:
    pieces, done = [], 0
    for start, end in _kept(len(text), differing, most):
        if start > done:
            pieces.append(Piece("cut", mark(start - done, "characters")))
        inside = ((max(a, start), min(b, end)) for a, b in differing)
        edges = [start, *(edge for a, b in inside if a < b for edge in (a, b)), end]
        for position, (a, b) in enumerate(pairwise(edges)):
            pieces += [Piece("differs" if position % 2 else "same", text[a:b])] * (a < b)
        done = end
    return pieces


def _kept(size: int, differing: Sequence[_Span], most: int) -> list[_Span]:
    if size <= most + _LEAST_CUT:
        return [(0, size)]
    start, end = most // 16, most // 8
    room, spans = most - start - end, []
    for a, b in _around(differing, longest=most // 4):
        a, b = max(a, start), min(b, size - end)
        if 0 < b - a <= room:
            spans.append((a, b))
            room -= b - a
    # More of what is the same on both sides would only push the differences out of sight.
    spare = 0 if differing else room // 2
    merged: list[_Span] = []
    for a, b in sorted([(0, start + spare), *spans, (size - end - spare, size)]):
        if merged and a - merged[-1][1] < _LEAST_CUT:
            merged[-1] = merged[-1][0], max(b, merged[-1][1])
        else:
            merged.append((a, b))
    return merged


def _around(differing: Sequence[_Span], longest: int) -> Iterator[_Span]:
    """The first difference, where the two part ways, and then the rest from the end backwards."""
    context = min(_CONTEXT, longest // 4)
    for start, end in (*differing[:1], *reversed(differing[1:])):
        start, end = start - context, end + context
        if end - start <= longest:
            yield start, end
        else:
            yield from ((start, start + longest // 2), (end - longest // 2, end))
