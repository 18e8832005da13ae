"""One case on which a provider or a grader keeps failing, told apart from one that is down.

Such a case would otherwise stop every night at the same place. So once it has broken `TRIES` times
running, and another call was answered after each, its trial is failed and the work goes on.
"""

from collections import Counter
from collections.abc import Callable, Sequence

from skillratchet.contracts.calls import FINAL_TEST
from skillratchet.contracts.cases import Case
from skillratchet.evaluation.agents.interface import AgentOutput
from skillratchet.evaluation.evaluator import Evaluator
from skillratchet.evaluation.graders.interface import Grade
from skillratchet.evaluation.grading import TIMED_OUT
from skillratchet.evaluation.outages import TRIES, OutageError
from skillratchet.evaluation.trials import GIVEN_UP, Arm, TrialPair

_CASES_FOR_EACH_GIVEN_UP = 10


def run_past_breakages(
    evaluator: Evaluator,
    purpose: str,
    arms: Sequence[Arm],
    cases: Sequence[Case],
    *,
    numbers: Sequence[int] | None = None,
    enough: Callable[[list[TrialPair]], bool] = lambda _: False,
    tolerated: int | None = None,
) -> list[TrialPair]:
    """As `Evaluator.run_cases`."""
    tries = Counter[tuple[str, int]]()
    while True:
        try:
            return evaluator.run_cases(
                purpose, arms, cases, numbers=numbers, enough=enough, tolerated=tolerated
            )
        except OutageError as outage:
            gap = outage.gaps[-1]
            if not _is_the_cases_fault(evaluator, purpose, arms, cases, outage):
                raise
            tries[gap.case.id, gap.number] += 1
            if tries[gap.case.id, gap.number] == TRIES:
                _give_up(evaluator, purpose, arms, gap)
            elif tries[gap.case.id, gap.number] > TRIES:
                raise


def _is_the_cases_fault(
    evaluator: Evaluator,
    purpose: str,
    arms: Sequence[Arm],
    cases: Sequence[Case],
    outage: OutageError,
) -> bool:
    gap, is_final = outage.gaps[-1], purpose == FINAL_TEST
    if not outage.pairs or arms[0].guest or not _may_be_scored(gap):
        return False
    probing = "probe" if is_final else f"{purpose} probe"
    if gap.trials[0].passed is not None:
        # A candidate that alone breaks is withdrawn. In the final test it is too late for that.
        return is_final and evaluator.answers(probing, arms[0], gap.case)
    given_up = {pair.case.id for pair in outage.pairs if any(r.given_up for r in pair.remarks)}
    if len(given_up | {gap.case.id}) > max(1, len(cases) // _CASES_FOR_EACH_GIVEN_UP):
        return False
    broken = given_up | {pair.case.id for pair in outage.gaps}
    other = next((case for case in cases if case.id not in broken), None)
    return other is not None and evaluator.answers(probing, arms[0], other)


def _may_be_scored(gap: TrialPair) -> bool:
    """Never a denial that we caused, nor a time-out that the objective calls infrastructure."""
    sides = zip(reversed(gap.trials), reversed(gap.remarks), strict=False)
    return not any(
        trial.passed is None and (remarks.denied or trial.error == TIMED_OUT)
        for trial, remarks in sides
    )


def _give_up(evaluator: Evaluator, purpose: str, arms: Sequence[Arm], gap: TrialPair) -> None:
    cache = evaluator.runner.cache
    for arm, trial in zip(arms, gap.trials, strict=True):
        if trial.passed is None:
            key = evaluator.spec(purpose, arm, gap.case, gap.number).key
            grade = Grade(passed=False, feedback=f"It broke {TRIES} times running: {trial.error}")
            cache.put(key.overall if cache.get(key) else key, AgentOutput(log=GIVEN_UP), grade)
