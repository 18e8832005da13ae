"""Words and likeness of text, for comparisons that ignore case, punctuation and wrapping.

The word lists are English. Stored signatures and leak indexes are made of these words, so `words`,
`folded`, `INSTRUCTION_FILLERS` and `NUMBER_WORDS` must not change.
"""

import re
import unicodedata

UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
"""Thai, kana and Han are written without spaces, so each character counts as a word."""

_WORD = re.compile(rf"[{UNSPACED}]|[^\W_{UNSPACED}]+")

_FUNCTION_WORDS = (
    "a an the this that these those i we our you your it its is are was were be am do does did "
    "have has had will would shall should to of in on at by for with as so just please kindly "
    "like there need and about"
)
FILLERS = frozenset(
    f"{_FUNCTION_WORDS} me my us can could may might hi hello hey thanks thank s m d ll ve re what "
    "how any some want tell know let help possible quick question".split()
)
"""Words that can come and go while a user's request stays the same."""
INSTRUCTION_FILLERS = frozenset(
    f"{_FUNCTION_WORDS} they them their been being must then also always really very simply "
    "carefully e.g such which who here make sure ensure remember note important needs ever "
    "but".split()
)
"""The same for a skill's instructions, in which `may` and `any` carry meaning."""

_NUMBERS = "zero one two three four five six seven eight nine ten eleven twelve"
NUMBER_WORDS = {word: str(number) for number, word in enumerate(_NUMBERS.split())}


def words(text: str) -> list[str]:
    """The text's words, in lower case and without punctuation."""
    return _WORD.findall(folded(text))


def normalized(text: str) -> str:
    """The text's words with one space between them, so that equal wording compares equal."""
    return " ".join(words(text))


def similarity(one: str, other: str, at_least: float = 0) -> float:
    """The share of their characters that two texts have in common, or 0 if below `at_least`."""
    from rapidfuzz import fuzz

    return fuzz.ratio(one, other, score_cutoff=100 * at_least) / 100


def folded(text: str) -> str:
    """The text in one case, with one spelling of each character."""
    return unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")


def word_count(text: str) -> float:
    """About how many words a text has. A word is two Han characters, or four of Thai or kana."""
    spaced = len(re.sub(f"[{UNSPACED}\u3000-\u303f\uff00-\uff0f]", " ", text).split())
    han = len(re.findall("[\u3400-\u9fff]", text))
    return spaced + han / 2 + (len(re.findall(f"[{UNSPACED}]", text)) - han) / 4
