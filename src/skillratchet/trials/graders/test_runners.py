"""Recognising test files, and the commands that run them."""

import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from skillratchet.skill.tree import File

_TEST_FILE = re.compile(
    r"(?:^|/)(?:test_[^/]*\.py|tests?\.py|[^/]*_(?:test|spec)\.(?:py|go|rb)"
    r"|(?:[^/]*[._-](?:test|spec)|test|(?:tests?|__tests__)/[^/]*)\.[cm]?[jt]sx?|tests/[^/]*\.rs)$"
)
_RUNNER = re.compile(
    r"\b(?:pytest|py\.test|unittest|tox|jest|vitest|mocha|rspec|phpunit|node(?: \S+)*? --test"
    r"|(?:npm|yarn|pnpm|bun|deno|go|cargo|make|mvn|gradlew?|dotnet)(?: run"
    r"| -\S+)* (?:test|check))\b"
)
_RUNS_A_FILE = re.compile(r"(?:python[\d.]*|node) ")
_SHELLS = ("sh", "bash", "zsh")
_JAVASCRIPT = ("js", "jsx", "ts", "tsx")
_LANGUAGES = (
    (r"py|unittest|tox", (".py",)),
    (r"jest|vitest|mocha|node|npm|yarn|pnpm|bun|deno", _JAVASCRIPT),
    (r"make", (".py", *_JAVASCRIPT)),
)
"""How the test files of each runner end."""


def is_test_file(path: str) -> bool:
    return bool(_TEST_FILE.search(path))


def names_a_runner(text: str) -> bool:
    """Whether a command line, or a script, starts a test runner."""
    return bool(_RUNNER.search(text))


def line_of(command: Sequence[str]) -> str:
    return " ".join([PurePosixPath(command[0]).name, *command[1:]])


def tests_run_by(
    command: Sequence[str], supplied: Mapping[str, File], paths: set[str]
) -> list[str]:
    """The `supplied` test files that decide a command's exit status. `paths` are in its folder."""
    command, tests = _last_command(command, supplied), list(filter(is_test_file, supplied))
    words = [word.partition("::")[0].removeprefix("./").rstrip("/") for word in command[1:]]
    if not (runner := _RUNNER.search(line_of(command))):
        return [
            test for test in tests if test in words[:2] and _RUNS_A_FILE.match(line_of(command))
        ]
    words = [word for word in words if word not in runner[0].split() and not word.startswith("-")]
    named = paths.intersection(
        form for w in words for form in (w, w.replace(".", "/"), w.replace(".", "/") + ".py")
    )
    endings = next((ends for name, ends in _LANGUAGES if re.match(name, runner[0])), ())
    return [
        test
        for test in tests
        if test.endswith(endings)
        if not named or any(map(PurePosixPath(test).is_relative_to, named))
    ]


def _last_command(command: Sequence[str], supplied: Mapping[str, File]) -> Sequence[str]:
    """The command that gives a shell line or a supplied script its exit status, if that is sure."""
    is_a_shell = PurePosixPath(command[0]).name in _SHELLS
    name = command[-1 if is_a_shell else 0].removeprefix("./")
    if name in supplied and (is_a_shell or name.endswith(".sh")):
        script = supplied[name].content.decode(errors="replace")
    elif is_a_shell:
        script = command[-1]
    else:
        return command
    last = re.split(r"\n|&&|;", script.strip())[-1]
    if re.search(r"[|!]|\$(?!@)", last) or re.search(r"\bcd ", script):
        return command[:1]
    with suppress(ValueError):
        return shlex.split(last, comments=True) or command[:1]
    return command[:1]
