"""A workspace's liveness, read without a lock from its pulse and its files' sizes and times."""

import os
import time
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import psutil

from skillratchet.contracts.progress import Pulse
from skillratchet.report.live.publisher import FOLDER, read_pulse
from skillratchet.report.sentences.activity import Presence, presence_of
from skillratchet.workspace import ledger
from skillratchet.workspace.journal import Segment, later_segments

_CLOCK_DRIFT_S = 5


class Stamp(NamedTuple):
    """Equal stamps mean that nothing has changed."""

    digest: int
    newest: float
    """When a file last changed, in Unix seconds."""
    size: int
    is_at_rest: bool


def presence_in(root: Path) -> Presence:
    pulse = read_pulse(root)
    return presence_of(pulse, time.time(), is_alive=pulse is not None and _is_alive(pulse))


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
