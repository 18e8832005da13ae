"""The number that a reply gives as its result, however its sign and its digits are written."""

import re
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

from skillratchet.evaluation.graders.spelling import as_read, with_signs_on_digits

_LONGEST = 100
_MOST_READ = 2000
_REACH = 60
_DIGITS = re.compile(
    r"(?P<point>(?:\d{1,3}(?:,\d{2,3}){0,30},\d{3}"
    r"|\d{1,3}(?:[' ]\d{3}){1,30})(?!\d)(?:\.\d+|(?!,\d)))"
    r"|(?P<comma>\d{1,3}(?:[.' ]\d{3}){1,30},\d+|\d{1,3}(?:\.\d{3}){2,30}(?!\d)"
    r"|(?<!\d,)\d+,\d{1,2}(?![.,]?\d))"
    r"|(?:\d+|(?=\.\d))(?:\.\d+)?(?:[eE][-+]?\d{1,2})?"
)
_CURRENCY = r"[$\u00a2-\u00a5\u20a0-\u20c0]"
_MINUS = re.compile(
    r"(?:(?<![0-9A-Za-z)%-])-|(?<![\d%] )\b(?:minus|negative) |[负負]|マイナス)" rf"{_CURRENCY}?$",
    re.I,
)
_IN_ACCOUNTS = re.compile(rf"(?:^|:|\bis|\bof)\s*\({_CURRENCY}$")
_SCALES = {"thousand": 3, "million": 6, "billion": 9, "万": 4, "亿": 8, "億": 8}
_SCALE = re.compile(rf" ?({'|'.join(_SCALES)})")
_DENIED = re.compile(rf"(?:\bnot|n't|rather than|instead of|不是|而非)\s*{_CURRENCY}?\s*-?$", re.I)
_IN_A_NAME = re.compile(r"[A-Za-z]$")
_REMARK = re.compile(r"\w(?<!\bis)[*.%]* \((?=[^()]*$)")
_ANSWER = re.compile(
    rf"(?:\banswer(?: is:?|\**:)|\\boxed{{|答案[是为:])[\s*]*{_CURRENCY}?\s*-?$", re.I
)
_GOES_ON = re.compile(r"[^\n.]*?(?:[-+*/x\u00d7=]\s*\W?\d)")
_OR = re.compile(
    r"(?: ?[^\W\d]+)?\W*(?:\bor\b|\b(?:maybe|perhaps|possibly)\b|或者?|还是)"
    r"(?: (?:maybe|perhaps|possibly))?\W*",
    re.I,
)
_NEXT_IN_A_LIST = re.compile(rf"%?(?:[,;\u3001]|,? and|\s)\s*(?:[-*] )?{_CURRENCY}?-?")
_IN_A_LIST = 3


@dataclass(frozen=True, kw_only=True)
class Number:
    values: tuple[Fraction, ...]
    """As written, and then in full if a word such as `million` follows."""
    start: int
    end: int
    before: str
    after: str


def value_of(text: str) -> Fraction | None:
    """Of a text that is one number and no more."""
    found = _DIGITS.fullmatch(text.removeprefix("-"))
    if not found or not 0 < len(text) < _LONGEST or not found[0]:
        return None
    return -_magnitude(found) if text.startswith("-") else _magnitude(found)


def final_number(reply: str) -> Number | None:
    """The one that it calls its answer, or else the last. None if that is one guess of several.

    A number that it denies is passed over. So is one in a name or a closing remark, if another is
    left.
    """
    # A Chinese comma between ordinary digits parts two numbers.
    text = with_signs_on_digits(as_read(re.sub("(?<=[0-9])\uff0c", "\u3001", reply)))
    numbers = [number for number in _numbers(text) if not _DENIED.search(number.before)]
    answers = [n for n in numbers if _ANSWER.search(n.before) and not _GOES_ON.match(n.after)]
    results = [n for n in numbers if not (_IN_A_NAME.search(n.before) or _REMARK.search(n.before))]
    if not (candidates := answers or results or numbers):
        return None
    last = candidates[-1]
    return None if _is_a_guess(text, numbers, numbers.index(last)) else last


def _numbers(text: str) -> Iterator[Number]:
    for found in deque(_DIGITS.finditer(text), _MOST_READ):
        if not 0 < len(found[0]) < _LONGEST:
            continue
        start, end = found.span()
        before, after = text[max(0, start - _REACH) : start], text[end : end + _REACH]
        value = _magnitude(found)
        if _MINUS.search(before) or (_IN_ACCOUNTS.search(before) and after.startswith(")")):
            value = -value
        scale = _SCALE.match(after)
        values = (value, value * 10 ** _SCALES[scale[1]]) if scale else (value,)
        yield Number(values=values, start=start, end=end, before=before, after=after)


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

    if are_joined(place - 1, _OR) or are_joined(place, _OR):
        return True
    return any(
        all(are_joined(first + step, _NEXT_IN_A_LIST) for step in range(_IN_A_LIST - 1))
        for first in range(place - _IN_A_LIST + 1, place + 1)
    )
