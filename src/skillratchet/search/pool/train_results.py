"""The train results that a proposer learns from. The pool's own calls supply nearly all."""

from skillratchet.contracts.canonical import text_digest
from skillratchet.contracts.pool import ARMS, Plan, RoundResults
from skillratchet.controller.pool.reading import Pool
from skillratchet.evaluation.evaluator import Evaluator
from skillratchet.evaluation.trials import Arm
from skillratchet.rules.pool.rounds import version_on
from skillratchet.search.diagnosis import TrainResult, run_train_cases

_FIRST_CASES, _FIRST_SHARE, _FIRST_FAILURES = 24, 0.03, 6
_LEAST_SHOWN = 3
_PAIRS_REMEMBERED = 256


def results_to_show(evaluator: Evaluator) -> list[TrainResult]:
    """Half of the failures, another half each time. The rest can then test what is proposed."""
    pool, results = Pool.of(evaluator.workspace), latest_results(evaluator)
    failures = [each for each in results if not each.trial.passed]
    if len(pool.train_units) < evaluator.workspace.rules.pool.fewest_other_cases + _LEAST_SHOWN:
        return results
    turn = len(pool.state.edits) + len(evaluator.workspace.state.notes)
    failures.sort(key=lambda each: text_digest(f"{turn} {each.spec.case.id}"))
    successes = [each for each in results if each.trial.passed]
    return [*failures[: max(_LEAST_SHOWN, len(failures) // 2)], *successes]


def latest_results(evaluator: Evaluator) -> list[TrainResult]:
    """Each case's latest. It counts as failing only if both mixes failed it."""
    workspace, found, pairs = evaluator.workspace, dict[str, TrainResult](), 0
    for planned, fitted in reversed(workspace.state.pool.rounds):
        if planned.tests != "pool" or pairs >= _PAIRS_REMEMBERED:
            continue
        plan = workspace.read(Plan, planned.plan)
        results = workspace.read(RoundResults, fitted.results)
        pairs += len(plan.pairs)
        for pair, trials in zip(plan.pairs, results.pairs, strict=True):
            if pair.case_id in found or any(trial.passed is None for trial in trials):
                continue
            side = int(not trials[0].passed)
            version = version_on(pair, side)
            arm = Arm(name=evaluator.skill_name, version=version, files={}, label=ARMS[side])
            case = evaluator.suite.cases[pair.case_id]
            spec = evaluator.spec(planned.purpose, arm, case, pair.trial)
            found[pair.case_id] = TrainResult(evaluator, spec, trials[side])
    return list(found.values()) or _first_results(evaluator)


def _first_results(evaluator: Evaluator) -> list[TrainResult]:
    """The best, on as many train cases as a small share of the night buys, and until some fail."""
    cases = sorted(evaluator.suite.split("train"), key=lambda case: text_digest(case.id))
    size = int(min(len(cases), max(_FIRST_CASES, _FIRST_SHARE * evaluator.budget.calls_left()[0])))
    while True:
        results = run_train_cases(evaluator, evaluator.workspace.state.best, cases[:size])
        if size >= len(cases) or sum(not each.trial.passed for each in results) >= _FIRST_FAILURES:
            return results
        size *= 2
