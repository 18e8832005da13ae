"""Reading of the trials that release 0.1.0 stored."""

from skillratchet.contracts.calls import Reply
from skillratchet.trials.graders.legacy_judges import released_verdict


def with_criteria(verdict: Reply, rubric: list[str]) -> Reply:
    """A judge's reply with its criteria, which that release did not keep, read from its text."""
    criteria = {f"c{number}": text for number, text in enumerate(rubric, 1)}
    try:
        grade = released_verdict(criteria, verdict.output)
    except ValueError:
        return verdict.model_copy(update={"feedback": verdict.feedback or verdict.output})
    return verdict.model_copy(update={"criteria": grade.criteria})
