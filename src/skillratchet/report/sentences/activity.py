"""A command at work: its step, its pace and the time that is left, in words."""

import math
import re
import threading
from collections.abc import Callable
from dataclasses import dataclass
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
from skillratchet.experiment.metric_text import level, signed

_STEPS = {
    "working": "Getting ready",
    "proposing": "Asking for edits",
    "train": "Running the train cases",
    "validation": "Running the validation cases",
    "final test": "Running the final test",
    "final transfer": "Running the final test under another agent",
    "transfer": "Running another agent",
    r".* probe": "Checking that the agent still answers",
    r"pool (\d+)": r"Testing the pool's edits, round \1",
    r"draft \d+": "Measuring the draft",
    r"noise \d+": "Measuring the noise",
    r"ablation.*": "Measuring each part of the skill",
    r"(c\d+) screen": r"Screening \1 on train cases",
    r"(c\d+) validation": r"Validating \1",
}
_FATES = {"testing": "", "in_draft": "in the draft"}
"""Any other state of an edit is called by its own name."""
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
    return _step_left(reading)


def pace_sentence(reading: ProgressReading) -> str:
    """Such as `24 calls, costing $0.31, about 4 min left`."""
    return f"{spend(reading.calls, reading.cost)}, {_step_left(reading) or time_left(reading)}"


def _step_left(reading: ProgressReading) -> str:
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
    return EditLine(signed(trend.effect, metric), way, move, _FATES.get(trend.state, trend.state))


def spend(calls: int, cost: float) -> str:
    return count(calls, "call") + (f", costing {dollars(cost)}" if cost else "")


@dataclass
class _Step:
    """A result that no new call paid for came from a cache, and says nothing of the speed."""

    label: str
    total: int
    timed_from: float
    last_result: float
    matched_calls: int
    """How many of the command's calls are set against a result, or against an earlier step."""
    reported_calls: int
    """As at the last report of progress."""
    done: int = 0
    paid_results: int = 0

    def advance(self, now: float, done: int, total: int, calls: int) -> None:
        new = done - self.done
        self.done, self.total, self.reported_calls = done, total, calls
        if new and calls > self.matched_calls:
            self.paid_results += new
            self.matched_calls += 1
            self.last_result = now
        elif new and not self.paid_results:
            self.timed_from = self.last_result = now

    def seconds_left(self, now: float) -> float | None:
        """It counts down between results, and grows while one is overdue."""
        if not self.paid_results or self.done >= self.total:
            return None
        each = max(
            (self.last_result - self.timed_from) / self.paid_results,
            (now - self.timed_from) / (self.paid_results + 1),
        )
        return each * (self.total - self.done) - min(each, now - self.last_result)


class Pacer(Listener):
    """Keeps track of how far work has come. One thread may tell it while another reads it."""

    def __init__(self, clock: Clock, caps: Options | None = None) -> None:
        caps = caps or Options()
        self.clock, self._lock = clock, threading.RLock()
        self.started = self._moved_at = clock()
        self._calls, self._cost = 0, 0.0
        self._max_calls, self._max_cost = caps.max_calls, caps.max_cost
        self._deadline = None if caps.max_minutes is None else self.started + 60 * caps.max_minutes
        self._begin("working", 0, self.started, calls=0)

    def _begin(self, label: str, total: int, since: float, calls: int) -> None:
        self._step = _Step(label, total, since, since, calls, calls)

    def note_step(self, label: str, total: int) -> None:
        with self._lock:
            self._moved_at = self.clock()
            self._begin(label, total, self._moved_at, self._calls)

    def note_spending(self, calls: int, cost: float) -> None:
        with self._lock:
            if calls != self._calls:
                self._moved_at = self.clock()
            if calls < self._calls:  # a count that falls is another runner's
                self._step.matched_calls = self._step.reported_calls = 0
            self._calls, self._cost = calls, cost

    def note_allowance(self, allowance: Allowance) -> None:
        with self._lock:
            left = allowance.seconds_left
            self._deadline = None if left is None else self.clock() + left
            self._max_calls, self._max_cost = allowance.calls, allowance.cost

    def progress(self, label: str, done: int, total: int, calls: int, cost: float) -> None:
        """A step that was not announced began when the one before it gave its last result."""
        with self._lock:
            self.note_spending(calls, cost)
            self._moved_at = self.clock()
            if label != self._step.label or done < self._step.done:
                self._begin(label, total, self._step.last_result, self._step.reported_calls)
            self._step.advance(self._moved_at, done, total, calls)

    def _seconds_to_a_cap(self, now: float) -> float | None:
        """Until the calls or the money run out, at the whole command's speed so far."""
        capped = (self._calls, self._max_calls), (self._cost, self._max_cost)
        used = max((spent / cap for spent, cap in capped if cap), default=0)
        seconds = (now - self.started) * (1 / used - 1) if used else math.inf
        return max(0, seconds) if math.isfinite(seconds) else None

    def reading(self) -> ProgressReading:
        with self._lock:
            now = self.clock()
            return ProgressReading(
                label=self._step.label,
                done=self._step.done,
                total=self._step.total,
                calls=self._calls,
                cost=self._cost,
                max_calls=self._max_calls,
                max_cost=self._max_cost,
                elapsed_s=now - self.started,
                quiet_s=now - self._moved_at,
                step_left_s=self._step.seconds_left(now),
                cap_in_s=self._seconds_to_a_cap(now),
                allowed_s=None if self._deadline is None else max(0, self._deadline - now),
            )
