"""How each program inside an `enumerate:` command ended.

The command's own exit status hides too much. With `pipefail` it is the last failure in a pipe, so
`missing-tool | grep -v x` gives grep's 1, and `|| true` or `$(...)` gives 0. So each program that
the command names is wrapped in a shell function, which logs its status and changes nothing else.
"""

import posixpath
import re
import shlex
from dataclasses import dataclass

from skillratchet.release.verify.refusals import programs_in

_NAME = re.compile(r"[\w./][\w./+-]*", re.ASCII)
_BUILT_IN = ("cd", "false")
"""The shell's own commands whose failure is never an answer."""
WRAPPED = ":wrapped"
"""Is logged at the start for each program that could run."""


@dataclass(frozen=True)
class Ending:
    status: int
    words: tuple[str, ...]
    """The program, and the start of its arguments."""

    @property
    def program(self) -> str:
        return posixpath.basename(self.words[0])


def traced(command: str, log: str) -> str:
    """A bash script that runs `command`, and appends each program's ending to the file `log`."""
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
    return f"if [[ $(type -t {name}) == file ]]; then {function}; _ended 0 {WRAPPED}; fi"


def endings_in(log: bytes) -> list[Ending]:
    """In the order in which the programs ended."""
    records = (record.split() for record in log.decode(errors="replace").split("\0"))
    return [
        Ending(int(status), tuple(words))
        for status, *words in filter(None, records)
        if status.isdecimal() and words
    ]
