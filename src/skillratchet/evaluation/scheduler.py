"""Making calls in order and in parallel, within a budget, with retries.

A routine is a generator that yields the calls it needs next, is sent their replies, and returns a
result. Results are handed on in the routines' order, so what a caller decides from them does not
depend on how many jobs ran or which finished first.
"""

import heapq
import math
import queue
import time
from collections.abc import Callable, Generator, Iterable
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from skillratchet.contracts.calls import Reply
from skillratchet.contracts.errors import Refusal
from skillratchet.evaluation.budget import Budget, OutOfBudgetError
from skillratchet.evaluation.cache import Call, CallCache
from skillratchet.evaluation.executors import Executor

T = TypeVar("T")
Routine = Generator[list[Call], list[Reply], T]
_LONGEST_WAIT_S = 900


@dataclass(frozen=True)
class Services:
    executor: Executor
    cache: CallCache
    budget: Budget
    retries: int
    backoff_s: float


@dataclass(order=True)
class _Pending:
    routine: int
    position: int
    call: Call = field(compare=False)
    attempt: int = field(default=1, compare=False)


def run_routines(
    services: Services, routines: Iterable[Routine[T]], enough: Callable[[list[T]], bool]
) -> list[T]:
    """The results up to the one at which `enough` says to stop.

    Calls that are in flight by then are awaited, checkpointed and charged, but not used.
    """
    return _Run(services, routines, enough).results()


class _Run(Generic[T]):
    def __init__(
        self, services: Services, routines: Iterable[Routine[T]], enough: Callable[[list[T]], bool]
    ) -> None:
        self._services, self._enough = services, enough
        self._unstarted = enumerate(routines)
        self._active: dict[int, tuple[Routine[T], list[Reply | None]]] = {}
        self._ready: list[_Pending] = []
        self._replies: queue.SimpleQueue[tuple[_Pending, Reply]] = queue.SimpleQueue()
        self._finished: dict[int, T] = {}
        self._prefix: list[T] = []
        self._flying = self._metered_flying = 0
        self._not_before = 0.0
        self._stopped = False
        self._refusal: Refusal | None = None

    def results(self) -> list[T]:
        budget = self._services.budget
        while True:
            self._launch()
            held = bool(self._ready) and not self._stopped
            if not self._flying and not held:
                break
            if not self._flying and (cap := budget.blocking(self._ready[0].call.metered)):
                raise OutOfBudgetError(cap)
            pause = min(self._not_before - time.monotonic(), budget.seconds_left) if held else 0
            try:
                wait = pause if pause > 0 else 1.0 if self._flying else 0
                self._receive(*self._replies.get(timeout=wait))
            except queue.Empty:
                continue
        if self._refusal:
            raise self._refusal
        return self._prefix

    def _launch(self) -> None:
        services = self._services
        width = 1 if services.budget.must_go_singly else services.executor.jobs
        while not self._stopped and self._flying < width:
            if not self._ready:
                if (new := next(self._unstarted, None)) is None:
                    return
                self._active[new[0]] = new[1], []
                self._advance(new[0], None)
                continue
            pending = self._ready[0]
            wanted = self._metered_flying + pending.call.metered
            # While one call backs off, all do: a rate limit or an outage applies to them too.
            if time.monotonic() < self._not_before or services.budget.blocking(wanted):
                return
            heapq.heappop(self._ready)
            self._flying, self._metered_flying = self._flying + 1, wanted
            services.executor.submit(pending.call.job, self._delivery(pending))

    def _delivery(self, pending: _Pending) -> Callable[[Reply], None]:
        return lambda reply: self._replies.put((pending, reply))

    def _receive(self, pending: _Pending, reply: Reply) -> None:
        services, call = self._services, pending.call
        self._flying -= 1
        self._metered_flying -= call.metered
        reviewed = reply if reply.error else call.review(reply)
        kept, refusal = services.cache.put(call, reviewed, pending.attempt)
        services.budget.charge(call.metered, kept.cost, answered=kept.error is None)
        if refusal:
            self._refusal, self._stopped = refusal, True
        if self._stopped:
            return
        if kept.error and kept.retry and pending.attempt <= services.retries:
            wait = max(math.ldexp(services.backoff_s, pending.attempt - 1), kept.retry_after_s or 0)
            if wait <= _LONGEST_WAIT_S:
                self._not_before = max(self._not_before, time.monotonic() + wait)
                pending.attempt += 1
                heapq.heappush(self._ready, pending)
                return
        replies = self._active[pending.routine][1]
        replies[pending.position] = kept
        if None not in replies:
            self._advance(pending.routine, list(filter(None, replies)))

    def _advance(self, index: int, replies: list[Reply] | None) -> None:
        """Resume a routine until it needs a call that was never made, or ends."""
        routine, known = self._active[index][0], list[Reply | None]()
        try:
            while None not in known:
                calls = next(routine) if replies is None else routine.send(replies)
                known = [self._services.cache.get(call) for call in calls]
                replies = list(filter(None, known))
        except StopIteration as end:
            del self._active[index]
            self._finished[index] = end.value
            while not self._stopped and len(self._prefix) in self._finished:
                self._prefix.append(self._finished.pop(len(self._prefix)))
                self._stopped = self._enough(self._prefix)
            return
        self._active[index] = routine, known
        for position, call in enumerate(calls):
            if known[position] is None:
                heapq.heappush(self._ready, _Pending(index, position, call))
