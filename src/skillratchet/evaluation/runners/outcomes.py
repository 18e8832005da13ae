"""Whose fault it is when a grader's command neither passes nor fails in the usual way."""

import re
import signal
from collections.abc import Sequence
from pathlib import PurePosixPath

from skillratchet.contracts.model import Model

CIRCUMSTANCES = "circumstances"
"""The key of a request that is for us, and not for the program."""
_CRASHES = (signal.SIGSEGV, signal.SIGABRT, signal.SIGBUS, signal.SIGFPE, signal.SIGILL)
_CANNOT_START = (126, 127)
_NO_RUNNER = re.compile(
    r"(?m)^\S*python[\d.]*: No module named (?:pytest|tox|nose2?|coverage)$"
    r"|^\S+: error: unrecognized arguments|could not determine executable to run"
)
_BROKEN_WORK = re.compile(
    r"errors? during collection|ERROR collecting|ImportError while loading conftest"
    r"|no tests ran|NO TESTS RAN|INTERNALERROR> SystemExit|caught unexpected SystemExit"
    r"|\b[1-9]\d* (?:failed|failing|skipped)\b|test result: FAILED|could not compile"
    r"|\[(?:build|setup) failed\]"
    r"|error TS\d+|(?m:^panic: )|make(?:\[\d+\])?: \*\*\* \[.*\] Error (?!12[67])\d+"
)
"""What pytest, unittest, mocha, cargo, go, tsc and make print when the code is at fault."""
_SYNTAX_ERROR = re.compile(
    r'File "([^"]+)", line \d+\n(?:.*\n){0,3}?(?:E +)?(?:Syntax|Indentation)Error'
)
_READERS = {"grep", "egrep", "diff", "cmp", "jq", "xmllint", "ls"}
"""Programs that have a status of their own for a file that is missing or malformed."""


class Circumstances(Model):
    """What is known of a trial before its grader's command runs."""

    runs_tests: bool
    hidden: list[str]
    """The case's own files, which the agent could not change."""
    work: list[str]
    """The files that the agent changed, and those that it was asked for and the command names."""
    tests: list[str]
    """The case's test files that the command runs."""
    can_skip: bool
    """Whether the agent's code, outside any test, can have the runner skip a test."""


def has_skipped_tests(printed: str, known: Circumstances) -> bool:
    return known.can_skip and bool(known.tests) and bool(re.search("skipped|xfailed", printed))


def is_broken_grader(printed: str, known: Circumstances) -> bool:
    """Whether no work could have passed, whatever the exit status says."""
    at_fault = _SYNTAX_ERROR.findall(printed)
    is_ours = any(f"/{path}".endswith(f"/{name}") for path in at_fault for name in known.hidden)
    return is_ours or bool(_NO_RUNNER.search(printed))


def is_broken_work(
    command: Sequence[str], status: int | None, printed: str, known: Circumstances
) -> bool:
    """For a status other than 0 and 1. None is for a command that ran out of time."""
    runs_the_work = known.runs_tests or any(w.removeprefix("./") in known.work for w in command)
    if status is None or -status in _CRASHES or status - 128 in _CRASHES:
        return runs_the_work
    if any(re.search(rf"(?<![\w.-]){re.escape(name)}(?![\w-])", printed) for name in known.work):
        return True
    if status in _CANNOT_START or status < 0:
        return False
    if PurePosixPath(command[0]).name in _READERS:
        return "No such file" in printed or "parse error" in printed
    is_misnamed = "file or directory not found" in printed
    return bool(_BROKEN_WORK.search(printed)) and not is_misnamed
