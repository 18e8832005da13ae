"""A reply as a reader sees it: one spelling, no Markdown, and the cues that mark its answer."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_UNSPACED = re.compile(r"[\u0e00-\u109f\u1780-\u17ff\u2e80-\ud7ff\U00020000-\U0003ffff]")
"""Scripts, such as Thai or Chinese, whose words have no spaces between them."""
_CHINESE_NUMERALS = frozenset("〇零一二两三四五六七八九十百千万亿")
_VARIATION_SELECTORS = range(0xFE00, 0xFE10)
_OTHER_MEANINGS = ("<super>", "<fraction>", "<circle>")
"""Compatibility forms that are kept, because ten squared is not 102."""
_LOOK_ALIKES = {
    **dict.fromkeys("\u2018\u2019\u201a\u201b\u02bc", "'"),
    **dict.fromkeys("\u201c\u201d\u201e\u201f", '"'),
    **dict.fromkeys("\u2010\u2011\u2012\u2013\u2212", "-"),
    "\u066b": ".",
    "\u066c": ",",
}
CURRENCY = r"(?:(?-i:[A-Z]{0,2}[$\u00a2-\u00a5\u0e3f\u20a0-\u20c0]|[A-Z]{3}|Rs\.?) ?)"
"""A currency's sign or code, as it stands before an amount."""
_SIGN_THEN_CURRENCY = re.compile(rf"(?<![0-9A-Za-z])-({CURRENCY})(?=\.?\d)")

Span = tuple[int, int]
OR = r"\b(?:or|oder|ou|o|или)\b|或者?|还是|または|या"
ANSWER = (
    r"(?:(?<!each )(?<!wrong )\b(?:answer|verdict|antwort|respuesta|réponse|resposta|ответ)"
    r"(?: (?:is|ist|es|est|é)\b|\"?[:>\n])|\bcorrect(?:ed)? \w+ is\b|\\boxed\{|答案[是为:])"
    r"[\s:\"(]*"
)
"""What comes just before the answer, as in `"answer": ` or `The correct total is `."""
DOUBTED = (
    r"(?:(?:\bnot|n't|\bcannot|\bnever) (?:\w+ly )?(?:think|believe|say|call|consider|rate|seem"
    r"|look|appear|sure|tell|determine|classify|label)|\bI doubt)\b"
    r"(?: (?:whether|if|that))?(?: (?:it|this|that|(?:the|this) \w+(?: \w+)?))?"
    r"(?:'s| is| are| was|(?: \w+)? (?:as|be))?"
)
"""What comes before something that the reply disbelieves, as in `I don't think this is `."""
ABOUT_THE_REPLY = r"\b(?:confidence|certainty|reason(?:ing)?|explanation|note)(?: \w+)?"
"""The names of fields that go with an answer."""
_CORRECTION = re.compile(
    r"\b(?:(?:wait|correction|oops)(?= ?[,.:!\u2014-])|actually(?=,)|it(?:'s| is) actually"
    r"|on (?:reflection|second thoughts?)|I was wrong|my mistake|scratch that)",
    re.I,
)
_MARKUP = re.compile(
    r"\\(?P<escaped>[*_$#%])"
    r"|(?<![0-9A-Za-z*_])(?P<mark>\*{1,3}|_{1,3}|`)(?P<inner>[^\s*_`][^\n]{0,200}?)"
    r"(?<!\s)(?P=mark)(?![0-9A-Za-z*_])"
)


@dataclass(frozen=True)
class Prose:
    """A reply without its Markdown."""

    text: str
    bold: list[Span]
    corrected_at: int
    """Where its last correction, such as "Wait,", ends. Without one, where the text does."""

    @staticmethod
    def of(reply: str) -> "Prose":
        text, bold, read = "", [], 0
        for found in _MARKUP.finditer(reply):
            text += reply[read : found.start()]
            inner = found["escaped"] or Prose.of(found["inner"]).text
            if len(found["mark"] or "") > 1:
                bold.append((len(text), len(text) + len(inner)))
            text, read = text + inner, found.end()
        text += reply[read:]
        corrections = (found.end() for found in _CORRECTION.finditer(text))
        return Prose(text, bold, max(corrections, default=len(text)))

    def is_bold(self, place: int) -> bool:
        begun = bisect_right(self.bold, place, key=lambda span: span[0])
        return begun > 0 and place < self.bold[begun - 1][1]


def composed(text: str) -> str:
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n"))


def as_read(text: str) -> str:
    """The text with one form of each accent, digit, space, quote and hyphen, and nothing unseen."""
    text = _COLOUR.sub("", text)
    return composed(text if text.isascii() else "".join(map(_usual_form, text)))


def caseless(text: str) -> str:
    """The text with its case folded. A Turkish dotted capital I becomes a plain i."""
    return composed(text.casefold().replace("i\u0307", "i"))


def with_signs_on_digits(text: str) -> str:
    """`-$12` becomes `$ -12`, so that the number in it is -12 and not 12."""
    return _SIGN_THEN_CURRENCY.sub(lambda found: f"{found[1].strip()} -", text).replace("$-", "$ -")


def is_about_spelling(answer: str, question: str) -> bool:
    """Whether an answer's code points count: it is only a sign, or it respells the question."""
    if not any(char.isalnum() for char in answer):
        return True
    return composed(answer) not in composed(question) and as_read(answer) in as_read(question)


def whole_words(words: str, text: str) -> Iterator[Span]:
    """Where `words` stand on their own in the text.

    So `no` is in `no.` but not in `know`, and `5` is in `$5.00` but not in `-5` or `5.2`.
    """
    if not words or words not in text:
        return
    before = after = ""
    if words[0].isdecimal():
        before = r"(?<!\d[.,])(?<!(?<![0-9A-Za-z])-)(?<!(?<!\w)\.)"
    if words[-1].isdecimal():
        after = ("0*" if re.search(r"\.\d+$", words) else r"(?:\.0+)?") + r"(?![.,]\d)"
    for found in re.finditer(f"{before}(?=({re.escape(words)}{after}))", text):
        start, end = found.span(1)
        follows_an_escape = text[max(0, start - 2) : start] in (r"\n", r"\t")
        if start and not follows_an_escape and _are_one_word(text[start - 1], words[0]):
            continue
        if end == len(text) or not _are_one_word(words[-1], text[end]):
            yield start, end


def _are_one_word(first: str, second: str) -> bool:
    if _is_mark(second) or {first, second} <= _CHINESE_NUMERALS:
        return True
    return all((c.isalnum() or _is_mark(c)) and not _UNSPACED.match(c) for c in (first, second))


def _is_mark(char: str) -> bool:
    return unicodedata.category(char).startswith("M")


@cache
def _usual_form(char: str) -> str:
    if unicodedata.category(char) == "Cf" or ord(char) in _VARIATION_SELECTORS:
        return ""
    if char.isdecimal():
        return str(unicodedata.decimal(char))
    if unicodedata.decomposition(char).startswith(_OTHER_MEANINGS):
        return char
    return "".join(_LOOK_ALIKES.get(part, part) for part in unicodedata.normalize("NFKC", char))
