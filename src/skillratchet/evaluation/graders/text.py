"""Graders that compare text: the whole of it, parts of it, or a pattern."""

import re

from skillratchet.contracts.cases import Case
from skillratchet.contracts.evaluation import TextGrader
from skillratchet.evaluation.graders import matching
from skillratchet.evaluation.graders.expected import ExpectedAnswer
from skillratchet.evaluation.graders.interface import Grade, Work
from skillratchet.formats.model_output import json_in
from skillratchet.importers.interface import text_of
from skillratchet.skill.words import folded

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_LETTER = r"[^\W_\u0e00-\u109f\u1780-\u17ff\u2e80-\ud7ff]"
"""Or a digit. Not of a script, such as Thai or Chinese, whose words have no spaces between them."""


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
        wanted = [_plain(self.settings, text_of(part)) for part in parts]
        if self.settings.whole_words:
            said = _COLOUR.sub("", said)
            return all(re.search(_on_its_own(part), said) for part in wanted)
        return all(part in said for part in wanted)


class RegexMatch(ExpectedAnswer):
    settings: TextGrader

    def matches(self, case: Case, text: str) -> bool:
        return self._graded(case, text).passed

    def grade(self, work: Work) -> Grade:
        return self._graded(work.case, work.output.text)

    def _graded(self, case: Case, text: str) -> Grade:
        flags = re.IGNORECASE if self.settings.ignore_case else re.NOFLAG
        try:
            re.compile(case.expected, flags)
        except (re.error, OverflowError, RecursionError) as error:
            raise ValueError(f"its `expected` is not a regular expression ({error})") from None
        return matching.search(case.expected, flags, text.strip())


def _on_its_own(text: str) -> str:
    """It finds `no` in `no.` but not `know`, and `5` in `$5.00` but not `-5` or `5.2`."""
    before = after = ""
    if re.match(r"\d", text):
        before = r"(?<!\d[.,])(?<!(?<!\w)[-.\u2212])"
    if re.match(r"\d", text[-1:]):
        after = ("0*" if re.search(r"\.\d+$", text) else r"(?:\.0+)?") + r"(?![.,]\d)"
    before += rf"(?:(?<!{_LETTER})|(?<=\\[nt]))" * bool(re.match(_LETTER, text))
    after += f"(?!{_LETTER})" * bool(re.match(_LETTER, text[-1:]))
    return before + re.escape(text) + after


def _plain(settings: TextGrader, text: str) -> str:
    text = text.replace("\r\n", "\n").strip()
    return folded(text) if settings.ignore_case else text
