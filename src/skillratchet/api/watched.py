"""Making an experiment's calls in sight of the caller's listener, and of `view`."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace

import psutil

from skillratchet.contracts.calls import Listener, Options
from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.live import Allowance, Pulse, Standing
from skillratchet.controller.standing import standing_of
from skillratchet.evaluation.budget import Budget, OutOfBudgetError
from skillratchet.evaluation.evaluator import Evaluator, open_evaluator
from skillratchet.evaluation.outages import OutageError
from skillratchet.views.pace import Pacer
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.pulse import remove_pulse, write_pulse

BEAT_S = 1.0


@contextmanager
def watched_evaluator(
    workspace: Workspace,
    options: Options,
    candidate_id: str | None = None,
    *,
    is_a_night: bool = False,
) -> Iterator[Evaluator]:
    """As `open_evaluator`. A night's listener also hears where the search stands."""
    herald = _Herald(workspace, options.listener or Listener(), is_a_night=is_a_night)
    with (
        open_evaluator(workspace, replace(options, listener=herald), candidate_id) as evaluator,
        herald.publishing(evaluator.budget),
    ):
        yield evaluator


class _Herald(Listener):
    """Passes on all that it hears. A thread of its own writes the pulse, so no call waits on it."""

    def __init__(self, workspace: Workspace, listener: Listener, *, is_a_night: bool) -> None:
        self._workspace, self._is_a_night = workspace, is_a_night
        self._pacer = Pacer(time.monotonic)
        self._listeners = [self._pacer, listener]
        self._budget = Budget([])
        self._has_begun = False

    def note_step(self, label: str, total: int) -> None:
        self._has_begun = True
        allowance = _allowance(self._budget)
        standing = self._standing()
        for listener in self._listeners:
            listener.note_allowance(allowance)
            if standing:
                listener.note_standing(standing)
            listener.note_step(label, total)

    def _standing(self) -> Standing | None:
        """It is only for show, so a fit that cannot be read is left for the search to report."""
        with suppress(Refusal, OSError):
            return standing_of(self._workspace) if self._is_a_night else None
        return None

    def note_spending(self, calls: int, cost: float) -> None:
        for listener in self._listeners:
            listener.note_spending(calls, cost)

    def progress(self, label: str, done: int, total: int, calls: int, cost: float) -> None:
        for listener in self._listeners:
            listener.progress(label, done, total, calls, cost)

    def log(self, message: str) -> None:
        for listener in self._listeners:
            listener.log(message)

    @contextmanager
    def publishing(self, budget: Budget) -> Iterator[None]:
        """Work that finishes leaves no pulse behind. Work that fails leaves its error's code."""
        self._budget, is_over = budget, threading.Event()
        self._pacer.note_allowance(_allowance(budget))

        def beat() -> None:
            pause = BEAT_S / 4
            while not is_over.wait(pause):
                self._write()
                pause = BEAT_S

        heart = threading.Thread(target=beat, name="pulse", daemon=True)
        heart.start()
        failure = None
        try:
            yield
        except BaseException as error:
            failure = _code_of(error)
            raise
        finally:
            is_over.set()
            heart.join()
            if failure and self._has_begun:
                self._pacer.note_spending(budget.calls, budget.cost)
                self._write(failure)
            else:
                remove_pulse(self._workspace.root)

    def _write(self, failure: str | None = None) -> None:
        with suppress(psutil.Error, ValueError):
            process = psutil.Process()
            pulse = Pulse(
                pid=process.pid,
                process_started=process.create_time(),
                time=time.time(),
                reading=self._pacer.reading(),
                failure=failure,
            )
            write_pulse(self._workspace.root, pulse)


def _allowance(budget: Budget) -> Allowance:
    calls = [
        max(0, int(cap.left) - budget.held_calls * cap.lifetime)
        for cap in budget.caps
        if cap.rule == "max_calls"
    ]
    costs = [max(0, cap.left) for cap in budget.caps if cap.rule == "max_cost"]
    is_timed = any(cap.rule == "max_minutes" for cap in budget.caps)
    return Allowance(
        calls=min(calls, default=None),
        cost=min(costs, default=None),
        seconds_left=budget.seconds_left if is_timed else None,
    )


def _code_of(error: BaseException) -> str:
    """Never its message, which can quote a held-out case."""
    if isinstance(error, OutageError):
        return error.refusal().code
    if isinstance(error, Refusal):
        return error.code
    if isinstance(error, OutOfBudgetError):
        return "budget_exhausted"
    if isinstance(error, OSError):
        return "io_error"
    return "internal_error" if isinstance(error, Exception) else "interrupted"
