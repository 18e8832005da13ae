"""Keeping held-out answers out of what a train case's grader tells the proposer.

One file can grade many cases. A failed test quotes its own source and prints its values, held-out
answers among them.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass

_MARGIN = re.compile(r"^(?:[\s>+\-<|?]|E(?=\s)|\d+\s*[|:](?!\d))*")
"""What test runners and diffs put before a line that they quote."""
_VALUE = re.compile(r"""["']([^"'\n]+)["']|(\w*\d[\w.-]*)""")
_CELL = re.compile(r"[^,;\t|]+")
_VALUES_IN_A_LIST = 2


@dataclass(frozen=True)
class SharedAnswers:
    lines: frozenset[str]
    values: frozenset[str]
    """Their quoted texts, numbers and table cells."""

    @staticmethod
    def of(contents: Iterable[bytes]) -> "SharedAnswers":
        texts = (content.decode(errors="replace") for content in contents if b"\0" not in content)
        lines = frozenset(filter(None, (_bare(line) for t in texts for line in t.splitlines())))
        cells = (cell.strip() for line in lines for cell in _CELL.findall(line))
        return SharedAnswers(lines, frozenset([*cells, *(v for n in lines for v in _values(n))]))

    def are_in(self, line: str, own: str) -> bool:
        """Whether the line quotes them. `own` is the train case's text and the agent's reply."""
        bare = _bare(line)
        if bare in self.lines and any(word not in own for word in re.findall(r"\w+", bare)):
            return True
        foreign = {value for value in _values(line) if value in self.values and value not in own}
        return len(foreign) >= _VALUES_IN_A_LIST


def _bare(line: str) -> str:
    return _MARGIN.sub("", line).strip()


def _values(line: str) -> list[str]:
    return [quoted or word for quoted, word in _VALUE.findall(line)]
