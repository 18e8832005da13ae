"""Text as words, for comparisons that ignore case, punctuation and wrapping."""

import re
import unicodedata

UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
"""Thai, kana and Han are written without spaces, so each character counts as a word."""

_WORD = re.compile(rf"[{UNSPACED}]|[^\W_{UNSPACED}]+")


def folded(text: str) -> str:
    return unicodedata.normalize("NFKC", text).casefold().replace("\u2019", "'")


def word_count(text: str) -> float:
    """About how many words it has. One takes two Han characters, or four of Thai or kana."""
    spaced = len(re.sub(f"[{UNSPACED}\u3000-\u303f\uff00-\uff0f]", " ", text).split())
    han = len(re.findall("[\u3400-\u9fff]", text))
    return spaced + han / 2 + (len(re.findall(f"[{UNSPACED}]", text)) - han) / 4


def words(text: str) -> list[str]:
    return _WORD.findall(folded(text))
