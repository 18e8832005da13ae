"""The control for length, where a judge tells apart two replies of which one is much longer.

Each criterion on which they differ is judged afresh on both: the long reply cut down, and the short
one filled up to match. To ask about the long one alone would turn a judge's noise into gains for
brevity.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Literal, get_args

from skillratchet.contracts.calls import Criterion
from skillratchet.contracts.errors import count
from skillratchet.contracts.model import Notice
from skillratchet.evaluation.calls import CallKey
from skillratchet.evaluation.excerpts import is_much_longer, lengthened
from skillratchet.evaluation.graders.interface import Grade
from skillratchet.formats.reasoning import without_thinking

LENGTH = "length"
Look = Literal["whole", "cut", "again", "once more"]
LOOKS: tuple[Look, ...] = get_args(Look)
AT_THE_LONG_REPLY: tuple[Look, ...] = "whole", "cut"
Looks = Mapping[Look, Sequence[Criterion]]

_WHERE_LONG_PASSED: tuple[Sequence[Look], Sequence[Look]] = ("cut",), ("again",)
_WHERE_LONG_FAILED: tuple[Sequence[Look], Sequence[Look]] = ("whole", "cut"), ("again", "once more")
"""A cut can remove a fault, so the whole reply must pass too. The short one gets as many looks."""
_NOTES: dict[Look, str] = {
    "cut": "Judged again, cut down to the length of the other side's reply: ",
    "whole": "",
    "again": "Judged again, as the other side's reply is much longer: ",
    "once more": "Judged again, as the other side's reply is much longer: ",
}
_MET_BY_BOTH = (
    "The other side's shorter reply met it too, but only when judged again at the same length, so "
    "it counts for neither."
)


def longer_side(replies: Sequence[str]) -> int | None:
    """Which of two stored replies is much longer than the other, if either is."""
    one, other = map(without_thinking, replies)
    return 0 if is_much_longer(one, other) else 1 if is_much_longer(other, one) else None


def controlled_key(key: CallKey) -> CallKey:
    """Where a trial's grade is shown from, once the control has changed it."""
    return replace(key, role="grader", slot=(key.digest, LENGTH), skill_fingerprint=None)


def look_slot(key: str, look: Look, check: int) -> tuple[object, ...]:
    """Of a judge's call about the agent's call `key`, for the check at that position."""
    return key, LENGTH, look, check


def next_look(long: Grade, short: Grade, judged: set[str], looks: Looks) -> Look | None:
    """`judged` are the texts of the criteria that a judge decides. None once all are settled."""
    needed = set[Look]()
    for position in in_doubt(long, short, judged):
        first = long.criteria[position]
        for wanted in _WHERE_LONG_PASSED if first.met else _WHERE_LONG_FAILED:
            if all(each.met for each in _said(first.text, wanted, looks)):
                needed.update(wanted)
    return next((look for look in LOOKS if look in needed and look not in looks), None)


def short_as_shown(reply: str, cut: str, doubted: Collection[str], looks: Looks) -> str:
    """As long as the cut, which keeps padding that a judge quotes.

    Where the whole long reply has failed again, length may be its fault, so nothing is added.
    """
    has_failed = any(not each.met and each.text in doubted for each in looks.get("whole", ()))
    return reply if has_failed else lengthened(reply, cut)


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
            said = list(_said(first.text, own, looks))
            final = next((each for each in said if not each.met), said[-1] if said else None)
            if final and final.met != criteria[position].met:
                criteria[position] = final
    return _with(long, sides[0]), _with(short, sides[1])


def has_survived(long: Grade, short: Grade, looks: Looks) -> bool | None:
    """Whether the long reply, cut down, still alone met what it alone had met, if anything."""
    cut = {criterion.text: criterion.met for criterion in looks.get("cut", ())}
    ahead = [long.criteria[n] for n in in_doubt(long, short, set(cut)) if long.criteria[n].met]
    kept = (cut[each.text] and not _is_met_by_both(each.text, looks) for each in ahead)
    return all(kept) if ahead else None


def length_notices(survivals: Collection[bool]) -> list[Notice]:
    """What a command says, given `has_survived` for each pair of which that is known."""
    if not (lost := sum(not survived for survived in survivals)):
        return []
    message = (
        f"A judge favoured the much longer reply in {count(len(survivals), 'pair')}. In {lost:,} "
        "of them that did not survive judging the two at the same length, and so is not counted."
    )
    return [Notice(code="length_not_counted", message=message)]


def in_doubt(long: Grade, short: Grade, judged: set[str]) -> Iterator[int]:
    """The positions of the judged criteria on which the two grades differ."""
    for position, (one, other) in enumerate(zip(long.criteria, short.criteria, strict=False)):
        if one.met != other.met and one.text == other.text and one.text in judged:
            yield position


def _is_met_by_both(text: str, looks: Looks) -> bool:
    return all(any(each.met for each in _said(text, own, looks)) for own in _WHERE_LONG_PASSED)


def _said(text: str, wanted: Sequence[Look], looks: Looks) -> Iterator[Criterion]:
    for look in wanted:
        for criterion in looks.get(look, ()):
            if criterion.text == text:
                yield criterion.model_copy(update={"reason": _NOTES[look] + criterion.reason})


def _with(grade: Grade, criteria: list[Criterion]) -> Grade:
    return grade if criteria == grade.criteria else Grade.of(criteria)
