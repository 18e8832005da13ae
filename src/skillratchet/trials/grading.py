"""Grading of one trial, by the rules that hold whatever its graders are.

A case that only the objective's grader grades takes that grade as it is. A case with `checks` gets
one criterion for each, and passes if all are met. Where a check needs a call, that overall grade
is stored under a key of its own, so that nothing is looked at twice.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import TypeVar

from skillratchet.agents.interface import AgentOutput
from skillratchet.agents.kinds import AGENTS
from skillratchet.agents.transcript import dialogue_of
from skillratchet.base.json_text import map_strings, numbers
from skillratchet.base.reasoning import names_reasoning, without_reasoning
from skillratchet.contracts.calls import Criterion
from skillratchet.contracts.runs import Trial
from skillratchet.trials.arms import Remarks, TrialPair, TrialSpec
from skillratchet.trials.call import Call, CallKey, CallResult, UnusableOutputError
from skillratchet.trials.call_cache import CallCache
from skillratchet.trials.case_checks import GradingCheck, is_plain
from skillratchet.trials.folder_changes import apply_changes, files_left
from skillratchet.trials.graders import actions
from skillratchet.trials.graders.grader import Grade, GradingCall, Work
from skillratchet.trials.graders.rubric_judge import RubricJudge
from skillratchet.trials.jobs import fill, seclude
from skillratchet.trials.length_control import LOOKS, Look, controlled_key, look_slot
from skillratchet.trials.scheduler import Routine, make
from skillratchet.trials.suite import EvalSuite
from skillratchet.workspace.disk import put_file

T = TypeVar("T")
TIMED_OUT = "it ran out of time"
_CUT_OFF = "the judge's reply was cut off before it was final. Raise its limit on tokens"


class NotKeptError(Exception):
    """A pause lost some of what a grader must see, so the trial has to start again."""


@dataclass
class TrialGrader:
    """Grades one trial, in the folder where its agent works."""

    spec: TrialSpec
    folder: Path
    cache: CallCache
    _asked: list[Grade | GradingCall] | None = None
    """What the graders said of the agent's latest output."""

    def at_once(self, output: AgentOutput) -> Grade | None:
        """The grade of a fresh output, if it is final and takes no further call."""
        if failure := self._failure(output):
            return failure
        self._asked = asked = self._ask(output)
        grades = [answer for answer in asked if isinstance(answer, Grade)]
        if len(grades) < len(asked):
            return None
        if is_plain(self.spec.checks):
            [grade] = grades
        else:
            pairs = zip(self.spec.checks, grades, strict=True)
            grade = Grade.of([each for check, part in pairs for each in check.criteria(part)])
        return None if self.spec.suite.is_pairwise and grade.passed else grade

    def verdict(self, answer: CallResult) -> Routine[CallResult]:
        """The result that holds the grade of an output which `at_once` left open."""
        spec = self.spec
        if kept := self.cache.get(spec.key.overall):
            return kept
        if spec.suite.is_pairwise or not spec.checks:
            # `at_once` found no fault. Of a pair, each passes until it loses to the other.
            return replace(answer, grade=Grade(passed=True))
        if not is_plain(spec.checks):
            return (yield from self._combined(answer))
        [asked] = self._asked or self._ask(answer.original or answer.output, is_gone=True)
        if isinstance(asked, GradingCall):
            key = spec.key.for_grading(asked.role, asked.agent, spec.key.digest)
            if kept := self.cache.get(key):
                return kept
        [asked] = self._ask_if_kept_whole(answer)
        if isinstance(asked, Grade):
            return replace(answer, grade=asked)
        key = spec.key.for_grading(asked.role, asked.agent, spec.key.digest)
        return (yield from make(self._call(key, spec.checks[0], asked)))

    def judged_criteria(self, grade: Grade) -> dict[int, set[str]]:
        """The texts of the criteria that a judge decided, by the position of their check."""
        spec, texts = self.spec, {}
        for position, check in enumerate(spec.checks):
            if isinstance(judge := check.grader, RubricJudge):
                part = self.cache.get(spec.key.for_check("judge", judge.settings.judge, position))
                said = grade if is_plain(spec.checks) else part and part.grade
                texts[position] = {each.text for each in said.criteria} if said else set()
        return texts

    def judge_again(
        self, answer: CallResult, look: Look, position: int, shown: Callable[[str], str]
    ) -> Routine[CallResult]:
        """Asks one check's judge once more. `shown` gives the reply as it is to see that."""
        check, output = self.spec.checks[position], answer.original or answer.output
        if kept := self.cache.get(key := _look_key(self.spec, look, position)):
            return kept
        self._ask_once(output)
        work = self._work(check, output)
        seen = work.output.model_copy(update={"text": shown(work.output.text)})
        asked = check.grader.grade(replace(work, output=seen))
        assert isinstance(asked, GradingCall)
        asked = replace(asked, read=partial(_read_as_check, check, asked.read))
        return (yield from make(self._call(key, check, asked)))

    def _combined(self, answer: CallResult) -> Routine[CallResult]:
        spec, criteria = self.spec, list[Criterion]()
        answers = zip(spec.checks, self._ask_if_kept_whole(answer), strict=True)
        for position, (check, asked) in enumerate(answers):
            if isinstance(asked, Grade):
                criteria += check.criteria(asked)
                continue
            key = spec.key.for_check(asked.role, asked.agent, position)
            asked = replace(asked, read=partial(_read_as_check, check, asked.read))
            part = self.cache.get(key) or (yield from make(self._call(key, check, asked)))
            if part.grade is None:
                return part
            criteria += part.grade.criteria
        return self.cache.put(spec.key.overall, AgentOutput(), Grade.of(criteria))

    def _ask_if_kept_whole(self, answer: CallResult) -> list[Grade | GradingCall]:
        """What the graders say. Raises NotKeptError if a pause lost some of what they must see."""
        output = answer.original or answer.output
        if self._asked is None and not self.spec.can_grade_later(answer):
            raise NotKeptError
        return self._ask_once(output)

    def _ask_once(self, output: AgentOutput) -> list[Grade | GradingCall]:
        """What the graders say. After a pause, the folder is first rebuilt from what was kept."""
        if self._asked is None:
            spec = self.spec
            if spec.suite.reads_files(spec.case):
                self.folder.mkdir(exist_ok=True)
                fill(spec.job(self.folder), self.folder)
                kept = [change for change in output.files or [] if change.whole]
                _guarded(partial(apply_changes, kept, self.folder))
            self._asked = self._ask(output)
        return self._asked

    def _failure(self, output: AgentOutput) -> Grade | None:
        """A time-out, a refusal or the wrong skill fails a trial before any grader is asked."""
        spec = self.spec
        asks_only_which_skill = not spec.checks and not spec.suite.grades_as_released
        is_cut_short = output.timed_out and not (
            asks_only_which_skill and actions.had_chosen(spec.case, spec.arm.name, output)
        )
        if is_cut_short and spec.suite.evaluation.on_timeout == "infrastructure":
            raise UnusableOutputError(TIMED_OUT)
        if is_cut_short:
            return Grade(passed=False, feedback="It ran out of time or turns.")
        if output.refused:
            return Grade(passed=False, feedback=f"The provider refused it: {output.refused}")
        wrong = actions.misrouting(spec.case_for(output), spec.arm.name, output)
        return Grade(passed=False, feedback=wrong) if wrong else None

    def _ask(self, output: AgentOutput, *, is_gone: bool = False) -> list[Grade | GradingCall]:
        """With `is_gone` there is no folder, and the answer only tells which call was needed."""
        spec, answers = self.spec, []
        hidden = spec.suite.hidden_files_of(spec.case)
        if not is_gone and spec.suite.reads_files(spec.case):
            if hidden:
                _guarded(partial(seclude, self.folder))
            for name, file in hidden.items():
                _guarded(partial(put_file, self.folder, name, file))
        for check in spec.checks:
            work = _guarded(partial(self._work, check, output))
            answer = _guarded(partial(check.grader.grade, work))
            if not isinstance(answer, Grade | GradingCall):
                cause = f"grading failed: the grader gave a {type(answer).__name__}, not a Grade"
                raise UnusableOutputError(cause, retry=False)
            answers.append(answer)
        return answers

    def _work(self, check: GradingCheck, output: AgentOutput) -> Work:
        spec, suite = self.spec, self.spec.suite
        hidden = suite.hidden_files_of(spec.case)
        if not suite.grades_as_released:
            is_judged = isinstance(check.grader, RubricJudge)
            if is_judged:
                output = judged_answer_in(spec, output, as_it_is=_is_about_reasoning(check))
            elif not _is_about_reasoning(check):
                output = output.model_copy(update={"text": without_reasoning(output.text)})
            if is_judged:
                # A hidden file has by now replaced any that the agent left under its name.
                own = [file for file in output.files or [] if file.path not in hidden]
                output = spec.blindfold.output(output, files_left(own, self.folder))
        return Work(
            case=check.case,
            trial=spec.number,
            output=output,
            folder=self.folder,
            case_files={**suite.files_of(spec.case), **hidden},
            installed=lambda: spec.blindfold.places_in(self.folder),
            as_released=suite.grades_as_released,
        )

    def _call(self, key: CallKey, check: GradingCheck, grading: GradingCall) -> Call:
        suite, case = self.spec.suite, self.spec.case
        call = call_for(suite, key, grading)
        if not grading.in_folder or not AGENTS.load(grading.agent.kind).has_tools:
            return call
        own = frozenset([*suite.files_of(case), *suite.hidden_files_of(case)])
        if check.names_the_agents_files and grading.role == "grader":
            words = {word.removeprefix("./") for word in getattr(grading.agent, "command", ())}
            own |= words - {name.removeprefix("./") for name in suite.scripts}
        request = {**call.job.request, "workdir": None}  # the worker knows where the copy is
        job = replace(call.job, request=request, copy_of=self.folder, own_files=own)
        given = {path: file for path, file in grading.restored.items() if file}
        job = replace(job, not_copied=frozenset(grading.restored), files=given)
        if grading.role == "judge" and not suite.grades_as_released:
            job = replace(job, not_copied=self.spec.blindfold.places_in(self.folder))
        return replace(call, job=job)


def judged_answer_in(
    spec: TrialSpec, output: AgentOutput, *, as_it_is: bool = False
) -> AgentOutput:
    """The output with the whole conversation as its text.

    Its reasoning goes, but for a section that the task or a criterion names.
    """
    turns, text = output.earlier_turns, output.text
    if not as_it_is:
        asked = " ".join([spec.case.input, *spec.criteria])
        turns, text = map_strings([turns, text], lambda said: without_reasoning(said, asked))
    if turns:  # a mention that opens a message is found only at the start of a line
        turns, text = map_strings([turns, text], spec.blindfold.reply)
    return output.model_copy(update={"text": dialogue_of(turns, text), "earlier_turns": None})


def _is_about_reasoning(check: GradingCheck) -> bool:
    """A check that names such a tag, to demand it or to forbid it, has to see it."""
    lines = check.rubric if isinstance(check.grader, RubricJudge) else [check.case.expected]
    return any(map(names_reasoning, lines))


def _read_as_check(check: GradingCheck, read: Callable[[str], Grade], reply: str) -> Grade:
    """As the check counts it, so that an audit can hold the overall grade against it."""
    return Grade.of(check.criteria(read(reply)))


def grading_keys(spec: TrialSpec) -> Iterator[CallKey]:
    """Every key under which a grade of this trial, or part of one, can be stored."""
    key = spec.key
    yield controlled_key(key)
    yield key.overall
    for position, check in enumerate(spec.checks):
        for agent in check.grader.agents():
            for role in ("judge", "grader"):
                yield key.for_grading(role, agent, key.digest)
                yield key.for_check(role, agent, position)


def _look_key(spec: TrialSpec, look: Look, position: int) -> CallKey:
    """Like a vote on a pair, it names no version."""
    [judge] = spec.checks[position].grader.agents()
    key = spec.key.for_grading("judge", judge, *look_slot(spec.key.digest, look, position))
    return replace(key, skill_fingerprint=None)


def look_keys(spec: TrialSpec) -> Iterator[CallKey]:
    """Every key under which the control for length can store a call about this trial."""
    for position, check in enumerate(spec.checks):
        if isinstance(check.grader, RubricJudge):
            yield from (_look_key(spec, look, position) for look in LOOKS)


def call_for(suite: EvalSuite, key: CallKey, grading: GradingCall) -> Call:
    def review(output: AgentOutput) -> Grade:
        if output.refused:
            raise UnusableOutputError(f"the provider refused it: {output.refused}", retry=False)
        is_cut_off = output.truncated or output.timed_out
        if is_cut_off and grading.role == "judge" and not suite.grades_as_released:
            raise UnusableOutputError(TIMED_OUT if output.timed_out else _CUT_OFF)
        try:
            return grading.read(output.text)
        except Exception as problem:
            cause = _cause(problem) + (", and its reply was cut off" if output.truncated else "")
            raise UnusableOutputError(TIMED_OUT if output.timed_out else cause) from None

    job = suite.job(grading.agent, _guarded(grading.request))
    return Call(key, job, review, reminder=grading.reminder)


def pair_of(
    specs: Sequence[TrialSpec], results: Sequence[tuple[CallResult, CallResult]]
) -> TrialPair:
    """Each result is the agent's call, and then that or a grader's: whichever holds the grade."""
    first, outputs = specs[0], [answer.output for answer, _ in results]
    names_skills = any(output.skills_used is not None or output.skills for output in outputs)
    return TrialPair(
        case=first.case,
        number=first.number,
        trials=[_trial_of(spec, *result) for spec, result in zip(specs, results, strict=True)],
        remarks=tuple(Remarks.of(*result) for result in results),
        routing_known=names_skills or AGENTS.load(first.agent.kind).sees_skills,
    )


def _trial_of(spec: TrialSpec, answer: CallResult, verdict: CallResult) -> Trial:
    output, grade = answer.output, verdict.grade
    if output.error is not None or grade is None:
        return Trial(None, output.error or f"grader: {verdict.output.error}")
    suite, case = spec.suite, spec.case
    score = grade.passed if grade.score is None else grade.score
    collision = None
    if suite.counts_collisions or actions.is_routing(case):
        collision = actions.is_collision(spec.case_for(output), spec.arm.name, output)
    values = numbers(
        score=None if suite.is_pairwise else score,
        tokens=output.tokens,
        cost=output.cost,
        duration_ms=output.duration_ms,
        tool_calls=output.transcript.call_count,
        collision=collision,
    )
    return Trial(grade.passed, None, values | (output.values or {}))


def _guarded(grading: Callable[[], T]) -> T:
    """A grader may be a plug-in, and no fault of its own may end the night."""
    try:
        return grading()
    except Exception as problem:
        raise UnusableOutputError(f"grading failed: {_cause(problem)}", retry=False) from None


def _cause(problem: Exception) -> str:
    return str(problem) if isinstance(problem, ValueError) else repr(problem)
