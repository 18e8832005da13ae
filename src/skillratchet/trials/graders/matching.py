"""Matching a pattern, a schema or an expression against an agent's work, within a limit on time.

Python cannot stop a regular expression from another thread, and a signal stops one only on the
main thread, and late. So matches run in a process of their own, which is kept for the next one.
The limit is on processor time, so that a busy machine changes no grade.
"""

import atexit
import pickle
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

from skillratchet.trials.graders.grader import Grade

LIMIT_S = 2.0
_idle: list["subprocess.Popen[bytes]"] = []


def search(pattern: str, flags: int, text: str) -> Grade:
    return grade_in_host("regex", pattern, int(flags), text)


def undecided(cause: object) -> Grade:
    """The failing grade of an output that could not be checked."""
    feedback = f"The output could not be checked: {cause}."
    return Grade(passed=False, feedback=feedback, undecided=True)


def grade_in_host(*request: object) -> Grade:
    """Raises ValueError if the pattern or the schema itself is at fault."""
    try:
        verdict, detail = _exchange(pickle.dumps((LIMIT_S, *request)))
    except RecursionError:
        return undecided("it is nested too deep")
    if verdict == "invalid":
        raise ValueError(detail)
    if verdict == "undecided":
        return undecided(detail)
    return Grade(passed=verdict == "fits", feedback=detail.encode(errors="replace").decode())


def _exchange(request: bytes) -> tuple[str, str]:
    host = _host()
    assert host.stdin and host.stdout
    try:
        host.stdin.write(request)
        host.stdin.flush()
        answer: tuple[str, str] = pickle.load(host.stdout)
    except (EOFError, BrokenPipeError):
        status = host.wait()
        _close(host)
        if status != -signal.SIGVTALRM:
            raise OSError(f"the process for matching ended with status {status}") from None
        return "undecided", f"matching it took over {LIMIT_S:g} s, as a pattern that backtracks can"
    except BaseException:
        _close(host)
        raise
    _idle.append(host)
    return answer


def _host() -> "subprocess.Popen[bytes]":
    with suppress(IndexError):
        while (host := _idle.pop()).poll() is not None:
            _close(host)
        return host
    script = Path(__file__).with_name("matching_host.py")
    return subprocess.Popen(
        [sys.executable, "-P", str(script)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )


def _close(host: "subprocess.Popen[bytes]") -> None:
    with suppress(BrokenPipeError), host:
        host.kill()


@atexit.register
def _close_all() -> None:
    while _idle:
        _close(_idle.pop())
