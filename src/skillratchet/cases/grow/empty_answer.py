"""The check that drops a draft if an answer that says nothing would pass it.

Every decoy is tried on the checks that need no call. Commands and judges try only the empty one.
"""

from dataclasses import dataclass
from pathlib import Path

from skillratchet.agents.command_files import resolved
from skillratchet.agents.exit_status import CIRCUMSTANCES
from skillratchet.agents.interface import AgentOutput
from skillratchet.agents.named import NamedAgent
from skillratchet.base.errors import Refusal
from skillratchet.cases.decoys import (
    Decoy,
    Decoys,
    DecoyTrial,
    criteria_asked,
    is_met,
    only_forbids,
)
from skillratchet.cases.grow.seeds import Dropped
from skillratchet.trials.budget import OutOfBudgetError
from skillratchet.trials.call import Call, CallKey, UnusableOutputError, fingerprint_of
from skillratchet.trials.case_checks import GradingCheck
from skillratchet.trials.graders.grader import Grade, GradingCall
from skillratchet.trials.jobs import Files, Job, temporary_folder, unpack
from skillratchet.trials.runner import Runner
from skillratchet.trials.scheduler import make

_NONSENSE = Decoy("a reply that says nothing", "Zqx " * 60)
"""A pattern such as `.{200}` fails the other decoys, which are shorter."""


@dataclass(kw_only=True)
class EmptyAnswerCheck:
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
        self, checks: list[GradingCheck], lent: Files, made: Files, *, is_wanted: bool
    ) -> None:
        """Drops a case whose checks a decoy passes. No call is spent unless it `is_wanted`.

        `lent` are the seeds' files that the case has, and `made` are the writer's.
        """
        if not checks:
            return
        with temporary_folder("empty-") as folder:
            unpack(files := {**lent, **made}, folder)
            decoys = [*Decoys.for_cases(()).singly, _NONSENSE]
            try:
                empty, *others = (DecoyTrial.of(decoy, checks, folder, files) for decoy in decoys)
            except Exception as problem:  # in a trial, it would be an infrastructure failure
                raise Dropped("malformed", f"grading it failed: {problem}") from None
            for check, answer in others[-1].answers:
                is_a_pattern = check.grader.settings.kind == "regex"
                if is_a_pattern and isinstance(answer, Grade) and answer.undecided:
                    raise Dropped("malformed", "its pattern takes too long to match")
            if any(attempt.has_passed for attempt in others):
                raise Dropped("empty_answer_passes", "its checks pass an answer that says nothing")
            if empty.has_failed or (empty.calls and not is_wanted):
                return
            if all(self._passes(check, call, lent) for check, call in empty.calls):
                raise Dropped("empty_answer_passes", "an empty answer meets all that it asks")

    def _passes(self, check: GradingCheck, answer: GradingCall, lent: Files) -> bool:
        if answer.role == "grader":
            grade = self._call(answer, lent)
            return grade is not None and is_met(check, grade)
        if self.judge and not self.judge_failure and (grade := self._call(answer, lent)):
            return is_met(check, grade)
        return all(only_forbids(line) != check.negate for line in criteria_asked(check))

    def _call(self, asked: GradingCall, lent: Files) -> Grade | None:
        """The call's grade, if any. A command gets no file of the writer's, as it may run one."""
        agent, base = asked.agent, self.folders[0]
        request = asked.request()
        if asked.role == "judge" and self.judge:
            agent, base = self.judge.settings, self.judge.folder
        elif command := getattr(agent, "command", None):
            agent = agent.model_copy(update={"command": resolved(command, *self.folders, but=lent)})
            request |= {"workdir": None}
            request.pop(CIRCUMSTANCES, None)  # they are of a folder that it does not get

        def review(output: AgentOutput) -> Grade:
            try:
                return asked.read(output.text)
            except ValueError as problem:
                raise UnusableOutputError(str(problem), retry=False) from None

        key = CallKey(
            role=asked.role,
            purpose="empty",
            agent_fingerprint=fingerprint_of(agent),
            slot=(request,),
        )
        if key.metered and self.runner and (kept := self.runner.cache.get(key)) and kept.grade:
            return kept.grade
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
