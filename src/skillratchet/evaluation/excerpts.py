"""Two replies at one length: the long one cut to what a judge quoted, the short one filled up."""

import re
import textwrap
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import cycle, pairwise

from rapidfuzz import fuzz

_LONGER_BY_RATIO, _LONGER_BY_CHARACTERS = 1.5, 100
_LONGEST_SENTENCE = 300
_SENTENCE_END = re.compile(r"(?<=[^\d][.!?])\s+|(?<=\d\d[.!?])\s+|(?<=[\u3002\uff01\uff1f])|\n+")
_QUOTATION_END = re.compile(r"[\"\u201c\u201d\u2026\n]|\.\.\.|(?<!\w)'|'(?!\w)|(?<=[.!?])\s")
_WORD = re.compile(r"\w+")
_HEADING = re.compile(r"#+ .*|\*\*[^*]+\*\*:?|.*[:\uff1a]")
_FILLER = (
    "That is the reply to this task.",
    "It was written with the request in mind.",
    "The wording of the request was taken into account.",
    "What is said above is meant to be read as a whole.",
    "It is set down here in the order in which it came up.",
)
_SHORTEST_WORD, _SHORTEST_LOOSE_QUOTATION, _LIKENESS = 4, 20, 85


def is_much_longer(reply: str, other: str) -> bool:
    return len(reply) >= max(_LONGER_BY_RATIO * len(other), len(other) + _LONGER_BY_CHARACTERS)


def excerpt(reply: str, other: str, evidence: Sequence[str], asked: Sequence[str] = ()) -> str:
    """The sentences that `evidence` quotes, and then the likeliest ones, up to `other`'s length.

    `asked` are the criteria. If nothing is quoted, their likeliest sentence is kept at any length.
    A heading that is quoted or named stands for its section, so its first sentence is kept too.
    """
    room = len(other)
    pieces = list(_pieces(reply, room))
    quoted = [span for text in evidence for span in _quotations(text, reply)]
    kept = {(a, b) for a, b in pieces if any(a < end and start < b for start, end in quoted)}
    named = set(_words(" ".join([*evidence, *asked])))
    for heading, first in pairwise(pieces):
        if _HEADING.fullmatch(title := reply[slice(*heading)]):
            own = {word for word in _words(title) if not word.isdigit()}
            if heading in kept or (own and own <= named):
                kept.update((heading, first))
    hints = {word for word in named if len(word) >= _SHORTEST_WORD}
    counts = Counter(_words(reply))

    def promise(piece: tuple[int, int]) -> tuple[bool, int, bool, bool]:
        """It is no repetition, bears on the verdict, adds to the other reply, or is at an end."""
        text = reply[slice(*piece)]
        words = set(_words(text))
        is_fresh = any(counts[word] == 1 for word in words)
        return is_fresh, len(words & hints), text not in other, piece in (pieces[0], pieces[-1])

    ranked = sorted(pieces, key=promise, reverse=True)
    if asked and not kept:
        kept.update(ranked[:1])
    room -= sum(end - start + 1 for start, end in kept) - 1
    for start, end in ranked:
        if (start, end) not in kept and end - start < room:
            kept.add((start, end))
            room -= end - start + 1
    return _joined(reply, sorted(kept)) or reply[: len(other)]


def lengthened(reply: str, other: str) -> str:
    """With sentences that say nothing, until it is as long as `other`."""
    parts, missing, filler = [reply], len(other) - len(reply), cycle(_FILLER)
    while missing > 0:
        parts.append(next(filler))
        missing -= len(parts[-1]) + 1
    return " ".join(parts)


def _pieces(reply: str, room: int) -> Iterator[tuple[int, int]]:
    """Where each sentence is. One that runs on is split between words."""
    position = 0
    for sentence in map(str.strip, _SENTENCE_END.split(reply)):
        parts = [sentence]
        if len(sentence) > _LONGEST_SENTENCE:
            is_spaced = max(map(len, sentence.split())) <= _LONGEST_SENTENCE
            width = min(max(room, 1 if is_spaced else _SHORTEST_LOOSE_QUOTATION), _LONGEST_SENTENCE)
            parts = textwrap.wrap(
                sentence,
                width,
                expand_tabs=False,
                replace_whitespace=False,
                break_long_words=not is_spaced,
            )
        for part in filter(None, parts):
            start = reply.index(part, position)
            yield start, (position := start + len(part))


def _quotations(evidence: str, reply: str) -> Iterator[tuple[int, int]]:
    """A judge may change a long quotation a little, as by dropping its Markdown."""
    for part in map(str.strip, _QUOTATION_END.split(evidence)):
        if not _WORD.search(part):
            continue
        if found := re.search(rf"(?<![a-z0-9]){re.escape(part)}(?![a-z0-9])", reply, re.IGNORECASE):
            yield found.span()
        elif _SHORTEST_LOOSE_QUOTATION <= len(part) <= len(reply) and (
            near := fuzz.partial_ratio_alignment(part, reply, score_cutoff=_LIKENESS)
        ):
            yield near.dest_start, near.dest_end


def _joined(reply: str, pieces: Sequence[tuple[int, int]]) -> str:
    """A piece that began a line or a paragraph begins one still."""
    texts = ((_break_before(reply, a) or " ") + reply[a:b] for a, b in pieces)
    return "".join(texts).lstrip()


def _break_before(reply: str, start: int) -> str:
    return next((gap for gap in ("\n\n", "\n") if reply.endswith(gap, 0, start)), "")


def _words(text: str) -> list[str]:
    return _WORD.findall(text.lower())
