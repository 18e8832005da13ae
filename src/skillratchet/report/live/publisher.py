"""The pulse file, in which a command that makes calls tells `view` how it is going.

It is no part of the record. Its folder ignores itself, so git never sees it, whatever release wrote
the workspace's own `.gitignore`. It is not synced to the disk, and no failure to write it is an
error.
"""

import os
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import psutil
from pydantic import ValidationError

from skillratchet.base.errors import Refusal
from skillratchet.contracts.calls import EditTrend, Options, Pulse, SearchStanding
from skillratchet.contracts.decision import Decision
from skillratchet.contracts.pool import Fit
from skillratchet.gate.thresholds import sign_of
from skillratchet.report.sentences.activity import Pacer
from skillratchet.report.sentences.decisions import plain_in_hindsight
from skillratchet.search.evaluator import Evaluator, open_evaluator
from skillratchet.trials.budget import OutOfBudgetError
from skillratchet.trials.outages import OutageError
from skillratchet.trials.progress import ProgressStream
from skillratchet.workspace.handle import Workspace

FOLDER = ".live"
FILE = f"{FOLDER}/pulse.json"
_NEXT = f"{FOLDER}/pulse.next"
_IGNORE = f"{FOLDER}/.gitignore"
_MOST_BYTES = 10_000
BEAT_S = 1.0
_ROUNDS_TRACED = 16
_ROUNDS_AFTER_LEAVING = 2
"""An edit that has left the pool is shown for this many more rounds, so that its end is seen."""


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


def standing_of(workspace: Workspace) -> SearchStanding:
    """Where a search stands: its best version, and how each of the pool's edits is moving."""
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


@contextmanager
def watched_evaluator(
    workspace: Workspace,
    options: Options,
    candidate_id: str | None = None,
    *,
    is_a_night: bool = False,
) -> Iterator[Evaluator]:
    """As `open_evaluator`, with a pulse. A night's listener also hears where the search stands."""

    def describe(decision: Decision) -> str:
        return plain_in_hindsight(workspace.objective, decision)

    with open_evaluator(workspace, options, candidate_id, describe) as evaluator:
        stream = evaluator.runner.listener
        if is_a_night:
            stream.standing = partial(_standing_if_readable, workspace)
        with _pulsing(workspace.root, stream):
            yield evaluator


def _standing_if_readable(workspace: Workspace) -> SearchStanding | None:
    """It is only for show, so a fit that cannot be read is left for the search to report."""
    with suppress(Refusal, OSError):
        return standing_of(workspace)
    return None


@contextmanager
def _pulsing(root: Path, stream: ProgressStream) -> Iterator[None]:
    """Write the pulse from a thread of its own, so that no call waits on it.

    Work that finishes leaves no pulse behind. Work that fails leaves its error's code.
    """
    pacer, budget, is_over = Pacer(time.monotonic), stream.budget, threading.Event()
    pacer.note_allowance(budget.allowance())
    stream.listeners.insert(0, pacer)

    def publish(failure: str | None = None) -> None:
        with suppress(psutil.Error, ValueError):
            process = psutil.Process()
            pulse = Pulse(
                pid=process.pid,
                process_started=process.create_time(),
                time=time.time(),
                reading=pacer.reading(),
                failure=failure,
            )
            write_pulse(root, pulse)

    def beat() -> None:
        pause = BEAT_S / 4
        while not is_over.wait(pause):
            publish()
            pause = BEAT_S

    thread = threading.Thread(target=beat, name="pulse", daemon=True)
    thread.start()
    failure = None
    try:
        yield
    except BaseException as error:
        failure = _code_of(error)
        raise
    finally:
        is_over.set()
        thread.join()
        if failure and stream.has_begun:
            pacer.note_spending(budget.calls, budget.cost)
            publish(failure)
        else:
            remove_pulse(root)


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
