"""Clean-up of all that a program started, even what left its process group and lost its parent.

Those are known by a variable that they inherit. A watchdog runs this file as a script if we are
killed, so it imports nothing of ours. Usage: strays.py VARIABLE [PID]
"""

import os
import signal
import sys
import time
from collections.abc import Set
from contextlib import suppress

import psutil

_MOST_ROUNDS = 50
_KERNEL = (0, 2)


def end_all(
    mark: str, leader: int | None, older: Set[int] = frozenset(), others: Set[int] = frozenset()
) -> None:
    """The leader's session, whatever has `mark` in its environment, and their descendants.

    Two kinds need no look: the `older` processes from before it started, and those in the sessions
    of `others`. With many jobs, looking at them all would take longer than the calls.
    """
    seen, ours = set(older), {leader}
    # One may fork while we look, so we look until there is nothing new.
    for _ in range(_MOST_ROUNDS):
        if not (new := set(psutil.pids()) - seen):
            break
        parents, unready, strangers = {}, set(), set()
        for pid in new:
            with suppress(psutil.Error, OSError):
                session = os.getsid(pid) if os.name == "posix" else pid
                if session != leader and session in others:
                    strangers.add(pid)
                    continue
                process = psutil.Process(pid)
                parents[pid] = process.ppid()
                if session == leader or mark in (variables := process.environ()):
                    ours.add(pid)
                elif not variables and _is_starting(process):
                    unready.add(pid)
        while children := {pid for pid, parent in parents.items() if parent in ours} - ours:
            ours |= children
        for pid in new & ours:
            with suppress(psutil.Error):
                psutil.Process(pid).kill()
        if new == strangers:
            break
        seen |= new - unready
        if unready:
            time.sleep(0.002)
    if leader and os.name == "posix":
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(leader, signal.SIGKILL)


def _is_starting(process: psutil.Process) -> bool:
    """In the middle of `exec`, Linux shows no environment yet."""
    return process.ppid() not in _KERNEL and not process.cmdline()


if __name__ == "__main__":
    end_all(sys.argv[1], int(sys.argv[2]) if sys.argv[2:] else None)
