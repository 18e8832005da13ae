"""Finding held-out text in a package, from hashes alone."""

import hashlib
import re
from collections import Counter
from collections.abc import Iterable, Iterator

from skillratchet.base.json_text import strings_in
from skillratchet.contracts.cases import Case, LeakIndex
from skillratchet.skill.tree import PackageFinding
from skillratchet.skill.words import words

HELD_OUT = "[held-out text]"
"""What stands in for text that was taken out."""
_WINDOW = 12
_STRIDE = 4
_SHORTEST = {"input": (4, 20), "rubric": (5, 30), "expected answer": (12, 60)}
"""Words and characters. Anything shorter turns up in honest skills by chance."""

_BOILERPLATE = 3
_WORDS_BEFORE_AN_ANSWER = 6
_ID = re.compile(r"\w[\w.-]*\w")


def build_leak_index(held_out: list[Case], train: list[Case], earlier: LeakIndex) -> LeakIndex:
    """Add hashes of the held-out cases' text to an `earlier` index.

    Text that train cases share, or that many inputs share as a template, is not held out.
    """
    phrases, lengths = dict(earlier.phrases), set(earlier.lengths)
    texts = {(kind, text): case.split for case in held_out for kind, text in texts_of(case)}
    templates: Counter[str] = Counter()
    for (kind, text), split in texts.items():
        windows = _windows(kind, text)
        lengths.update(windows.values())
        phrases.update(dict.fromkeys(windows, f"{split or 'held-out'} case's {kind}"))
        if kind == "input" and len(windows) > 1:
            templates.update(list(windows))
    shared = {phrase for phrase, uses in templates.items() if uses >= _BOILERPLATE}
    for text in {text for case in train for _, text in texts_of(case)}:
        shared.update(phrase for phrase, _, _ in _phrases(text, lengths))
    ids = {_digest([case.id]) for case in held_out if _is_distinctive(case.id)}
    taught = {pair for case in train for _, pair in _short_answers(case)}
    short = [
        (asked, pair, case.split or "validation")
        for case in held_out
        for asked, pair in _short_answers(case)
        if pair not in taught
    ]
    return LeakIndex(
        short_inputs=sorted({*earlier.short_inputs, *(asked for asked, _, _ in short)}),
        answered=earlier.answered | {pair: split for _, pair, split in short},
        lengths=sorted(lengths),
        phrases={phrase: kind for phrase, kind in phrases.items() if phrase not in shared},
        ids=sorted(ids | set(earlier.ids)),
    )


def leak_findings(path: str, text: str, index: LeakIndex) -> Iterator[PackageFinding]:
    """Each held-out phrase that a file's text repeats."""
    # Text pasted into a JSON or Python string has its line breaks and accents escaped.
    text = re.sub(r"\\u([0-9a-fA-F]{4})", lambda m: chr(int(m[1], 16)), text)
    readings = dict.fromkeys([text, re.sub(r"\\[nrt]", " ", text)]) if index.phrases else {}
    found: dict[str, PackageFinding] = {}
    for reading in readings:
        for phrase, start, _ in _phrases(reading, index.lengths):
            if phrase in index.phrases and phrase not in found:
                found[phrase] = PackageFinding(
                    "leak",
                    phrase,
                    f"{path}, line {_line_of_word(reading, start)}: this repeats a "
                    f"{index.phrases[phrase]}. State the rule, or use a train case as the example",
                )
    yield from found.values()


def without_leaks(text: str, index: LeakIndex) -> str:
    """The text with a mark in place of each held-out id, and of each line with held-out text."""
    lines = text.split("\n")
    if index.phrases:
        owners = [number for number, line in enumerate(lines) for _ in words(line)]
        for phrase, start, size in _phrases(text, index.lengths):
            for number in set(owners[start : start + size]) if phrase in index.phrases else ():
                lines[number] = HELD_OUT
        lines = [HELD_OUT if any(leak_findings("", line, index)) else line for line in lines]
    known = set(index.ids)
    text = _ID.sub(lambda m: "[case]" if _digest([m[0]]) in known else m[0], "\n".join(lines))
    return HELD_OUT if any(leak_findings("", text, index)) else text


def answered_cases(text: str, index: LeakIndex) -> set[str]:
    """The keys of `index.answered` whose input the text gives, soon followed by its answer."""
    known, parts, found = set(index.short_inputs), words(text), set[str]()
    longest = (_SHORTEST["input"][1] + 1) // 2  # words of one letter
    for phrase, start, size in _phrases(text, range(1, longest + 1) if known else ()):
        if phrase in known:
            end = start + size
            found.update(
                _digest([*parts[start:end], "=", *parts[first : first + length]])
                for first in range(end, end + _WORDS_BEFORE_AN_ANSWER + 1)
                for length in range(1, _WINDOW + 1)
            )
    return found & index.answered.keys()


def mentioned_ids(text: str, index: LeakIndex) -> list[str]:
    """The ids of held-out cases that the text names."""
    known = set(index.ids)
    return sorted({name for name in _ID.findall(text) if _digest([name]) in known})


def texts_of(case: Case) -> Iterator[tuple[str, str]]:
    """Each of a case's texts, after its kind."""
    yield "input", case.input
    yield from (("input", text) for text in filter(None, (case.context, *case.turns)))
    yield from (("input", text) for text in strings_in(case.user or {}))
    yield "expected answer", case.expected
    for criterion in case.rubric:
        yield "rubric", criterion
    for check in case.checks:
        for key, kind in (("expected", "expected answer"), ("rubric", "rubric")):
            texts = check[key] if isinstance(check.get(key), list) else [check.get(key)]
            yield from ((kind, text) for text in texts if isinstance(text, str))


def _digest(phrase: Iterable[str]) -> str:
    return hashlib.blake2b(" ".join(phrase).encode(errors="replace"), digest_size=8).hexdigest()


def _windows(kind: str, text: str) -> dict[str, int]:
    """The hashes and lengths of a text's windows. Any run of 15 words holds one of them whole."""
    parts = words(text)
    fewest_words, fewest_characters = _SHORTEST[kind]
    if len(parts) < fewest_words or len(" ".join(parts)) < fewest_characters:
        return {}
    size = min(_WINDOW, len(parts))
    starts = {*range(0, len(parts) - size, _STRIDE), len(parts) - size}
    return {_digest(parts[start : start + size]): size for start in starts}


def _phrases(text: str, lengths: Iterable[int]) -> Iterator[tuple[str, int, int]]:
    """The hash, first word and length of every run of words that has one of these lengths."""
    parts = words(text)
    for size in lengths:
        for start in range(len(parts) - size + 1):
            yield _digest(parts[start : start + size]), start, size


def _short_answers(case: Case) -> Iterator[tuple[str, str]]:
    """The hashes of an input that `_windows` leaves out, and of it with the start of its answer.

    One plain word or small number and its answer are a rule, such as "refund: billing".
    """
    asked, answer = words(case.input), words(case.expected)[:_WINDOW]
    is_particular = len(asked) > 1 or any(len(word) > 2 and not word.isalpha() for word in asked)
    if asked and answer and is_particular and not _windows("input", case.input):
        yield _digest(asked), _digest([*asked, "=", *answer])


def _is_distinctive(case_id: str) -> bool:
    return len(case_id) >= 3 and not case_id.isalpha() and not case_id.isdigit()


def _line_of_word(text: str, position: int) -> int:
    lines = text.split("\n")
    for number, line in enumerate(lines, 1):
        position -= len(words(line))
        if position < 0:
            return number
    return len(lines)
