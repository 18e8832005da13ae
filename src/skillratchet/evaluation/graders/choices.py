"""Which answer a reply gives, when it names several: "High, not low." gives one, and "It could be
low or high." gives none.

The choice does not depend on which answer is right. So however a reply is misread, naming more
answers wins no more cases than guessing one.
"""

import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from itertools import pairwise

_REACH = 80
"""How many characters on each side of an answer are read with it."""
_MOST_AT_EACH_END = 1000
_MARKUP = re.compile(r"[*_`\"\u00ab\u00bb\u300c\u300d\[\]]|(?<!\w)'|'(?!\w)")
_SENTENCE_END = re.compile(r"[.!?;](?:\s|$)|[\n\u3002\u0964]")
_OR = r"\b(?:or|oder|ou|o|или)\b|或者?|还是|または|या"
_DOUBT = r"\b(?:(?:could|might)(?: also)? be|maybe|perhaps|possibly|vielleicht)\b|可能|也许"
_ARTICLE = r"(?:\s+(?:a|an|the|as|be|really|at all))*\s*"
_JOINT = re.compile(
    rf"(?:[\s,/|\u3001\u2022+-]|\b\d+[.)]|\b(?:and|nor|an?|the|even)\b|和|{_OR}|{_DOUBT})*", re.I
)
_ALTERNATIVE = re.compile(f"{_OR}|{_DOUBT}|/", re.I)
_DENIED_BEFORE = re.compile(
    r"(?:\b(?:not|never|neither|nor|no|rather than|instead of|unlike|rules? out|nicht|keine?|pas"
    rf"|não|не)|n't|\bnon-|不是|而非|并非|不|非){_ARTICLE}$",
    re.I,
)
_DENIED_AFTER = re.compile(
    r"\s*(?:(?:is|would be) (?:wrong|incorrect|ruled out)|does(?: not|n't) (?:apply|fit)"
    r"|नहीं|では(?:な|あり)|じゃな|değil)",
    re.I,
)
_IS_NOT = re.compile(
    rf"(?:^\W*not|\b(?:it|this|that|answer)(?:'s| is| was) ?n[o']t){_ARTICLE}$", re.I
)
_DOUBTED = re.compile(_DOUBT, re.I)
_BESIDE_OR = (
    re.compile(rf"(?:{_OR}){_ARTICLE}$", re.I),
    re.compile(rf"(?:,[^,]+)*,?\s*(?:{_OR})", re.I),
)
_ASIDE = re.compile(
    r"\b(?:because|since|although|though|if|unless|while|given)\b[^,]*$|\([^)]*$", re.I
)
_ANSWERED = re.compile(r"(?:\b(?:answer|verdict)(?: is)?|答案[是为]?)\s*:?\s*$", re.I)
_DECLARED = re.compile(
    rf"(?:[:=>]|\b(?:choose|pick|say|go with|so|therefore|as|it is|it's)\b,?){_ARTICLE}$", re.I
)
_STATED = re.compile(rf"(?:\b(?:is|are|was|be|ist|est|es)|是|为){_ARTICLE}$", re.I)
_CLAUSE_END = re.compile(r"\s*(?:$|[,(\u2014]|- )")

Span = tuple[int, int]


class Stance(IntEnum):
    """How firmly a reply gives an answer, from the least."""

    DENIED = 0
    LISTED = 1
    ASIDE = 2
    NAMED = 3
    STATED = 4
    DECLARED = 5
    ANSWERED = 6


@dataclass(frozen=True, kw_only=True)
class Mention:
    answer: str
    before: str
    """Its sentence up to it, without markup."""
    after: str
    listed_with: int = 0
    """How many other answers are in the list that it is in."""
    is_one_option: bool = False
    """Whether that list offers its answers as alternatives."""
    is_denied: bool = False

    @property
    def is_doubted(self) -> bool:
        return bool(_DOUBTED.search(self.before))

    @property
    def stands_alone(self) -> bool:
        return not any(char.isalpha() for char in self.before + self.after)

    @property
    def stance(self) -> Stance:
        if self.is_denied:
            return Stance.DENIED
        if self.listed_with:
            return Stance.LISTED
        if _ANSWERED.search(self.before):
            return Stance.ANSWERED
        if _ASIDE.search(self.before) or self.is_doubted:
            return Stance.ASIDE
        opens = not any(map(str.isalpha, self.before)) and _CLAUSE_END.match(self.after)
        if opens or _DECLARED.search(self.before):
            return Stance.DECLARED
        return Stance.STATED if _STATED.search(self.before) else Stance.NAMED


def mentions_in(text: str, found: Iterable[tuple[Span, str]]) -> list[Mention]:
    """From where each answer is found. `high` inside `very high` is no mention."""
    places: list[tuple[Span, str]] = []
    for span, answer in sorted(found, key=lambda each: (each[0][0], -each[0][1])):
        if not places or span[0] >= places[-1][0][1]:
            places.append((span, answer))
    if len(places) > 2 * _MOST_AT_EACH_END:
        places = [*places[:_MOST_AT_EACH_END], *places[-_MOST_AT_EACH_END:]]
    return [mention for run in _runs(text, places) for mention in _read(text, run)]


def chosen(mentions: Sequence[Mention]) -> str | None:
    """The answer that is given most firmly, if there is one."""
    ranked = [(mention.stance, mention) for mention in mentions]
    top = max((stance for stance, _ in ranked), default=Stance.DENIED)
    if top <= Stance.LISTED:
        return None
    firmest = [mention for stance, mention in ranked if stance == top]
    answers = {mention.answer for mention in firmest}
    if len(answers) == 1:
        is_a_guess = top == Stance.ASIDE and any(each.listed_with for each in mentions)
        return None if is_a_guess else firmest[0].answer
    if top == Stance.ANSWERED and "final" in firmest[-1].before.lower():
        return firmest[-1].answer
    # "Priority: high. Confidence: low." speaks of two things, and the first is what was asked.
    subjects = {tuple(re.findall(r"[^\W\d]+", each.before.lower())) for each in firmest}
    is_of_two_things = len(answers) == len(subjects) == 2 and top >= Stance.STATED
    return firmest[0].answer if is_of_two_things else None


def is_hedged(answer: str, mentions: Sequence[Mention], too_many: float) -> bool:
    """For answers that are not labels, so that a sound reply may name some of the others too.

    `mentions` are of it and of those. Beside more than `too_many` of them, it is buried.
    """
    own = [each for each in mentions if each.answer == answer]
    others = [each for each in mentions if each.answer != answer and not each.is_denied]
    manners = {(each.is_doubted, each.stands_alone): each for each in others}.values()
    if own and all(_is_withheld(mention, manners, too_many) for mention in own):
        return True
    names_most = len({each.answer for each in others}) > max(2, too_many)
    return names_most and answer not in (mentions[0].answer, chosen(mentions))


def _is_withheld(mention: Mention, others: Collection[Mention], too_many: float) -> bool:
    if _IS_NOT.search(mention.before) or (mention.is_denied and others):
        return True
    if mention.is_one_option or mention.listed_with > max(1, too_many):
        return True
    if mention.is_doubted:
        is_beside_or = _BESIDE_OR[0].search(mention.before) or _BESIDE_OR[1].match(mention.after)
        return bool(is_beside_or) or any(each.is_doubted for each in others)
    return mention.stands_alone and any(each.stands_alone for each in others)


def _runs(text: str, places: list[tuple[Span, str]]) -> Iterator[list[tuple[Span, str]]]:
    """Answers with nothing but commas, bullets and words such as `or` between them."""
    run: list[tuple[Span, str]] = []
    for place in places:
        if run and not _joins(text[run[-1][0][1] : place[0][0]]):
            yield run
            run = []
        run.append(place)
    if run:
        yield run


def _joins(gap: str) -> bool:
    return len(gap) <= _REACH and bool(_JOINT.fullmatch(_MARKUP.sub("", gap)))


def _read(text: str, run: list[tuple[Span, str]]) -> list[Mention]:
    mentions = [_mention(text, span, answer) for span, answer in run]
    answers = {mention.answer for mention in mentions}
    gaps = " ".join(text[a[1] : b[0]] for (a, _), (b, _) in pairwise(run))
    are_options = bool(_ALTERNATIVE.search(gaps))
    if len(run) == 2 and not are_options and not _is_a_pair(mentions[0], gaps, mentions[1]):
        return mentions
    if len(answers) == 1:
        return mentions
    is_denied = mentions[0].is_denied or mentions[-1].is_denied
    return [
        replace(
            mention,
            listed_with=len(answers) - 1,
            is_one_option=are_options,
            is_denied=is_denied,
        )
        for mention in mentions
    ]


def _is_a_pair(first: Mention, gap: str, second: Mention) -> bool:
    """In "Yes, no receipt is needed", the second only begins the next clause."""
    return "and" in gap or not (first.is_denied or re.match(r"\s*\w", second.after))


def _mention(text: str, span: Span, answer: str) -> Mention:
    start, end = span
    before = _SENTENCE_END.split(_MARKUP.sub("", text[max(0, start - _REACH) : start]))[-1]
    after = _SENTENCE_END.split(_MARKUP.sub("", text[end : end + _REACH]))[0]
    is_denied = bool(_DENIED_BEFORE.search(before) or _DENIED_AFTER.match(after))
    return Mention(answer=answer, before=before, after=after, is_denied=is_denied)
