"""The seeds: the author's cases, which settle how new ones are graded and with what files."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from skillratchet.agents.command_files import scripts_in
from skillratchet.agents.named import NamedAgent
from skillratchet.base.errors import Refusal
from skillratchet.base.json_text import text_of
from skillratchet.cases.flag_setup import GraderName, default_grader, has_only_an_answer
from skillratchet.cases.obstacles import NO_INPUT, first_obstacle, unsupported_part
from skillratchet.cases.splits import groups_of
from skillratchet.contracts.cases import Case, CaseEntry, is_model_labelled, skills_in_tags
from skillratchet.contracts.evaluation import Grader, JudgeGrader
from skillratchet.contracts.suites import DropReason
from skillratchet.gate.case_identity import CaseIndex
from skillratchet.trials.attachments import Attachment, place_of, read_attachments, source_of
from skillratchet.trials.case_checks import GradingCheck, checks_of, judged_rubric, wants_a_judge
from skillratchet.trials.graders.kinds_of_grader import GRADERS


class Dropped(Exception):
    """Why a draft is not kept. `detail` ends a sentence about it, as "it has no `input`" does."""

    def __init__(self, reason: DropReason, detail: str) -> None:
        super().__init__(detail)
        self.reason, self.detail = reason, detail


@dataclass(frozen=True)
class Seeds:
    path: Path
    cases: list[Case]
    attachments: dict[str, Attachment]
    scripts: dict[str, Attachment]
    """The scripts that their commands name, which are found as an attached file would be."""
    linked: list[str]
    """The files that promptfoo's tests take their text from."""
    sealed: Sequence[CaseEntry] = ()
    """An experiment's test cases, which their file need not mark."""
    left_out: Mapping[str, str] = field(default_factory=dict)
    """Why each would lose some of its meaning in the grown file, by its id."""

    @staticmethod
    def of(path: Path, cases: Sequence[Case], linked: Sequence[str] = ()) -> "Seeds":
        """Their files' paths start beside `path`, which need not exist. There may be none."""
        lost = {case.id: cause for case in cases if (cause := unsupported_part(case))}
        lost |= {c.id: NO_INPUT for c in cases if not text_of(c.given).strip()}
        kept = [case for case in cases if case.id not in lost]
        if cases and not kept:
            raise Refusal(
                "invalid_cases", f"No case in {path} can be a seed. {first_obstacle(lost)}"
            )
        named = [replace(c, files=tuple(_scripts_of(c, path)), hidden_files=()) for c in kept]
        attachments, scripts = (read_attachments(each, [path]) for each in (kept, named))
        return Seeds(path, kept, attachments, scripts, list(linked), left_out=lost)

    def paths_of(self, names: Iterable[str]) -> dict[str, str]:
        """From each path that means an attached file, or is in an attached folder, to its name."""
        listed = list(names)
        inside = {path: name for name in listed for path in self.attachments[name].files}
        return inside | {path: name for name in listed for path in (place_of(name), name)}

    @cached_property
    def shown(self) -> list[Case]:
        """The seeds that the writer may see: no test case, and none of a test case's family."""
        index = CaseIndex(self.sealed, sealed=True)
        hidden = {
            case.id
            for group in groups_of(self.cases)
            if any(each.split == "test" or index.find(each.entry()) for each in group)
            for case in group
        }
        return [case for case in self.cases if case.id not in hidden]

    @cached_property
    def examples(self) -> list[Case]:
        """The shown seeds that no model wrote, if any, so that a writer does not imitate one."""
        return [case for case in self.shown if not is_model_labelled(case.tags)] or self.shown

    @cached_property
    def own(self) -> list[Case]:
        """The seeds that no model wrote, if any, as a writer's repeated answers are no labels."""
        return [case for case in self.cases if not is_model_labelled(case.tags)] or self.cases

    @cached_property
    def tagged_skills(self) -> list[str]:
        """Where several skills are under test: those that have cases."""
        return sorted({name for case in self.cases for name in skills_in_tags(case.tags)})

    @cached_property
    def are_judged(self) -> bool:
        return not self.cases or any(map(wants_a_judge, self.cases))

    @cached_property
    def may_have_files(self) -> bool:
        return not self.cases or any(case.files or case.contents for case in self.cases)

    @cached_property
    def with_only_an_answer(self) -> list[Case]:
        """The seeds that have only an `expected`, and leave the grader to the objective."""
        return list(filter(has_only_an_answer, self.cases))

    @cached_property
    def are_triggers(self) -> bool:
        """Whether they ask only if the skill is used."""
        asks = [case.should_trigger is not None and not _is_graded(case) for case in self.cases]
        return bool(asks) and all(asks)

    @cached_property
    def demand_the_skill(self) -> bool:
        return any(case.should_trigger for case in self.cases)

    @cached_property
    def leave_grading_open(self) -> bool:
        """Whether one has nothing but an input, as for a grader with a rubric of its own."""
        return any(not _is_graded(case) and not _asks_for_a_skill(case) for case in self.cases)


def first_file(skill: Path) -> Path:
    """Where a skill's first cases go, which is where skill-creator keeps them."""
    return (skill.parent if skill.is_file() else skill) / "evals" / "evals.json"


def _scripts_of(case: Case, path: Path) -> Iterator[str]:
    brought = [place_of(name) for name in (*case.files, *case.hidden_files)]
    for command in (check.get("command") for check in case.checks):
        written = list(map(str, command)) if isinstance(command, list) else []
        found = [str(source_of(word, path)) for word in written]
        for word, source in zip(written, found, strict=True):
            is_brought = any(map(Path(word).is_relative_to, brought))
            is_there = not os.path.isabs(word) and not is_brought and os.path.isfile(source)
            if is_there and source in scripts_in(found, path.parent):
                yield word


def _is_graded(case: Case) -> bool:
    return bool(case.expected.strip() or case.checks or judged_rubric(case))


def _asks_for_a_skill(case: Case) -> bool:
    return case.should_trigger is not None or case.expected_skill is not None


@dataclass(frozen=True)
class SeedGrading:
    """Fits a draft to the way that the seeds are graded, without changing that for any seed.

    With no objective, one grader is chosen from all the cases. So a new case whose answer is of
    another sort than the seeds' gets a check of its own.
    """

    seeds: Seeds
    writer: NamedAgent
    """In a grader's settings it only stands for whichever judge will be used."""
    chosen: GraderName | None

    @cached_property
    def usual(self) -> Grader | None:
        """The grader of the seeds that have only an answer."""
        return self._grader_of(self.seeds.with_only_an_answer)

    def fitted(self, case: Case) -> Case:
        """The draft in our own format, graded as the seeds are."""
        if self.seeds.are_triggers and case.should_trigger is None and _is_graded(case):
            case = replace(case, should_trigger=True)  # it is a task for the skill
        if case.should_trigger is False or (self.seeds.are_triggers and case.should_trigger):
            blank = replace(case, expected="", written=(case.written[0], None))
            return replace(blank, rubric=(), checks=(), format=None, prompt=None)
        case = replace(case, rubric=self._rubric(case), format=None, prompt=None)
        if _is_graded(case) and not self.seeds.demand_the_skill:
            case = replace(case, should_trigger=None)  # few agents can say which skills they used
        return self._with_its_own_check(case) if has_only_an_answer(case) else case

    def checks(self, case: Case) -> list[GradingCheck]:
        """The checks that would grade the case. Drops one that `init` would refuse."""
        if not _is_graded(case):
            if _asks_for_a_skill(case) or self.seeds.leave_grading_open:
                return []
            raise Dropped("malformed", "it has no `expected`, `rubric` or `checks` to grade it by")
        try:
            main = self._grader_of([*self.seeds.with_only_an_answer, case])
            return checks_of(case, GRADERS.create(main) if main else None, GRADERS.create)
        except (Refusal, ValueError) as problem:
            raise Dropped("malformed", str(problem).rstrip(".")) from None

    def _rubric(self, case: Case) -> tuple[str, ...]:
        """The draft's criteria. If the seeds need no judge, it has them only as a last resort."""
        if self.seeds.are_judged:
            return judged_rubric(replace(case, format="skill-creator"))
        if any(check.get("kind") == "judge" for check in case.checks):
            return case.rubric
        is_described = case.format == "skill-creator" and bool(case.rubric)
        has_an_answer = bool(case.expected.strip()) and not is_described
        return () if case.checks or has_an_answer else judged_rubric(case)

    def _with_its_own_check(self, case: Case) -> Case:
        own = self._grader_of([case])
        if own is None or self.usual == self._grader_of([*self.seeds.with_only_an_answer, case]):
            return case
        check = {**own.to_json(), "expected": case.wanted}
        return replace(case, expected="", written=(case.written[0], None), checks=(check,))

    def _grader_of(self, cases: list[Case]) -> Grader | None:
        if not self.chosen and (self.seeds.are_judged or any(map(wants_a_judge, cases[-1:]))):
            return JudgeGrader(kind="judge", judge=self.writer.settings)
        return default_grader(cases, self.writer, None, self.writer.folder, self.chosen)
