"""Graders that compare text: the whole of it, parts of it, or a pattern."""

import re

from skillratchet.contracts.cases import Case
from skillratchet.contracts.evaluation import TextGrader
from skillratchet.evaluation.graders.expected import ExpectedAnswer
from skillratchet.formats.model_output import json_in
from skillratchet.importers.interface import text_of
from skillratchet.skill.words import folded


class ExactMatch(ExpectedAnswer):
    settings: TextGrader

    def matches(self, case: Case, text: str) -> bool:
        if isinstance(case.wanted, str):
            return _plain(self.settings, text) == _plain(self.settings, case.expected)
        value = json_in(text)
        # In Python, True equals 1. As answers they differ.
        return value == case.wanted and isinstance(value, bool) == isinstance(case.wanted, bool)


class Contains(ExpectedAnswer):
    settings: TextGrader

    def matches(self, case: Case, text: str) -> bool:
        parts = case.wanted if isinstance(case.wanted, list) else [case.expected]
        said = _plain(self.settings, text)
        return all(_plain(self.settings, text_of(part)) in said for part in parts)


class RegexMatch(ExpectedAnswer):
    settings: TextGrader

    def matches(self, case: Case, text: str) -> bool:
        flags = re.IGNORECASE if self.settings.ignore_case else re.NOFLAG
        try:
            return bool(re.search(case.expected, text.strip(), flags))
        except re.error as error:
            raise ValueError(f"its `expected` is not a regular expression ({error})") from None


def _plain(settings: TextGrader, text: str) -> str:
    text = text.replace("\r\n", "\n").strip()
    return folded(text) if settings.ignore_case else text
