"""The skill's own words: what the writer is shown of them, and whether a case copies them.

A case that quotes the skill rewards keeping that wording, and not doing the task.
"""

from collections.abc import Iterable, Iterator
from pathlib import Path

from skillratchet.contracts.cases import Case
from skillratchet.contracts.errors import clip
from skillratchet.evaluation.attachments import runnable
from skillratchet.formats.text import as_text
from skillratchet.growing.dropping import Dropped
from skillratchet.growing.seeds import Seeds, rubric_of
from skillratchet.importers.interface import text_of
from skillratchet.skill.tree import ENTRY_POINT, Package
from skillratchet.skill.words import words

_PROSE = (".md", ".markdown", ".txt", ".rst")
_COPIES = {"input": (4, 10), "criterion": (5, 12), "expected answer": (12, 12), "file": (30, 30)}
"""The fewest words that count as copied: as the whole of such a text, and as a run inside it."""
_SHORTEST_WORD = 2
"""Characters, on average. Thai, kana and Han have a word for each, so a copy there takes more."""


def prose_of(skill: Package, root: Path, seeds: Seeds) -> dict[str, str]:
    """SKILL.md and then its other documents, without any that belong to the cases."""
    own = [seeds.path.resolve(), *(each.source.resolve() for each in seeds.attachments.values())]
    own += [(seeds.path.parent / name).resolve() for name in seeds.linked]
    files = runnable(skill)
    others = [
        path
        for path in sorted(files)
        if path != ENTRY_POINT and path.lower().endswith(_PROSE)
        if not any(map((root / path).resolve().is_relative_to, own))
    ]
    return {path: as_text(files[path].content) or "" for path in (ENTRY_POINT, *others)}


class SkillText:
    def __init__(self, prose: Iterable[str], seeds: Iterable[Case]) -> None:
        self._skill = _joined(prose)
        self._seeds = _joined(text for case in seeds for _, text in _texts(case))
        self._words = set(self._skill.split())

    def require_own_words(self, case: Case, files: Iterable[bytes]) -> None:
        """What the seeds say too is the author's way to put a case, and may be used again."""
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
    return "|".join(f" {' '.join(words(text))} " for text in texts)


def _texts(case: Case) -> Iterator[tuple[str, str]]:
    yield "input", text_of(case.given)
    yield "expected answer", case.expected
    yield from (("criterion", line) for line in rubric_of(case))
    for check in case.checks:
        kind = "criterion" if check.get("kind") == "rubric" else "expected answer"
        yield kind, text_of(check.get("expected"))
