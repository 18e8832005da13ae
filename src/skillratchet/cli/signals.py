"""Orderly stops at a signal or a closed terminal, so that agents end and calls are charged."""

import io
import math
import signal
import sys
import time
from typing import Any, TextIO

_STOPS = ("SIGTERM", "SIGHUP", "SIGQUIT")
_TIME_TO_STOP_S = 30


def interrupt_on_stop_signals() -> None:
    """Treat each signal that would end the process as Ctrl-C. One that `nohup` ignores stays so."""
    interrupted_at = -math.inf

    def interrupt(*_: object) -> None:
        nonlocal interrupted_at
        # A closing terminal and its shell each send one, and the second must not cut in.
        if time.monotonic() > interrupted_at + _TIME_TO_STOP_S:
            interrupted_at = time.monotonic()
            raise KeyboardInterrupt

    for stop in signal.Signals:
        if stop.name in _STOPS and signal.getsignal(stop) != signal.SIG_IGN:
            signal.signal(stop, interrupt)


def ignore_lost_terminal() -> None:
    """Drop what is written to a terminal that is gone, or to a log that nobody reads."""
    if sys.platform == "win32":  # a console there is no plain file
        return
    if sys.stdout and sys.stdout.isatty():
        sys.stdout = _lossy(sys.stdout)
    if sys.stderr:
        sys.stderr = _lossy(sys.stderr)


class _LossyFile(io.FileIO):
    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError:
            return len(data)


def _lossy(stream: TextIO) -> TextIO:
    raw = _LossyFile(stream.fileno(), "w", closefd=False)
    return io.TextIOWrapper(
        io.BufferedWriter(raw), stream.encoding, stream.errors, line_buffering=True
    )
