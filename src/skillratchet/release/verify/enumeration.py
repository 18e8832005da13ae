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
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from tree_sitter import Node

from skillratchet.agents.process import Processes
from skillratchet.base.phrases import clip, join_truncated
from skillratchet.base.shell import nodes_in, parse, source_of
from skillratchet.release.verify.verify_contracts import Enumeration
from skillratchet.skill.redaction import without_secrets
from skillratchet.trials.jobs import temporary_folder

_WRITERS = re.compile("rm|rmdir|unlink|shred|mv|cp|ln|touch|mkdir|chmod|chown|truncate|dd")
_GIT_WRITERS = re.compile(
    "reset|checkout|stash|clean|restore|switch|rm|mv|add|commit|push|pull|merge|rebase|apply"
)
_MANAGERS = re.compile(
    r"pip[\d.]*|pipx|pipenv|poetry|pdm|uv|conda|mamba|micromamba|npm|pnpm|yarn|bun|cargo|go|gem"
    r"|bundle|composer|brew|apt|apt-get|aptitude|apk|dnf|yum|zypper|snap|make"
)
_INSTALLS = re.compile(
    "(?:un)?install|i|ci|add|get|sync|update|upgrade|remove|require|create|build|dist"
)
_WRAPPERS = dict.fromkeys(
    ("command", "builtin", "exec", "nohup", "time", "stdbuf", "busybox"), ""
) | {
    "sudo": "ug",
    "doas": "u",
    "env": "uC",
    "nice": "n",
    "timeout": "sk",
    "xargs": "InPdLsaE",
    "parallel": "j",
}
"""Programs that run another, and their flags that take a value."""

_SHELL_PROGRAMS = {"sh", "bash", "dash", "zsh", "ksh"}
_EXECUTING = ("-exec", "-execdir", "-ok", "-okdir")
_ELSEWHERE = re.compile(r">\(|\$(?!\{?(?:ROOT|PWD)\b|\(pwd\)|\(git )")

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


class _ProgramExit(NamedTuple):
    status: int
    words: tuple[str, ...]
    """The program, and the start of its arguments."""

    @property
    def program(self) -> str:
        return posixpath.basename(self.words[0])


class _TracedRun(NamedTuple):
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
    programs = (_word(node) for node in nodes_in(parse(command)) if node.type == "command_name")
    prelude = [
        "set -o pipefail",
        "_ended() { local IFS=' '; builtin printf '%s %.500s\\0' \"$1\" \"${*:2}\" "
        f'>>{shlex.quote(log)}; return "$1"; }}',
        'command_not_found_handle() { echo "$1: command not found" >&2; _ended 127 "$1"; }',
        'exit() { local status="${1:-$?}"; _ended "$status" exit; builtin exit "$status"; }',
        *(_wrapper(name) for name in dict.fromkeys(programs) if _NAME.fullmatch(name)),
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


def refusal(command: str, root: str) -> str | None:
    """The first forbidden form outside quoted text, if any. `root` is the tree's absolute path."""
    return next(_faults(command, root), None)


def _word(node: Node) -> str:
    text = source_of(node)
    try:
        return " ".join(shlex.split(text))
    except ValueError:
        return text


def _faults(command: str, root: str) -> Iterator[str]:
    for node in nodes_in(parse(command)):
        if node.type == "command":
            parts = [*node.children_by_field_name("name"), *node.children_by_field_name("argument")]
            # The grammar gives a redirection the arguments that follow its target.
            if node.parent and node.parent.type == "redirected_statement":
                for redirect in node.parent.children_by_field_name("redirect"):
                    parts += redirect.children_by_field_name("destination")[1:]
            yield from _command_faults([_word(part) for part in parts], root)
        elif node.type == "file_redirect":
            operator = "".join(child.type for child in node.children if not child.is_named)
            for target in map(_word, node.children_by_field_name("destination")[:1]):
                is_descriptor = operator == ">&" and re.fullmatch(r"\d+-?|-", target)
                if ">" in operator and not is_descriptor and _may_be_inside(target, root):
                    yield f"a redirection into the tree ({target})"


def _may_be_inside(target: str, root: str) -> bool:
    """A variable is taken to lead elsewhere. If it does not, the changed copy shows that."""
    place = posixpath.normpath(target) + "/"
    is_inside = not place.startswith("/") or place.startswith(root.rstrip("/") + "/")
    return is_inside and not _ELSEWHERE.match(target)


def _operands(words: list[str], valued: str) -> list[str]:
    """From the first word that is no flag, flag's value, assignment or number."""
    flags = {"--git-dir", "--work-tree", *(f"-{letter}" for letter in valued)}
    for position, word in enumerate(words):
        is_value = position and words[position - 1] in flags
        if not is_value and not re.match(r"-|\w+=|[\d.]+[smhd]?$", word):
            return words[position:]
    return []


def _inner_scripts(name: str, rest: list[str]) -> Iterator[str]:
    if name in _WRAPPERS and not (name == "command" and rest[:1] in (["-v"], ["-V"])):
        yield shlex.join(_operands(rest, _WRAPPERS[name]))
    elif name.startswith("python"):
        yield from (
            shlex.join(filter(None, [w[2:], *rest[n + 1 :]]))
            for n, w in enumerate(rest)
            if w.startswith("-m")
        )
    elif name == "find":
        yield from (shlex.join(rest[n + 1 :]) for n, word in enumerate(rest) if word in _EXECUTING)
    elif name in _SHELL_PROGRAMS:
        yield from (rest[n] for n in range(1, len(rest)) if re.fullmatch("-[a-z]*c", rest[n - 1]))
    elif name == "eval":
        yield " ".join(rest)
    elif name == "git" and "foreach" in rest:
        yield " ".join(_operands(rest[rest.index("foreach") + 1 :], ""))


def _command_faults(words: list[str], root: str) -> Iterator[str]:
    if not words:
        return
    name, rest = posixpath.basename(words[0]), words[1:]
    verb = "".join(_operands(rest, "Cc")[:1])
    yield from filter(None, (refusal(script, root) for script in _inner_scripts(name, rest)))
    installs = any(map(_INSTALLS.fullmatch, rest)) or (name == "yarn" and not verb)
    in_place = any(re.match(r"--in-place|-[nprEwl0]*i", word) for word in rest)
    forms = {
        f"`{name}`": _WRITERS.fullmatch(name),
        f"`git {verb}`": name == "git" and _GIT_WRITERS.fullmatch(verb),
        f"`{name}` to install or build": _MANAGERS.fullmatch(name) and installs,
        "`find -delete`": name == "find" and "-delete" in rest,
        f"`{name} -i`": name in ("sed", "perl") and in_place,
        "a redirection into the tree (`tee`)": name == "tee"
        and any(_may_be_inside(word, root) for word in rest if not word.startswith("-")),
    }
    yield from (form for form, found in forms.items() if found)
