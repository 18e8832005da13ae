"""Edit signatures, which recognise an edit that was tried before in other words.

A prose edit is reduced to the stems that it removes and adds, so its signature is the same on
another parent. An edit to code or data is a digest of its tokens. The word lists are English.
Workspaces store signatures, so the result of `signature` must not change.
"""

import re
from itertools import pairwise

from skillratchet.base.canonical import canonical, sha256
from skillratchet.base.model import Model, optional
from skillratchet.skill.diff import FileChange, hunks
from skillratchet.skill.markdown import is_markdown
from skillratchet.skill.tree import Package
from skillratchet.skill.words import INSTRUCTION_FILLERS, NUMBER_WORDS, UNSPACED, folded

_NOT = "not"
_TOKEN = re.compile(
    r"(?<=`)[^`\s]+(?=`)|(?<=\")[^\"\w\s]{1,3}(?=\")|(?<=\w )[*/^](?= \w)|"
    rf"[{UNSPACED}]|(?<!\w)-?\d+(?:[.,:]\d+)*|[<>!=]=|[<>=%$+\u20ac\u00a3]"
    rf"|(?<![\w-])--?[a-z][\w-]*|[^\W_{UNSPACED}]+(?:[_./'][^\W_{UNSPACED}]+)*"
)
_LIST_MARK = re.compile(r"^\s*(?:>\s*)*(?:(?:\d+[.)]|[-+*])\s+)?", re.MULTILINE)

_LARGER_NUMBERS = re.compile(
    r"(?:thir|four|fif|six|seven|eigh|nine)teen|(?:twen|thir|for|fif|six|seven|eigh|nine)ty"
    r"|hundred|thousand|million|billion|second|third|fourth|fifth"
)
_SYNONYMS = (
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
)

_SUFFIXES = {"ies": "y", "ied": "y", "ing": "", "ed": "", "ly": "", "s": ""}

_ALIKE = 0.8
_SHORT_EDIT = 3
_CONTEXT = 3
_LONGEST_REORDERED = 60
_CODE_SPAN = re.compile(r"`([^`\n]+)`")


def _set(text: str) -> frozenset[str]:
    return frozenset(text.split())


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


def _stem(word: str) -> str:
    for suffix, rest in _SUFFIXES.items():
        if word.endswith(suffix) and len(word) - len(suffix) >= 2 and not word.endswith("ss"):
            word = word[: -len(suffix)] + rest
            break
    return re.sub(r"(?<=\w\w)e$|(?<=(\w))\1$", "", word)


_STEM_SYNONYMS = {
    _stem(word): _stem(group[0]) for group in map(str.split, _SYNONYMS) for word in group
}
_STEM_OPPOSITES = frozenset(map(_stem, _OPPOSITES))


class FileSignature(Model):
    """The words that an edit takes out of a file and puts in, or else an exact digest."""

    path: str
    removed: list[str] = []
    added: list[str] = []
    before: list[str] = []
    after: list[str] = []
    names: list[str] = []
    exact: str | None = None
    code: list[str] | None = optional(None, "The code spans that it puts in, as they are written.")


class Signature(Model):
    files: list[FileSignature]


def signature(changes: list[FileChange], candidate: Package) -> Signature:
    worded = [_prose_signature(change) for change in changes if _is_prose(change.path)]
    worded = [item for item in worded if item.removed or item.added]
    others = [change for change in changes if not _is_prose(change.path)]
    # Re-wrapping another file alongside the edit does not make it a new idea.
    exact = others if worded or others else changes
    return Signature(files=[*worded, *(_exact_signature(change, candidate) for change in exact)])


def same_idea(one: Signature, other: Signature) -> bool:
    """Whether two edits make the same change, whatever their wording."""
    return len(one.files) == len(other.files) and all(map(_same_edit, one.files, other.files))


def _is_prose(path: str) -> bool:
    return is_markdown(path) or path.lower().endswith((".txt", ".rst"))


def _prose_signature(change: FileChange) -> FileSignature:
    old, new = _stems("\n".join(change.deleted)), _stems("\n".join(change.added))
    edits = hunks(old, new)
    if not edits:
        return FileSignature(path=change.path)
    start, end = change.hunks[0].new_start, change.hunks[-1].new_end
    lead = _stems("\n".join(change.new[max(0, start - 4) : start])) + new[: edits[0].new_start]
    trail = new[edits[-1].new_end :] + _stems("\n".join(change.new[end : end + 4]))
    return FileSignature(
        path=change.path,
        removed=[word for h in edits for word in old[h.old_start : h.old_end]],
        added=[word for h in edits for word in new[h.new_start : h.new_end]],
        before=lead[-_CONTEXT:],
        after=trail[:_CONTEXT],
        names=[name for name in _names_in("\n".join(change.added)) if name not in old],
        code=sorted(_code_spans(change.added) - _code_spans(change.deleted)) or None,
    )


def _code_spans(lines: list[str]) -> set[str]:
    return {" ".join(span.split()) for span in _CODE_SPAN.findall("\n".join(lines))}


def _exact_signature(change: FileChange, candidate: Package) -> FileSignature:
    """In code, data and layout, case, punctuation and place all matter; only spacing does not."""
    parts: list[object] = [
        [
            _tokens([line for line in change.old[: hunk.old_start] if line.strip()][-1:]),
            _tokens(change.old[hunk.old_start : hunk.old_end]),
            _tokens(change.new[hunk.new_start : hunk.new_end]),
            [len(line) - len(line.lstrip()) for line in change.new[hunk.new_start :][:1]],
        ]
        for hunk in change.hunks
    ]
    if change.binary_bytes or _tokens(change.deleted) == _tokens(change.added):
        parts.append(candidate.entries.get(change.path))
    return FileSignature(path=change.path, exact=sha256(canonical(parts)))


def _tokens(lines: list[str]) -> list[str]:
    return re.findall(r"\w+|\S", "\n".join(lines))


def _stems(text: str) -> list[str]:
    """The text's stems without fillers. Negations, numbers and synonyms get one form each."""
    found = []
    for token in _TOKEN.findall(_LIST_MARK.sub("", folded(text))):
        if token in _NEGATIONS or token.endswith("n't"):
            found.append(_NOT)
            continue
        word = re.sub(r"'(?:s|re|ll|ve|d|m)$|(?<=\d),(?=\d{3}\b)", "", token)
        if word in INSTRUCTION_FILLERS:
            continue
        if word.isalpha() and word not in NUMBER_WORDS and not _LARGER_NUMBERS.fullmatch(word):
            word = _STEM_SYNONYMS.get(_stem(word), _stem(word))
        found.append(NUMBER_WORDS.get(word, word))
    return found


def _names_in(text: str) -> list[str]:
    """Words such as `JSON` or `Paris` that are capitalised within a sentence in ordinary case."""
    if text.isupper() or text.istitle():
        return []
    return sorted(
        set(_stems(" ".join(re.findall(r"(?<=[a-z,] )[A-Z]\w+", " ".join(text.split())))))
    )


def _is_decisive(token: str) -> bool:
    """Whether changing this one token makes another idea: a number, negation, name or opposite."""
    return (
        token == _NOT
        or token in _STEM_OPPOSITES
        or not token.isalpha()
        or bool(_LARGER_NUMBERS.fullmatch(token))
    )


def _negates(one: str, other: str) -> bool:
    """Whether two words oppose each other, as `unsafe` and `safe` do, or `any` and `all`."""
    if {one, other} == {"any", _stem("all")}:
        return True
    short, long = sorted((one, other), key=len)
    return long.endswith(short) and long[: -len(short)] in ("un", "in", "im", "non", "dis", "ir")


def _same_edit(one: FileSignature, other: FileSignature) -> bool:
    if one.path != other.path or one.exact != other.exact:
        return False
    if one.exact:
        return True
    if _differ_in_case(one.code or [], other.code or []):
        return False
    # A few words, or moved words, say little without the place where they went.
    needs_place = max(len(one.added), len(one.removed)) < _SHORT_EDIT or (
        sorted(one.added) == sorted(one.removed)
    )
    if needs_place and one.before != other.before and one.after != other.after:
        return False
    if not (set(one.names) <= set(other.added) and set(other.names) <= set(one.added)):
        return False
    return _alike(one.added, other.added) and _alike(one.removed, other.removed)


def _differ_in_case(one: list[str], other: list[str]) -> bool:
    """Whether code spans differ only in case, as `%A` and `%a` do. Old signatures have none."""
    own, others = set(one) - set(other), set(other) - set(one)
    return not set(map(str.casefold, own)).isdisjoint(map(str.casefold, others))


def _alike(one: list[str], other: list[str]) -> bool:
    if one == other:
        return True
    # Words that only one side has bound the likeness, and settle nearly every comparison.
    if len(set(one).symmetric_difference(other)) > (1 - _ALIKE + 1e-9) * (len(one) + len(other)):
        return False
    if sorted(filter(_is_decisive, one)) != sorted(filter(_is_decisive, other)):
        return False
    if _swapped(one, other) or _negation_moved(one, other):
        return False
    # Rotations cover a clause moved to the front, and a diff that starts mid-sentence.
    turns = range(len(other)) if len(other) <= _LONGEST_REORDERED else range(1)
    return any(_close(one, other[turn:] + other[:turn]) for turn in turns)


def _close(one: list[str], other: list[str]) -> bool:
    from rapidfuzz.distance import Indel

    same_words = sorted(one) == sorted(other)
    return (same_words or Indel.normalized_similarity(one, other) >= _ALIKE - 1e-9) and (
        list(filter(_is_decisive, one)) == list(filter(_is_decisive, other))
    )


def _swapped(one: list[str], other: list[str]) -> bool:
    """Whether two words trade places, as in `miles to km` and `km to miles`."""
    if len(one) != len(other):
        return False
    differing = [(a, b) for a, b in zip(one, other, strict=True) if a != b]
    return len(differing) == 2 and differing[0] == differing[1][::-1]


def _negation_moved(one: list[str], other: list[str]) -> bool:
    negated = [{word for mark, word in pairwise(side) if mark == _NOT} for side in (one, other)]
    if (negated[0] ^ negated[1]) & set(one) & set(other):
        return True
    return any(_negates(a, b) for a in set(one) - set(other) for b in set(other) - set(one))
