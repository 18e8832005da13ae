"""Crashed trials, held until it is known whether the agent still works. None is tried again.

A crash fails its trial once the same set-up answers a call that started after it. The calls that
are needed anyway usually show that. Otherwise a spare call repeats one that was answered before. If
nothing is answered, the agent is broken, and the crashes are no evidence.
"""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from skillratchet.evaluation.calls import Call

T = TypeVar("T")
SPARE_CALLS = 4
"""So many that an agent which crashes at random is hardly ever taken for a broken one."""
_CALLS_TO_TELL, _CASES_TO_TELL = 12, 4


class Setup(NamedTuple):
    """Calls that can vouch for one another. An agent may work only when it has a skill."""

    agent_fingerprint: str
    skill_name: str
    has_skill: bool

    @staticmethod
    def of(call: Call) -> "Setup":
        name, files = call.job.skill or ("", {})
        return Setup(call.key.agent_fingerprint, name, bool(files))


class Witnesses:
    """The latest trial that was answered with each of a set-up's latest versions of the skill."""

    def __init__(self) -> None:
        self._calls: dict[Setup, dict[str | None, Call]] = defaultdict(dict)

    def note(self, call: Call) -> None:
        calls, version = self._calls[Setup.of(call)], call.key.skill_fingerprint
        calls.pop(version, None)
        calls[version] = call.without_review()
        if len(calls) > SPARE_CALLS:
            del calls[next(iter(calls))]

    def of(self, crashed: Call) -> list[Call]:
        """Other versions come first, since the one that crashed may do so often."""
        version = crashed.key.skill_fingerprint
        latest = reversed(self._calls[Setup.of(crashed)].values())
        return sorted(latest, key=lambda call: call.key.skill_fingerprint == version)


@dataclass
class HeldCrashes(Generic[T]):
    """Those of one set-up. A moment is the number of calls that had started by then."""

    crashes: list[tuple[int, T]] = field(default_factory=list)
    spare_calls: int = 0
    is_broken: bool = False
    _unanswered: list[str | None] = field(default_factory=list)
    """The case of each call that got no answer since the last that did."""

    @property
    def is_overdue(self) -> bool:
        """Whether no more of the needed calls should be spent on finding out."""
        cases = self._unanswered
        is_long = len(cases) >= _CALLS_TO_TELL and len(set(cases)) >= _CASES_TO_TELL
        return bool(self.crashes) and (is_long or self.is_broken)

    @property
    def is_doubtful(self) -> bool:
        """Whether the agent looks broken, though that is not yet shown."""
        return self.is_overdue or self.spare_calls > 1

    def note_no_answer(self, case_id: str | None) -> None:
        self._unanswered.append(case_id)

    def release_before(self, started: int) -> list[T]:
        """The crashes that came before the start of a call which was answered."""
        released = [crash for moment, crash in self.crashes if moment < started]
        self.crashes = [(moment, crash) for moment, crash in self.crashes if moment >= started]
        if released or not self.crashes:
            self._unanswered, self.spare_calls = [], 0
        return released

    def release_all(self) -> list[T]:
        released, self.crashes = [crash for _, crash in self.crashes], []
        return released
