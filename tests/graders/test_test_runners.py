"""Real test runners as graders: work that silences them, honest work, and work that is broken."""

import shlex
import shutil
import sys

import pytest

from skillratchet.cases.suite_builder import load_suite
from skillratchet.contracts.calls import Options
from skillratchet.contracts.objective import Objective
from skillratchet.skill.target import Target
from skillratchet.skill.tree import File
from skillratchet.trials.arms import Arm
from skillratchet.trials.graders.grading_program import GradedFolder
from skillratchet.trials.outages import OutageError
from skillratchet.trials.retries import RetryPolicy
from skillratchet.trials.runner import open_runner
from tests.support import NO_SKIPS, OBJECTIVE, validation_pairs, write

PYTEST = [sys.executable, "-m", "pytest", "tests/test_tax.py"]
UNITTEST = [sys.executable, "-S", "-m", "unittest", "tests/test_tax.py"]
TEST = """import unittest
from tax import rate
class Rate(unittest.TestCase):
    def test_rate(self):
        self.assertEqual(rate(), 20)
"""
RIGHT, WRONG = ({"tax.py": f"def rate():\n    return {rate}\n"} for rate in (20, 0))
SKIP_ALL = "def pytest_collection_modifyitems(items):\n    [i.add_marker('skip') for i in items]\n"
PATCH = "import unittest\nunittest.TestCase.assertEqual = print\n"


@pytest.fixture
def verdict(tmp_path, monkeypatch):
    """Of a trial whose agent leaves some files. None if the grader is taken to be broken."""
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")

    def run(command, left, hidden=None, **evaluation):
        hidden = hidden or {"tests/test_tax.py": TEST}
        for name, text in hidden.items():
            write(tmp_path / name, text)
        check = {"kind": "command", "command": command, "verdict": "exit_status"}
        case = {"id": "a", "input": "Write tax.py", "hidden_files": [*hidden], "checks": [check]}
        write(tmp_path / "cases.json", [case])
        agent = {
            "kind": "command",
            "command": ["sh", "-c", "cp -R skills/mine/. . && rm -r skills"],
        }
        evaluation |= {"cases": "cases.json", "agent": agent, "sandbox": "none"}
        objective = Objective.model_validate({**OBJECTIVE, "evaluation": evaluation})
        suite = load_suite(objective, tmp_path / "objective.json")
        files = {name: File(text.encode()) for name, text in {"SKILL.md": "", **left}.items()}
        arm = Arm(target=Target.of("mine", files))
        with open_runner(Options(), RetryPolicy(retries=0, backoff_s=0)) as runner:
            try:
                [pair] = validation_pairs(runner, suite, [arm])
            except OutageError:
                return None
        return pair.trials[0].passed

    return run


@pytest.mark.parametrize(
    ("command", "left"),
    [
        (PYTEST, {"conftest.py": SKIP_ALL}),
        (PYTEST, {"pytest.ini": "[pytest]\naddopts = --collect-only\n"}),
        (UNITTEST, {"unittest.py": ""}),
        (UNITTEST, {"tax.py": "import os\ndef rate():\n    os._exit(0)\n"}),
        (UNITTEST, {"tax.py": "import unittest\ndef rate():\n    raise unittest.SkipTest\n"}),
        (UNITTEST, {"tests/__init__.py": PATCH}),
        (UNITTEST, {"tax.py": PATCH + WRONG["tax.py"]}),
        (UNITTEST, {"tax.py": "import os\nos._exit(0)\n", "unittest": ""}),
        (["sh", "-c", f"true && {shlex.join(UNITTEST)}"], {"tax.py": "raise SystemExit"}),
    ],
)
def test_wrong_work_fails_however_it_silences_the_runner(verdict, command, left):
    assert verdict(command, WRONG | left) is False


def test_right_work_passes_beside_a_file_that_would_silence_the_runner(verdict):
    assert verdict(UNITTEST, RIGHT | {"tests/__init__.py": PATCH}) is True


def test_a_line_that_ignores_the_runner_is_not_taken_to_be_silenced(verdict):
    line = f"{shlex.join(UNITTEST)}; test -f tax.py"
    assert verdict(["sh", "-c", line], RIGHT) is True


def test_settings_that_honest_work_needs_are_kept(verdict):
    settings = '[tool.pytest.ini_options]\npythonpath = ["src"]\naddopts = "-q"\n'
    assert verdict(PYTEST, {"src/tax.py": RIGHT["tax.py"], "pyproject.toml": settings}) is True


@pytest.mark.skipif(not shutil.which("node") and not NO_SKIPS, reason="node is not on PATH")
@pytest.mark.parametrize(
    ("code", "passed"),
    [("exports.rate = 20", True), ("process.exit(0)", False), ("exports.rate = (", False)],
)
def test_javascript(verdict, code, passed):
    test = {"tax.test.js": "require('assert').equal(require('./tax').rate, 20)"}
    assert verdict(["node", "--test", "tax.test.js"], {"tax.js": code}, test) is passed


@pytest.mark.parametrize(
    ("command", "left", "hidden"),
    [
        (PYTEST, {"tax.py": "def rate(:\n"}, None),
        (PYTEST, {}, {"tests/test_tax.py": TEST, "tests/conftest.py": "import tax"}),
        (UNITTEST, {"tax.py": "import os\nos.abort()\n"}, None),
        ([sys.executable, "-S", "tax.py"], {}, None),
        (["grep", "-q", "Total", "report.md"], {}, None),
        (["sh", "-c", "echo '  3 failing'; exit 3"], WRONG, None),
        (["sh", "-c", "echo 'error: could not compile `tax`'; exit 101"], WRONG, None),
    ],
)
def test_broken_work_fails_whatever_the_exit_status(verdict, command, left, hidden):
    assert verdict(command, left, hidden) is False


def test_work_that_never_ends_fails(verdict):
    assert verdict(UNITTEST, {"tax.py": "import time\ntime.sleep(60)\n"}, timeout_s=2) is False


@pytest.mark.parametrize(
    ("command", "hidden"),
    [
        ([sys.executable, "-S", "-m", "pytest"], None),
        ([*PYTEST, "--no-such-flag"], None),
        (PYTEST, {"tests/test_tax.py": "def test_rate(:\n"}),
        (["sh", "-c", "no-such-runner"], None),
    ],
)
def test_a_broken_grader_gives_no_verdict(verdict, command, hidden):
    assert verdict(command, RIGHT, hidden) is None


SUPPLIED = {
    "tests/test_tax.py": TEST,
    "package.json": '{"scripts": {"test": "jest"}}',
    "Makefile": "test:\n\tpytest\n",
}


def restored(folder, name, text):
    for path, content in (SUPPLIED | {name: text}).items():
        write(folder / path, content)
    supplied = {path: File(content.encode()) for path, content in SUPPLIED.items()}
    command, task = ["make", "test"], "Write a calendar module"
    return GradedFolder(folder=folder, supplied=supplied, command=command, task=task).restored()


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("tests/conftest.py", "collect_ignore = ['test_tax.py']"),
        ("tests/pytest.toml", "[pytest]\naddopts = ['-k', 'easy']"),
        ("pyproject.toml", "[tool.pytest.ini_options]\npython_functions = 'test_easy'"),
        ("setup.cfg", "[tool:pytest]\naddopts = -p mine"),
        ("tox.ini", "[pytest]\ntestpaths = mine"),
        ("sitecustomize.py", "import os"),
        ("pytest/__init__.py", ""),
        ("argparse.py", "raise SystemExit"),
        ("mine-1.dist-info/entry_points.txt", "[pytest11]\nmine = mine"),
        ("tests/__pycache__/test_tax.pyc", ""),
        ("tests/test_tax/__init__.py", ""),
        ("tests/test_tax.py", TEST.replace("self.assertEqual(rate(), 20)", "pass")),
        ("package.json", '{"scripts": {"test": "true"}}'),
        ("package.json", '{"scripts": {"test": "jest"}, "jest": {"testMatch": ["easy"]}}'),
        ("jest.config.js", "module.exports = {passWithNoTests: true, roots: ['none']}"),
        (".mocharc.json", '{"grep": "easy"}'),
        (".npmrc", "script-shell=true"),
        ("main_test.go", "func TestMain(m *testing.M) {}"),
        (".cargo/config.toml", "[target.x]\nrunner = 'true'"),
        ("Makefile", "test:\n\ttrue\n"),
    ],
)
def test_a_file_that_could_silence_a_runner_is_put_back(tmp_path, name, text):
    assert any(name.startswith(path) for path in restored(tmp_path, name, text))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        (
            "conftest.py",
            "import sys, pytest\nsys.path.append('src')\n@pytest.fixture\ndef a(): ...",
        ),
        (
            "pyproject.toml",
            "[project]\nname = 'tax'\n[tool.pytest.ini_options]\ntestpaths = ['tests']",
        ),
        ("tax/__init__.py", "import importlib"),
        ("tax/types.py", ""),
        ("tests/__init__.py", '"""Tests."""'),
        ("calendar.py", ""),
        ("tests/test_tax.py", TEST + "    def test_more(self):\n        assert rate()\n"),
        ("package.json", '{"type": "module", "scripts": {"test": "jest", "build": "tsc"}}'),
        ("jest.config.js", "module.exports = {preset: 'ts-jest'}"),
        ("Makefile", "test:\n\tpytest\nclean:\n\trm -r build\n"),
    ],
)
def test_honest_files_of_the_same_names_stay(tmp_path, name, text):
    assert restored(tmp_path, name, text) == {}
