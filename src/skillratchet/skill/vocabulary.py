"""The words of an instruction that carry its meaning. The word lists are English."""

import re

from skillratchet.skill.words import UNSPACED, folded

NOT = "not"
_TOKEN = re.compile(
    r"(?<=`)[^`\s]+(?=`)|(?<=\")[^\"\w\s]{1,3}(?=\")|(?<=\w )[*/^](?= \w)|"
    rf"[{UNSPACED}]|(?<!\w)-?\d+(?:[.,:]\d+)*|[<>!=]=|[<>=%$+\u20ac\u00a3]"
    rf"|(?<![\w-])--?[a-z][\w-]*|[^\W_{UNSPACED}]+(?:[_./'][^\W_{UNSPACED}]+)*"
)
_LIST_MARK = re.compile(r"^\s*(?:>\s*)*(?:(?:\d+[.)]|[-+*])\s+)?", re.MULTILINE)


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


_FILLER = _set(
    "a an the this that these those it its they them their you your we our i is are was were be "
    "been being am do does did have has had will would shall should must to of in on at "
    "by for with as so then also just please always kindly really very simply carefully e.g such "
    "like which who there here make sure ensure remember note important need needs ever "
    "and but about"
)
_NEGATIONS = _set(
    "not no never none nor neither cannot without avoid nothing nobody dont nicht nie kein keine "
    "pas jamais nunca sin non \u043d\u0435 \u4e0d \u6ca1 \u52ff \u522b \u7981"
)
_OPPOSITES = _set(
    "before after first last more less most least above below over under minimum maximum up down "
    "true false ascending descending include exclude enable disable allow deny accept reject only "
    "unless except may optional upper lower uppercase lowercase left right earliest latest oldest "
    "newest increase decrease add remove start stop short long or half twice once"
)
_NUMBER_WORDS = dict(
    zip(
        "zero one two three four five six seven eight nine ten eleven twelve".split(),  # noqa: SIM905
        map(str, range(13)),
        strict=True,
    )
)
_LARGER_NUMBERS = re.compile(
    r"(?:thir|four|fif|six|seven|eigh|nine)teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
    r"|hundred|thousand|million|billion|second|third|fourth|fifth"
)
_SYNONYMS = {
    word: group[0]
    for group in map(
        str.split,
        (
            "if when whenever where",
            "check verify confirm validate",
            "answer reply respond response",
            "use utilise utilize employ",
            "show display",
            "give provide",
            "tell inform",
            "choose pick select",
            "remove delete drop",
            "start begin",
            "short brief concise",
            "before prior",
            "under below",
            "over above",
            "add include",
            "may can could",
            "all each every",
            "maximum max",
            "minimum min",
            "say state mention",
        ),
    )
    for word in group
}


def _stem(word: str) -> str:
    for suffix, rest in (
        ("ies", "y"),
        ("ied", "y"),
        ("ing", ""),
        ("ed", ""),
        ("ly", ""),
        ("s", ""),
    ):
        if word.endswith(suffix) and len(word) - len(suffix) >= 2 and not word.endswith("ss"):
            word = word[: -len(suffix)] + rest
            break
    return re.sub(r"(?<=\w\w)e$|(?<=(\w))\1$", "", word)


_STEM_SYNONYMS = {_stem(word): _stem(first) for word, first in _SYNONYMS.items()}
_STEM_OPPOSITES = frozenset(map(_stem, _OPPOSITES))


def meaning(text: str) -> list[str]:
    """Stems, less filler, with negations, number words and common synonyms made alike."""
    found = []
    for token in _TOKEN.findall(_LIST_MARK.sub("", folded(text))):
        if token in _NEGATIONS or token.endswith("n't"):
            found.append(NOT)
            continue
        word = re.sub(r"'(?:s|re|ll|ve|d|m)$|(?<=\d),(?=\d{3}\b)", "", token)
        if word in _FILLER:
            continue
        if word.isalpha() and word not in _NUMBER_WORDS and not _LARGER_NUMBERS.fullmatch(word):
            word = _STEM_SYNONYMS.get(_stem(word), _stem(word))
        found.append(_NUMBER_WORDS.get(word, word))
    return found


def names_in(text: str) -> list[str]:
    """Words such as `JSON` or `Paris` that are capitalised within a sentence in ordinary case."""
    if text.isupper() or text.istitle():
        return []
    return sorted(
        set(meaning(" ".join(re.findall(r"(?<=[a-z,] )[A-Z]\w+", " ".join(text.split())))))
    )


def is_decisive(token: str) -> bool:
    """Whether changing this one token makes another idea: a number, negation, name or opposite."""
    return (
        token == NOT
        or token in _STEM_OPPOSITES
        or not token.isalpha()
        or bool(_LARGER_NUMBERS.fullmatch(token))
    )


def negates(one: str, other: str) -> bool:
    """Whether two words oppose each other, as `unsafe` and `safe` do, or `any` and `all`."""
    if {one, other} == {"any", _stem("all")}:
        return True
    short, long = sorted((one, other), key=len)
    return long.endswith(short) and long[: -len(short)] in ("un", "in", "im", "non", "dis", "ir")
