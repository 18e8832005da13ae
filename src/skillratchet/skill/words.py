"""Text as words, for comparisons that ignore case, punctuation and wrapping."""

import re
import unicodedata

UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
"""Thai, kana and Han are written without spaces, so each character counts as a word."""

_WORD = re.compile(rf"[{UNSPACED}]|[^\W_{UNSPACED}]+")
FILLERS = frozenset(
    re.split(
        r"\s",
        "a an the i me my we us our you your it its this that these those is are was were be am do "
        "does did have has had can could would will shall should may might please kindly hi hello "
        "hey thanks thank just so of to for in on at as by with about and s m d ll ve re what how "
        "there any some like want need tell know let help possible quick question",
    )
)
"""Words that can come and go while a request stays the same."""


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")


def word_count(text: str) -> float:
    """About how many words it has. One takes two Han characters, or four of Thai or kana."""
    spaced = len(re.sub(f"[{UNSPACED}\u3000-\u303f\uff00-\uff0f]", " ", text).split())
    han = len(re.findall("[\u3400-\u9fff]", text))
    return spaced + han / 2 + (len(re.findall(f"[{UNSPACED}]", text)) - han) / 4


def words(text: str) -> list[str]:
    return _WORD.findall(folded(text))
