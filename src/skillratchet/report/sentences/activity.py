"""A command at work: its step, its pace and the time that is left, in words."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal, NamedTuple

from skillratchet.base.phrases import count, dollars
from skillratchet.contracts.calls import (
    Allowance,
    EditTrend,
    Listener,
    Options,
    ProgressReading,
    Pulse,
    SearchStanding,
)
from skillratchet.experiment.metric_text import level, signed, unit_of

_STEPS = {
    "working": "Getting ready",
    "proposing": "Asking for edits",
    "train": "Running the train cases",
    "validation": "Running the validation cases",
    "final test": "Running the final test",
    "transfer": "Running another agent",
    r".* probe": "Checking that the agent still answers",
    r"pool (\d+)": r"Testing the pool's edits, round \1",
    r"draft \d+": "Measuring the draft",
    r"noise \d+": "Measuring the noise",
    r"ablation.*": "Measuring each part of the skill",
    r"(c\d+) screen": r"Screening \1 on train cases",
    r"(c\d+) validation": r"Validating \1",
}
_FATES = {
    "testing": "",
    "in_draft": "in the draft",
    "promoted": "promoted",
    "rejected": "rejected",
    "shelved": "shelved",
}
_LONG_QUIET_S = 120
_FRESH_S, _SILENT_S = 5, 30
"""A pulse is written every second. A fresh one is believed even if its process is out of sight, as
it is in a container."""
_PRESENCES = {
    "idle": "No run is active",
    "running": "Running",
    "silent": "Not responding",
    "died": "The last run died",
    "failed": "The last run stopped early",
}
_FAILURES = {
    "interrupted": "It was interrupted",
    "agent_unavailable": "The agent stopped answering",
    "budget_exhausted": "It reached a cap",
}
_CARRY_ON = "Finished work is kept: run the same command to carry on."

Clock = Callable[[], float]


class Presence(NamedTuple):
    """Whether a command is making calls in a workspace."""

    state: Literal["idle", "running", "silent", "died", "failed"]
    pulse: Pulse | None = None

    @property
    def is_at_work(self) -> bool:
        return self.state in ("running", "silent")

    @property
    def label(self) -> str:
        return _PRESENCES[self.state]

    @property
    def detail(self) -> str:
        if (pulse := self.pulse) is None:
            return ""
        if self.state == "running":
            return f"{step_words(pulse.reading.label)}."
        when = f"{moment(pulse.time)}, after {count(pulse.reading.calls, 'call')}"
        if self.state == "silent":
            return f"Its process is there, but was last heard on {when}. It may be suspended."
        if pulse.failure is None:
            return f"It was last heard on {when}, and did not finish. {_CARRY_ON}"
        if cause := _FAILURES.get(pulse.failure):
            return f"{cause} on {when}. {_CARRY_ON}"
        return f"It ended on {when}, with the error {pulse.failure}. Its own output says more."


def presence_of(pulse: Pulse | None, now: float, *, is_alive: bool) -> Presence:
    """`is_alive` is whether the process that wrote it is there."""
    if pulse is None or pulse.failure:
        return Presence("failed" if pulse else "idle", pulse)
    if abs(now - pulse.time) < (_SILENT_S if is_alive else _FRESH_S):
        return Presence("running", pulse)
    return Presence("silent" if is_alive else "died", pulse)


def moment(seconds: float) -> str:
    """In this machine's time zone."""
    then = datetime.fromtimestamp(seconds).astimezone()
    return f"{then.day} {then:%b %Y at %H:%M %Z}"


class Meter(NamedTuple):
    words: str
    share: float | None
    """Of its cap, if it has one."""


def step_words(label: str) -> str:
    for pattern, words in _STEPS.items():
        if found := re.fullmatch(pattern, label):
            return found.expand(words)
    return " ".join(label.split())


def span(seconds: float) -> str:
    if seconds < 100:
        return f"{math.ceil(seconds)} s"
    minutes = round(seconds / 60)
    return f"{minutes} min" if minutes < 100 else f"{minutes // 60:,} h {minutes % 60} min"


def meters(reading: ProgressReading) -> list[Meter]:
    """Calls, and then cost if there is any or it has a cap."""
    calls, cost = reading.calls, dollars(reading.cost)
    found = [Meter(count(calls, "call"), None)]
    if (most := reading.max_calls) is not None:
        found = [Meter(f"{calls:,} of {count(most, 'call')}", _share(calls, most))]
    if (cap := reading.max_cost) is not None:
        found.append(Meter(f"{cost} of {dollars(cap)}", _share(reading.cost, cap)))
    elif reading.cost:
        found.append(Meter(f"{cost} spent", None))
    return found


def step_meter(reading: ProgressReading) -> Meter:
    if not reading.total:
        return Meter("", None)
    words = f"This step: {reading.done:,} of {reading.total:,}"
    return Meter(words, _share(reading.done, reading.total))


def spending(reading: ProgressReading) -> list[str]:
    return [*(meter.words for meter in meters(reading)), time_left(reading)]


def _share(spent: float, cap: float) -> float:
    return min(1, spent / cap) if cap > 0 else 1


def time_left(reading: ProgressReading) -> str:
    """For the whole command. A search may end before its caps."""
    to_cap, allowed = reading.cap_in_s, reading.allowed_s
    if to_cap is not None and (allowed is None or to_cap < allowed):
        return f"about {span(to_cap)} to the cap"
    if allowed is not None:
        return f"at most {span(allowed)} left"
    return f"{span(reading.elapsed_s)} so far"


def step_time(reading: ProgressReading) -> str:
    """Empty until a call has shown the speed."""
    if reading.quiet_s >= _LONG_QUIET_S:
        return f"no answer for {span(reading.quiet_s)}"
    left = reading.step_left_s
    ends = [each for each in (reading.cap_in_s, reading.allowed_s) if each is not None]
    return f"about {span(left)} left" if left and left < min(ends, default=math.inf) else ""


def best_so_far(standing: SearchStanding) -> str:
    first, best, metric = standing.first_score, standing.best_score, standing.metric
    if standing.best_candidate_id is None:
        score = "" if best is None else f", at {level(best, metric)}"
        return f"Best so far: the baseline{score}"
    if first is None or best is None:
        return f"Best so far: {standing.best_candidate_id}"
    scores = " to ".join(dict.fromkeys(level(score, metric) for score in (first, best)))
    return f"Best so far: {standing.best_candidate_id}, {scores} on validation cases"


def effect_unit(standing: SearchStanding) -> str:
    return unit_of(standing.metric)


def extremes(standing: SearchStanding, leading: int, trailing: int) -> list[EditTrend]:
    """The first and the last few."""
    edits = standing.edits
    return [*edits[:leading], *edits[max(leading, len(edits) - trailing) :]]


class EditLine(NamedTuple):
    effect: str
    way: str
    """`rising`, `falling` or empty. Rising is for the better, whatever the metric's direction."""
    move: str
    """Such as `▲ 1.2`."""
    fate: str


def edit_line(trend: EditTrend, metric: str) -> EditLine:
    size = signed(abs(trend.rise or 0), metric).lstrip("+")
    way, move = "", ""
    if trend.rise and size.strip("0."):
        way, move = ("rising", f"▲ {size}") if trend.rise > 0 else ("falling", f"▼ {size}")
    return EditLine(signed(trend.effect, metric), way, move, _FATES[trend.state])


def spend(calls: int, cost: float) -> str:
    return count(calls, "call") + (f", costing {dollars(cost)}" if cost else "")


# How far a step of work has come, and how long the rest will take. Time is given, never read.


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
