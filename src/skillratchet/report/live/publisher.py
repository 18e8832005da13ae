"""Publishing progress to the caller's listener, and to `view` through the pulse file."""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path

import psutil
from pydantic import ValidationError

from skillratchet.base.errors import Refusal
from skillratchet.contracts.calls import Listener, Options
from skillratchet.contracts.pool import Fit
from skillratchet.contracts.progress import Allowance, EditTrend, Pulse, SearchStanding
from skillratchet.gate.thresholds import sign_of
from skillratchet.report.sentences.activity import Pacer
from skillratchet.search.evaluator import Evaluator, open_evaluator
from skillratchet.trials.budget import Budget, OutOfBudgetError
from skillratchet.trials.outages import OutageError
from skillratchet.workspace.handle import Workspace

# The file in which a command that makes calls says how it is going. It is no part of the record.
#
# Its folder ignores itself, so git never sees it, whatever release wrote the workspace's own
# `.gitignore`. It is not synced to the disk, and no failure to write it is an error.

FOLDER = ".live"
FILE = f"{FOLDER}/pulse.json"
_NEXT = f"{FOLDER}/pulse.next"
_IGNORE = f"{FOLDER}/.gitignore"
_MOST_BYTES = 10_000


def write_pulse(root: Path, pulse: Pulse) -> None:
    """Only the command that holds the lock on making calls may write it."""
    with suppress(OSError):
        (root / FOLDER).mkdir(exist_ok=True)
        if (root / FOLDER).is_symlink():
            return
        with suppress(FileExistsError):
            _create(root / _IGNORE, b"*\n")
        (root / _NEXT).unlink(missing_ok=True)
        _create(root / _NEXT, pulse.to_bytes())
        os.replace(root / _NEXT, root / FILE)


def _create(path: Path, data: bytes) -> None:
    with path.open("xb") as stream:
        stream.write(data)


def remove_pulse(root: Path) -> None:
    with suppress(OSError):
        if (root / FOLDER).is_dir() and not (root / FOLDER).is_symlink():
            for name in (FILE, _NEXT, _IGNORE):
                (root / name).unlink(missing_ok=True)
            (root / FOLDER).rmdir()


def read_pulse(root: Path) -> Pulse | None:
    with suppress(OSError, ValidationError):
        if (root / FILE).is_file():
            with (root / FILE).open("rb") as stream:
                return Pulse.model_validate_json(stream.read(_MOST_BYTES))
    return None


# Where a search stands: its best version, and how each of the pool's edits is moving.

_ROUNDS_TRACED = 16
_ROUNDS_AFTER_LEAVING = 2
"""An edit that has left the pool is shown for this many more rounds, so that its end is seen."""


def standing_of(workspace: Workspace) -> SearchStanding:
    state = workspace.state
    pool, metric = state.pool, state.objective.primary_metric
    decisions = [
        candidate.decision
        for candidate in state.candidates.values()
        if candidate.decision and candidate.decided_at == "validation"
    ]
    first = decisions[0].parent_metrics.get(metric) if decisions else None
    promoted = state.candidates[state.lineage[-1].candidate_id].decision if state.lineage else None
    names = [fitted.fit for _, fitted in pool.rounds if fitted.fit]
    fits = [workspace.read(Fit, name) for name in names[-_ROUNDS_TRACED:]]
    recent = {name for fit in fits[-1 - _ROUNDS_AFTER_LEAVING :] for name in fit.estimates}
    trends = [_trend(workspace, name, fits) for name in pool.edits if name in recent]
    return SearchStanding(
        metric=metric,
        best_candidate_id=state.best_id,
        first_score=first,
        best_score=promoted.candidate_metrics.get(metric) if promoted else first,
        rounds=len(names),
        edits=sorted(trends, key=lambda trend: -trend.gains[-1]),
        untested=len(pool.live.keys() - recent),
    )


def _trend(workspace: Workspace, name: str, fits: list[Fit]) -> EditTrend:
    pool, sign = workspace.state.pool, sign_of(workspace.objective.direction)
    gains = [fit.estimates[name].effect for fit in fits if name in fit.estimates]
    has_moved = len(gains) > 1 and name in fits[-1].estimates
    return EditTrend(
        id=name,
        hypothesis=pool.edits[name].pooled.hypothesis,
        state=pool.state_of(name),
        effect=sign * gains[-1],
        gains=gains,
        rise=gains[-1] - gains[-2] if has_moved else None,
    )


# Making an experiment's calls in sight of the caller's listener, and of `view`.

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
    herald = ProgressPublisher(workspace, options.listener or Listener(), is_a_night=is_a_night)
    with (
        open_evaluator(workspace, replace(options, listener=herald), candidate_id) as evaluator,
        herald.publishing(evaluator.budget),
    ):
        yield evaluator


class ProgressPublisher(Listener):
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

    def _standing(self) -> SearchStanding | None:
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
