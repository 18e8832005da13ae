"""The calls that the control for length makes about one pair of rubric grades."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from skillratchet.contracts.calls import Criterion
from skillratchet.contracts.runs import Trial
from skillratchet.evaluation import length_control
from skillratchet.evaluation.agents.interface import AgentOutput
from skillratchet.evaluation.calls import CallResult, UnusableOutputError
from skillratchet.evaluation.excerpts import excerpt
from skillratchet.evaluation.graders.interface import Grade
from skillratchet.evaluation.grading import TrialGrader, judged_answer_in, pair_of
from skillratchet.evaluation.length_control import Look
from skillratchet.evaluation.scheduler import Routine
from skillratchet.evaluation.trials import TrialPair

Graded = tuple[CallResult, CallResult]
"""An agent's call, and the result that holds its grade."""


def pair_after_control(
    graders: Sequence[TrialGrader], results: Sequence[Graded]
) -> Routine[TrialPair]:
    """The pair as it was graded, unless a judge told apart replies of very different lengths."""
    specs = [grader.spec for grader in graders]
    pair, suite = pair_of(specs, results), specs[0].suite
    if len(specs) != 2 or pair.is_gap or suite.grades_as_released:
        return pair
    if not suite.judge_calls(pair.case):
        return pair
    longer = length_control.longer_side([answer.output.text for answer, _ in results])
    if longer is None:
        return pair
    step = 1 if longer == 0 else -1
    long, short = (verdict.grade for _, verdict in results[::step])
    assert long and short
    try:
        answers = [answer for answer, _ in results[::step]]
        looks = yield from _looks(graders[::step], answers, long, short)
    except UnusableOutputError as problem:
        return replace(pair, trials=[Trial(None, f"grader: {problem}")] * 2)
    grades, settled = length_control.controlled(long, short, looks), []
    for grader, (answer, verdict), grade in zip(graders, results, grades[::step], strict=True):
        key = length_control.controlled_key(grader.spec.key)
        if grade != (grader.cache.get(key) or verdict).grade:
            grader.cache.put(key, AgentOutput(), grade)
        settled.append((answer, replace(verdict, grade=grade)))
    survived = length_control.has_survived(long, short, looks)
    return replace(pair_of(specs, settled), survived_length=survived)


def _looks(
    graders: Sequence[TrialGrader], answers: Sequence[CallResult], long: Grade, short: Grade
) -> Routine[dict[Look, list[Criterion]]]:
    """The long reply comes first in each. Raises UnusableOutputError where no verdict came."""
    checks = graders[0].judged_criteria(long)
    judged = set[str]().union(*checks.values())
    doubted = [long.criteria[n] for n in length_control.in_doubt(long, short, judged)]
    texts, looks = [criterion.text for criterion in doubted], dict[Look, list[Criterion]]()
    replies = [judged_answer_in(graders[0].spec, answer.output).text for answer in answers]
    while look := length_control.next_look(long, short, judged, looks):
        side, looks[look] = 0 if look in length_control.AT_THE_LONG_REPLY else 1, []
        quoting = (*doubted, *looks.get("whole", ()))
        cut = partial(
            excerpt,
            other=replies[1],
            evidence=[each.reason for each in quoting if each.met and each.text in texts],
            asked=[*texts, graders[0].spec.case.expected],
        )
        shown: Callable[[str], str] = cut if look == "cut" else str
        if side == 1:
            rival = cut(replies[0])
            shown = partial(length_control.short_as_shown, cut=rival, doubted=texts, looks=looks)
        for position in (n for n, own in checks.items() if own.intersection(texts)):
            result = yield from graders[side].judge_again(answers[side], look, position, shown)
            if result.grade is None:
                raise UnusableOutputError(str(result.output.error))
            looks[look] += result.grade.criteria
    return looks
