"""Whether a draft repeats another case, varies it, or copies the skill's own words.

Cases are compared by their words, erring towards one family, since too few families only understate
what a suite can prove. A paraphrase that shares few words with its source is left to
`cases.similarity`, which goes by the answer.
"""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from rapidfuzz import fuzz
from rapidfuzz.distance import Indel, Postfix, Prefix

from skillratchet.base.canonical import canonical
from skillratchet.base.json_text import text_of
from skillratchet.base.phrases import clip
from skillratchet.cases.grow.drafts import LISTING
from skillratchet.cases.grow.seeds import Dropped, Seeds
from skillratchet.contracts.cases import Case
from skillratchet.skill.legacy_text import as_text
from skillratchet.skill.target import entry_points
from skillratchet.skill.tree import ENTRY_POINT, Package
from skillratchet.skill.words import FILLERS, normalized, similarity, words
from skillratchet.trials.attachments import place_of, runnable
from skillratchet.trials.case_checks import judged_rubric

_SAME_CHARACTERS, _SAME_TEMPLATE, _SAME_TERMS = 0.9, 0.7, 0.65
_SAME_CRITERIA = 0.5
_TYPO = 75
_SHORTEST_QUOTE = 4
_SLOT = "0"
_FILE_NAME = re.compile(r"(?<![\w./-])[\w./-]+\.[A-Za-z]\w{1,4}\b", re.ASCII)
_NAME = re.compile(r"(?<=[\w,] )[A-Z][a-z]+")
_FIGURE = re.compile(r"\d+(?:[.,]\d+)*|[+*/=<>%^]|-(?=\s*\d)")
_NUMBER = re.compile(r"\d[\d.,]*\d")
_BREAK = re.compile(r"[.:?!]\s|\n")

_PROSE = (".md", ".markdown", ".txt", ".rst")
_COPIES = {"input": (4, 10), "criterion": (5, 12), "expected answer": (12, 12), "file": (30, 30)}
"""The fewest words that count as copied: as the whole of such a text, and as a run inside it."""
_SHORTEST_WORD = 2
"""The mean length of a word, below which text is Thai, kana or Han, and a copy takes more."""


@dataclass(frozen=True)
class Boilerplate:
    """The sentences that every seed opens and closes with, as a prompt's template gives them."""

    opening: str = ""
    closing: str = ""

    @staticmethod
    def of(seeds: Sequence[Case]) -> "Boilerplate":
        texts = list({_asked(case) for case in seeds})
        if len(texts) < 2:
            return Boilerplate()
        one = texts[0]
        opening = one[: min(Prefix.similarity(one, text) for text in texts)]
        closing = one[len(one) - min(Postfix.similarity(one, text) for text in texts) :]
        last, first = [*_BREAK.finditer(opening)][-1:], _BREAK.search(closing)
        return Boilerplate(
            opening[: last[0].end()] if last else "", closing[first.end() :] if first else ""
        )

    def removed(self, text: str) -> str:
        return text.removeprefix(self.opening).removesuffix(self.closing).strip() or text


@dataclass(frozen=True)
class Wording:
    """What is compared of a case."""

    text: str
    """Its words, in lower case."""
    figures: tuple[str, ...]
    """Its numbers and arithmetic signs."""
    content: tuple[str, ...]
    """Its words without fillers."""
    template: tuple[str, ...]
    """Its words, with a slot for each number, name and file."""
    terms: frozenset[str]
    """The stems of the template's words without fillers."""
    criteria: frozenset[str]
    """The same, of its criteria in words."""
    answers: frozenset[str]
    """The numbers of two digits or more that it is graded on."""
    files: frozenset[bytes]
    grading: bytes

    @staticmethod
    def of(case: Case, contents: Iterable[bytes], boilerplate: Boilerplate) -> "Wording":
        """`contents` stand for its files, whose names may differ where the task does not."""
        asked = boilerplate.removed(_asked(case))
        said, template = words(asked), _template(asked)
        checks = [{**check, "path": None, "label": None} for check in case.checks]
        rubric = judged_rubric(case)
        wanted = [case.expected, *rubric, *(text_of(check.get("expected")) for check in checks)]
        return Wording(
            text=" ".join(said) or asked,
            figures=tuple(_FIGURE.findall(asked)),
            content=tuple(word for word in said if word not in FILLERS),
            template=template,
            terms=_terms(template),
            criteria=_terms(word for line in rubric for word in _template(line)),
            answers=frozenset(_NUMBER.findall(" ".join(wanted))),
            files=frozenset(contents),
            grading=canonical([words(case.expected), rubric, repr(checks), case.should_trigger]),
        )

    def is_duplicate_of(self, other: "Wording") -> bool:
        return self.text == other.text and self._has_the_data_of(other)

    def is_near_duplicate_of(self, other: "Wording") -> bool:
        """Whether it differs only by fillers, typing errors or a few more words."""
        if not self._has_the_data_of(other):
            return False
        if self.grading != other.grading:
            return bool(self.content) and self.content == other.content
        own, theirs = set(self.content), set(other.content)
        added, lost = sorted(own - theirs), sorted(theirs - own)
        if not added and not lost:
            return bool(own)
        is_swapped = added and lost and fuzz.ratio(" ".join(added), " ".join(lost)) < _TYPO
        return not is_swapped and self._text_likeness(other) > 0

    def kinship(self, other: "Wording") -> float:
        """How alike they are, up to 1. It is 0 unless they are variants of one task."""
        if self.files and self.files == other.files and self.answers & other.answers:
            return 1  # however they ask, they want one figure from one file
        if self._tests_other_files_for_other_things(other):
            return self._text_likeness(other)
        template = Indel.normalized_similarity(
            self.template, other.template, score_cutoff=_SAME_TEMPLATE - 1e-6
        )
        shared, terms = len(self.terms & other.terms), _overlap(self.terms, other.terms)
        score = max(self._text_likeness(other), template, terms if terms >= _SAME_TERMS else 0)
        return score or (_SAME_TERMS if shared and self._holds_or_is_in(other, shared) else 0)

    def _tests_other_files_for_other_things(self, other: "Wording") -> bool:
        """Requests to work on a file all sound alike. The task is in the file and the criteria."""
        has_both = all((self.files, other.files, self.criteria, other.criteria))
        is_apart = has_both and self.files.isdisjoint(other.files)
        return is_apart and _overlap(self.criteria, other.criteria) < _SAME_CRITERIA

    def _holds_or_is_in(self, other: "Wording", shared: int) -> bool:
        """Whether one is the other with more text around it."""
        short, long = sorted((self, other), key=lambda wording: len(wording.text))
        if len(short.template) < _SHORTEST_QUOTE or shared < _SAME_TERMS * len(short.terms):
            return False
        return fuzz.partial_ratio(short.text, long.text, score_cutoff=100 * _SAME_CHARACTERS) > 0

    def _text_likeness(self, other: "Wording") -> float:
        return similarity(self.text, other.text, _SAME_CHARACTERS)

    def _has_the_data_of(self, other: "Wording") -> bool:
        return (self.figures, self.files) == (other.figures, other.files)


def _asked(case: Case) -> str:
    """The case's input without the folders of its files, or the line that lists them."""
    text = text_of(case.given).partition(LISTING)[0]
    for place in map(place_of, case.files):
        text = text.replace(place, PurePosixPath(place).name)
    return text


def _template(asked: str) -> tuple[str, ...]:
    text = _FILE_NAME.sub(f" {_SLOT} ", asked)
    if 2 * len(_NAME.findall(text)) < len(text.split()):  # in a title, capitals mark no name
        text = _NAME.sub(_SLOT, text)
    slotted = [_SLOT if word.isdigit() else word for word in words(text)] or [asked]
    pairs = zip(slotted, ["", *slotted], strict=False)
    return tuple(word for word, before in pairs if not word == before == _SLOT)


def terms_of(text: str) -> frozenset[str]:
    """The stems of its words, without fillers."""
    return _terms(words(text))


def _terms(template: Iterable[str]) -> frozenset[str]:
    return frozenset(_stem(word) for word in template if word != _SLOT and word not in FILLERS)


def _overlap(one: frozenset[str], other: frozenset[str]) -> float:
    """Dice's coefficient."""
    return 2 * len(one & other) / max(1, len(one) + len(other))


def _stem(word: str) -> str:
    return re.sub(r"(?<=\w{3})(?:ing|ed|es|e|s)$", "", word)


def prose_of(skill: Package, root: Path, seeds: Seeds) -> dict[str, str]:
    """SKILL.md and then its other documents, without any that belong to the cases."""
    own = [seeds.path.resolve(), *(each.source.resolve() for each in seeds.attachments.values())]
    own += [(seeds.path.parent / name).resolve() for name in seeds.linked]
    files = runnable(skill)
    entries = entry_points(files)  # several, in a folder of skills or a plug-in
    others = [
        path
        for path in sorted(files)
        if path not in entries and path.lower().endswith(_PROSE)
        if not any(map((root / path).resolve().is_relative_to, own))
    ]
    texts = {path: as_text(files[path].content) or "" for path in (*entries, *others)}
    return {ENTRY_POINT: "\n\n".join(map(texts.pop, entries)), **texts}


class SkillText:
    """The skill's own words. A case that quotes them rewards the wording, and not the task."""

    def __init__(self, prose: Iterable[str], seeds: Iterable[Case]) -> None:
        self._skill = _joined(prose)
        self._seeds = _joined(text for case in seeds for _, text in _texts(case))
        self._words = set(self._skill.split())

    def require_own_words(self, case: Case, files: Iterable[bytes]) -> None:
        """Drops a case that quotes the skill, unless the seeds use that phrase too."""
        for kind, text in (*_texts(case), *(("file", file.decode()) for file in files)):
            for phrase in self._phrases(words(text), *_COPIES[kind]):
                if phrase in self._skill and phrase not in self._seeds:
                    quoted = clip(phrase.strip(), 80)
                    raise Dropped("copies_skill", f"its {kind} repeats the skill's {quoted!r}")

    def _phrases(self, said: list[str], whole: int, run: int) -> Iterator[str]:
        if sum(map(len, said)) < _SHORTEST_WORD * len(said):
            whole, run = 2 * whole, 2 * run
        size = min(run, len(said))
        for start in range(len(said) - size + 1) if size >= whole else ():
            if self._words.issuperset(phrase := said[start : start + size]):
                yield f" {' '.join(phrase)} "


def _joined(texts: Iterable[str]) -> str:
    return "|".join(f" {normalized(text)} " for text in texts)


def _texts(case: Case) -> Iterator[tuple[str, str]]:
    yield "input", text_of(case.given)
    yield "expected answer", case.expected
    yield from (("criterion", line) for line in judged_rubric(case))
    for check in case.checks:
        kind = "criterion" if check.get("kind") == "rubric" else "expected answer"
        yield kind, text_of(check.get("expected"))
