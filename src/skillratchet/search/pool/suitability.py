"""Whether an experiment can use the pool."""

from skillratchet.evaluation.evaluator import Evaluator
from skillratchet.rules.pool.rounds import has_values_by_case


def obstacle(evaluator: Evaluator) -> str | None:
    """The start of a sentence on why it cannot."""
    suite, objective = evaluator.suite.evaluation.suite, evaluator.workspace.objective
    if not evaluator.workspace.registry.train:
        return "The pool tests edits on train cases, and there are none"
    if not has_values_by_case(objective):
        return f"The pool needs a value for each trial, which {objective.primary_metric} lacks"
    if suite and not suite.takes_cases:
        return "The pool runs single cases, and the suite's command has no {cases}"
    return None


def uses_the_pool(evaluator: Evaluator) -> bool:
    return evaluator.workspace.objective.search.strategy == "pool" and not obstacle(evaluator)
