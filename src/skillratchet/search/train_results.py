"""The search's results on train cases, read back from the journal for a proposer to see."""

from collections import defaultdict
from collections.abc import Collection
from typing import Any

from skillratchet.base.canonical import text_digest
from skillratchet.contracts.events import RaceRun, Version
from skillratchet.contracts.pool import ARMS, Plan, RaceResults, RoundResults
from skillratchet.gate.pool_design import version_on
from skillratchet.search.diagnosis import TrainResult, run_train_cases
from skillratchet.search.evaluator import Evaluator
from skillratchet.search.pool.contents import Pool
from skillratchet.skill.target import Target
from skillratchet.trials.arms import Arm
from skillratchet.trials.measure import TRAIN

_FIRST_CASES, _FIRST_SHARE, _FIRST_FAILURES = 24, 0.03, 6
_LEAST_SHOWN = 3
_PAIRS_REMEMBERED, _VERSIONS_REMEMBERED, _MOST_HARD = 256, 30, 20


def half_of_the_failures(evaluator: Evaluator, results: list[TrainResult]) -> list[TrainResult]:
    """With the successes. It is another half each time, so the rest can test what is proposed."""
    pool = Pool.of(evaluator.workspace)
    failures = [each for each in results if not each.trial.passed]
    if len(pool.train_units) < evaluator.workspace.rules.pool.fewest_other_cases + _LEAST_SHOWN:
        return results
    turn = len(pool.state.edits) + len(evaluator.workspace.state.notes)
    failures.sort(key=lambda each: text_digest(f"{turn} {each.spec.case.id}"))
    successes = [each for each in results if each.trial.passed]
    return [*failures[: max(_LEAST_SHOWN, len(failures) // 2)], *successes]


def latest_results(evaluator: Evaluator) -> list[TrainResult]:
    """Each case's latest, from the leader's races and from the mixes that were built on it."""
    state = evaluator.workspace.state
    found = raced_results(evaluator, state.leader) | _from_the_pool(evaluator)
    return list(found.values()) or _first_results(evaluator)


def hard_cases(evaluator: Evaluator, besides: Collection[str]) -> list[dict[str, Any]]:
    """The cases that most of the raced versions failed, hardest first, as one of them answered."""
    by_case = defaultdict[str, list[TrainResult]](list)
    for version in list(evaluator.workspace.state.pool.raced)[-_VERSIONS_REMEMBERED:]:
        for name, result in raced_results(evaluator, version).items():
            by_case[name].append(result)
    passes = {name: sum(bool(r.trial.passed) for r in own) for name, own in by_case.items()}
    hard = [n for n, own in by_case.items() if n not in besides and 2 * passes[n] < len(own)]
    found = []
    for name in sorted(hard, key=lambda name: 2 * passes[name] - len(by_case[name]))[:_MOST_HARD]:
        example = [each for each in by_case[name] if not each.trial.passed][-1].example
        shown = example.model_dump(mode="json", include={"input", "expected", "output", "criteria"})
        found.append({**shown, "versions": len(by_case[name]), "passed": passes[name]})
    return found


def raced_results(evaluator: Evaluator, version: Version) -> dict[str, TrainResult]:
    """A version's latest result on each case that it ran in a race, by the case's id."""
    workspace, found = evaluator.workspace, {}

    def runners(race: RaceRun) -> dict[str | None, Version]:
        names = (placing.edit_id for placing in race.placings)
        return {None: race.challenged, **{name: workspace.state.version(name) for name in names}}

    for race in workspace.state.pool.races:
        own = [name for name, runner in runners(race).items() if runner == version]
        for each in workspace.read(RaceResults, race.results).results if own else ():
            if each.edit_id in own and each.trial.passed is not None:
                case = evaluator.suite.cases[each.case_id]
                spec = evaluator.spec(TRAIN, _arm(evaluator, version), case, each.number)
                found[case.id] = TrainResult(evaluator, spec, each.trial)
    return found


def _from_the_pool(evaluator: Evaluator) -> dict[str, TrainResult]:
    """A case counts as failing only if both mixes failed it."""
    workspace, found, pairs = evaluator.workspace, dict[str, TrainResult](), 0
    pool = workspace.state.pool
    for planned, fitted in reversed(pool.rounds[pool.rounds_before_leader if pool.races else 0 :]):
        if planned.tests != "pool" or pairs >= _PAIRS_REMEMBERED:
            continue
        plan = workspace.read(Plan, planned.plan)
        results = workspace.read(RoundResults, fitted.results)
        pairs += len(plan.pairs)
        for pair, trials in zip(plan.pairs, results.pairs, strict=True):
            if pair.case_id in found or any(trial.passed is None for trial in trials):
                continue
            side = int(not trials[0].passed)
            arm = _arm(evaluator, version_on(pair, side), ARMS[side])
            case = evaluator.suite.cases[pair.case_id]
            spec = evaluator.spec(planned.purpose, arm, case, pair.trial)
            found[pair.case_id] = TrainResult(evaluator, spec, trials[side])
    return found


def _arm(evaluator: Evaluator, version: Version, label: str = "") -> Arm:
    """Enough of one to find its calls."""
    return Arm(target=Target(evaluator.suite.skill_name, {}, version), label=label)


def _first_results(evaluator: Evaluator) -> list[TrainResult]:
    """The best, on a few train cases and until some fail. The others stay fresh to test edits."""
    cases = evaluator.search_cases
    affordable = _FIRST_SHARE * evaluator.budget.calls_left()[0]
    size = int(max(_FIRST_CASES, min(affordable, len(cases) / 4)))
    while True:
        results = run_train_cases(evaluator, evaluator.workspace.state.best, cases[:size])
        if size >= len(cases) or sum(not each.trial.passed for each in results) >= _FIRST_FAILURES:
            return results
        size *= 2
