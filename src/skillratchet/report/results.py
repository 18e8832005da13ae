"""The worded results of an experiment's commands.

The commands in `experiment` return facts. These functions add the sentences and the next steps.
"""

from collections.abc import Sequence
from functools import partial
from typing import TypeVar

from skillratchet.base.errors import Refusal
from skillratchet.contracts.outputs import (
    DecideResult,
    FinalizePreview,
    FinalizeResult,
    InitResult,
    StageResult,
)
from skillratchet.experiment import rejected_ideas
from skillratchet.report.next_steps import next_steps
from skillratchet.report.sentences.decisions import (
    decision_in_words,
    final_sentence,
    final_test_in_words,
    plain_in_hindsight,
    transfer_sentence,
)
from skillratchet.workspace.handle import Workspace

Result = TypeVar("Result", InitResult, StageResult, DecideResult, FinalizePreview, FinalizeResult)


def with_words(workspace: Workspace, result: Result, also: Sequence[str] = ()) -> Result:
    """The result of the command that has just run on `workspace`, as its caller gets it."""
    objective, verdict = workspace.objective, workspace.state.verdict
    words: dict[str, object] = {"next_steps": next_steps(workspace, workspace.root, also=also)}
    if isinstance(result, DecideResult):
        decided = decision_in_words(objective, result)
        words |= {"in_words": decided, "summary": f"{decided.plain} {decided.figures}"}
    elif isinstance(result, FinalizeResult) and verdict:
        tested, agents = final_test_in_words(objective, verdict), transfer_sentence(workspace.state)
        words["in_words"] = tested.model_copy(update={"plain": f"{tested.plain} {agents}".strip()})
        words["summary"] = f"{final_sentence(objective, verdict)} {agents}".strip()
    return result.model_copy(update=words)


def explain_rejection(workspace: Workspace, refusal: Refusal) -> None:
    """Add the earlier decision's sentence to an `already_rejected` refusal."""
    rejected_ideas.explain(refusal, partial(plain_in_hindsight, workspace.objective))
