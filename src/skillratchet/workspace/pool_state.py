"""The search's part of an experiment's state: a fold over its events, with no I/O.

Small edits are `live` in the pool, and rewrites are `racing`. A race's winner is the `leader`, and
the draft is the leader with some of the live edits.
"""

from collections.abc import Container
from dataclasses import dataclass, field

from skillratchet.base.errors import Refusal
from skillratchet.contracts import events
from skillratchet.contracts.events import (
    DraftChosen,
    RaceRun,
    RoundFitted,
    RoundPlanned,
    Staged,
    Version,
)
from skillratchet.contracts.pool import EditState, Estimate

POOL_EVENTS = events.EditPooled, events.EditClosed, RoundPlanned, RoundFitted, RaceRun, DraftChosen


@dataclass
class PoolEdit:
    pooled: events.EditPooled
    rounds_before: int
    """How many rounds had been fitted when it joined."""
    closed: events.EditClosed | None = None
    promoted_by: str | None = None
    last_fit: str | None = None
    """For an edit that went into the leader or the best, the latest fit that it was in."""
    in_its_race: Estimate | None = None


@dataclass
class PoolState:
    edits: dict[str, PoolEdit] = field(default_factory=dict)
    live: dict[str, PoolEdit] = field(default_factory=dict)
    """The small edits that are still being tested."""
    racing: dict[str, PoolEdit] = field(default_factory=dict)
    """The rewrites that wait for their race."""
    woven: list[str] = field(default_factory=list)
    """Those that were live when the leader or the best last changed, and all that joined since."""
    plans: dict[str, str] = field(default_factory=dict)
    """Of every round that was begun, by the purpose of its calls."""
    open_round: RoundPlanned | None = None
    rounds: list[tuple[RoundPlanned, RoundFitted]] = field(default_factory=list)
    rounds_before_leader: int = 0
    """How many had been fitted when the leader or the best last changed."""
    fit: str | None = None
    races: list[RaceRun] = field(default_factory=list)
    races_before_best: int = 0
    rounds_before_race: int = 0
    """How many had been fitted at the latest race."""
    leader: Version | None = None
    lead: list[str] = field(default_factory=list)
    """The edits that the leader has over the best. The last is the rewrite that won."""
    draft: DraftChosen | None = None
    drafts: dict[Version, None] = field(default_factory=dict)
    """Every version that has been the draft."""
    raced: dict[Version, None] = field(default_factory=dict)
    """Every version that a race could run."""

    @property
    def next_id(self) -> str:
        return f"e{len(self.edits) + 1:04d}"

    @property
    def next_round(self) -> int:
        return len(self.plans) + 1

    @property
    def measurements(self) -> int:
        """It rises whenever there are new results."""
        return len(self.rounds) + len(self.races)

    @property
    def draft_edits(self) -> list[str]:
        """The live edits that the draft has."""
        return self.draft.edits if self.draft else []

    @property
    def whole_draft(self) -> list[str]:
        """All that the draft has over the best."""
        return [*self.lead, *self.draft_edits]

    def state_of(self, name: str) -> EditState:
        edit = self.edits[name]
        if edit.closed:
            return "rejected" if isinstance(edit.closed, events.EditRejected) else "shelved"
        if edit.promoted_by:
            return "promoted"
        return "in_draft" if name in self.whole_draft else "testing"

    def apply(self, event: events.Event) -> None:
        """Fold in one event. It is refused if it cannot follow this state."""
        if isinstance(event, events.EditPooled):
            self._admit(event)
        elif isinstance(event, events.EditClosed):
            self._close(event)
        elif isinstance(event, RoundPlanned):
            self.plans[event.purpose], self.open_round = event.plan, event
        elif isinstance(event, RoundFitted):
            if self.open_round is None or self.open_round.number != event.number:
                raise Refusal("ledger_damaged", f"Round {event.number} of the pool is not open.")
            self.rounds.append((self.open_round, event))
            self.open_round, self.fit = None, event.fit or self.fit
        elif isinstance(event, RaceRun):
            self._finish_the_race(event)
        elif isinstance(event, DraftChosen):
            _require_among(self.live, event.edits)
            self.draft = event if event.edits or self.leader else None
            self.drafts[event.version] = None

    def promote(self, staged: Staged) -> None:
        """Any new best ends the draft and the open round, which were made on the old one."""
        by_hand = self.whole_draft if self.draft and self.draft.version == staged.candidate else []
        for name in staged.edits or by_hand:
            if name in self.live or name in self.lead:
                self._take_out_of_the_pool(name).promoted_by = staged.candidate_id
        for name in self.racing:
            self._shelve(name, "The best version changed before its race.")
        self.racing, self.races_before_best = {}, len(self.races)
        self._change_the_lead(None, [])

    def _admit(self, event: events.EditPooled) -> None:
        name = event.edit_id
        self.edits[name] = edit = PoolEdit(event, len(self.rounds))
        if event.races:
            self.racing[name] = edit
            self.raced |= dict.fromkeys([event.base, event.edited])
        else:
            self.live[name] = edit
            self.woven.append(name)

    def _close(self, event: events.EditClosed) -> None:
        name = event.edit_id
        _require_among({**self.live, **self.racing, **dict.fromkeys(self.lead[-1:])}, [name])
        self.edits[name].closed = event
        if self.racing.pop(name, None):
            return
        if not self.live.pop(name, None):
            self._change_the_lead(None, [])
        self.open_round = None
        if name in self.draft_edits:
            self._empty_the_draft()

    def _finish_the_race(self, event: RaceRun) -> None:
        _require_among(self.racing, [placing.edit_id for placing in event.placings])
        self.races.append(event)
        self.rounds_before_race = len(self.rounds)
        self.raced[event.challenged] = None
        for placing in event.placings:
            edit = self.racing.pop(placing.edit_id)
            edit.in_its_race = placing.estimate
            if placing.fate == "won":
                held = [name for name in edit.pooled.on if name in self.live or name in self.lead]
                for name in held:
                    self._take_out_of_the_pool(name)
                self._change_the_lead(edit.pooled.edited, [*held, placing.edit_id])
                continue
            closing = events.EditRejected if placing.fate == "rejected" else events.EditShelved
            edit.closed = closing(
                edit_id=placing.edit_id,
                cause="loses",
                reason=placing.reason,
                estimate=placing.estimate,
            )

    def _take_out_of_the_pool(self, name: str) -> PoolEdit:
        if edit := self.live.pop(name, None):
            edit.last_fit = self.fit
        return self.edits[name]

    def _change_the_lead(self, leader: Version | None, lead: list[str]) -> None:
        for name in self.lead:
            if name not in lead and not (self.edits[name].promoted_by or self.edits[name].closed):
                self._shelve(name, "The version that had it lost the lead.")
        self.leader, self.lead, self.open_round = leader, lead, None
        self.woven, self.rounds_before_leader = list(self.live), len(self.rounds)
        self._empty_the_draft()

    def _shelve(self, name: str, reason: str) -> None:
        edit = self.edits[name]
        edit.closed = events.EditShelved(
            edit_id=name, cause="stale", reason=reason, estimate=edit.in_its_race
        )

    def _empty_the_draft(self) -> None:
        self.draft = DraftChosen(edits=[], version=self.leader) if self.leader else None
        if self.leader:
            self.drafts[self.leader] = None


def _require_among(known: Container[str], names: list[str]) -> None:
    if gone := [name for name in names if name not in known]:
        raise Refusal("ledger_damaged", f"{gone[0]} is not in the pool.")
