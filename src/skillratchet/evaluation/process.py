"""Running a program so that nothing it started outlives it."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

from skillratchet.contracts import limits

_MOST_OUTPUT = 8 * limits.MIB
_LOG_BYTES = 4000
_live: set["subprocess.Popen[bytes]"] = set()


@dataclass(frozen=True)
class Finished:
    status: int | None
    """None if it ran out of time."""
    stdout: str
    stderr: str

    @property
    def failure(self) -> str:
        lines = (self.stderr.strip() or self.stdout.strip()).splitlines()
        return f"exit status {self.status}" + (f": {lines[-1]}" if lines else "")


def _is_file(path: Path) -> bool:
    try:
        return path.is_file()
    except (OSError, ValueError):  # an argument can be a whole script, too long for a name
        return False


def resolved(command: Sequence[str], *folders: Path) -> list[str]:
    """The command with each word that names a file in one of `folders` made absolute."""
    words = [
        next((os.path.abspath(f / word) for f in folders if _is_file(f / word)), word)
        for word in command
    ]
    if words[0] in ("python", "python3") and not shutil.which(words[0]):
        words[0] = sys.executable
    return words


def start(command: Sequence[str], **options: Any) -> "subprocess.Popen[bytes]":
    process = subprocess.Popen(command, start_new_session=True, **options)
    _live.add(process)
    return process


def stop(process: "subprocess.Popen[bytes]") -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, signal.SIGKILL) if os.name == "posix" else process.kill()
    process.wait()
    _live.discard(process)


def stop_all() -> None:
    for process in list(_live):
        stop(process)


def tail(stream: IO[bytes], size: int = _LOG_BYTES) -> str:
    stream.seek(max(0, stream.seek(0, os.SEEK_END) - size))
    return stream.read().decode(errors="replace")


def _wait(process: "subprocess.Popen[bytes]", timeout_s: float) -> int | None:
    """Given a time-out, `wait` polls, and would notice each ending up to 50 ms late."""
    waiter = threading.Thread(target=process.wait, daemon=True)
    waiter.start()
    waiter.join(timeout_s)
    return process.returncode


def run(
    command: Sequence[str], stdin: str, folder: Path, timeout_s: float, env: Mapping[str, str]
) -> Finished:
    """Files stand in for pipes, so a child that keeps one open cannot hold us up."""
    temporary = tempfile.TemporaryFile
    with temporary() as given, temporary() as out, temporary() as err:
        given.write(stdin.encode(errors="replace"))
        given.seek(0)
        environment = {**os.environ, "PWD": str(folder), **env}
        process = start(command, stdin=given, stdout=out, stderr=err, cwd=folder, env=environment)
        try:
            status = _wait(process, timeout_s)
        finally:
            stop(process)
        return Finished(status, tail(out, _MOST_OUTPUT), tail(err))
