"""A grader's program whose exit status is its verdict, as pytest's is.

A status other than 0 or 1 fails the trial if the agent's work caused it, and is otherwise the
grader's own failure. After a pass, the test files are rewritten so that they must fail, and run
again. A runner that still passes has been silenced, as by code that exits or replaces an assertion.
"""

import ast
import json
import re
import signal
from collections.abc import Iterable, Sequence
from pathlib import Path, PurePosixPath

from skillratchet.agents.command_files import scripts_in
from skillratchet.agents.interface import Agent, AgentOutput, AgentTask
from skillratchet.agents.process import Finished
from skillratchet.base.model import Model
from skillratchet.base.model_output import object_in
from skillratchet.contracts.evaluation import StatusCommand
from skillratchet.skill.tree import File
from skillratchet.workspace.disk import put_file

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
_JAVASCRIPT = re.compile(r"\.[cm]?[jt]sx?$")
_FALSE_ASSERTIONS = {
    "assertEqual": "0, 1",
    "assertAlmostEqual": "0, 1",
    "assertListEqual": "[0], [1]",
    "assertDictEqual": "{0: 0}, {}",
    "assertIs": "0, None",
    "assertIn": "0, [1]",
    "assertTrue": "False",
    "assertFalse": "True",
    "assertIsNone": "0",
}
_FEEDBACK_CHARACTERS = 2000
_SKIPPED = "Its own code had some of the tests skipped."
_SILENCED = "The tests pass even when they are rewritten to fail, so they were not really run."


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


class StatusProgram(Agent):
    """Replies as a grader that prints its verdict would. The end of the output is the feedback."""

    settings: StatusCommand

    def run(self, task: AgentTask) -> AgentOutput:
        request, command = dict(task.request), task.resolved(self.settings.command)
        given = request.pop(CIRCUMSTANCES, None)
        known = Circumstances.model_validate(given) if given else None
        stdin = json.dumps(request) + "\n"
        done = task.run(command, stdin)
        printed = f"{done.stdout}\n{done.stderr}".strip()
        if done.status and known and _is_broken_grader(printed, known):
            return AgentOutput(error=done.failure, retry=False, log=done.stderr)
        if done.status not in (0, 1):
            if not (known and _is_broken_work(self.settings.command, done.status, printed, known)):
                error = None if done.status is None else done.failure
                return AgentOutput(error=error, timed_out=error is None, log=done.stderr)
            cause = "The command ran out of time." if done.status is None else done.failure
            feedback = f"{printed}\n{cause}".strip()[-_FEEDBACK_CHARACTERS:]
            return _verdict(done, passed=False, feedback=feedback)
        if known and known.can_skip and known.tests and re.search("skipped|xfailed", printed):
            return _verdict(done, passed=False, feedback=_SKIPPED)
        must_fail = done.status == 0 and known and _make_tests_fail(task.folder, known.tests)
        if must_fail and task.run(command, stdin).status == 0:
            return _verdict(done, passed=False, feedback=_SILENCED)
        said = object_in(done.stdout)
        feedback = said.get("feedback") or printed[-_FEEDBACK_CHARACTERS:]
        return _verdict(done, passed=done.status == 0, score=said.get("score"), feedback=feedback)

    def scripts(self, base: Path) -> Iterable[str]:
        return scripts_in(self.settings.command, base)


def _verdict(done: Finished, **reply: object) -> AgentOutput:
    return AgentOutput(text=json.dumps(reply), log=done.stderr)


def _is_broken_grader(printed: str, known: Circumstances) -> bool:
    """Whether no work could have passed, whatever the exit status says."""
    at_fault = _SYNTAX_ERROR.findall(printed)
    is_ours = any(f"/{path}".endswith(f"/{name}") for path in at_fault for name in known.hidden)
    return is_ours or bool(_NO_RUNNER.search(printed))


def _is_broken_work(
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


def _made_to_fail(name: str, source: bytes) -> bytes | None:
    """A test file rewritten so that it must fail. None if we cannot rewrite it."""
    if _JAVASCRIPT.search(name):
        return source + b'\n;throw new Error("This test file must fail.");\n'
    if not name.endswith(".py"):
        return None
    try:
        module = ast.parse(source)
    except (SyntaxError, ValueError):
        return None
    tests = [
        node
        for node in ast.walk(module)
        if isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef) and node.name.startswith("test")
    ]
    for test in tests:
        # It fails only at its end, so code that it calls has the same chance to exit or skip.
        ending = ast.parse(
            f"if __import__('sys').exc_info()[0] is None: {_failing_assertion(test)}"
        ).body
        test.body = [ast.Try(body=test.body, handlers=[], orelse=[], finalbody=ending)]
    return ast.unparse(module).encode() if tests else None


def _failing_assertion(test: ast.AST) -> str:
    """A false assertion, of the kind that the test itself uses."""
    for node in ast.walk(test):
        if isinstance(node, ast.Attribute) and node.attr in _FALSE_ASSERTIONS:
            return f"{ast.unparse(node)}({_FALSE_ASSERTIONS[node.attr]})"
    return "assert 0 == 1"


def _make_tests_fail(folder: Path, tests: list[str]) -> bool:
    """Rewrite the tests to fail, and say whether any could be."""
    places = {name: folder / name for name in tests}
    rewritten = {
        name: _made_to_fail(name, place.read_bytes() if place.is_file() else b"")
        for name, place in places.items()
    }
    for name, content in rewritten.items():
        if content:
            put_file(folder, name, File(content))
    return any(rewritten.values())
