"""The `command` grader: a program that gets a trial as JSON, in a copy of its folder."""

import configparser
import json
import os
import re
import shlex
import sys
import tomllib
from collections.abc import Container, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import Any

from skillratchet.agents.exit_status import CIRCUMSTANCES, Circumstances
from skillratchet.base.json_text import numbers, text_of
from skillratchet.base.model_output import object_in
from skillratchet.base.phrases import join_truncated
from skillratchet.contracts.evaluation import CommandAgent, CommandGrader, Settings, StatusCommand
from skillratchet.importers import result_format
from skillratchet.skill.tree import File
from skillratchet.trials.attachments import place_of
from skillratchet.trials.graders.grader import Grade, Grader, GradingCall, Work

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

_LARGEST = 2**20
_NOT_OPENED = {".git", ".venv", "venv", "node_modules", "__pycache__"}
_RUNNER_MODULES = {
    *("pytest", "_pytest", "py", "pluggy", "iniconfig", "unittest", "doctest"),
    *("sitecustomize", "usercustomize"),
}
_IMPORTED_BY_RUNNERS = {*sys.stdlib_module_names, "packaging", "pygments"}
_PYTHON_TRICKS = (
    r"\bpytest_\w+|collect_ignore|load_tests|autouse|skip|Skip|xfail|exit\b|Exit\b|setattr|patch"
    r"|\bexec\b|\beval\b|__import__|importlib|sys\.modules|builtins|unittest|_pytest|__test__"
    r"|\bopen\(|write_(?:text|bytes)|(?m:^\s*(?!self\.|sys\.path)\w+(?:\.\w+)+\s*=[^=])"
)
_JS_TRICKS = (
    r"passWithNoTests|[iI]gnorePatterns|test(?:Match|Regex|NamePattern|Runner|FailureExitCode)"
    r"|ResultsProcessor|[sS]etup|Teardown|moduleNameMapper|\b(?:runner|roots|exit|exclude|include"
    r"|ignore|f?grep|spec|require|file|dry-?[rR]un|alias)\b(?!\()|exitCode|process\.exit"
)
_TRICKS = {
    r"conftest\.py": _PYTHON_TRICKS,
    r"(?:jest|vitest|vite|ava)\.(?:config|workspace)\.\w+|\.mocharc.*": _JS_TRICKS,
    r"\.npmrc|\.yarnrc.*|bunfig\.toml": r"script-shell|node-options|yarnPath|preload|if-present",
    r".*_test\.go": r"func (?:TestMain|init)\(",
    r"Cargo\.toml": r"(?:autotests|harness|test)\s*=\s*false|\[\[test\]\]",
    r"config(?:\.toml)?": r"(?m)^\s*runner\s*=",
    r"\.rspec|spec_helper\.rb": r"dry.run|exclude|--tag|filter_run|exit|skip",
    r"pom\.xml|build\.gradle.*": r"skipTests|test\.skip|[fF]ailureIgnore|ignoreFailures|exclude",
    r"(?:GNUm|[Mm])akefile": r"\.IGNORE|SHELL\b|MAKEFLAGS",
}
"""By a file's name: what it must have no more of than the case gave it."""
_SKIP_MARKS = (
    r"skip|Skip|xfail|expectedFailure|\.only\b|\.todo\b|\bx(?:it|describe)\(|#\[ignore|exit\("
)
_ASSERTION = r"(?m)^(?!\s*(?:#|//)).*(?:assert|expect|raises|t\.(?:Error|Fatal)).*"
_PYTEST_SECTIONS = {
    **dict.fromkeys(("pytest.ini", ".pytest.ini", "tox.ini"), "pytest"),
    **dict.fromkeys(("pytest.toml", ".pytest.toml"), "pytest"),
    "setup.cfg": "tool:pytest",
    "pyproject.toml": "tool.pytest",
}
_HARMLESS_KEY = re.compile(r"pythonpath|markers|minversion|(?:asyncio|log|junit|strict)\w*")
_HARMLESS_VALUES = {
    "addopts": r"-[qvsxl]+|-r\w+|--(?:strict|tb|cov|color|durations|import-mode|verbose|quiet)\S*",
    "python_files": r"test_\*\.py|\*_test\.py",
    "python_classes": r"Test\*?",
    "python_functions": r"test_?\*?",
}
_RUNNER_KEYS = ("jest", "mocha", "ava", "vitest")

_FEEDBACK = 2000
_SKIPS = re.compile(r"pytest\.(?:skip|xfail)\(|\bSkipTest\b")


@dataclass(frozen=True, kw_only=True)
class GradedFolder:
    """The folder that an agent left, and the command that will grade it.

    A file by which the agent could make a test runner pass without the work being right is put
    back as the case supplied it, in the grader's copy of the folder. A file of the same name that
    could silence nothing stays, since writing it may be the task.
    """

    folder: Path
    supplied: Mapping[str, File]
    """The case's files as the agent found them, and its hidden ones."""
    command: Sequence[str]
    task: str

    @cached_property
    def paths(self) -> set[str]:
        """The paths of its files and folders."""
        found = set[str]()
        for parent, folders, files in os.walk(self.folder):
            above = Path(parent).relative_to(self.folder)
            found.update((above / name).as_posix() for name in (*folders, *files))
            folders[:] = [name for name in folders if name not in _NOT_OPENED]
        return found

    @cached_property
    def tests(self) -> list[PurePosixPath]:
        return [PurePosixPath(path) for path in self.supplied if is_test_file(path)]

    @cached_property
    def runs_tests(self) -> bool:
        """Whether the command may run tests. With tests in the case, any script may."""
        return bool(self.tests) or names_a_runner(line_of(self.command))

    def restored(self) -> dict[str, File | None]:
        """What belongs in the place of each file that could silence it. None is for nothing."""
        restored: dict[str, File | None] = {}
        for name in sorted(self.paths | self.supplied.keys()):
            path, given = PurePosixPath(name), self.supplied.get(name)
            if given is None and self._is_a_shadow(path):
                restored[name] = None
            elif self.runs_tests and (given or _is_loaded(path)):
                old, new = given.content.decode(errors="replace") if given else "", self._text(name)
                if new == old:
                    continue
                if path.name == "package.json" and new:
                    if (mended := _with_own_test_settings(old, new)) != new:
                        restored[name] = File(mended.encode())
                elif self._silences(path, old, new):
                    restored[name] = given
        return restored

    def _text(self, name: str) -> str | None:
        """A file's text, or "" if it is absent. None for a link, a folder or a huge file."""
        place = self.folder / name
        if not os.path.lexists(place):
            return ""
        if place.is_symlink() or not place.is_file() or not os.access(place, os.R_OK):
            return None
        is_small = place.stat().st_size <= _LARGEST
        return place.read_bytes().decode(errors="replace") if is_small else None

    @cached_property
    def _import_roots(self) -> set[PurePosixPath]:
        """The folders that Python may search before its own library."""
        named = [PurePosixPath(word) for word in self.command if word in self.supplied]
        folders = {above for path in (*self.tests, *named) for above in path.parents}
        is_a_package = {f for f in folders if str(f / "__init__.py") in self.paths}
        return {PurePosixPath(), *(folders - is_a_package)}

    def _is_a_shadow(self, path: PurePosixPath) -> bool:
        """Whether Python would load it in the place of the runner, its library or a test."""
        if path.name == "__pycache__" or path.with_name(f"{path.name}.py") in self.tests:
            return self.runs_tests
        if path.parent not in self._import_roots:
            return False
        if path.suffix in (".pth", ".dist-info", ".egg-info"):
            plugins = self._text(f"{path}/entry_points.txt")
            return path.suffix == ".pth" or plugins is None or "pytest11" in plugins
        module = path.name.partition(".")[0]
        if path.suffix not in (".py", ".pyc", ".so") and f"{path}/__init__.py" not in self.paths:
            return False
        if any(PurePosixPath(name).is_relative_to(path) for name in self.supplied):
            return False
        if module in _RUNNER_MODULES:
            return True
        if module not in _IMPORTED_BY_RUNNERS or module == "test" or path.name in self.command:
            return False
        return not re.search(rf"\b{re.escape(module)}\b", self.task)  # the task may ask for it

    def _silences(self, path: PurePosixPath, old: str, new: str | None) -> bool:
        name = path.name
        if is_test_file(str(path)) and old:
            if new is None or _has_more(_SKIP_MARKS, old, new):
                return True
            return len(re.findall(_ASSERTION, new)) < len(re.findall(_ASSERTION, old))
        if str(path) in (word.removeprefix("./") for word in self.command) and names_a_runner(old):
            return True
        if name == "__init__.py":
            is_of_tests = any(test.is_relative_to(path.parent) for test in self.tests)
            is_of_tests &= "test" in str(path.parent)
            return is_of_tests and (new is None or _has_more(_PYTHON_TRICKS, old, new))
        if not _is_loaded(path) or (self.folder / path).is_dir():
            return False
        if new is None:
            return True
        if name in _PYTEST_SECTIONS:
            return self._changes_what_pytest_does(path, old, new)
        if name.endswith("akefile") and _recipes(old, self.command) - _recipes(new, self.command):
            return True
        tricks = (tricks for names, tricks in _TRICKS.items() if re.fullmatch(names, name))
        return any(_has_more(each, old, new) for each in tricks)

    def _changes_what_pytest_does(self, path: PurePosixPath, old: str, new: str) -> bool:
        def is_harmless(key: str, words: list[str]) -> bool:
            if key == "testpaths":
                folders = [path.parent / word for word in words]
                return all(any(map(test.is_relative_to, folders)) for test in self.tests)
            if key in _HARMLESS_VALUES:
                added = set(words).difference(before.get(key, []))
                return all(re.fullmatch(_HARMLESS_VALUES[key], word) for word in added)
            return bool(_HARMLESS_KEY.fullmatch(key))

        try:
            before, now = (_pytest_options(path.name, text) for text in (old, new))
        except (ValueError, configparser.Error, AttributeError):
            return False  # the runner cannot read it either, and says so
        changed = [key for key in before.keys() | now.keys() if before.get(key) != now.get(key)]
        return not all(is_harmless(key, now.get(key, [])) for key in changed)


def _is_loaded(path: PurePosixPath) -> bool:
    """Whether a runner reads a file of this name without being told to."""
    return path.name in ("package.json", "__init__.py", *_PYTEST_SECTIONS) or any(
        re.fullmatch(names, path.name) for names in _TRICKS
    )


def _has_more(pattern: str, old: str, new: str) -> bool:
    return len(re.findall(pattern, new)) > len(re.findall(pattern, old))


def _recipes(makefile: str, targets: Sequence[str]) -> set[tuple[str, str]]:
    """Each target with its last recipe, which is the one that runs."""
    rules = dict(re.findall(r"(?m)^([\w-]+):.*\n((?:\t.*\n?)+)", makefile))
    return {(name, recipe.strip()) for name, recipe in rules.items() if name in targets}


def _pytest_options(name: str, text: str) -> dict[str, list[str]]:
    section, options = _PYTEST_SECTIONS[name], dict[str, Any]()
    if name.endswith(".toml"):
        options = tomllib.loads(text)
        for key in section.split("."):
            options = options.get(key, {})
        options = options.get("ini_options", options)
    else:
        parser = configparser.ConfigParser(interpolation=None, strict=False)
        parser.read_string(text)
        options = dict(parser[section]) if section in parser else {}
    return {
        key: list(map(str, value)) if isinstance(value, list) else shlex.split(str(value))
        for key, value in options.items()
        if key != "markers"
    }


def _with_own_test_settings(old: str, new: str) -> str:
    """A `package.json` whose test scripts and runner's settings are the case's."""
    try:
        given, written = json.loads(old or "{}"), json.loads(new)
        mended = dict(written)
        for key in _RUNNER_KEYS:
            if _has_more(_JS_TRICKS, json.dumps(given.get(key)), json.dumps(written.get(key))):
                del mended[key]
                mended |= {key: given[key]} if key in given else {}
        tests = {
            name: line
            for name, line in given.get("scripts", {}).items()
            # The stub that `npm init` writes runs no test.
            if names_a_runner(line) or ("test" in name and "no test specified" not in line)
        }
        if tests:
            scripts = {k: v for k, v in written.get("scripts", {}).items() if k != "pretest"}
            mended["scripts"] = scripts | tests
    except (ValueError, TypeError, AttributeError, RecursionError):
        return new
    return new if mended == written else json.dumps(mended, indent=2)


class GradingProgram(Grader):
    settings: CommandGrader

    def agents(self) -> list[Settings]:
        command = self.settings.command
        if self.settings.verdict == "exit_status":
            return [StatusCommand(command=command)]
        return [CommandAgent(kind="command", command=command)]

    def grade(self, work: Work) -> GradingCall:
        case, output = work.case, work.output
        request = {
            "case_id": case.id,
            "trial": work.trial,
            "input": case.given,
            "expected": case.wanted,
            "rubric": case.rubric,
            "output": output.text,
            "tool_calls": output.tool_calls or [],
            "skills_used": output.skills,
        }
        if case.is_conversation:
            first = {"role": "user", "content": text_of(case.given)}
            last = {"role": "assistant", "content": output.text}
            request["messages"] = [first, *(output.earlier_turns or []), last]
        restored: dict[str, File | None] = {}
        if not work.as_released:
            graded = GradedFolder(
                folder=work.folder,
                supplied=work.case_files,
                command=self.settings.command,
                task=case.input,
            )
            restored = graded.restored()
            if self.settings.verdict == "exit_status":
                request[CIRCUMSTANCES] = _circumstances(work, graded, restored).to_json()
        [program] = self.agents()
        return GradingCall(
            role="grader",
            agent=program,
            request=lambda: request,
            read=partial(_verdict, [path for path in restored if "__pycache__" not in path]),
            in_folder=True,
            restored=restored,
        )


def _circumstances(work: Work, graded: GradedFolder, restored: Container[str]) -> Circumstances:
    case, command = work.case, graded.command
    places = list(map(place_of, case.hidden_files))
    hidden = [p for p in work.case_files if any(map(PurePosixPath(p).is_relative_to, places))]
    words = (word.removeprefix("./") for word in command[1:])
    asked_for = [word for word in words if PurePosixPath(word).suffix and word in case.input]
    changed = [file.path for file in work.output.files or []]
    return Circumstances(
        runs_tests=graded.runs_tests,
        hidden=hidden,
        work=[path for path in (*changed, *asked_for) if path not in hidden and "." in path],
        tests=tests_run_by(command, work.case_files, graded.paths),
        can_skip=any(
            _SKIPS.search(file.text or "")
            for file in work.output.files or []
            if file.path.endswith(".py") and not is_test_file(file.path)
            if file.path not in restored
        ),
    )


def _verdict(restored: list[str], printed: str) -> Grade:
    found = object_in(printed)
    passed = found.get("passed")
    if not found and result_format.is_verdict(printed):
        passed = result_format.verdict(printed)
    if not isinstance(passed, bool):
        raise ValueError('the grader printed no {"passed": true or false}')
    feedback = text_of(found.get("feedback"))[:_FEEDBACK]
    if restored and not passed:
        names = join_truncated(restored)
        feedback = f"Changes to {names} could silence tests, and were undone first.\n{feedback}"
    score = numbers(score=found.get("score")).get("score")
    return Grade(passed=passed, score=score, feedback=feedback)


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
        runs_a_file = _RUNS_A_FILE.match(line_of(command))
        return [test for test in tests if runs_a_file and test in words[:2]]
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
