"""Whether a case is passed by doing nothing: its graders are run on an empty answer."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from skillratchet.contracts.errors import Refusal
from skillratchet.evaluation.agents.interface import AgentOutput
from skillratchet.evaluation.budget import OutOfBudgetError
from skillratchet.evaluation.calls import Call, CallKey, UnusableOutputError, fingerprint_of
from skillratchet.evaluation.checks import Check
from skillratchet.evaluation.commands import resolved
from skillratchet.evaluation.graders.interface import Grade, GradingCall, Work
from skillratchet.evaluation.jobs import Job, temporary_folder, unpack
from skillratchet.evaluation.named_agents import NamedAgent
from skillratchet.evaluation.runner import Runner
from skillratchet.evaluation.scheduler import make
from skillratchet.growing.dropping import Dropped
from skillratchet.skill.tree import File

Files = Mapping[str, File]
_NONSENSE = "Zqx " * 60
"""A pattern such as `.+` fails on an empty answer, and on no other."""
_ONLY_FORBIDS = re.compile(
    r"(?!.*(?:\bbut\b|\binstead\b|\band\b|;))(?:(?:the|it|its|there)\s+)?(?:[\w.'-]+\s+){0,2}?"
    r"(?:(?:does|do|did|must|should|will|is|are)(?:\s+not|n['\u2019]t)|never|avoids?|omits?"
    r"|refrains|no|nothing|none)\b",
    re.IGNORECASE | re.DOTALL,
)


@dataclass(kw_only=True)
class EmptyAnswer:
    runner: Runner | None
    """None once no further call may be made."""
    judge: NamedAgent | None
    """Without one, a criterion in words counts as met if it only forbids something."""
    folders: tuple[Path, ...]
    """Where the scripts of the seeds' commands are looked for."""
    timeout_s: float
    judge_failure: str | None = None
    """Why the judge gave no verdict. After that it is not asked again."""

    def require_failure(
        self, checks: list[Check], lent: Files, made: Files, *, is_wanted: bool
    ) -> None:
        """`lent` are the seeds' files that the case has, and `made` are the writer's.

        No call is spent on a case unless it `is_wanted`.
        """
        if not checks:
            return
        with temporary_folder("empty-") as folder:
            unpack(files := {**lent, **made}, folder)
            empty, nonsense = (self._ask(checks, text, folder, files) for text in ("", _NONSENSE))
            for check, answer in zip(checks, nonsense, strict=True):
                is_a_pattern = check.grader.settings.kind == "regex"
                if is_a_pattern and isinstance(answer, Grade) and answer.undecided:
                    raise Dropped("malformed", "its pattern takes too long to match")
            if all(map(_is_met, checks, nonsense)):
                raise Dropped("empty_answer_passes", "its checks pass an answer that says nothing")
            # Those that take a call come last, and are reached only if the others are met.
            answers = sorted(zip(checks, empty, strict=True), key=lambda p: type(p[1]) is not Grade)
            if not is_wanted and isinstance(answers[-1][1], GradingCall):
                return
            if all(self._passes(check, answer, lent) for check, answer in answers):
                raise Dropped("empty_answer_passes", "an empty answer meets all that it asks")

    def _ask(
        self, checks: list[Check], text: str, folder: Path, files: Files
    ) -> list[Grade | GradingCall]:
        output = AgentOutput(text=text)
        works = [
            Work(case=check.case, trial=1, output=output, folder=folder, case_files=files)
            for check in checks
        ]
        try:
            return [check.grader.grade(work) for check, work in zip(checks, works, strict=True)]
        except Exception as problem:  # as in a trial, where it would be an infrastructure failure
            raise Dropped("malformed", f"grading it failed: {problem}") from None

    def _passes(self, check: Check, answer: Grade | GradingCall, lent: Files) -> bool:
        if isinstance(answer, Grade):
            return _is_met(check, answer)
        if answer.role == "grader":
            grade = self._call(answer, lent)
            return grade is not None and _is_met(check, grade)
        if self.judge and not self.judge_failure and (grade := self._call(answer, lent)):
            return _is_met(check, grade)
        lines = [*getattr(check.grader.settings, "rubric", ()), *check.case.rubric]
        return all(bool(_ONLY_FORBIDS.match(line.strip())) != check.negate for line in lines)

    def _call(self, asked: GradingCall, lent: Files) -> Grade | None:
        """None if it gave no verdict. A command gets no file of the writer's, as it may run one."""
        agent, base = asked.agent, self.folders[0]
        request = asked.request()
        if asked.role == "judge" and self.judge:
            agent, base = self.judge.settings, self.judge.folder
        elif command := getattr(agent, "command", None):
            agent = agent.model_copy(update={"command": resolved(command, *self.folders, but=lent)})
            request |= {"workdir": None}

        def review(output: AgentOutput) -> Grade:
            try:
                return asked.read(output.text)
            except ValueError as problem:
                raise UnusableOutputError(str(problem), retry=False) from None

        key = CallKey(
            role=asked.role, purpose="empty", agent_fingerprint=fingerprint_of(agent), slot=()
        )
        job = Job(
            agent=agent,
            request=request,
            timeout_s=self.timeout_s,
            base=base,
            files=lent,
            own_files=frozenset(lent),
        )
        try:
            [result] = self.runner.run([make(Call(key, job, review))]) if self.runner else [None]
        except (OutOfBudgetError, Refusal):
            result = None
        if result and result.grade:
            return result.grade
        if asked.role == "judge":
            self.judge_failure = result.output.error if result else "no further call could be made"
        elif result is None:
            raise Dropped("unchecked", "the run ended before its command could be tried")
        return None


def _is_met(check: Check, answer: Grade | GradingCall) -> bool:
    return isinstance(answer, Grade) and all(each.met for each in check.criteria(answer))
