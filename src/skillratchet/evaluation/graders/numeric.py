"""The last number in the output, against the expected one."""

import re
from fractions import Fraction

from skillratchet.contracts.cases import Case
from skillratchet.contracts.evaluation import NumericGrader
from skillratchet.evaluation.graders.expected import ExpectedAnswer
from skillratchet.formats.numbers import read_number
from skillratchet.rules.metrics import exact

_NUMBER = re.compile(
    r"(?:(?<!\w)[-+\u2212])?(?:\d{1,3}(?:,\d{3})+(?!\d)|\d+|(?=\.\d))(?:\.\d+)?(?:[eE][-+]?\d{1,2})?"
)


class LastNumber(ExpectedAnswer):
    settings: NumericGrader

    def matches(self, case: Case, text: str) -> bool:
        try:
            wanted = exact(read_number(case.expected.strip().removesuffix("%"), "."))
        except ValueError:
            raise ValueError("its `expected` is not a number") from None
        found = [number for number in _NUMBER.findall(text) if 0 < len(number) < 100]
        if not found:
            return False
        last = Fraction(found[-1].replace(",", "").replace("\u2212", "-"))
        relative = abs(wanted) * exact(self.settings.relative_tolerance)
        return abs(last - wanted) <= max(exact(self.settings.tolerance), relative)
