"""The number that the output ends on, against the expected one."""

from fractions import Fraction

from skillratchet.contracts.cases import Case
from skillratchet.contracts.evaluation import NumericGrader
from skillratchet.evaluation.graders.expected import ExpectedAnswer
from skillratchet.evaluation.graders.final_number import final_number, value_of
from skillratchet.evaluation.graders.spelling import as_read
from skillratchet.formats.numbers import read_number
from skillratchet.rules.metrics import exact


class LastNumber(ExpectedAnswer):
    settings: NumericGrader

    def matches(self, case: Case, text: str) -> bool:
        written = as_read(case.expected).strip().removesuffix("%")
        try:
            wanted = value_of(written) or exact(read_number(written, "."))
        except ValueError:
            raise ValueError("its `expected` is not a number") from None
        number = final_number(text)
        return number is not None and any(self.is_near(each, wanted) for each in number.values)

    def is_near(self, value: Fraction, wanted: Fraction) -> bool:
        relative = abs(wanted) * exact(self.settings.relative_tolerance)
        return abs(value - wanted) <= max(exact(self.settings.tolerance), relative)
