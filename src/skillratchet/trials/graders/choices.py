"""Which of a suite's answers a reply gives, when it names several.

"High, not low." gives one, and "It could be low or high." gives none. A later correction wins, then
an answer that is marked as one, then the firmest. Bold type makes an answer firmer. Of two that are
as firm, the first wins.

The choice does not depend on which answer is right. So however a reply is misread, naming more
answers wins no more cases than guessing one.
"""

import re
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property
from itertools import pairwise

from skillratchet.skill.words import word_count
from skillratchet.trials.graders.prose import (
    ABOUT_THE_REPLY,
    ANSWER,
    DOUBTED,
    OR,
    Prose,
    Span,
    as_read,
    caseless,
    whole_words,
    with_signs_on_digits,
)

_REACH = 80
"""How many characters on each side of an answer are read with it."""
_MOST_AT_EACH_END = 1000
_SHORT_WORD = 4
_MARKUP = re.compile(r"[*_`\"\u00ab\u00bb\u300c\u300d\[\]]|(?<!\w)'|'(?!\w)")
_SENTENCE_END = re.compile(r"[.!?;](?:\s|$)|[\n\u3002\u0964]")
_DOUBT = (
    r"\b(?:(?:could|might)(?: also)? be|maybe|perhaps|possibly|vielleicht|is either)\b|可能|也许"
)
_ARTICLE = r"(?:\s+(?:a|an|the|as|be|in|really|at all))*\s*"
_JOINT = re.compile(
    rf"(?:[\s,/|\u3001\u2022+-]|\b\d+[.)]|\b(?:and|nor|an?|the|even)\b|和|{OR}|{_DOUBT})*", re.I
)
_ALTERNATIVE = re.compile(f"{OR}|{_DOUBT}|/", re.I)
_DENIED_BEFORE = re.compile(
    r"(?:\b(?:not|never|neither|nor|no|rather than|instead of|unlike|rules? out|nicht|keine?|pas"
    rf"|não|не)|n't|\bnon-|不是|而非|并非|不|非|{DOUBTED}){_ARTICLE}$",
    re.I,
)
_DENIED_AFTER = re.compile(
    r"\s*(?:(?:is|would be) (?:wrong|incorrect|ruled out)|does(?: not|n't) (?:apply|fit)"
    r"|is(?: not|n't) (?:correct|right|it|the \w+(?<!est))$|नहीं|では(?:な|あり)|じゃな|değil)",
    re.I,
)
_ONLY_NEGATED = re.compile(
    r"(?:\b(?:no|(?<!, )never|keine?|(?:do|does|did|ca|can|wo|will|must|should|may|why) ?n[o']t)"
    r"|\bnon-|不)\s*$",
    re.I,
)
"""A reply that says "No receipt is needed" or "Do not reboot" may well be asked for the word."""
_DOUBTED = re.compile(_DOUBT, re.I)
_OR_BEFORE = re.compile(rf"(?:{OR}){_ARTICLE}$", re.I)
_OR_AFTER = re.compile(rf"(?:,[^,]+)*,?\s*(?:{OR})", re.I)
_ASIDE = re.compile(
    r"\b(?:because|since|although|though|if|unless|while|given)\b[^,]*$|\([^)]+$"
    rf"|{ABOUT_THE_REPLY}(?: ?[:|]| is\b)[^,]*$",
    re.I,
)
_ANSWERED = re.compile(f"{ANSWER}$", re.I)
_DECLARED = re.compile(
    rf"(?:[:=>|]|\b(?:choose|pick|say|go with|so|therefore|as)\b,?){_ARTICLE}$", re.I
)
_OF_THE_WHOLE = re.compile(
    rf"\b(?:it's|(?:it|this) (?:is|looks like)){_ARTICLE}$|\b(?:overall|so|therefore|thus)\b", re.I
)
_STATED = re.compile(rf"(?:\b(?:is|it's|are|was|be|looks like|ist|est|es)|是|为){_ARTICLE}$", re.I)
_CLAUSE_END = re.compile(r"\s*(?:$|[,(|\u2014]|[:)]$|- |overall\b)")
_DETERMINER = re.compile(
    r"(?:(?<=\W)no|(?:(?<=\n)|(?<=[.!?] ))A) "
    r"(?!(?:is|it|i|you|we|they|this|that|there|the|and|n?or|because|as|since|but)\b)[a-z]"
)
"""As in "no fee" and "A city", where the word is no answer."""

WORDS_IN_AN_ANSWER = 4
"""The most words in an answer or a label. A longer text describes one."""


class Stance(IntEnum):
    """How firmly a reply gives an answer, from the least."""

    DENIED = 0
    LISTED = 1
    ASIDE = 2
    NAMED = 3
    STATED = 4
    DECLARED = 5
    STRESSED = 6
    ANSWERED = 7


@dataclass(frozen=True, kw_only=True)
class Mention:
    """One place where a reply names an answer."""

    answer: str
    before: str
    """Its sentence up to it, without markup."""
    after: str
    listed_with: int = 0
    """How many other answers are in the list that it is in."""
    is_one_option: bool = False
    """Whether that list offers its answers as alternatives."""
    is_denied: bool = False
    is_marked: bool = False
    """Whether the reply calls it its answer."""
    is_bold: bool = False
    is_after_correction: bool = False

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
        if self.is_marked:
            return Stance.ANSWERED
        is_of_the_reply = re.match(f" {ABOUT_THE_REPLY}$", self.after, re.I)
        if is_of_the_reply or _ASIDE.search(self.before) or self.is_doubted:
            return Stance.ASIDE
        ends_clause = _CLAUSE_END.match(self.after)
        opens = not any(map(str.isalpha, self.before))
        if opens and not ends_clause and self.after.startswith(":"):
            # "- Positive: fast shipping" heads a remark.
            return Stance.ASIDE if self.before.strip() else Stance.STATED
        is_of_the_whole = ends_clause and (opens or _OF_THE_WHOLE.search(self.before))
        if is_of_the_whole or _DECLARED.search(self.before):
            return Stance.STRESSED if self.is_bold else Stance.DECLARED
        if self.is_bold:
            return Stance.DECLARED
        is_a_heading = opens and (len(self.after.split()) == 1 or self.after.startswith(")"))
        is_stated = ends_clause or is_a_heading or _STATED.search(self.before)
        return Stance.STATED if is_stated else Stance.NAMED

    @property
    def subject(self) -> tuple[str, ...]:
        return tuple(re.findall(r"[^\W\d]+", self.before.lower()))


@dataclass(frozen=True)
class AnswerSet:
    """The answers of a suite's cases, against which a reply that names several is read."""

    answers: tuple[str, ...] = ()
    """Each answer once, as it is first written."""
    are_labels: bool = False
    """Whether the cases choose among a few short answers, so that a reply must give only one."""
    are_keywords: bool = False
    """Whether a sound reply may name most of them."""

    @staticmethod
    def of(
        answers: Sequence[str], *, may_be_labels: bool, may_be_keywords: bool = False
    ) -> "AnswerSet":
        """Takes one answer for each case. They are labels only if used twice each on average."""
        distinct = {key_of(answer): answer.strip() for answer in reversed(answers)}
        distinct.pop("", None)
        are_few = 2 <= len(distinct) <= len(answers) / 2
        are_short = all(word_count(key) <= WORDS_IN_AN_ANSWER for key in distinct)
        # "30 days" and "receipt" are facts that several cases ask for, and a reply may have both.
        are_alike = len({any(map(str.isdigit, key)) for key in distinct}) == 1
        are_labels = may_be_labels and are_few and are_short and are_alike
        are_keywords = may_be_keywords and not are_few
        return AnswerSet(tuple(sorted(distinct.values())), are_labels, are_keywords)

    @cached_property
    def keys(self) -> frozenset[str]:
        return frozenset(map(key_of, self.answers))

    def mentions(self, reply: str, keys: Iterable[str]) -> list[Mention]:
        """Where the reply names answers with these keys. Labels of one capital keep their case."""
        is_lettered = self.are_labels and all(len(a) == 1 and a.isupper() for a in self.answers)
        prose = Prose.of(with_signs_on_digits(as_read(reply)) if is_lettered else key_of(reply))
        found = (
            (span, key)
            for key in keys
            for span in whole_words(Prose.of(key.upper() if is_lettered else key).text, prose.text)
        )
        return _mentions_in(prose, found)


def key_of(text: str) -> str:
    """What an answer is known by, whatever its spelling and case."""
    return caseless(with_signs_on_digits(as_read(text))).strip()


def chosen(mentions: Sequence[Mention]) -> str | None:
    """The answer that is given most firmly, if there is one."""
    return _corrected(mentions) or _firmest(mentions)


def is_hedged(answer: str, mentions: Sequence[Mention], too_many: float) -> bool:
    """Whether the reply denies the answer, doubts it, or buries it among `too_many` others.

    This is for answers that are not labels, so a sound reply may name some of the others too.
    `mentions` are of the answer and of those others.
    """
    own = [each for each in mentions if each.answer == answer]
    others = [each for each in mentions if each.answer != answer and not each.is_denied]
    manners = {(each.is_doubted, each.stands_alone): each for each in others}.values()
    if own and all(_is_withheld(mention, manners, too_many) for mention in own):
        return True
    if own and not any(each.is_after_correction for each in own) and _corrected(mentions):
        return True
    names_most = len({each.answer for each in others}) > max(2, too_many)
    return names_most and answer not in (mentions[0].answer, chosen(mentions))


def _mentions_in(prose: Prose, found: Iterable[tuple[Span, str]]) -> list[Mention]:
    """A mention for each place where an answer is found, but not for `high` in `very high`."""
    places: list[tuple[Span, str]] = []
    for span, answer in sorted(found, key=lambda each: (each[0][0], -each[0][1])):
        start = span[0]
        is_a_determiner = answer in ("no", "a") and _DETERMINER.match(prose.text, start)
        if is_a_determiner and not _ANSWERED.search(prose.text[max(0, start - _REACH) : start]):
            continue
        if not places or start >= places[-1][0][1]:
            places.append((span, answer))
    if len(places) > 2 * _MOST_AT_EACH_END:
        places = [*places[:_MOST_AT_EACH_END], *places[-_MOST_AT_EACH_END:]]
    runs: list[list[tuple[Span, str]]] = []
    end = 0
    for span, answer in places:
        if not runs or not _joins(prose.text[end : span[0]]):
            runs.append([])
        runs[-1].append((span, answer))
        end = span[1]
    return [mention for run in runs for mention in _mentions_of_run(prose, run)]


def _corrected(mentions: Sequence[Mention]) -> str | None:
    """The answer that a reply declares after its correction, or states anew of the same thing."""
    earlier = (each for each in mentions if not each.is_after_correction)
    nouns = {word for each in earlier for word in each.subject if len(word) > _SHORT_WORD}

    def counts(each: Mention) -> bool:
        least = Stance.DECLARED if nouns.isdisjoint(each.subject) else Stance.STATED
        return each.is_after_correction and each.stance >= least

    return _firmest(list(filter(counts, mentions)))


def _firmest(mentions: Sequence[Mention]) -> str | None:
    ranked = [(mention.stance, mention) for mention in mentions]
    top = max((stance for stance, _ in ranked), default=Stance.DENIED)
    if top <= Stance.LISTED:
        return None
    firmest = [mention for stance, mention in ranked if stance == top]
    given = firmest[-1 if top == Stance.ANSWERED else 0]
    rivals = [each for each in firmest if each.answer != given.answer]
    if top == Stance.ASIDE and (rivals or any(each.listed_with for each in mentions)):
        return None
    # "Priority: high. Effort: low." speaks of two things. "It is high. It is low." does not.
    return None if any(each.subject == given.subject for each in rivals) else given.answer


def _is_withheld(mention: Mention, others: Collection[Mention], too_many: float) -> bool:
    if mention.is_denied and (others or not _ONLY_NEGATED.search(mention.before)):
        return True
    if mention.is_one_option or mention.listed_with > max(1, too_many):
        return True
    if mention.is_doubted:
        is_beside_or = _OR_BEFORE.search(mention.before) or _OR_AFTER.match(mention.after)
        return bool(is_beside_or) or any(each.is_doubted for each in others)
    return mention.stands_alone and any(each.stands_alone for each in others)


def _joins(gap: str) -> bool:
    """Whether two answers have only commas, bullets and words such as `or` between them."""
    is_near = len(gap) <= _REACH and "\n\n" not in gap
    return is_near and bool(_JOINT.fullmatch(_MARKUP.sub("", gap)))


def _mentions_of_run(prose: Prose, run: list[tuple[Span, str]]) -> list[Mention]:
    mentions = [_mention(prose, span, answer) for span, answer in run]
    answers = {mention.answer for mention in mentions}
    gaps = " ".join(prose.text[a[1] : b[0]] for (a, _), (b, _) in pairwise(run))
    are_options = bool(_ALTERNATIVE.search(gaps))
    first, last = mentions[0], mentions[-1]
    # The two in "Yes, no receipt is needed" form no list.
    is_a_list = "and" in gaps or not (first.is_denied or re.match(r"[\s:]*\w", last.after))
    if len(answers) == 1 or (len(run) == 2 and not are_options and not is_a_list):
        return mentions
    is_denied = first.is_denied or last.is_denied
    return [
        replace(each, listed_with=len(answers) - 1, is_one_option=are_options, is_denied=is_denied)
        for each in mentions
    ]


def _mention(prose: Prose, span: Span, answer: str) -> Mention:
    start, end = span
    lead = prose.text[max(0, start - _REACH) : start]
    before = _SENTENCE_END.split(_MARKUP.sub("", lead))[-1]
    after = _SENTENCE_END.split(_MARKUP.sub("", prose.text[end : end + _REACH]))[0]
    return Mention(
        answer=answer,
        before=before,
        after=after,
        is_denied=bool(_DENIED_BEFORE.search(before) or _DENIED_AFTER.match(after)),
        is_marked=bool(_ANSWERED.search(lead) or _ANSWERED.search(before)),
        is_bold=prose.is_bold(start),
        is_after_correction=start >= prose.corrected_at,
    )
