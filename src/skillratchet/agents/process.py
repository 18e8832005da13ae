"""Child processes, run so that nothing they start outlives them, their time-out or us."""

import errno
import math
import os
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import psutil

from skillratchet.agents import strays
from skillratchet.base import limits

MOST_KEPT = 32 * limits.MIB
"""Of one program's standard output."""
MOST_PRINTED = 256 * limits.MIB
"""A program is stopped when it has printed this much, on both streams together."""
_LOG_BYTES = 4000
_POLL_S = 0.2
_LINE_POLL_S = 0.02
_BRIEF_S = 60
# It is told the program's id, and its input ends only if we die. Till then it costs one idle shell.
_WATCHDOG = 'read -r pid; read -r never; exec "$@" $pid'

Responder = Callable[[str], str | None]
"""Gets each line that a program prints. Gives any text for its input, or None to end that input."""


@dataclass(frozen=True)
class Finished:
    status: int | None
    """None if it ran out of time, or printed without end."""
    stdout: str
    stderr: str
    cut: bool = False
    """Whether `stdout` was too long to keep whole. It then holds the first lines and the last."""
    hint: str = ""
    """What may lie behind a failure."""

    @property
    def failure(self) -> str:
        said = (self.stderr.strip() or self.stdout.strip())[-_LOG_BYTES:].splitlines()
        cause = f"exit status {self.status}" + (f": {said[-1]}" if said else "")
        return f"{cause} ({self.hint})" if self.hint else cause


class Processes:
    """The programs that one command started. Closing it ends those, and nobody else's."""

    def __init__(self, *, spares_daemons: bool = False) -> None:
        """Spare them where a program's very job may be to start a service."""
        self._spares_daemons = spares_daemons
        self._live: list[Running] = []
        self._sessions: set[int] = set()
        self._lock, self._closed = threading.Lock(), False

    def start(
        self, command: Sequence[str], env: Mapping[str, str], stderr: IO[bytes], **options: Any
    ) -> "Running":
        """`env` is added to our own. The options are those of `Popen`."""
        if not self._closed:
            running = Running(command, env, stderr, self._spares_daemons, self._sessions, **options)
            with self._lock:
                if not self._closed:
                    self._live = [*(r for r in self._live if not r.ended.is_set()), running]
                    return running
            running.stop()
        raise InterruptedError(errno.EINTR, "The command was interrupted")

    def run(
        self,
        command: Sequence[str],
        stdin: str,
        folder: Path,
        timeout_s: float,
        env: Mapping[str, str] | None = None,
        respond: Responder | None = None,
    ) -> Finished:
        """Files stand in for pipes, so a child that keeps one open cannot hold us up.

        With `respond`, the program's input stays open after `stdin`, for answers to what it prints.
        """
        temporary = tempfile.TemporaryFile
        with temporary() as given, temporary() as out, temporary() as err:
            given.write(stdin.encode(errors="replace"))
            given.seek(0)
            env = {"PWD": str(folder), **(env or {})}
            source = subprocess.PIPE if respond else given
            running = self.start(command, env, err, stdin=source, stdout=out, cwd=folder)
            try:
                running.deadline = time.monotonic() + timeout_s
                if respond:
                    _converse(running, given.read(), out, respond)
                status = running.process.wait()
            finally:
                running.stop()
            return Finished(
                status=None if running.overran else status,
                stdout=_whole_or_ends(out).decode(errors="replace"),
                stderr=running.log(),
                cut=_size(out) > MOST_KEPT,
            )

    def close(self) -> None:
        with self._lock:
            self._closed = True
        for running in self._live:
            running.stop()


def _converse(running: "Running", first: bytes, out: IO[bytes], respond: Responder) -> None:
    """Until the program or its input ends. Its clock stops while `respond` works."""
    given, read = running.process.stdin, 0
    assert given
    with suppress(BrokenPipeError), given:
        given.write(first)
        given.flush()
        while not running.ended.wait(_LINE_POLL_S):
            lines, end, _ = os.pread(out.fileno(), _size(out) - read, read).rpartition(b"\n")
            read += len(lines + end)
            for line in lines.splitlines():
                left_s, running.deadline = running.deadline - time.monotonic(), math.inf
                answer = respond(line.decode(errors="replace"))
                running.deadline = time.monotonic() + left_s
                if answer is None:
                    return
                given.write(answer.encode(errors="replace"))
                given.flush()


def run_briefly(
    command: Sequence[str], folder: Path, env: Mapping[str, str] | None = None
) -> Finished:
    """Run a program that only tries out a sandbox."""
    with closing(Processes()) as processes:
        return processes.run(command, "", folder, _BRIEF_S, env)


class Running:
    """One program, and all that it starts. They end together, when it exits or is stopped."""

    def __init__(
        self,
        command: Sequence[str],
        env: Mapping[str, str],
        stderr: IO[bytes],
        spares_daemons: bool,
        sessions: set[int],
        **options: Any,
    ) -> None:
        """Whatever it prints to a file counts towards `MOST_PRINTED`.

        `sessions` is shared by the programs that run side by side, and holds each one's own.
        """
        self.deadline = math.inf
        """When to stop it, by `time.monotonic`."""
        self.overran = False
        """Whether it was stopped for passing its deadline, or `MOST_PRINTED`."""
        self.ended = threading.Event()
        self._stderr, self._note, self._lock = stderr, "", threading.Lock()
        self._files = [f for f in (stderr, options.get("stdout")) if f and f != subprocess.PIPE]
        # A name of its own, so that a program which runs this one in turn hands on both.
        self._mark = f"SKILLRATCHET_CALL_{uuid.uuid4().hex.upper()}"
        self._watchdog = _start_watchdog(self._mark) if os.name == "posix" else None
        self._older = set(psutil.pids())
        try:
            self.process: subprocess.Popen[bytes] = subprocess.Popen(
                command,
                env={**os.environ, **env, **({} if spares_daemons else {self._mark: "1"})},
                stderr=stderr,
                start_new_session=True,
                **options,
            )
        except Exception:
            self._dismiss_watchdog()
            raise
        self._sessions, self._own = sessions, {self.process.pid}
        if self._watchdog:
            self._own.add(self._watchdog.pid)
            assert self._watchdog.stdin
            with suppress(BrokenPipeError):
                self._watchdog.stdin.write(b"%d\n" % self.process.pid)
        sessions.update(self._own)
        threading.Thread(target=self._guard, daemon=True).start()

    def stop(self) -> None:
        with self._lock:
            if not self.ended.is_set():
                strays.end_all(self._mark, self.process.pid, self._older, self._sessions)
                self._sessions.difference_update(self._own)
                self.process.kill()
                self.process.wait()
                self._dismiss_watchdog()
                self.ended.set()

    def log(self) -> str:
        """The end of its standard error."""
        return _tail(self._stderr, _LOG_BYTES).decode(errors="replace") + self._note

    def _guard(self) -> None:
        while not self.ended.wait(min(_POLL_S, max(0, self.deadline - time.monotonic()))):
            with self._lock:  # once it has ended, its files may be closed
                if self.ended.is_set():
                    return
                if sum(map(_size, self._files)) > MOST_PRINTED:
                    self._note = f"\nIt was stopped for printing {MOST_PRINTED // limits.MIB} MiB."
                is_alive = self.process.poll() is None
                self.overran = is_alive and (bool(self._note) or time.monotonic() > self.deadline)
            if self.overran or not is_alive:
                self.stop()

    def _dismiss_watchdog(self) -> None:
        if self._watchdog:
            with self._watchdog:
                self._watchdog.kill()


def _start_watchdog(mark: str) -> "subprocess.Popen[bytes]":
    """It ends a program and its strays if we are killed, and so cannot."""
    return subprocess.Popen(
        ["/bin/sh", "-c", _WATCHDOG, "watchdog", sys.executable, "-P", strays.__file__, mark],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def _size(stream: IO[bytes]) -> int:
    return os.fstat(stream.fileno()).st_size


def _tail(stream: IO[bytes], size: int) -> bytes:
    stream.seek(max(0, _size(stream) - size))
    return stream.read(size)


def _whole_or_ends(stream: IO[bytes]) -> bytes:
    """All of it, or both ends. Half a line of JSON could pass for another, so those go."""
    if _size(stream) <= MOST_KEPT:
        return _tail(stream, MOST_KEPT)
    stream.seek(0)
    head, tail = stream.read(MOST_KEPT // 2), _tail(stream, MOST_KEPT // 2)
    return (head.rpartition(b"\n")[0] or head) + b"\n" + (tail.partition(b"\n")[2] or tail)
