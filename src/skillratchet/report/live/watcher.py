"""Rebuilding of workspaces' pages, at little cost to a night that runs in one.

Nothing is read until someone looks. One thread rebuilds every workspace's page in turn, and rests
in proportion to the work. It takes no lock, so it may see a write half done: what looks like damage
is believed only if no command is at work and the files then stay as they are.
"""

import os
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import psutil

from skillratchet.base.arguments import refusing
from skillratchet.base.errors import Refusal
from skillratchet.contracts.audits import AuditResult
from skillratchet.contracts.calls import Pulse
from skillratchet.report.live.publisher import FOLDER, read_pulse, standing_of
from skillratchet.report.page import live_page
from skillratchet.report.page.live_page import PageSnapshot
from skillratchet.report.report_model import build_report
from skillratchet.report.sentences.activity import Presence, presence_of
from skillratchet.workspace import ledger
from skillratchet.workspace.handle import Workspace
from skillratchet.workspace.journal import Segment, later_segments
from skillratchet.workspace.layout import unpacked

_CLOCK_DRIFT_S = 5

Audit = Callable[[Path], AuditResult]
"""The whole audit of a folder, with its release evidence."""
REST_PER_WORK = 9
"""So rebuilding takes at most a tenth of one processor."""
SETTLE_S = 2.0
QUICK_AUDIT_BYTES = 3_000_000
"""A larger workspace takes seconds to audit, so it is first shown as not audited yet."""
_LONGEST_IDLE_REST_S = 3.0


class Stamp(NamedTuple):
    """Equal stamps mean that nothing has changed."""

    digest: int
    newest: float
    """When a file last changed, in Unix seconds."""
    size: int
    is_at_rest: bool


def _is_alive(pulse: Pulse) -> bool:
    with suppress(psutil.Error):
        process = psutil.Process(pulse.pid)
        is_the_same = abs(process.create_time() - pulse.process_started) < _CLOCK_DRIFT_S
        return is_the_same and process.status() != psutil.STATUS_ZOMBIE
    return False


def stamp_of(root: Path, presence: Presence) -> Stamp:
    """A stamp of every file, as an audit covers, or of the two logs while a command is at work."""
    is_at_rest = not presence.is_at_work
    if not os.path.isfile(root / ledger.FILE):
        paths = [root]
    elif is_at_rest:
        paths = _files_in(root)
    else:
        paths = [root / ledger.FILE, (later_segments(root) or [Segment(root)])[-1].path]
    found = {}
    for path in paths:
        with suppress(OSError):
            found[path] = path.lstat()
    facts = ((path, file.st_size, file.st_mtime, file.st_ctime) for path, file in found.items())
    return Stamp(
        digest=hash(frozenset(facts)),
        newest=max((file.st_ctime for file in found.values()), default=0),
        size=sum(file.st_size for file in found.values()),
        is_at_rest=is_at_rest,
    )


def _files_in(root: Path) -> list[Path]:
    paths = []
    for folder, folders, names in os.walk(root):
        folders[:] = [name for name in folders if name not in (FOLDER, ".git")]
        paths += [Path(folder, name) for name in names]
    return paths


@dataclass(frozen=True)
class WatchedFolder:
    path: Path
    """As the user named it."""
    root: Path
    """Where its files are. For a zip, that is where it was unpacked."""
    fault: str = ""
    """Why a zip could not be unpacked."""
    may_come: bool = False
    """Whether it is no workspace yet, but could become one."""


def open_folder(path: Path, stack: ExitStack) -> tuple[WatchedFolder, Refusal | None]:
    """The folder to watch, and why it cannot be read, if so. A zip is unpacked on `stack`."""
    try:
        root = refusing(stack.enter_context)(unpacked(path))
    except Refusal as refusal:
        return WatchedFolder(path, path, fault=refusal.message), refusal
    try:
        refusing(Workspace(root).refresh)()
    except Refusal as refusal:
        may_come = refusal.code == "invalid_workspace" and root == path
        return WatchedFolder(path, root, may_come=may_come), refusal
    return WatchedFolder(path, root), None


class Watch:
    """One workspace's page, rebuilt when its files change."""

    def __init__(self, place: WatchedFolder, audit: Audit, *, with_text: bool) -> None:
        self._place, self._run_audit, self._with_text = place, audit, with_text
        self._workspace = Workspace(place.root)
        self._stamp: Stamp | None = None
        """As it was for `snapshot`. None has the next refresh read the workspace again."""
        self._audit_owed_for: Stamp | None = None
        self.snapshot = live_page.notice(str(place.path), "It is being read.")

    def presence(self) -> Presence:
        is_a_zip = self._place.root != self._place.path
        pulse = None if is_a_zip else read_pulse(self._place.root)
        return presence_of(pulse, time.time(), is_alive=pulse is not None and _is_alive(pulse))

    def refresh(self) -> None:
        try:
            stamp = stamp_of(self._place.root, self.presence())
            if stamp != self._stamp:
                self._stamp = stamp
                self._rebuild(stamp)
        except Exception as error:  # so that one workspace hides no other
            traceback.print_exc()
            self._show_notice(f"This is a bug in skillratchet: {type(error).__name__}: {error}")

    def _rebuild(self, stamp: Stamp) -> None:
        if self._place.fault:
            self._show_notice(self._place.fault)
            return
        try:
            self.snapshot = self._read(stamp)
        except Refusal as refusal:
            if refusal.code == "invalid_workspace":
                self._show_notice(
                    f"{refusal.message} It will show here once it is there.", "Not there yet"
                )
            elif self._has_settled(stamp):
                self._show_notice(refusal.message)
            else:
                self._stamp, self.snapshot = None, replace(self.snapshot, is_behind=True)

    @refusing
    def _read(self, stamp: Stamp) -> PageSnapshot:
        if stamp.is_at_rest:  # what the last handle has parsed may since have been tampered with
            self._workspace = Workspace(self._place.root)
        workspace = self._workspace
        workspace.refresh()  # before the audit, so that all that is shown has been audited
        audited = self._audit(stamp)
        try:
            model = build_report(
                workspace, audited, with_text=self._with_text, path=self._place.path
            )
            is_moot = workspace.state.verdict or (audited and not audited.intact)
            standing = None if is_moot else standing_of(workspace)
        except Refusal:
            if audited is None and stamp.is_at_rest:  # the audit to come will say what is wrong
                return self.snapshot
            raise
        return live_page.report(str(self._place.path), model, standing, workspace.records[-1].time)

    def _audit(self, stamp: Stamp) -> AuditResult | None:
        if not stamp.is_at_rest:
            return None
        if stamp.size > QUICK_AUDIT_BYTES and stamp != self._audit_owed_for:
            self._stamp, self._audit_owed_for = None, stamp
            return None
        found = self._run_audit(self._place.root)
        if found.intact or self._has_settled(stamp):
            return found
        self._stamp = None
        return None

    def _has_settled(self, stamp: Stamp) -> bool:
        """Whether the files stay unchanged a while. `stage` and older releases have no pulse."""
        if not stamp.is_at_rest:
            return False
        time.sleep(min(SETTLE_S, max(0, stamp.newest + SETTLE_S - time.time())))
        return stamp_of(self._place.root, self.presence()) == stamp

    def _show_notice(self, message: str, state: str = "Cannot be read") -> None:
        self.snapshot = live_page.notice(str(self._place.path), message, state)


class Rebuilder:
    """Refreshes the watches that someone looks at, one at a time."""

    def __init__(self) -> None:
        self._worker = ThreadPoolExecutor(1, thread_name_prefix="rebuild")
        self._lock = threading.Lock()
        self._jobs: dict[Watch, Future[None]] = {}
        self._rests: dict[Watch, tuple[float, bool]] = {}
        """When each one's rest ends, and whether a command was at work when it began."""
        self._is_closed = False

    def look_at(self, watches: Sequence[Watch], patience_s: float) -> None:
        """Starts each refresh that is due, and waits a while for them."""
        with self._lock:
            for watch in watches:
                is_due = self._is_due(watch)
                is_idle = watch not in self._jobs or self._jobs[watch].done()
                if is_due and is_idle and not self._is_closed:
                    self._jobs[watch] = self._worker.submit(self._refresh, watch, len(watches))
            jobs = [self._jobs[watch] for watch in watches if watch in self._jobs]
        wait(jobs, patience_s)

    def _is_due(self, watch: Watch) -> bool:
        """Whether the watch's rest is over. A rest for a night's sake ends with the night."""
        end, was_at_work = self._rests.get(watch, (0, False))
        return time.monotonic() >= end or (was_at_work and not watch.presence().is_at_work)

    def _refresh(self, watch: Watch, sharing: int) -> None:
        """`sharing` is how many watches share the processor's time."""
        before, was_at_work = time.thread_time(), watch.presence().is_at_work
        watch.refresh()
        is_at_work = was_at_work or watch.presence().is_at_work
        work_s = time.thread_time() - before
        # A workspace at rest seldom changes, and its next change should show soon.
        rest = work_s * REST_PER_WORK * sharing if is_at_work else min(work_s, _LONGEST_IDLE_REST_S)
        self._rests[watch] = time.monotonic() + rest, is_at_work

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        self._worker.shutdown(cancel_futures=True)
