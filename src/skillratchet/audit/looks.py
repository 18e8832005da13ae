"""Disclosing the looks that people took at validation cases."""

from collections.abc import Iterator

from skillratchet.contracts.audits import Disclosure
from skillratchet.contracts.errors import count
from skillratchet.controller.looks import CASES_SHOWN, edits_after_a_look, shown_cases
from skillratchet.workspace.handle import Workspace


def disclose_looks(workspace: Workspace) -> Iterator[Disclosure]:
    """It names the accepted candidates that were staged after a look, and no case."""
    state = workspace.state
    shown, tuned = shown_cases(workspace), edits_after_a_look(workspace)
    if not shown:
        return
    earlier = ", here or in an earlier experiment" * bool(
        state.start.predecessor and state.start.predecessor.shown
    )
    effect = "No accepted edit was staged after that."
    if tuned:
        effect = (
            "Edits that were staged after that may be tuned to them, so their validation gains "
            "and p-values may flatter them. No sealed test case was shown."
        )
    message = f"A person was shown {count(len(shown), 'validation case')}{earlier}. {effect}"
    yield Disclosure(code=CASES_SHOWN, message=message, candidates=tuned)
