"""The scheduler: calls made in order and in parallel, within a budget, with retries.

A routine is a generator. It yields a `Call` and is sent its result, or yields several routines and
is sent theirs. Results are handed on in the routines' order, so what a caller decides from them
does not depend on how many jobs ran or which finished first.

`retries` has the rules for waiting out an outage, and `crashes` those for holding a crash.
"""

import heapq
import queue
import signal
import threading
import time
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from datetime import datetime
from functools import partial
from types import FrameType
from typing import Any, Generic, TypeVar

from skillratchet.agents.interface import AgentOutput
from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import count
from skillratchet.contracts.calls import Listener
from skillratchet.trials.budget import Budget, OutOfBudgetError
from skillratchet.trials.call import Call, CallResult, UnusableOutputError
from skillratchet.trials.call_cache import CallCache
from skillratchet.trials.crashes import SPARE_CALLS, AgentSetup, HeldCrashes
from skillratchet.trials.executors import Executor
from skillratchet.trials.graders.grader import Grade
from skillratchet.trials.retries import (
    Downtime,
    RetryPolicy,
    broken_setup,
    spare_call,
    stripped,
    unavailable,
    waiting_message,
    witness,
)

_ENDINGS = [each for each in signal.Signals if each.name in ("SIGINT", "SIGTERM", "SIGHUP")]

T = TypeVar("T")
Routine = Generator[Call | list[Any], Any, T]
_CUT_SHORT = "--max-minutes ended it in flight"
_PROBE_ALONE_S = 30
"""A probe that has not failed by now is at work, and an agent's work can take many minutes."""
_HICCUP_S = 10


def make(call: Call) -> Routine[CallResult]:
    """The routine that makes one call."""
    result: CallResult = yield call
    return result


def together(routines: Iterable[Routine[T]]) -> Routine[list[T]]:
    """Run several routines side by side. The earlier ones' calls start first."""
    listed = list(routines)
    return (yield listed) if listed else []


@dataclass(eq=False)
class _Pending:
    """A call that a routine is waiting for, over all its attempts."""

    place: tuple[int, ...]
    """Its routine's position, and that of each routine inside that. The lowest goes first."""
    call: Call
    resume: Callable[[CallResult], None] | None
    """None for a call that is made only to see whether the provider or the agent answers."""
    attempt: int = 1
    failures: int = 0
    """The attempts that failed for another cause than an outage."""
    sent: float = 0
    serial: int = 0
    """How many calls had started when this attempt did, itself included."""
    arrived: AgentOutput | Refusal | None = None

    def __lt__(self, other: "_Pending") -> bool:
        return self.place < other.place

    @property
    def calls(self) -> int:
        """The room that it needs in the budget."""
        return self.call.key.metered + self.call.follow_ups + self.call.job.most_user_calls


_Crash = tuple[_Pending, CallResult]


@dataclass
class _Outage:
    downtime: Downtime
    suspect: _Pending
    """The call that failed first."""
    probe: _Pending
    """In flight, or the next call to start. Neither this nor the suspect is among the ready."""


class Scheduler(Generic[T]):
    """Runs one batch of routines. All but the jobs themselves happens on the caller's thread."""

    def __init__(
        self,
        executor: Executor,
        cache: CallCache,
        budget: Budget,
        policy: RetryPolicy,
        listener: Listener,
    ) -> None:
        self._listener = listener
        self._executor, self._cache, self._budget, self._policy = executor, cache, budget, policy
        self._interrupts = _Interrupts()
        self._open: set[Routine[Any]] = set()
        self._ready: list[_Pending] = []
        self._in_flight: dict[_Pending, int] = {}
        """Each call that is started and not yet recorded, with its room in the budget."""
        self._arrivals: queue.SimpleQueue[_Pending] = queue.SimpleQueue()
        self._finished: dict[int, T] = {}
        self._results: list[T] = []
        self._not_before = 0.0
        self._outage: _Outage | None = None
        self._held: dict[AgentSetup, HeldCrashes[_Crash]] = defaultdict(HeldCrashes)
        self._started = 0
        self._stopped = False
        self._refusal: Refusal | None = None

    def run(self, routines: Iterable[Routine[T]], enough: Callable[[list[T]], bool]) -> list[T]:
        """The results up to the one at which `enough` says to stop.

        Calls that are in flight by then are awaited, stored and charged, but not used. Only the cap
        on time and an interrupt do not wait: the executor ends those calls when it closes.
        """
        self._unstarted, self._enough = enumerate(routines), enough
        with self._interrupts.watched():
            try:
                while self._turn():
                    pass
            finally:
                self._record_the_rest()
                self._close_crashes()
                for routine in self._open:
                    routine.close()
        if self._refusal:
            raise self._refusal
        return self._results

    def _turn(self) -> bool:
        """Start what may start, and wait a while for one output. False when all is done."""
        held = self._launch()
        if not self._in_flight and not held:
            return self._examine_crashes()
        self._listener.note_spending(self._budget.calls, self._budget.cost)
        if held and not self._in_flight and (cap := self._budget.blocking(held.calls)):
            raise OutOfBudgetError(cap)
        if cap := self._budget.out_of_time():
            if self._stopped:
                return False
            raise OutOfBudgetError(cap)
        pause = self._not_before - time.monotonic() if held else 0
        if pause <= 0:
            pause = 1.0 if self._in_flight else 0
        try:
            pending = self._arrivals.get(timeout=max(0, min(pause, self._budget.seconds_left)))
        except queue.Empty:
            return True
        self._receive(pending)
        return True

    def _launch(self) -> _Pending | None:
        """Starts what may start, and gives any call that a wait or the budget holds back."""
        width = 1 if self._budget.must_go_singly else self._executor.jobs
        while len(self._in_flight) < width and (pending := self._next()):
            wanted = sum(self._in_flight.values()) + pending.calls
            # While one call backs off, all do: a rate limit or an outage applies to them too.
            if (now := time.monotonic()) < self._not_before or self._budget.blocking(wanted):
                return pending
            if self._ready and self._ready[0] is pending:
                heapq.heappop(self._ready)
            self._started += 1
            pending.sent, pending.serial, pending.arrived = now, self._started, None
            with self._interrupts.deferred():
                self._executor.submit(pending.call.job, partial(self._deliver, pending))
                self._in_flight[pending] = pending.calls
        return None

    def _next(self) -> _Pending | None:
        if self._outage and not self._stopped:
            if (probe := self._outage.probe) not in self._in_flight:
                return probe
            if time.monotonic() < probe.sent + _PROBE_ALONE_S:
                return None
        is_spare_next = bool(self._ready) and self._ready[0].resume is None
        if not is_spare_next and any(held.is_overdue for held in self._held.values()):
            return None
        if not self._ready:
            self._start_routines()
        return self._ready[0] if self._ready and not self._stopped else None

    def _start_routines(self) -> None:
        """Starts routines until one of them wants a call."""
        before = len(self._ready)
        while not self._stopped and len(self._ready) == before:
            if (new := next(self._unstarted, None)) is None:
                return
            index, routine = new
            self._resume(routine, (index,), partial(self._finish, index), None)

    def _deliver(self, pending: _Pending, arrived: AgentOutput | Refusal) -> None:
        pending.arrived = arrived
        self._arrivals.put(pending)

    def _receive(self, pending: _Pending) -> None:
        outage, call = self._outage, pending.call
        is_answered = isinstance(pending.arrived, AgentOutput) and pending.arrived.error is None
        has_worked = is_answered and not getattr(pending.arrived, "timed_out", False)
        result = self._record(pending)
        output, is_down = result.output, _is_down(result.output)
        if is_answered and pending.resume:
            self._executor.answered[call.key.agent_fingerprint] = call.without_review()
        if call.job.target:
            self._note_trial(pending, has_worked=has_worked, is_down=is_down)
        if self._stopped:
            return
        pending.attempt += 1
        if is_down and not outage:
            has_answered = call.key.agent_fingerprint in self._executor.answered
            is_proven = has_answered or bool(self._budget.costs)
            downtime = Downtime(self._policy, time.monotonic(), is_proven)
            outage = self._outage = _Outage(downtime, pending, pending)
        if outage and pending is outage.suspect and not is_down:
            outage = self._outage = None
        if not outage or pending is not outage.suspect:
            self._pass_on(pending, result)
        if outage and pending is outage.probe and not self._stopped:
            self._probe_again(outage, None if is_answered else output)

    def _record(self, pending: _Pending) -> CallResult:
        """Grade, store and charge a call. It stays in flight until all of that is done."""
        key, output = pending.call.key, self._output_of(pending)
        output, grade = _reviewed(pending.call, output)
        if refusal := self._cache.model_change(key, output):
            output = output.model_copy(update={"error": refusal.message, "retry": False})
            self._stop_with(refusal)
        with self._interrupts.deferred():
            del self._in_flight[pending]
            self._budget.charge_for(key.metered, output)
            if output.crashed:
                return self._hold_crash(pending, output)
            return self._cache.put(key, output, grade, attempt=pending.attempt)

    def _hold_crash(self, pending: _Pending, crash: AgentOutput) -> CallResult:
        """Holds a crash. If the agent is known to work, it is stored as one, to outlast a kill."""
        call = pending.call
        stored = crash.model_copy(update={"crashed": bool(self._executor.witnesses.of(call))})
        result = self._cache.put(call.key, stored, None, attempt=pending.attempt)
        result = replace(result, output=result.output.model_copy(update={"crashed": True}))
        self._held[AgentSetup.of(call)].crashes.append((self._started, (pending, result)))
        return result

    def _output_of(self, pending: _Pending) -> AgentOutput:
        output, outage = pending.arrived, self._outage
        if output is None:
            return AgentOutput(error=_CUT_SHORT)
        if isinstance(output, Refusal):
            self._stop_with(output)
            return AgentOutput(error=output.message, outage=True)
        output = pending.call.triage(output)
        is_blamed = outage and pending is outage.suspect and outage.downtime.blames_the_suspect
        if is_blamed and _is_down(output):
            error = f"{output.error}, while other calls were answered"
            output = output.model_copy(update={"error": error, "outage": False, "retry": False})
        return output if pending.resume else stripped(output)

    def _record_the_rest(self) -> None:
        """An output that has arrived is kept. A call that the cap ends is counted, not scored."""
        is_capped = self._budget.out_of_time() is not None
        unfinished = [pending for pending in self._in_flight if pending.arrived is None]
        for pending in list(self._in_flight):
            if is_capped or pending.arrived is not None:
                self._record(pending)
        if is_capped and unfinished:
            self._listener.log(
                f"--max-minutes ended {count(len(unfinished), 'call')} in flight. The next run "
                "makes each again, so the cap must be longer than one call takes."
            )

    def _pass_on(self, pending: _Pending, result: CallResult) -> None:
        """Gives a result to its routine, or queues another attempt. A crash stays held."""
        output = result.output
        if pending.resume is None or output.crashed:
            return
        if _is_down(output):
            wait: float | None = min(output.retry_after_s or 0, _PROBE_ALONE_S)
        else:
            pending.failures += 1
            pending.call = pending.call.reworded()
            wait = self._policy.wait_s(output, pending.failures)
        if wait is not None:
            self._delay_calls(wait)
            heapq.heappush(self._ready, pending)
        elif _was_set_up_wrongly(pending.call, result):
            self._stop_with(broken_setup(str(output.error or output.refused)))
        else:
            pending.resume(result)

    def _note_trial(self, pending: _Pending, *, has_worked: bool, is_down: bool) -> None:
        """An answer shows that the crashes before its start were their trials' own."""
        held = self._held[AgentSetup.of(pending.call)]
        if has_worked:
            if pending.resume:
                self._executor.witnesses.note(pending.call)
            self._settle(held.release_before(pending.serial), stands=True)
        elif not is_down:
            held.note_no_answer(pending.call.key.case_id)

    def _examine_crashes(self) -> bool:
        """Settles held crashes when no needed call is left to do so. False if none is held."""
        waiting = [held for held in self._held.values() if held.crashes]
        if self._stopped or not waiting:
            return False
        held = max(waiting, key=lambda held: held.is_overdue)
        witnesses = self._witnesses_for(held)
        if held.is_broken or not witnesses or held.spare_calls == SPARE_CALLS:
            held.is_broken = True
            self._settle(held.release_all(), stands=False)
        elif self._budget.blocking(1) and not held.is_doubtful:
            self._settle(held.release_all(), stands=True)
        else:
            spare = spare_call(witnesses[held.spare_calls % len(witnesses)])
            held.spare_calls += 1
            heapq.heappush(self._ready, _Pending((), spare, None))
        return True

    def _settle(self, crashes: list[_Crash], *, stands: bool) -> None:
        """A crash that stands fails its trial. Any other is excused."""
        for pending, result in crashes:
            if stands:
                result = self._cache.put_crash(pending.call.key, result.output)
            else:
                self._cache.excuse_crash(pending.call.key)
            if pending.resume and not self._stopped:
                pending.resume(result)

    def _close_crashes(self) -> None:
        """At a pause, a crash stands unless its agent looks broken."""
        self._stopped = True
        for held in self._held.values():
            if held.crashes:
                is_sound = bool(self._witnesses_for(held)) and not held.is_doubtful
                self._settle(held.release_all(), stands=is_sound)

    def _witnesses_for(self, held: HeldCrashes[_Crash]) -> list[Call]:
        _, (latest, _) = held.crashes[-1]
        return self._executor.witnesses.of(latest.call)

    def _delay_calls(self, seconds: float) -> None:
        self._not_before = max(self._not_before, time.monotonic() + seconds)

    def _stop_with(self, refusal: Refusal) -> None:
        self._refusal, self._stopped = self._refusal or refusal, True

    def _probe_again(self, outage: _Outage, failure: AgentOutput | None) -> None:
        """Chooses the next probe, after one that failed or a witness that was answered."""
        downtime, now = outage.downtime, time.monotonic()
        if failure is None:
            self._delay_calls(downtime.witness_answered(now))
        else:
            self._wait_out(downtime, failure, now)
        outage.probe = outage.suspect if downtime.is_suspects_turn else self._witness(outage)

    def _wait_out(self, downtime: Downtime, failure: AgentOutput, now: float) -> None:
        wait = downtime.probe_failed(now, failure.retry_after_s)
        cause, wall = " ".join(str(failure.error).split()), datetime.now().astimezone()
        waited, left = now - downtime.since, self._budget.seconds_left
        # A hiccup in a night's last seconds is no reason to call the whole night a failure.
        is_hiccup = downtime.is_proven and waited + (wait or 0) <= _HICCUP_S
        if wait is None or (wait >= left and not is_hiccup):
            self._stop_with(unavailable(cause, waited, failure.retry_after_s, wall))
        elif wait:
            left = min(left, downtime.deadline - now)
            self._listener.log(waiting_message(cause, wait, left, wall))
            self._delay_calls(wait)

    def _witness(self, outage: _Outage) -> _Pending:
        self._start_routines()
        suspect = outage.suspect.call
        ready = sorted(self._ready, key=lambda pending: (pending.attempt, pending.place))
        answered = self._executor.answered.get(suspect.key.agent_fingerprint)
        call = witness(suspect, [pending.call for pending in ready], answered, outage.downtime)
        self._ready = sorted(pending for pending in ready if pending.call is not call)
        return next((p for p in ready if p.call is call), _Pending((), call, None))

    def _resume(
        self, routine: Routine[Any], place: tuple[int, ...], end: Callable[[Any], None], sent: Any
    ) -> None:
        """Run a routine up to its next call. `end` gets its result."""
        self._open.add(routine)
        try:
            step = routine.send(sent)
        except StopIteration as stop:
            result, step = stop.value, None
        if step is None:
            self._open.remove(routine)
            end(result)
        elif isinstance(step, Call):
            resume = partial(self._resume, routine, place, end)
            heapq.heappush(self._ready, _Pending(place, step, resume))
        else:
            self._fork(step, place, partial(self._resume, routine, place, end))

    def _fork(
        self, routines: list[Routine[Any]], place: tuple[int, ...], join: Callable[[Any], None]
    ) -> None:
        results: dict[int, Any] = {}

        def end(position: int, result: Any) -> None:
            results[position] = result
            if len(results) == len(routines):
                join([results[n] for n in range(len(routines))])

        for position, routine in enumerate(routines):
            self._resume(routine, (*place, position), partial(end, position), None)

    def _finish(self, index: int, result: T) -> None:
        self._finished[index] = result
        while not self._stopped and len(self._results) in self._finished:
            self._results.append(self._finished.pop(len(self._results)))
            self._stopped = self._enough(self._results)


class _Interrupts:
    """Puts off Ctrl-C and its kin for the moment that it takes to record a call."""

    def __init__(self) -> None:
        self._is_deferring = False
        self._deferred: Callable[[], object] | None = None

    @contextmanager
    def watched(self) -> Iterator[None]:
        """Stand in front of the program's handlers. Only the main thread is ever interrupted."""
        with ExitStack() as handlers:
            if threading.current_thread() is threading.main_thread():
                for number in _ENDINGS:
                    if callable(handler := signal.getsignal(number)):
                        handlers.callback(signal.signal, number, handler)
                        signal.signal(number, partial(self._handle, handler))
            yield

    @contextmanager
    def deferred(self) -> Iterator[None]:
        """Inside `watched`: a signal takes effect when this block ends."""
        self._is_deferring = True
        try:
            yield
        finally:
            self._is_deferring = False
            handle, self._deferred = self._deferred, None
            if handle:
                handle()

    def _handle(self, handler: Callable[..., Any], number: int, frame: FrameType | None) -> None:
        if self._is_deferring:
            self._deferred = partial(handler, number, frame)
        else:
            handler(number, frame)


def _is_down(output: AgentOutput) -> bool:
    return output.outage and output.error is not None


def _was_set_up_wrongly(call: Call, result: CallResult) -> bool:
    """Whether the command must end. A proposer is left out, as its prompt is shortened instead."""
    is_broken = result.original is not None and result.original.broken_setup
    return is_broken and call.key.role in ("agent", "judge")


def _reviewed(call: Call, output: AgentOutput) -> tuple[AgentOutput, Grade | None]:
    if output.error is not None:
        return output, None
    try:
        return output, call.review(output)
    except UnusableOutputError as problem:
        return output.model_copy(update={"error": str(problem), "retry": problem.retry}), None
