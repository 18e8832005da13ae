"""Users' text in Markdown. In a code span or fence, nothing is a link, a mention or markup."""

import re
from collections.abc import Iterable, Sequence

from skillratchet.base.phrases import clip
from skillratchet.report.terminal.pieces import visible


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def code(text: str, most: int = 160) -> str:
    text = clip(visible(" ".join(text.split())), most)
    return f"{_fence(text, 1)} {text} {_fence(text, 1)}"


def cell(text: str, most: int = 160) -> str:
    """A table splits at a bar even inside a code span, unless it is escaped."""
    return code(text, most).replace("\\|", "\\ |").replace("|", "\\|")


def block(text: str, language: str = "") -> str:
    text = visible(text).rstrip("\n")
    return f"{_fence(text, 3)}{language}\n{text}\n{_fence(text, 3)}"


def table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    """Users' text must have been through `cell`."""
    return "\n".join(f"| {' | '.join(row)} |" for row in (header, ["---"] * len(header), *rows))
