"""How far a step of work has come, and how long the rest will take. Time is given, never read."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from skillratchet.contracts.calls import Listener, Options
from skillratchet.contracts.progress import Allowance, ProgressReading
from skillratchet.report.sentences.activity import span, spend

Clock = Callable[[], float]


@dataclass(frozen=True, kw_only=True)
class Pace:
    """A result that no new call paid for came from a cache, and says nothing of the speed."""

    label: str = "working"
    done: int = 0
    total: int = 0
    """0 if the step has no known size."""
    calls: int = 0
    cost: float = 0
    """This and `calls` are the whole command's."""
    started: float
    deadline: float = math.inf
    max_calls: int | None = None
    max_cost: float | None = None
    _timed_from: float
    _last_result: float
    _paid_results: int = 0
    _matched_calls: int = 0
    """How many of `calls` are set against a result, or against an earlier step."""
    _reported_calls: int = 0
    """As at the last report of progress."""

    @staticmethod
    def starting(now: float, caps: Options) -> "Pace":
        return Pace(
            started=now,
            deadline=math.inf if caps.max_minutes is None else now + 60 * caps.max_minutes,
            max_calls=caps.max_calls,
            max_cost=caps.max_cost,
            _timed_from=now,
            _last_result=now,
        )

    def within(self, now: float, allowance: Allowance) -> "Pace":
        deadline = math.inf if allowance.seconds_left is None else now + allowance.seconds_left
        return replace(self, deadline=deadline, max_calls=allowance.calls, max_cost=allowance.cost)

    def in_step(self, now: float, label: str, total: int) -> "Pace":
        return self._step(now, label, total, self.calls)

    def with_spending(self, calls: int, cost: float) -> "Pace":
        """A count that falls is another runner's."""
        if calls < self.calls:
            return replace(self, calls=calls, cost=cost, _matched_calls=0, _reported_calls=0)
        return replace(self, calls=calls, cost=cost)

    def with_results(self, now: float, label: str, done: int, total: int) -> "Pace":
        """A step that was not announced began when the one before it gave its last result."""
        pace = self
        if label != self.label or done < self.done:
            pace = self._step(self._last_result, label, total, self._reported_calls)
        new = done - pace.done
        pace = replace(pace, done=done, total=total, _reported_calls=pace.calls)
        if new and pace.calls > pace._matched_calls:
            paid, matched = pace._paid_results + new, pace._matched_calls + 1
            return replace(pace, _paid_results=paid, _matched_calls=matched, _last_result=now)
        if new and not pace._paid_results:
            return replace(pace, _timed_from=now, _last_result=now)
        return pace

    def _step(self, now: float, label: str, total: int, calls: int) -> "Pace":
        return replace(
            self,
            label=label,
            done=0,
            total=total,
            _timed_from=now,
            _last_result=now,
            _paid_results=0,
            _matched_calls=calls,
            _reported_calls=calls,
        )

    def seconds_left(self, now: float) -> float | None:
        """In this step. It counts down between results, and grows while one is overdue."""
        if not self._paid_results or self.done >= self.total:
            return None
        each = max(
            (self._last_result - self._timed_from) / self._paid_results,
            (now - self._timed_from) / (self._paid_results + 1),
        )
        return each * (self.total - self.done) - min(each, now - self._last_result)

    def seconds_to_a_cap(self, now: float) -> float:
        """Until the calls or the money run out, at the whole command's speed so far."""
        used = [
            spent / cap
            for spent, cap in ((self.calls, self.max_calls), (self.cost, self.max_cost))
            if spent and cap
        ]
        return max(0, (now - self.started) * (1 / max(used) - 1)) if used else math.inf

    def sentence(self, now: float) -> str:
        """Such as `24 calls, costing $0.31, about 4 min left`."""
        left, allowed = self.seconds_left(now) or math.inf, max(0, self.deadline - now)
        afforded = self.seconds_to_a_cap(now)
        if left < min(allowed, afforded):
            time = f"about {span(left)} left"
        elif afforded < allowed:
            time = f"about {span(afforded)} to the cap"
        elif allowed < math.inf:
            time = f"at most {span(allowed)} left"
        else:
            time = f"{span(now - self.started)} so far"
        return f"{spend(self.calls, self.cost)}, {time}"


def _finite(seconds: float) -> float | None:
    return max(0, seconds) if math.isfinite(seconds) else None


class Pacer(Listener):
    """Keeps a `Pace` from what it hears. One thread may tell it while another reads it."""

    def __init__(self, clock: Clock, caps: Options | None = None) -> None:
        self.clock = clock
        self.pace = Pace.starting(clock(), caps or Options())
        self._moved_at = self.pace.started

    def note_step(self, label: str, total: int) -> None:
        self._moved_at = self.clock()
        self.pace = self.pace.in_step(self._moved_at, label, total)

    def note_spending(self, calls: int, cost: float) -> None:
        if calls != self.pace.calls:
            self._moved_at = self.clock()
        self.pace = self.pace.with_spending(calls, cost)

    def note_allowance(self, allowance: Allowance) -> None:
        self.pace = self.pace.within(self.clock(), allowance)

    def progress(self, label: str, done: int, total: int, calls: int, cost: float) -> None:
        self._moved_at, pace = self.clock(), self.pace.with_spending(calls, cost)
        self.pace = pace.with_results(self._moved_at, label, done, total)

    def reading(self) -> ProgressReading:
        pace, moved_at, now = self.pace, self._moved_at, self.clock()
        return ProgressReading(
            label=pace.label,
            done=pace.done,
            total=pace.total,
            calls=pace.calls,
            cost=pace.cost,
            max_calls=pace.max_calls,
            max_cost=pace.max_cost,
            elapsed_s=now - pace.started,
            quiet_s=now - moved_at,
            step_left_s=pace.seconds_left(now),
            cap_in_s=_finite(pace.seconds_to_a_cap(now)),
            allowed_s=_finite(pace.deadline - now),
        )
