"""One trial of each of a few new cases, to learn which of them the skill fails today."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path

from skillratchet.cases.flag_setup import FlagSetup
from skillratchet.cases.readers.case_files import CaseFile
from skillratchet.cases.readers.own_format import listing_of_cases
from skillratchet.checking.comparisons import Comparison, Side
from skillratchet.checking.prepare import Preparer
from skillratchet.checking.storage import CheckStorage
from skillratchet.contracts.cases import Case
from skillratchet.skill.project import Projects
from skillratchet.trials.case_checks import why_it_failed
from skillratchet.trials.measure import Harness, MeasurePlan, measure
from skillratchet.trials.outages import outage_refusal
from skillratchet.trials.runner import Runner

_PURPOSE = "trying new cases"


@dataclass(frozen=True)
class SingleTrials:
    """A `Trier`. The skill runs as in a check, with its plug-in, and with the answers hidden."""

    skill: Path
    setup: FlagSetup

    def __call__(self, cases: Sequence[Case], source: Path, runner: Runner) -> dict[str, str]:
        preparer = Preparer(self.setup, source, None, self._storage)
        read = CaseFile(source, listing_of_cases(source, cases))
        check = preparer.for_cases(self._comparison, source, read, read.cases).with_siblings()
        check.suite.check_sandbox()
        harness, arm = Harness(runner=runner, suite=check.suite), check.arms[1]
        explain = partial(outage_refusal, agent=self.setup.agent)
        plan = MeasurePlan(purpose=_PURPOSE, explain=explain)
        failures = {}
        for pair in measure(harness, harness.rows([arm], check.cases, [1]), plan):
            result = runner.result_of(harness.spec(_PURPOSE, arm, pair.case))
            failures[pair.case.id] = (
                "" if pair.trials[0].passed else why_it_failed(pair.case, *result)
            )
        return failures

    @cached_property
    def _storage(self) -> CheckStorage:
        return CheckStorage.of(None)

    @cached_property
    def _comparison(self) -> Comparison:
        side = Side.of(self.skill, Projects().around(self.skill))
        return Comparison(folder=self.skill, candidate=side, parent=side, against="itself")
