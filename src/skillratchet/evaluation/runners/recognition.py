"""Telling test files, and the commands that run them."""

import re
from collections.abc import Iterable, Sequence
from pathlib import PurePosixPath

_TEST_FILE = re.compile(
    r"(?:^|/)(?:test_[^/]*\.py|tests?\.py|[^/]*_(?:test|spec)\.(?:py|go|rb)"
    r"|(?:[^/]*[._-](?:test|spec)|test|(?:tests?|__tests__)/[^/]*)\.[cm]?[jt]sx?|tests/[^/]*\.rs)$"
)
_RUNNER = re.compile(
    r"\b(?:pytest|py\.test|unittest|tox|jest|vitest|mocha|rspec|phpunit|node(?: \S+)*? --test"
    r"|(?:npm|yarn|pnpm|bun|deno|go|cargo|make|mvn|gradlew?|dotnet)(?: run"
    r"| -\S+)* (?:test|check))\b"
)


def is_test_file(path: str) -> bool:
    return bool(_TEST_FILE.search(path))


def names_a_runner(text: str) -> bool:
    """Whether a command line, or a script, starts a test runner."""
    return bool(_RUNNER.search(text))


def line_of(command: Sequence[str]) -> str:
    return " ".join([PurePosixPath(command[0]).name, *command[1:]])


def tests_run_by(command: Sequence[str], supplied: Iterable[str], paths: set[str]) -> list[str]:
    """Those of the `supplied` test files that it runs for sure. `paths` are all in its folder.

    None for a shell's line, which may ignore or invert what the runner says.
    """
    tests = list(filter(is_test_file, supplied))
    words = [word.partition("::")[0].removeprefix("./").rstrip("/") for word in command[1:]]
    if any(" " in word for word in words) and command[0].endswith("sh"):
        return []
    words += [word.replace(".", "/") + end for word in words for end in ("", ".py")]
    named = paths.intersection(words)
    if not names_a_runner(line_of(command)):
        return [test for test in tests if test in named and test in words[:2]]
    return [t for t in tests if not named or any(map(PurePosixPath(t).is_relative_to, named))]
