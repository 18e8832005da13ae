"""The pool's part of an experiment's state: a fold over its events, with no I/O."""

from dataclasses import dataclass, field

from skillratchet.base.errors import Refusal
from skillratchet.contracts import events
from skillratchet.contracts.events import DraftChosen, RoundFitted, RoundPlanned, Staged, Version
from skillratchet.contracts.pool import EditState

POOL_EVENTS = events.EditPooled, events.EditClosed, RoundPlanned, RoundFitted, DraftChosen


@dataclass
class PoolEdit:
    pooled: events.EditPooled
    rounds_before: int
    """How many rounds had been fitted when it joined."""
    closed: events.EditClosed | None = None
    promoted_by: str | None = None
    last_fit: str | None = None
    """For a promoted edit, the latest fit that it was in."""


@dataclass
class PoolState:
    edits: dict[str, PoolEdit] = field(default_factory=dict)
    live: dict[str, PoolEdit] = field(default_factory=dict)
    """Those that are neither closed nor promoted."""
    woven: list[str] = field(default_factory=list)
    """Those that were live when the best became the best, and all that joined since."""
    plans: dict[str, str] = field(default_factory=dict)
    """Of every round that was begun, by the purpose of its calls."""
    open_round: RoundPlanned | None = None
    rounds: list[tuple[RoundPlanned, RoundFitted]] = field(default_factory=list)
    rounds_before_best: int = 0
    fit: str | None = None
    draft: DraftChosen | None = None
    drafts: dict[Version, None] = field(default_factory=dict)
    """Every version that has been the draft."""

    @property
    def next_id(self) -> str:
        return f"e{len(self.edits) + 1:04d}"

    @property
    def next_round(self) -> int:
        return len(self.plans) + 1

    @property
    def draft_edits(self) -> list[str]:
        return self.draft.edits if self.draft else []

    def state_of(self, name: str) -> EditState:
        edit = self.edits[name]
        if edit.closed:
            return "rejected" if isinstance(edit.closed, events.EditRejected) else "shelved"
        if edit.promoted_by:
            return "promoted"
        return "in_draft" if name in self.draft_edits else "testing"

    def apply(self, event: events.Event) -> None:
        """Fold in one event. It is refused if it cannot follow this state."""
        if isinstance(event, events.EditPooled):
            self.edits[event.edit_id] = self.live[event.edit_id] = PoolEdit(event, len(self.rounds))
            self.woven.append(event.edit_id)
        elif isinstance(event, events.EditClosed):
            self._require_live([event.edit_id])
            self.live.pop(event.edit_id).closed = event
            self.open_round = None
            if event.edit_id in self.draft_edits:
                self.draft = None
        elif isinstance(event, RoundPlanned):
            self.plans[event.purpose], self.open_round = event.plan, event
        elif isinstance(event, RoundFitted):
            if self.open_round is None or self.open_round.number != event.number:
                raise Refusal("ledger_damaged", f"Round {event.number} of the pool is not open.")
            self.rounds.append((self.open_round, event))
            self.open_round, self.fit = None, event.fit or self.fit
        elif isinstance(event, DraftChosen):
            self._require_live(event.edits)
            self.draft = event if event.edits else None
            self.drafts[event.version] = None

    def promote(self, staged: Staged) -> None:
        """Any new best ends the draft and the open round, which were made on the old one."""
        by_hand = self.draft_edits if self.draft and self.draft.version == staged.candidate else []
        for name in staged.edits or by_hand:
            if edit := self.live.pop(name, None):
                edit.promoted_by, edit.last_fit = staged.candidate_id, self.fit
        self.woven, self.rounds_before_best = list(self.live), len(self.rounds)
        self.draft = self.open_round = None

    def _require_live(self, names: list[str]) -> None:
        if gone := [name for name in names if name not in self.live]:
            raise Refusal("ledger_damaged", f"{gone[0]} is not in the pool.")
