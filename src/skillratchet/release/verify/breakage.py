"""Whether an `enumerate:` command gave an answer. Silence means no violation only if all went well.

Status 1 is how a search says that it found nothing, and also how Python says that it crashed. So
it is normal only from a search, or from something that passes a search's status on.
"""

import posixpath
import re
from collections.abc import Sequence
from dataclasses import dataclass

from skillratchet.release.verify.tracing import WRAPPED, Ending

_SEARCHES = re.compile("z?[ef]?grep|ggrep|pgrep|rg|ag|ack|git|diff|cmp|jq|expr|test|which")
_SHELLS = re.compile(r"(?:ba|da|z|k)?sh|.+\.(?:ba)?sh")
_RELAYS = re.compile("find|xargs|env|timeout|nice|stdbuf|busybox")
_HIDES_ERRORS = re.compile(r"2>|&>|>&(?!\d)|\|&")
_SEARCH_FAILED, _FAILED_IN_XARGS, _BROKEN_PIPE = 2, 123, 141
_NOT_STARTED = {126: "could not be started", 127: "was not found"}


@dataclass(frozen=True, kw_only=True)
class Execution:
    command: str
    status: int
    has_printed: bool
    stderr: str
    endings: Sequence[Ending]


def breakage(run: Execution) -> str | None:
    """Why its output is no answer, or None if it is one."""
    if run.status < 0:
        return f"it was killed by signal {-run.status}"
    cause = _with_output(run) if run.has_printed else _with_no_output(run)
    said = " / ".join(line.strip() for line in run.stderr.strip().splitlines()[-3:])
    return cause and cause + f" ({said})" * bool(said)


def _with_output(run: Execution) -> str | None:
    """A linter exits 1 with its findings, and a search's matches stand though it missed a file."""
    if unstarted := [ending for ending in run.endings if ending.status in _NOT_STARTED]:
        return _described(unstarted[0])
    last = [ending for ending in run.endings if ending.status == run.status]
    is_partial = run.status == _SEARCH_FAILED and bool(run.stderr.strip()) and bool(last)
    if is_partial and all(_SEARCHES.fullmatch(ending.program) for ending in last):
        return None
    if run.status in (0, 1, _BROKEN_PIPE) or (last and all(_is_normal(e, run) for e in last)):
        return None
    return _described(last[0]) if last else f"it ended with exit status {run.status}"


def _with_no_output(run: Execution) -> str | None:
    if failed := [ending for ending in run.endings if not _is_normal(ending, run)]:
        return _described(failed[0])
    is_explained = any(e.status == run.status != _BROKEN_PIPE for e in run.endings)
    if run.status > 1 and not is_explained:
        return f"it ended with exit status {run.status}"
    if run.stderr.strip():
        return "it listed nothing, but wrote to standard error"
    if run.status and {ending.program for ending in run.endings} - {"exit", "cd"} == {WRAPPED}:
        return "it ended with exit status 1 before any of its programs ran"
    return None


def _is_normal(ending: Ending, run: Execution) -> bool:
    program = ending.program
    if ending.status == _BROKEN_PIPE:
        return any(other.program == "head" for other in run.endings)
    if ending.status != (_FAILED_IN_XARGS if program == "xargs" else 1):
        return ending.status == 0
    if program == "exit" or _SEARCHES.fullmatch(program):
        return True
    # Only its standard error tells whether a relay or a script failed, or found nothing.
    if _HIDES_ERRORS.search(run.command):
        return False
    if _RELAYS.fullmatch(program):
        names = map(posixpath.basename, ending.words[1:])
        return any(_SEARCHES.fullmatch(name) or _SHELLS.fullmatch(name) for name in names)
    return bool(_SHELLS.fullmatch(program))


def _described(ending: Ending) -> str:
    if ending.program == "exit":
        return f"it ended with exit status {ending.status}"
    how = _NOT_STARTED.get(ending.status, f"ended with exit status {ending.status}")
    return f"`{ending.words[0]}` {how}"
