"""The proposer interface, and the reading of answers that all kinds of proposer share.

A proposer suggests edits to the skill that it is shown. It never stages or decides one, and it is
told nothing of held-out cases.
"""

from abc import abstractmethod
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Protocol

from skillratchet.agents.sandbox.hiding import Hiding
from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import clip, join_truncated
from skillratchet.contracts.events import CallsCharged
from skillratchet.experiment.stage import Proposal
from skillratchet.search.evaluator import Evaluator
from skillratchet.search.pool.contents import Foundation
from skillratchet.skill.folder import read_copy_of
from skillratchet.skill.redaction import without_secrets
from skillratchet.skill.target import kind_of
from skillratchet.skill.tree import Package
from skillratchet.trials.budget import OutOfBudgetError
from skillratchet.trials.call import CallKey
from skillratchet.trials.jobs import Files, temporary_folder, unpack

LONGEST_ANSWER = 200_000
_LONGEST_FIELD = 4000


@dataclass(frozen=True)
class Edit:
    package: Package
    proposal: Proposal
    made_on: Foundation | None = None
    """What was edited, if that may be more than the best. Otherwise `proposal.base` names it."""
    is_rewrite: bool = False
    """Whether it is a rival to the whole skill, and so should race and not be mixed with others."""


@dataclass(frozen=True)
class InvalidProposal:
    """A malformed proposal or, as `agent_unavailable`, a proposer that did not answer."""

    source: str
    hypothesis: str
    refusal: Refusal

    @staticmethod
    def of(answer: dict[str, Any], source: str, refusal: Refusal) -> "InvalidProposal":
        return InvalidProposal(source, _text_field(answer, "hypothesis") or "", refusal)


@dataclass(frozen=True)
class Done:
    rule: str
    reason: str | None = None
    """Given when the remaining failures lie outside the skill. That stops the experiment."""


@dataclass(frozen=True)
class Several:
    """Separate edits from one answer. Each stands or falls alone."""

    edits: list[Edit | InvalidProposal]


Offer = Edit | Several | InvalidProposal | Done


def parts_of(offer: Edit | Several | InvalidProposal) -> list[Edit | InvalidProposal]:
    return offer.edits if isinstance(offer, Several) else [offer]


class Proposer(Protocol):
    runs_out: ClassVar[bool] = False
    """Whether it ends by itself. If not, many refused proposals in a row end the night."""
    reads_results: ClassVar[bool] = True
    """Whether it is shown how the skill does on train cases."""

    @abstractmethod
    def propose(self, evaluator: Evaluator) -> Offer:
        """The next edit or edits. A bad one is an `InvalidProposal`, and raises nothing."""

    def reports_cost(self) -> bool:
        """False unless it is known beforehand that all that it spends will be counted."""
        return False

    def check_hiding(self, hiding: Hiding) -> None:
        """Refuses if it runs a program that cannot be kept from the answers."""
        return


def malformed(problem: str) -> Refusal:
    return Refusal("invalid_proposal", f"{problem}.")


def no_answer(evaluator: Evaluator, source: str, cause: str) -> InvalidProposal:
    """A proposer that did not answer. If the night's minutes ran out, that is the cap instead."""
    if cap := evaluator.budget.out_of_time():
        raise OutOfBudgetError(cap)
    refusal = Refusal("agent_unavailable", f"The proposer failed: {fit_to_keep(cause)}.")
    return InvalidProposal(source, "", refusal)


def call_key(evaluator: Evaluator, fingerprint: str) -> CallKey:
    """The key of the next proposal. A killed run finds its reply, and a later run asks afresh."""
    state = evaluator.workspace.state
    slot = state.best.manifest, len(state.sources), len(state.noted(CallsCharged))
    is_auto = state.objective.search.strategy == "auto"
    return CallKey(
        role="proposer",
        purpose="proposal",
        agent_fingerprint=fingerprint,
        slot=(*slot, state.pool.measurements) if is_auto else slot,
    )


def unreadable(error: OSError) -> Refusal:
    return malformed(f"{clip(str(error.filename), 200)} cannot be read ({error.strerror})")


@contextmanager
def scratch_copy(name: str, files: Files) -> Iterator[Path]:
    """The files in a folder of that name, inside a temporary one."""
    with temporary_folder("edit-") as scratch:
        unpack(files, copy := scratch / name)
        yield copy


def read_copy(copy: Path, original: Collection[str]) -> Package:
    """What a `scratch_copy` of those files holds now. No message names the temporary folder."""
    try:
        if copy.is_symlink():
            raise malformed(f"{copy} was replaced by a link")
        return read_copy_of(kind_of(original), copy)
    except (OSError, Refusal) as error:
        refusal = unreadable(error) if isinstance(error, OSError) else error
        raise Refusal(refusal.code, refusal.message.replace(f"{copy.parent}/", "")) from None


def fit_to_keep(text: str) -> str:
    """A proposer's words, or a message that quotes them, as the ledger may hold them."""
    return clip(without_secrets(text).replace("\0", "").strip(), _LONGEST_FIELD)


def done_in(answer: dict[str, Any]) -> Done | None:
    """An empty list of edits says that it has nothing to offer on these results."""
    if answer.get("done") is True:
        return Done("proposer_done", _text_field(answer, "reason"))
    lists = [answer[key] for key in ("edits", "rewrites") if key in answer]
    is_empty = lists and all(each == [] for each in lists) and "hypothesis" not in answer
    return Done("proposer_done") if is_empty else None


def proposal_in(answer: dict[str, Any], evaluator: Evaluator, source: str) -> Proposal:
    hypothesis = _text_field(answer, "hypothesis")
    if hypothesis is None:
        raise malformed('The reply must be a JSON object with a "hypothesis", or {"done": true}')
    train = {case.id for case in evaluator.suite.split("train")}
    return Proposal(
        hypothesis=hypothesis,
        repairs=_train_ids(answer, "repairs", train),
        protects=_train_ids(answer, "protects", train),
        rollback_if=_text_field(answer, "rollback_if"),
        source=source,
    )


def _train_ids(answer: dict[str, Any], key: str, train: Collection[str]) -> list[str]:
    ids = answer.get(key) or []
    if not isinstance(ids, list) or any(isinstance(name, dict | list) for name in ids):
        raise malformed(f"`{key}` must be a list of train ids")
    if ids and not train:
        raise malformed(f"There are no train cases, so leave `{key}` empty")
    if any(str(name) not in train for name in ids):
        examples = join_truncated(sorted(train), 3)
        raise malformed(f"`{key}` may name only train cases, such as {examples}")
    return list(dict.fromkeys(map(str, ids)))


def _text_field(answer: dict[str, Any], key: str) -> str | None:
    value = answer.get(key)
    return (fit_to_keep(value) or None) if isinstance(value, str) else None
