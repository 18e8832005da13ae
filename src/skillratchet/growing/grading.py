"""Fitting a draft to the way that the seeds are graded, so that it changes that for none of them.

With no objective, one grader is chosen from all the cases. So a new case whose answer is of
another sort than the seeds' gets a check of its own.
"""

from dataclasses import dataclass, replace
from functools import cached_property

from skillratchet.contracts.cases import Case
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.evaluation import Grader, JudgeGrader
from skillratchet.evaluation.checks import Check, checks_of, wants_a_judge
from skillratchet.evaluation.default_grader import GraderName, default_grader, has_only_an_answer
from skillratchet.evaluation.graders import GRADERS
from skillratchet.evaluation.named_agents import NamedAgent
from skillratchet.growing.dropping import Dropped
from skillratchet.growing.seeds import Seeds, asks_for_a_skill, is_graded, rubric_of


@dataclass(frozen=True)
class Grading:
    seeds: Seeds
    writer: NamedAgent
    """Here it only stands for whichever judge will be used, and is not called."""
    chosen: GraderName | None

    @cached_property
    def usual(self) -> Grader | None:
        """Of the seeds that have only an answer."""
        return self._main([])

    def fitted(self, case: Case) -> Case:
        """In our own format."""
        if self.seeds.are_triggers and case.should_trigger is None and is_graded(case):
            case = replace(case, should_trigger=True)  # it is a task for the skill
        if case.should_trigger is False or (self.seeds.are_triggers and case.should_trigger):
            blank = replace(case, expected="", written=(case.written[0], None))
            return replace(blank, rubric=(), checks=(), format=None, prompt=None)
        case = replace(case, rubric=self._rubric(case), format=None, prompt=None)
        if is_graded(case) and not self.seeds.demand_the_skill:
            case = replace(case, should_trigger=None)  # few agents can say which skills they used
        return self._with_its_own_check(case) if has_only_an_answer(case) else case

    def checks(self, case: Case) -> list[Check]:
        """Drops a case that `init` would refuse."""
        if not is_graded(case):
            if asks_for_a_skill(case) or self.seeds.leave_grading_open:
                return []
            raise Dropped("malformed", "it has no `expected`, `rubric` or `checks` to grade it by")
        try:
            main = self._main([case])
            return checks_of(case, GRADERS.create(main) if main else None, GRADERS.create)
        except (Refusal, ValueError) as problem:
            raise Dropped("malformed", str(problem).rstrip(".")) from None

    def _rubric(self, case: Case) -> tuple[str, ...]:
        """Where the seeds need no judge, it asks for one only if nothing else could grade it."""
        if self.seeds.are_judged:
            return rubric_of(replace(case, format="skill-creator"))
        if any(check.get("kind") == "judge" for check in case.checks):
            return case.rubric
        is_described = case.format == "skill-creator" and bool(case.rubric)
        has_an_answer = bool(case.expected.strip()) and not is_described
        return () if case.checks or has_an_answer else rubric_of(case)

    def _with_its_own_check(self, case: Case) -> Case:
        own = self._grader_of([case])
        if own is None or self.usual == self._main([case]):
            return case
        check = {**own.to_json(), "expected": case.wanted}
        return replace(case, expected="", written=(case.written[0], None), checks=(check,))

    def _main(self, new: list[Case]) -> Grader | None:
        return self._grader_of([*self.seeds.bare, *new])

    def _grader_of(self, cases: list[Case]) -> Grader | None:
        if not self.chosen and (self.seeds.are_judged or any(map(wants_a_judge, cases[-1:]))):
            return JudgeGrader(kind="judge", judge=self.writer.settings)
        return default_grader(cases, self.writer, None, self.writer.folder, self.chosen)
