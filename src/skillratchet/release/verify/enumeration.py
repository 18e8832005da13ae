"""A criterion's `enumerate:` command. Each line that it prints is a violation.

Silence means no violation only if all went well, and the command's own exit status hides too much.
With `pipefail` it is the last failure in a pipe, so `missing-tool | grep -v x` gives grep's 1, and
`|| true` or `$(...)` gives 0. So each program that the command names is wrapped in a shell
function, which logs its status and changes nothing else.

Status 1 is how a search says that it found nothing, and also how Python says that it crashed. So it
is normal only from a search, or from something that passes a search's status on.
"""

import posixpath
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from skillratchet.agents.process import Processes
from skillratchet.base.phrases import clip, join_truncated
from skillratchet.release.verify.command_forms import programs_in, refusal
from skillratchet.release.verify.verify_contracts import Enumeration
from skillratchet.skill.redaction import without_secrets
from skillratchet.trials.jobs import temporary_folder

_NAME = re.compile(r"[\w./][\w./+-]*", re.ASCII)
_BUILT_IN = ("cd", "false")
"""The shell's own commands whose failure is never an answer."""
_WRAPPED = ":wrapped"
"""Is logged at the start for each program that could run."""
_SEARCHES = re.compile("z?[ef]?grep|ggrep|pgrep|rg|ag|ack|git|diff|cmp|jq|expr|test|which")
_SHELLS = re.compile(r"(?:ba|da|z|k)?sh|.+\.(?:ba)?sh")
_RELAYS = re.compile("find|xargs|env|timeout|nice|stdbuf|busybox")
_HIDES_ERRORS = re.compile(r"2>|&>|>&(?!\d)|\|&")
_SEARCH_FAILED, _FAILED_IN_XARGS, _BROKEN_PIPE = 2, 123, 141
_NOT_STARTED = {126: "could not be started", 127: "was not found"}
_MOST_KEPT = 200


@dataclass(frozen=True)
class _ProgramExit:
    status: int
    words: tuple[str, ...]
    """The program, and the start of its arguments."""

    @property
    def program(self) -> str:
        return posixpath.basename(self.words[0])


@dataclass(frozen=True)
class _TracedRun:
    command: str
    status: int
    has_printed: bool
    stderr: str
    exits: Sequence[_ProgramExit]


def enumerate_in(
    processes: Processes, command: str, copy: Path, root: Path, timeout_s: float
) -> Enumeration:
    """Run the command in `copy`, which stands in for `root`."""
    shown = without_secrets(command)
    if not command:
        return errored(shown, "the declaration must hold one command, in one pair of backticks")
    if form := refusal(command, str(root)):
        return errored(shown, f"it was refused and not run, because it uses {form}")
    try:
        with temporary_folder("trace-") as folder:
            (log := folder / "exits").touch()
            script = _traced(command, str(log))
            done = processes.run(["bash", "-c", script], "", copy, timeout_s, {"ROOT": str(copy)})
            exits = _exits_in(log.read_bytes())
    except OSError as error:
        return errored(shown, f"bash could not be started ({error.strerror})")

    def as_if_in_root(text: str) -> str:
        return without_secrets(clip(text.replace(str(copy), str(root)), 1000))

    lines = [line.rstrip("\r") for line in done.stdout.split("\n") if line]
    if done.status is None:
        cause: str | None = f"it ran for over {timeout_s:g} s"
    elif done.cut:
        cause = "it printed more than can be kept"
    else:
        cause = _failure_of(_TracedRun(command, done.status, bool(lines), done.stderr, exits))
    if cause:
        printed = f", after it printed {join_truncated(lines, 3)}" if lines else ""
        return errored(shown, as_if_in_root(cause + printed))
    return Enumeration(
        command=shown,
        status="violations" if lines else "clean",
        exit=1 if lines else 0,
        count=len(lines),
        violations=[as_if_in_root(line) for line in lines[:_MOST_KEPT]],
        error=None,
    )


def errored(command: str, cause: str) -> Enumeration:
    return Enumeration(command=command, status="error", exit=2, count=0, violations=[], error=cause)


def _traced(command: str, log: str) -> str:
    """A bash script that runs `command`, and appends each program's exit to the file `log`."""
    prelude = [
        "set -o pipefail",
        "_ended() { local IFS=' '; builtin printf '%s %.500s\\0' \"$1\" \"${*:2}\" "
        f'>>{shlex.quote(log)}; return "$1"; }}',
        'command_not_found_handle() { echo "$1: command not found" >&2; _ended 127 "$1"; }',
        'exit() { local status="${1:-$?}"; _ended "$status" exit; builtin exit "$status"; }',
        *(_wrapper(name) for name in programs_in(command) if _NAME.fullmatch(name)),
    ]
    return f"{'; '.join(prelude)}\n{command}"


def _wrapper(name: str) -> str:
    """A tool that is not installed gets none, so that `command -v` still tells the truth."""
    function = (
        f'function {name} {{ if command {name} "$@"; then _ended 0 {name}; '
        f'else _ended $? {name} "$@"; fi; }}'
    )
    if "/" in name or name in _BUILT_IN:
        return function
    return f"if [[ $(type -t {name}) == file ]]; then {function}; _ended 0 {_WRAPPED}; fi"


def _exits_in(log: bytes) -> list[_ProgramExit]:
    """The exits in a trace's log, in the order in which the programs ended."""
    records = (record.split() for record in log.decode(errors="replace").split("\0"))
    return [
        _ProgramExit(int(status), tuple(words))
        for status, *words in filter(None, records)
        if status.isdecimal() and words
    ]


def _failure_of(run: _TracedRun) -> str | None:
    """Why the run's output is no answer, or None if it is one."""
    if run.status < 0:
        return f"it was killed by signal {-run.status}"
    cause = _with_output(run) if run.has_printed else _with_no_output(run)
    said = " / ".join(line.strip() for line in run.stderr.strip().splitlines()[-3:])
    return f"{cause} ({said})" if cause and said else cause


def _with_output(run: _TracedRun) -> str | None:
    """A linter exits 1 with its findings, and a search's matches stand though it missed a file."""
    if unstarted := [ended for ended in run.exits if ended.status in _NOT_STARTED]:
        return _described(unstarted[0])
    last = [ended for ended in run.exits if ended.status == run.status]
    is_partial = run.status == _SEARCH_FAILED and bool(run.stderr.strip()) and bool(last)
    if is_partial and all(_SEARCHES.fullmatch(ended.program) for ended in last):
        return None
    if run.status in (0, 1, _BROKEN_PIPE) or (last and all(_is_normal(e, run) for e in last)):
        return None
    return _described(last[0]) if last else f"it ended with exit status {run.status}"


def _with_no_output(run: _TracedRun) -> str | None:
    if failed := [ended for ended in run.exits if not _is_normal(ended, run)]:
        return _described(failed[0])
    is_explained = any(e.status == run.status != _BROKEN_PIPE for e in run.exits)
    if run.status > 1 and not is_explained:
        return f"it ended with exit status {run.status}"
    if run.stderr.strip():
        return "it listed nothing, but wrote to standard error"
    if run.status and {ended.program for ended in run.exits} - {"exit", "cd"} == {_WRAPPED}:
        return "it ended with exit status 1 before any of its programs ran"
    return None


def _is_normal(ended: _ProgramExit, run: _TracedRun) -> bool:
    program = ended.program
    if ended.status == _BROKEN_PIPE:
        return any(other.program == "head" for other in run.exits)
    if ended.status != (_FAILED_IN_XARGS if program == "xargs" else 1):
        return ended.status == 0
    if program == "exit" or _SEARCHES.fullmatch(program):
        return True
    # Only its standard error tells whether a relay or a script failed, or found nothing.
    if _HIDES_ERRORS.search(run.command):
        return False
    if _RELAYS.fullmatch(program):
        names = map(posixpath.basename, ended.words[1:])
        return any(_SEARCHES.fullmatch(name) or _SHELLS.fullmatch(name) for name in names)
    return bool(_SHELLS.fullmatch(program))


def _described(ended: _ProgramExit) -> str:
    if ended.program == "exit":
        return f"it ended with exit status {ended.status}"
    how = _NOT_STARTED.get(ended.status, f"ended with exit status {ended.status}")
    return f"`{ended.words[0]}` {how}"
