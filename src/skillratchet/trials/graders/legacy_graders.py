"""The graders of rules 1 and 2, for experiments that began under them.

Such an experiment goes on with these, so that no comparison mixes two gradings. Never change what
they pass.
"""

import re
from dataclasses import replace
from fractions import Fraction

from skillratchet.base.tables import read_number
from skillratchet.contracts.cases import Case
from skillratchet.gate.metrics import exact
from skillratchet.skill.words import folded
from skillratchet.trials.case_checks import GradingCheck
from skillratchet.trials.graders import actions, comparing, files, matching
from skillratchet.trials.graders.grader import Grade, Grader

_COLOUR = re.compile(r"\x1b\[[\d;]*m")
_LETTER = r"[^\W_\u0e00-\u109f\u1780-\u17ff\u2e80-\ud7ff]"
_NUMBER = re.compile(
    r"(?:(?<!\w)[-+\u2212])?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?(?:[eE][-+]?\d{1,2})?"
)


class _ExactMatch(comparing.ExactMatch):
    def is_same_text(self, case: Case, reply: str) -> bool:
        ignore_case = self.settings.ignore_case
        return _plain(reply.strip(), ignore_case) == _plain(case.expected.strip(), ignore_case)


class _Contains(comparing.Contains):
    def graded(self, case: Case, reply: str) -> Grade:
        said, *wanted = (
            _plain(each.strip(), self.settings.ignore_case)
            for each in (reply, *self.answers_of(case))
        )
        if self.settings.whole_words:
            said = _COLOUR.sub("", said)
            return Grade(passed=all(re.search(_on_its_own(part), said) for part in wanted))
        return Grade(passed=all(part in said for part in wanted))


class _RegexMatch(comparing.RegexMatch):
    def graded(self, case: Case, reply: str) -> Grade:
        return matching.search(case.expected, self.flags, reply.strip())


class _LastNumber(comparing.LastNumber):
    def matches(self, case: Case, text: str) -> bool:
        found = [number for number in _NUMBER.findall(text) if 0 < len(number) < 100]
        if not found:
            return False
        wanted = exact(read_number(case.expected.strip().removesuffix("%"), "."))
        return self.is_near(Fraction(found[-1].replace(",", "").replace("\u2212", "-")), wanted)


class _FileContains(files.FileContains):
    def lacking(self, case: Case, parts: list[str], content: str) -> list[str]:
        content = _plain(content, self.settings.ignore_case)
        return [part for part in parts if _plain(part, self.settings.ignore_case) not in content]


_GRADERS: dict[str, type[Grader]] = {
    "exact": _ExactMatch,
    "contains": _Contains,
    "regex": _RegexMatch,
    "numeric": _LastNumber,
    "file_contains": _FileContains,
    "tool_used": actions.ToolUsed,
    "skill_used": actions.SkillUsed,
}


def _on_its_own(words: str) -> str:
    before = after = ""
    if re.match(r"\d", words):
        before = r"(?<!\d[.,])(?<!(?<!\w)[-.\u2212])"
    if re.match(r"\d", words[-1:]):
        after = ("0*" if re.search(r"\.\d+$", words) else r"(?:\.0+)?") + r"(?![.,]\d)"
    if re.match(_LETTER, words):
        before += rf"(?:(?<!{_LETTER})|(?<=\\[nt]))"
    if re.match(_LETTER, words[-1:]):
        after += f"(?!{_LETTER})"
    return before + re.escape(words) + after


def _plain(words: str, ignore_case: bool) -> str:
    words = words.replace("\r\n", "\n")
    return folded(words) if ignore_case else words


def as_under_rules_2(checks: dict[str, list[GradingCheck]]) -> dict[str, list[GradingCheck]]:
    """For an experiment that began under those rules or earlier."""

    def earlier_form(check: GradingCheck) -> GradingCheck:
        kind = _GRADERS.get(check.grader.settings.kind)
        return replace(check, grader=kind(check.grader.settings)) if kind else check

    return {name: list(map(earlier_form, own)) for name, own in checks.items()}
