"""What a version gets right and wrong on train cases, set out as five contrasts."""

from rapidfuzz import fuzz

from skillratchet.contracts.events import Version
from skillratchet.contracts.nights import Contrast, Diagnosis, Example
from skillratchet.evaluation.evaluator import Evaluator
from skillratchet.evaluation.trials import TrialPair

TRAIN = "train"
_NEAR = 0.5
_DEAD_AFTER = 5


def run_train_cases(evaluator: Evaluator, version: Version) -> list[TrialPair]:
    """One trial of each train case. A case with no verdict is left out."""
    cases, objective = evaluator.suite.split("train"), evaluator.workspace.objective
    tolerated = max(objective.max_infrastructure_failures, min(_DEAD_AFTER, len(cases) // 4))
    arms = [evaluator.arm(version)]
    pairs = evaluator.run_cases(TRAIN, arms, cases, numbers=[1], tolerated=tolerated)
    return [pair for pair in pairs if not pair.is_gap]


def has_run_train_cases(evaluator: Evaluator, version: Version) -> bool:
    arm, cache = evaluator.arm(version), evaluator.runner.cache
    return all(
        cache.get(evaluator.key(TRAIN, arm, case)) for case in evaluator.suite.split("train")
    )


def diagnose(seen: list[TrialPair], before: list[TrialPair], *, judged: bool) -> Diagnosis:
    """`before` is an earlier version's results, which two of the contrasts need."""
    if not judged:
        return Diagnosis(failures=[], successes=[], unjudged=_examples(seen), contrasts=[])
    successes = [o for o in seen if o.trials[0].passed]
    failures = [o for o in seen if not o.trials[0].passed]
    earlier = {o.case.id: o.trials[0].passed for o in before}
    by_cost = sorted(
        successes, key=lambda o: (o.trials[0].values.get("tokens", len(o.outputs[0])), o.case.id)
    )
    half = len(by_cost) // 2

    def that_had(verdict: bool, group: list[TrialPair]) -> list[TrialPair]:
        return [o for o in group if earlier.get(o.case.id) is verdict]

    contrasts = [
        {"success": successes, "failure": failures},
        {"repaired": that_had(False, successes), "unresolved": that_had(False, failures)},
        {"preserved": that_had(True, successes), "regressed": that_had(True, failures)},
        {"low_cost": by_cost[:half], "high_cost": by_cost[len(by_cost) - half :]},
        {
            "near_success": [o for o in failures if _closeness(o) >= _NEAR],
            "hard_failure": [o for o in failures if _closeness(o) < _NEAR],
        },
    ]
    return Diagnosis(
        failures=_examples(failures),
        successes=_examples(successes),
        contrasts=[
            Contrast(name="_vs_".join(c), groups={k: [o.case.id for o in v] for k, v in c.items()})
            for c in contrasts
        ],
    )


def _closeness(seen: TrialPair) -> float:
    """The grader's partial score, or else how alike the output and the expected text are."""
    score = seen.trials[0].values.get("score", 0)
    return score or (
        fuzz.ratio(seen.outputs[0], seen.case.expected) / 100 if seen.case.expected else 0
    )


def _examples(seen: list[TrialPair]) -> list[Example]:
    return [
        Example(
            id=o.case.id,
            input=o.case.given,
            expected=o.case.wanted,
            output=o.outputs[0],
        )
        for o in seen
    ]
