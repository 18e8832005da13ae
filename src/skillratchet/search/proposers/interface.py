"""A proposer is called with the bench and the state, and gives an `Edit`, `Unusable` or `Done`."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import Any

from skillratchet.contracts.errors import Refusal, join_truncated
from skillratchet.controller.staging import Proposal
from skillratchet.evaluation.cache import without_secrets
from skillratchet.evaluation.runner import Runner
from skillratchet.skill.tree import Package
from skillratchet.workspace.handle import Workspace


@dataclass(frozen=True)
class Edit:
    package: Package
    proposal: Proposal


@dataclass(frozen=True)
class InvalidProposal:
    """A malformed proposal or, as `agent_unavailable`, a proposer that did not answer."""

    source: str
    hypothesis: str
    refusal: Refusal


@dataclass(frozen=True)
class Done:
    rule: str
    reason: str | None = None
    """Given when the remaining failures lie outside the skill. That stops the experiment."""


Offer = Edit | InvalidProposal | Done
Proposer = Callable[[Runner, Workspace], Offer]


def malformed(problem: str) -> Refusal:
    return Refusal("invalid_proposal", f"{problem}.")


def text_field(answer: dict[str, Any], key: str) -> str | None:
    value = answer.get(key)
    return (without_secrets(value).strip() or None) if isinstance(value, str) else None


def done_in(answer: dict[str, Any]) -> Done | None:
    return (
        Done("proposer_done", text_field(answer, "reason")) if answer.get("done") is True else None
    )


def proposal_in(answer: dict[str, Any], train: Collection[str], source: str) -> Proposal:
    hypothesis = text_field(answer, "hypothesis")
    if hypothesis is None:
        raise malformed('The reply must be a JSON object with a "hypothesis", or {"done": true}')
    lists = []
    for key in ("repairs", "protects"):
        ids = answer.get(key) or []
        if not isinstance(ids, list):
            raise malformed(f"`{key}` must be a list of train ids")
        if any(str(name) not in train for name in ids):
            raise malformed(
                f"`{key}` may name only train cases, such as {join_truncated(sorted(train), 3)}"
            )
        lists.append(list(dict.fromkeys(map(str, ids))))
    return Proposal(
        hypothesis, lists[0], lists[1], text_field(answer, "rollback_if"), None, None, source
    )


def train_ids(runner: Runner) -> set[str]:
    return {case.id for case in runner.suite.split("train")}
