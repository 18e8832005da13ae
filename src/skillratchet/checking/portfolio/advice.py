"""Keep, trim or drop, from what a skill's trials showed and what it costs."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

from skillratchet.contracts.portfolios import Advice, Finding
from skillratchet.skill.markdown import is_markdown
from skillratchet.skill.target import description_in
from skillratchet.skill.tree import ENTRY_POINT, File

_BYTES_IN_A_TOKEN = 4
_TOKENS_FOR_A_POINT = 100
_ALWAYS_LIGHT, _ALWAYS_HEAVY = 2_000, 5_000
"""The second is the most that the Agent Skills specification recommends for a SKILL.md."""


@dataclass(frozen=True)
class TextTokens:
    """Estimates from a skill's text."""

    description: int
    page: int
    """SKILL.md, which is read whenever the skill is used."""
    all_pages: int

    @staticmethod
    def of(files: Mapping[str, File]) -> "TextTokens":
        page = files.get(ENTRY_POINT, File(b"")).content
        description = description_in(page).encode(errors="replace")
        pages = b"".join(file.content for path, file in files.items() if is_markdown(path))
        sizes = (math.ceil(len(text) / _BYTES_IN_A_TOKEN) for text in (description, page, pages))
        return TextTokens(*sizes)


def is_heavy(worth: float, measured: int | None, text: TextTokens) -> bool:
    """Only tokens that its text can account for count. Trimming saves no turn of the agent's."""
    tokens = text.page if measured is None else min(measured, text.all_pages)
    return tokens > min(_ALWAYS_HEAVY, max(_ALWAYS_LIGHT, 100 * worth * _TOKENS_FOR_A_POINT))


def advice_for(finding: Finding) -> Advice:
    """Whatever is not settled is kept."""
    if finding in ("harms", "no_gain"):
        return "drop"
    return "trim" if finding == "heavy" else "keep"
