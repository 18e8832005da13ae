"""Finding cases and their answers in a data file, whatever its format, quoting or line breaks."""

import json
import re
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

from skillratchet.contracts.cases import Case

_DATA_FILE = re.compile(r"\.(json|jsonl|ndjson|yaml|yml|csv|tsv)(\.\w+|~)?$", re.IGNORECASE)
_ONLY_WORDS = bytes(c if c > 127 or chr(c).isalnum() else ord(" ") for c in range(256)).lower()
_ESCAPED_BREAK = re.compile(rb"\\[nrt]")
_WORDS_COMPARED = 40


def is_data_file(name: str) -> bool:
    """A backup of one, such as `cases.json.bak`, is one too."""
    return bool(_DATA_FILE.search(name))


def vocabulary_of(content: bytes) -> Sequence[int]:
    """The hashes of its words, which are small enough to keep for the next search."""
    return array("q", map(hash, set(_words(content))))


class AnswerSearch:
    """An index of cases by the rarest word of each input, so that a file is read once."""

    def __init__(self, cases: Sequence[Case], *, by_id: bool = False) -> None:
        """With `by_id`, a case's id may stand in a file in place of its input."""
        answered = [(c, a) for c in cases if (a := c.expected.strip() or next(iter(c.rubric), ""))]
        self.size = len(answered)
        asked = [
            (case.id, question, _forms(answer))
            for case, answer in answered
            for text in ((case.input, case.id) if by_id and not case.id.isdigit() else [case.input])
            for question in _forms(text)
        ]
        uses = Counter(word for _, question, _ in asked for word in set(question.split()))
        self._by_word: dict[bytes, list[tuple[str, bytes, set[bytes]]]] = defaultdict(list)
        for entry in asked:
            rarest = min(entry[1].split(), key=lambda word: (uses[word], -len(word)))
            self._by_word[rarest].append(entry)
        self._hashes = set(map(hash, self._by_word))

    def may_find(self, vocabulary: Iterable[int]) -> bool:
        return not self._hashes.isdisjoint(vocabulary)

    def finds(self, content: bytes, least: int) -> bool:
        """Whether it sets that many of the cases, or else all of them, beside their answers."""
        wanted = max(1, min(least, self.size))
        return len(list(islice(self._cases_in(_words(content)), wanted))) == wanted

    def _cases_in(self, words: list[bytes]) -> Iterator[str]:
        shared, found = self._by_word.keys() & words, set[str]()
        text = _joined(words) if shared else b""
        for name, question, answers in (entry for w in shared for entry in self._by_word[w]):
            if name not in found and question in text and any(a in text for a in answers):
                found.add(name)
                yield name


def _forms(text: str) -> set[bytes]:
    """Its first words, as they are and as JSON escapes them."""
    spellings = text.encode(errors="replace"), json.dumps(text).encode()
    return {_joined(words[:_WORDS_COMPARED]) for words in map(_words, spellings) if words}


def _words(content: bytes) -> list[bytes]:
    return _ESCAPED_BREAK.sub(b" ", content).translate(_ONLY_WORDS).split()


def _joined(words: Iterable[bytes]) -> bytes:
    return b" " + b" ".join(words) + b" "
