"""From an agent's output to a trial's result, by rules that hold whatever the grader."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeVar

from skillratchet.contracts.runs import Trial
from skillratchet.evaluation.agents.interface import AgentOutput
from skillratchet.evaluation.calls import Call, CallKey, CallResult, UnusableOutputError
from skillratchet.evaluation.graders import routing
from skillratchet.evaluation.graders.interface import Grade, GradingCall, Work
from skillratchet.evaluation.suite import EvalSuite
from skillratchet.evaluation.trials import TrialSpec
from skillratchet.importers.interface import numbers

T = TypeVar("T")
_TIMED_OUT = "it ran out of time"


def ask_grader(spec: TrialSpec, folder: Path, output: AgentOutput) -> Grade | GradingCall:
    """A time-out or the wrong skill fails a trial before any grader is asked."""
    if output.timed_out and spec.suite.evaluation.on_timeout == "infrastructure":
        raise UnusableOutputError(_TIMED_OUT)
    if output.timed_out or not routing.is_routed_well(spec.case, output.selected_skill):
        return Grade(passed=False)
    work = Work(case=spec.case, trial=spec.number, output=output, folder=folder)
    answer = _guarded(partial(spec.suite.grader.grade, work))
    if not isinstance(answer, Grade | GradingCall):
        cause = f"grading failed: the grader gave a {type(answer).__name__}, not a Grade"
        raise UnusableOutputError(cause, retry=False)
    return answer


def grade_at_once(spec: TrialSpec, folder: Path, output: AgentOutput) -> Grade | None:
    """The grade, if it is final and takes no further call."""
    answer = ask_grader(spec, folder, output)
    if isinstance(answer, GradingCall) or (spec.suite.is_pairwise and answer.passed):
        return None
    return answer


def call_for(suite: EvalSuite, key: CallKey, grading: GradingCall) -> Call:
    def review(output: AgentOutput) -> Grade:
        try:
            return grading.read(output.text)
        except Exception as problem:
            raise UnusableOutputError(_TIMED_OUT if output.timed_out else _cause(problem)) from None

    return Call(key, suite.job(grading.agent, _guarded(grading.request)), review)


def trial_of(spec: TrialSpec, answer: CallResult, verdict: CallResult) -> Trial:
    """`answer` is the agent's call, and `verdict` is that or the grader's: it holds the grade."""
    output, grade = answer.output, verdict.grade
    if output.error is not None or grade is None:
        return Trial(None, output.error or f"grader: {verdict.output.error}")
    suite, case, tools = spec.suite, spec.case, output.tool_calls
    score = grade.passed if grade.score is None else grade.score
    counts_collision = suite.counts_collisions or routing.is_routing(case)
    values = numbers(
        score=None if suite.is_pairwise else score,
        tokens=output.tokens,
        cost=output.cost,
        duration_ms=output.duration_ms,
        tool_calls=len(tools) if isinstance(tools, list) else tools,
        collision=routing.is_collision(case, output.selected_skill) if counts_collision else None,
    )
    return Trial(grade.passed, None, values)


def _guarded(grading: Callable[[], T]) -> T:
    """A grader may be a plug-in, and no fault of its own may end the night."""
    try:
        return grading()
    except Exception as problem:
        raise UnusableOutputError(f"grading failed: {_cause(problem)}", retry=False) from None


def _cause(problem: Exception) -> str:
    return str(problem) if isinstance(problem, ValueError) else repr(problem)
