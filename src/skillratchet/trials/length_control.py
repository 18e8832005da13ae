"""The control for length, where a judge tells apart two replies of which one is much longer.

Each criterion on which they differ is judged afresh on both: the long reply cut down to what the
judge quoted, and the short one filled up to match. Each such call is a "look". To ask about the
long one alone would turn a judge's noise into gains for brevity.
"""

import re
import textwrap
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from itertools import cycle, pairwise
from typing import Literal, get_args

from rapidfuzz import fuzz

from skillratchet.base.model import Notice
from skillratchet.base.phrases import count
from skillratchet.base.reasoning import without_thinking
from skillratchet.contracts.calls import Criterion
from skillratchet.trials.call import CallKey
from skillratchet.trials.graders.grader import Grade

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
LENGTH = "length"
Look = Literal["whole", "cut", "again", "once more"]
LOOKS: tuple[Look, ...] = get_args(Look)
AT_THE_LONG_REPLY: tuple[Look, ...] = "whole", "cut"
Looks = Mapping[Look, Sequence[Criterion]]
_WHERE_LONG_PASSED: tuple[Sequence[Look], Sequence[Look]] = ("cut",), ("again",)
_WHERE_LONG_FAILED: tuple[Sequence[Look], Sequence[Look]] = ("whole", "cut"), ("again", "once more")
"""A cut can remove a fault, so the whole reply must pass too. The short one gets as many looks."""
_JUDGED_AGAIN = "Judged again, as the other side's reply is much longer: "
_NOTES: dict[Look, str] = {
    "cut": "Judged again, cut down to the length of the other side's reply: ",
    "whole": "",
    "again": _JUDGED_AGAIN,
    "once more": _JUDGED_AGAIN,
}
_MET_BY_BOTH = (
    "The other side's shorter reply met it too, but only when judged again at the same length, so "
    "it counts for neither."
)


def longer_side(replies: Sequence[str]) -> int | None:
    """Which of two stored replies is much longer than the other, if either is."""
    one, other = map(without_thinking, replies)
    return 0 if is_much_longer(one, other) else 1 if is_much_longer(other, one) else None


def is_much_longer(reply: str, other: str) -> bool:
    return len(reply) >= max(_LONGER_BY_RATIO * len(other), len(other) + _LONGER_BY_CHARACTERS)


def next_look(long: Grade, short: Grade, judged: set[str], looks: Looks) -> Look | None:
    """`judged` are the texts of the criteria that a judge decides. None once all are settled."""
    needed = set[Look]()
    for position in in_doubt(long, short, judged):
        first = long.criteria[position]
        for wanted in _WHERE_LONG_PASSED if first.met else _WHERE_LONG_FAILED:
            if all(each.met for each in _fresh_verdicts(first.text, wanted, looks)):
                needed.update(wanted)
    return next((look for look in LOOKS if look in needed and look not in looks), None)


def controlled(long: Grade, short: Grade, looks: Looks) -> tuple[Grade, Grade]:
    """Both grades, with the fresh verdicts in place of those on which they differed."""
    judged = {criterion.text for criteria in looks.values() for criterion in criteria}
    sides = list(long.criteria), list(short.criteria)
    for position in in_doubt(long, short, judged):
        first = long.criteria[position]
        wanted = _WHERE_LONG_PASSED if first.met else _WHERE_LONG_FAILED
        if first.met and _is_met_by_both(first.text, looks):
            sides[0][position] = first.model_copy(update={"met": False, "reason": _MET_BY_BOTH})
            continue
        for criteria, own in zip(sides, wanted, strict=True):
            said = list(_fresh_verdicts(first.text, own, looks))
            final = next((each for each in said if not each.met), said[-1] if said else None)
            if final and final.met != criteria[position].met:
                criteria[position] = final
    return _regraded(long, sides[0]), _regraded(short, sides[1])


def has_survived(long: Grade, short: Grade, looks: Looks) -> bool | None:
    """Whether the long reply, cut down, still alone met what it alone had met, if anything."""
    cut = {criterion.text: criterion.met for criterion in looks.get("cut", ())}
    ahead = [long.criteria[n] for n in in_doubt(long, short, set(cut)) if long.criteria[n].met]
    kept = (cut[each.text] and not _is_met_by_both(each.text, looks) for each in ahead)
    return all(kept) if ahead else None


def in_doubt(long: Grade, short: Grade, judged: set[str]) -> Iterator[int]:
    """The positions of the judged criteria on which the two grades differ."""
    for position, (one, other) in enumerate(zip(long.criteria, short.criteria, strict=False)):
        if one.met != other.met and one.text == other.text and one.text in judged:
            yield position


def controlled_key(key: CallKey) -> CallKey:
    """Where a trial's grade is shown from, once the control has changed it."""
    return replace(key, role="grader", slot=(key.digest, LENGTH), skill_fingerprint=None)


def look_slot(key: str, look: Look, check: int) -> tuple[object, ...]:
    """Of a judge's call about the agent's call `key`, for the check at that position."""
    return key, LENGTH, look, check


def length_notices(survivals: Collection[bool]) -> list[Notice]:
    """What a command says, given `has_survived` for each pair of which that is known."""
    if not (lost := sum(not survived for survived in survivals)):
        return []
    message = (
        f"A judge favoured the much longer reply in {count(len(survivals), 'pair')}. In {lost:,} "
        "of them that did not survive judging the two at the same length, and so is not counted."
    )
    return [Notice(code="length_not_counted", message=message)]


def short_as_shown(reply: str, cut: str, doubted: Collection[str], looks: Looks) -> str:
    """As long as the cut, which keeps padding that a judge quotes.

    Where the whole long reply has failed again, length may be its fault, so nothing is added.
    """
    has_failed = any(not each.met and each.text in doubted for each in looks.get("whole", ()))
    return reply if has_failed else lengthened(reply, cut)


def excerpt(reply: str, other: str, evidence: Sequence[str], asked: Sequence[str] = ()) -> str:
    """The sentences that `evidence` quotes, and then the likeliest ones, up to `other`'s length.

    `asked` are the criteria. If nothing is quoted, their likeliest sentence is kept at any length.
    A heading that is quoted or named stands for its section, so its first sentence is kept too.
    """
    room = len(other)
    pieces = list(_sentence_spans(reply, room))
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

    def usefulness(piece: tuple[int, int]) -> tuple[bool, int, bool, bool]:
        """It is no repetition, bears on the verdict, adds to the other reply, or is at an end."""
        text = reply[slice(*piece)]
        words = set(_words(text))
        is_fresh = any(counts[word] == 1 for word in words)
        return is_fresh, len(words & hints), text not in other, piece in (pieces[0], pieces[-1])

    ranked = sorted(pieces, key=usefulness, reverse=True)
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


def _sentence_spans(reply: str, room: int) -> Iterator[tuple[int, int]]:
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
    text = ""
    for start, end in pieces:
        text += next((gap for gap in ("\n\n", "\n") if reply.endswith(gap, 0, start)), " ")
        text += reply[start:end]
    return text.lstrip()


def _words(text: str) -> list[str]:
    return _WORD.findall(text.lower())


def _is_met_by_both(text: str, looks: Looks) -> bool:
    return all(
        any(each.met for each in _fresh_verdicts(text, own, looks)) for own in _WHERE_LONG_PASSED
    )


def _fresh_verdicts(text: str, wanted: Sequence[Look], looks: Looks) -> Iterator[Criterion]:
    for look in wanted:
        for criterion in looks.get(look, ()):
            if criterion.text == text:
                yield criterion.model_copy(update={"reason": _NOTES[look] + criterion.reason})


def _regraded(grade: Grade, criteria: list[Criterion]) -> Grade:
    return grade if criteria == grade.criteria else Grade.of(criteria)


def controlled_in_order(grades: Sequence[Grade], longer: int, looks: Looks) -> tuple[Grade, Grade]:
    """`controlled` for two grades in their arms' order. `longer` is from `longer_side`."""
    long, short = controlled(grades[longer], grades[1 - longer], looks)
    return (long, short) if longer == 0 else (short, long)
