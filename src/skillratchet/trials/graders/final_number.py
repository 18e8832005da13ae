"""The number that a reply gives as its result, however its sign and its digits are written."""

import re
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

from skillratchet.trials.graders.prose import (
    ABOUT_THE_REPLY,
    ANSWER,
    CURRENCY,
    DOUBTED,
    OR,
    Prose,
    as_read,
)

_LONGEST = 100
_MOST_READ = 2000
_REACH = 60
_DIGITS = re.compile(
    r"(?P<point>(?!0,)(?:\d{1,3}(?:,\d{2,3}){0,30},\d{3}"
    r"|\d{1,3}(?:[' ]\d{3}){1,30})(?!\d)(?:\.\d+|(?!,\d)))"
    r"|(?P<comma>\d{1,3}(?:[.' ]\d{3}){1,30},\d+|\d{1,3}(?:\.\d{3}){2,30}(?!\d)"
    r"|(?<!\d,)(?:0,\d+|\d+,\d{1,2}|\d,\d{4,})(?![.,]?\d))"
    r"|(?:\d+|(?<![A-Za-z.])(?=\.\d))(?:\.\d+)?(?:[eE][-+]?\d{1,2})?"
)
_LATEX_COMMA = re.compile(r"(?<=\d)(?:\{,\}|\\,|,\\!)(?=\d)")
_LATEX_FRACTION = re.compile(r"(?<!\d)\\[dt]?frac\{(-?\d{1,15})\}\{([1-9]\d{0,14})\}")
_POWER_OF_TEN = re.compile(r"(?<=\d) ?(?:[x*\u00d7]|\\times) ?10\^\{?(-?\d{1,2})\b\}?")
_UP_TO_IT = rf"{CURRENCY}?[\s(]*-?{CURRENCY}?$"
_MINUS = re.compile(
    r"(?:(?<![0-9A-Za-z)%-])-|(?<![\d%] )\b(?:minus|negative|moins|menos|минус) |[负負]|マイナス)"
    rf"{CURRENCY}?$",
    re.I,
)
_IN_ACCOUNTS = re.compile(rf"(?:^|[:|]|\bis|\bof)\s*\({CURRENCY}$|[$\u00a3\u20ac]\($")
_SCALES = {"thousand": 3, "k": 3, "M": 6, "million": 6, "billion": 9, "万": 4, "亿": 8, "億": 8}
_SCALE = re.compile(rf"(?: (?![kM]))?({'|'.join(_SCALES)})s?(?![A-Za-z])")
_DENIED = re.compile(
    rf"(?:\bnot|n't|rather than|instead of|不是|而非|{DOUBTED})\s*{_UP_TO_IT}", re.I
)
_ASIDE = re.compile(
    r"(?:[A-Za-z]|\^\{?|[\w.] ?\[|\bstep "
    rf"|{ABOUT_THE_REPLY}\"?(?::| is) ?"
    r"|(?:(?:\b(?:is|was|are|were|has|have)|:) \W?|[$\u00a3\u20ac])\d[\d,.]*%?(?: [a-z]+){0,2}"
    r"(?<!results) (?:for|in|after|over|across|during|on|as of) "
    r"(?:the |all |(?-i:[A-Z])\w+ (?:\d+,? )?)?"
    r")$|\w(?<!\bis)[.%]* \([^()]*$",
    re.I,
)
"""Before a number in a name, an exponent, a footnote, a remark, or "$100 for March 2024"."""
_ANSWER = re.compile(rf"{ANSWER}(?:\$|\\\()?{_UP_TO_IT}", re.I)
_TOTAL = re.compile(
    rf"\b(?:total|sum)\b(?:[^\n.=\d]|\b(?:Q\d|20\d\d)\b){{0,40}}?"
    rf"(?:\bis|\bwas|\bof|\bto|[:|]|(?<=total))\s*{_UP_TO_IT}",
    re.I,
)
_RESTATED = re.compile(rf"(?:\b(?:it is|it's|be|get|actually|wait|correction)\W*){_UP_TO_IT}", re.I)
_CONCLUSION = re.compile(r"=|\b(?:so|therefore|thus|now|left|leav(?:es|ing)|remain\w*)\b", re.I)
_LIST_ITEM = re.compile(r"^ *(?:[-*+\u2022|]|\d+[.)]) .*", re.M)
_ITEM_NUMBER = re.compile(r"(?:^|(?<=# ))\d[.)] \w", re.M)
_GOES_ON = re.compile(r"(?:[^\n.,;(]|[.,]\d)*?[-+*/x\u00d7=]\s*\W?\d")
_OR = re.compile(
    rf"(?: ?[^\W\d]+)?\W*(?:{OR}|\b(?:maybe|perhaps|possibly)\b)"
    r"(?: (?:maybe|perhaps|possibly|it could be))?\W*",
    re.I,
)
_NEXT_IN_A_LIST = re.compile(rf"%?(?:[,;\u3001]|,? and|\s)\s*(?:[-*] )?{CURRENCY}?-?")
_IN_A_LIST = 3
_BETWEEN = re.compile(rf"(?<!difference )\bbetween {_UP_TO_IT}", re.I)


@dataclass(frozen=True, kw_only=True)
class Number:
    """One number in a reply, with the text around it."""

    values: tuple[Fraction, ...]
    """As written, and then in full if a word such as `million` follows."""
    start: int
    end: int
    before: str
    after: str
    is_bold: bool
    """Whether the bold type is for it, and not for a heading that it is in."""
    numbers_an_item: bool

    @property
    def is_answer(self) -> bool:
        """Whether it is marked as the answer. Under a heading, a line of numbers is working."""
        if not (marker := _ANSWER.search(self.before)) or _GOES_ON.match(self.after):
            return False
        return "\n" not in marker[0] or not re.match(r".*\d", self.after)

    @property
    def is_total(self) -> bool:
        return bool(_TOTAL.search(self.before)) and not _GOES_ON.match(self.after)

    @property
    def is_restated(self) -> bool:
        return bool(_RESTATED.search(self.before)) and not _GOES_ON.match(self.after)

    @property
    def is_aside(self) -> bool:
        return self.numbers_an_item or (bool(_ASIDE.search(self.before)) and not self.is_answer)


def final_number(reply: str) -> Number | None:
    """The number that a reply gives as its result, or None if that is one guess of several.

    A number that the reply denies is passed over. So is one in an aside, if another is left.
    """
    # A Chinese comma between ordinary digits parts two numbers.
    text = as_read(re.sub("(?<=[0-9])\uff0c", "\u3001", reply))
    text = _LATEX_FRACTION.sub(lambda found: f"{int(found[1]) / int(found[2]):.12g}", text)
    prose = Prose.of(_POWER_OF_TEN.sub(r"e\1", _LATEX_COMMA.sub(",", text)))
    numbers = [number for number in _numbers(prose) if not _DENIED.search(number.before)]
    if not (results := [n for n in numbers if not n.is_aside] or numbers):
        return None
    given = _given(prose, results)
    return None if _is_a_guess(prose.text, numbers, numbers.index(given)) else given


def value_of(text: str) -> Fraction | None:
    """The value of a text that is one number and no more, or else None."""
    found = _DIGITS.fullmatch(text.removeprefix("-"))
    if not found or not 0 < len(text) < _LONGEST or not found[0]:
        return None
    return -_magnitude(found) if text.startswith("-") else _magnitude(found)


def _given(prose: Prose, numbers: list[Number]) -> Number:
    """Chooses the result among a reply's numbers.

    A correction wins, then what the reply calls its answer, a total that it breaks down, a bold
    number from which it concludes no other, and else the last.
    """
    later = [number for number in numbers if number.start >= prose.corrected_at]
    corrections = [n for n in later if n.is_answer or n.is_total or n.is_bold or n.is_restated]
    if corrections:
        numbers = later
    if answers := [number for number in numbers if number.is_answer]:
        return answers[-1]
    totals = [number for number in numbers if number.is_total]
    stressed = corrections or [number for number in numbers if number.is_bold]
    for whole in (*totals[-1:], *stressed[:1]):
        if _is_broken_down(prose.text, whole, numbers[numbers.index(whole) + 1 :]):
            return whole
    if stressed and not _CONCLUSION.search(prose.text, stressed[-1].end, numbers[-1].end):
        return stressed[-1]
    return numbers[-1]


def _is_broken_down(text: str, whole: Number, rest: list[Number]) -> bool:
    """Whether the numbers after it add up to it, or are smaller ones in a list beneath it."""
    if not rest:
        return False
    # A sum inside an item of a list concludes nothing.
    between = _LIST_ITEM.sub(lambda item: item[0].replace("=", ""), text[whole.end : rest[-1].end])
    if _CONCLUSION.search(between):
        return False
    if sum(number.values[0] for number in rest) == whole.values[0]:
        return True
    items = [found.span() for found in _LIST_ITEM.finditer(text)]
    starts = [start for start, _ in items]

    def is_listed(number: Number) -> bool:
        place = bisect_right(starts, number.start)
        return place > 0 and number.start < items[place - 1][1]

    is_a_part = abs(rest[-1].values[0]) < abs(whole.values[0]) and not rest[-1].is_total
    return is_a_part and not is_listed(whole) and all(map(is_listed, rest))


def _numbers(prose: Prose) -> Iterator[Number]:
    text = prose.text
    for found in deque(_DIGITS.finditer(text), _MOST_READ):
        if not 0 < len(found[0]) < _LONGEST:
            continue
        start, end = found.span()
        before, after = text[max(0, start - _REACH) : start], text[end : end + _REACH]
        value = _magnitude(found)
        if _MINUS.search(before) or (_IN_ACCOUNTS.search(before) and after.startswith(")")):
            value = -value
        scale = _SCALE.match(after)
        yield Number(
            values=(value, value * 10 ** _SCALES[scale[1]]) if scale else (value,),
            start=start,
            end=end,
            before=before,
            after=after,
            is_bold=prose.is_bold(start) and not _is_in_a_heading(prose, start, before, after),
            numbers_an_item=_numbers_an_item(prose, start),
        )


def _is_in_a_heading(prose: Prose, start: int, before: str, after: str) -> bool:
    """As in "**Day 2:**" and "**Sales for 2024**"."""
    follows_bold_words = re.search(r"[A-Za-z] $", before) and prose.is_bold(start - 1)
    return after.startswith(":") or bool(follows_bold_words and not _TOTAL.search(before))


def _numbers_an_item(prose: Prose, start: int) -> bool:
    """As in "2. Add the tax", but not "**2**. That is all"."""
    is_bold_alone = prose.is_bold(start) and not prose.is_bold(start + 2)
    return bool(_ITEM_NUMBER.match(prose.text, start)) and not is_bold_alone


def _magnitude(found: re.Match[str]) -> Fraction:
    if found["comma"]:
        return Fraction(re.sub("[.' ]", "", found[0]).replace(",", "."))
    return Fraction(re.sub("[,' ]", "", found[0]))


def _is_a_guess(text: str, numbers: list[Number], place: int) -> bool:
    def are_joined(first: int, joint: re.Pattern[str]) -> bool:
        if first < 0 or first + 1 >= len(numbers):
            return False
        a, b = numbers[first : first + 2]
        is_restated = a.values == b.values or a.after.startswith("%") != b.after.startswith("%")
        gap = text[a.end : b.start]
        return not is_restated and len(gap) < _REACH and bool(joint.fullmatch(gap))

    if are_joined(place - 1, _NEXT_IN_A_LIST) and _BETWEEN.search(numbers[place - 1].before):
        return True
    if are_joined(place - 1, _OR) or are_joined(place, _OR):
        return True
    return any(
        all(are_joined(first + step, _NEXT_IN_A_LIST) for step in range(_IN_A_LIST - 1))
        for first in range(place - _IN_A_LIST + 1, place + 1)
    )
