"""What graders share that hold an output against the case's `expected`, with no call."""

from abc import abstractmethod

from skillratchet.contracts.cases import Case
from skillratchet.evaluation.graders.interface import Grade, Grader, Work
from skillratchet.evaluation.graders.routing import is_routing


class ExpectedAnswer(Grader):
    reads_files = False

    @abstractmethod
    def matches(self, case: Case, text: str) -> bool:
        """Raises ValueError if the case's `expected` is not of the kind that it needs."""

    def needs_expected(self) -> bool:
        return True

    def grade(self, work: Work) -> Grade:
        return Grade(passed=self._passes(work.case, work.output.text))

    def check_case(self, case: Case) -> None:
        self._passes(case, "{}")

    def _passes(self, case: Case, text: str) -> bool:
        if case.expected.strip() or not self.needs_expected():
            return self.matches(case, text)
        if is_routing(case):
            return True  # it asks only which skill was selected
        raise ValueError(f"it has no `expected`, which the {self.settings.kind} grader needs")
