"""What a proposer does, and reading the answers that they share.

A proposer suggests an edit to the best version. It never stages or decides one, and it is told
nothing of held-out cases.
"""

from abc import abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, ClassVar, Protocol

from skillratchet.contracts.errors import Refusal, join_truncated
from skillratchet.controller.staging import Proposal
from skillratchet.evaluation.evaluator import Evaluator
from skillratchet.evaluation.redaction import without_secrets
from skillratchet.skill.tree import Package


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


class Proposer(Protocol):
    runs_out: ClassVar[bool] = False
    """Whether it ends by itself. If not, many refused proposals in a row end the night."""

    @abstractmethod
    def propose(self, evaluator: Evaluator) -> Offer:
        """The next edit. A bad one is an `InvalidProposal`, and raises nothing."""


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
        hypothesis=hypothesis,
        repairs=lists[0],
        protects=lists[1],
        rollback_if=text_field(answer, "rollback_if"),
        source=source,
    )


def train_ids(evaluator: Evaluator) -> set[str]:
    return {case.id for case in evaluator.suite.split("train")}
