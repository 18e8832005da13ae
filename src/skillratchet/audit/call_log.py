"""An index of the journal's calls, as they stood while one command ran.

The ledger does not say which call came just before an event. It does say which calls each charge
covers, so an event can rest on any reply that stood between the charges on either side of it.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from skillratchet.trials.call import CallKey
from skillratchet.workspace.journal import IndexedCall

GRADING_ROLES = ("grader", "judge")
Pair = tuple[str, int]
"""A case's id and a trial's number."""


@dataclass(frozen=True)
class ChargedCalls:
    """The calls that one agent made for one purpose, such as `c0002 validation`."""

    purpose: str
    agent_fingerprint: str


def key_of(entry: IndexedCall, *slot: object) -> str:
    """The key that this call has if it fills that slot."""
    return CallKey(
        role=entry.role,
        purpose=entry.purpose,
        agent_fingerprint=entry.agent_fingerprint,
        slot=slot,
        case_id=entry.case_id,
        trial=entry.trial,
    ).digest


def pair_of(call: IndexedCall) -> tuple[object, ...]:
    """What the calls of one paired trial share, on both arms and in every role."""
    return call.purpose, call.case_id, call.trial


class CallLog:
    """The calls up to the ledger's next charge, by batch, by pair and by key."""

    def __init__(self) -> None:
        self.batches: dict[ChargedCalls, dict[Pair, list[IndexedCall]]] = {}
        """The agent's calls."""
        self.disputes: dict[str, IndexedCall] = {}
        """By the dispute's id."""
        self.failed_purposes: set[str] = set()
        self._grading: dict[tuple[str, Pair], dict[str, IndexedCall]] = defaultdict(dict)
        self._by_key: dict[str, list[tuple[int, IndexedCall]]] = defaultdict(list)
        self._size = self._start = 0

    def advance(self, entries: Sequence[IndexedCall]) -> None:
        """Take in the calls up to the next charge."""
        self._start = self._size
        for entry in entries:
            self._by_key[entry.key].append((self._size, entry))
            self._size += 1
            pair = entry.case_id or "", entry.trial or 0
            if entry.failed:
                self.failed_purposes.add(entry.purpose)
            if entry.role == "agent":
                batch = ChargedCalls(entry.purpose, entry.agent_fingerprint)
                self.batches.setdefault(batch, {}).setdefault(pair, []).append(entry)
            elif entry.role in GRADING_ROLES:
                self._grading[entry.purpose, pair][entry.key] = entry
            elif entry.role == "dispute":
                self.disputes[entry.reply.shown.get("id", "")] = entry

    def replies(self, key: str) -> list[IndexedCall]:
        """The answers to this call, without any that was taken back before the last charge."""
        history = self._by_key.get(key, [])
        before = [entry for position, entry in history if position < self._start]
        standing = [*before[-1:], *(entry for _, entry in history[len(before) :])]
        return [entry for entry in standing if not entry.failed]

    def was_given_up(self, key: str) -> bool:
        """Whether the call ever failed with no retry after that."""
        history = [entry for _, entry in self._by_key.get(key, [])]
        following = [*(entry.attempt for entry in history[1:]), 0]
        return any(
            entry.failed and attempt <= 1
            for entry, attempt in zip(history, following, strict=False)
        )

    def grading_calls(self, purpose: str, pair: Pair) -> list[IndexedCall]:
        """One entry for each call to a judge or grader about this pair, on either arm."""
        return list(self._grading.get((purpose, pair), {}).values())

    def grading_keys(self, purpose: str, pair: Pair, *slot: object) -> Iterator[str]:
        """The keys of the grading calls about this pair that fill this slot."""
        return (e.key for e in self.grading_calls(purpose, pair) if e.key == key_of(e, *slot))
