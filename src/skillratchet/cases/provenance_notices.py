"""Notices that go with a claim: that a model wrote its cases, or that answers were in sight."""

from collections.abc import Iterable

from skillratchet.base.model import Notice
from skillratchet.contracts.cases import LEANS_HARD, has_tag, is_model_labelled
from skillratchet.contracts.evaluation import Evaluation

CODE = "model_labelled_cases"


def model_labelled_sentence(tags: Iterable[Iterable[str]], cases: str = "cases") -> str:
    """From each case's tags, sealed or not: how many a model wrote, and how many to be hard."""
    tagged = list(map(tuple, tags))
    written, total, sentences = sum(map(is_model_labelled, tagged)), len(tagged), []
    if written:
        # Rounding must not turn a few into none, or most into all.
        percent = 100 if written == total else min(99, max(1, round(100 * written / total)))
        sentences.append(
            f"{written:,} of {total:,} {cases} ({percent}%) {'is' if written == 1 else 'are'} "
            "model-labelled: a model wrote the task and what counts as right, so they may differ "
            "from real use."
        )
    if hard := sum(has_tag(each, LEANS_HARD) for each in tagged):
        sentences.append(
            f"The suite leans hard: {hard:,} of {total:,} {cases} aim at what the skill got wrong, "
            "so everyday requests would show a smaller change."
        )
    return " ".join(sentences)


def model_labelled_notices(tags: Iterable[Iterable[str]], cases: str = "cases") -> list[Notice]:
    message = model_labelled_sentence(tags, cases)
    return [Notice(code=CODE, message=message)] if message else []


def exposure_notices(evaluation: Evaluation, hides_answers: bool) -> list[Notice]:
    """A notice, unless the trials and the proposer were kept from the answers."""
    if not hides_answers:
        cause = "This ran with no sandbox"
    elif evaluation.suite:
        cause = "Your own evaluator runs the agent, outside the sandbox"
    else:
        return []
    message = f"{cause}, so an edit that looks up the answers would pass for a gain."
    return [Notice(code="answers_in_sight", message=message)]
