"""A reply without its Markdown, and the cues by which it marks its answer or corrects itself."""

import re
from bisect import bisect_right
from dataclasses import dataclass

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
