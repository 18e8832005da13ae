"""An enumeration that prints nothing is clean only if every program in it worked."""

import sys
from contextlib import closing

import pytest

from skillratchet.agents.process import Processes
from skillratchet.release.verify.enumeration import enumerate_in
from tests.support import write

CRASH = f"{sys.executable} -S -c 'import absent_module'"


@pytest.fixture
def listed(tmp_path):
    write(tmp_path / "src/a.py", "old_client()\n")
    write(tmp_path / "src/big.txt", "filler line\n" * 50_000)
    write(tmp_path / "search.sh", "#!/bin/sh\ngrep -r absent src\n").chmod(0o755)
    write(tmp_path / "broken.sh", "#!/bin/sh\ncat gone | grep x\n").chmod(0o755)

    def run(command, timeout_s=60):
        with closing(Processes()) as processes:
            return enumerate_in(processes, command, tmp_path, tmp_path, timeout_s)

    return run


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("absent-tool x src | grep -v test_", "`absent-tool` was not found"),
        ("absent-tool x src 2>/dev/null | grep -v test_ || true", "`absent-tool` was not found"),
        ("for f in $(absent-tool 2>/dev/null); do echo $f; done", "`absent-tool` was not found"),
        ("absent-tool | grep x || echo lacking", "after it printed lacking"),
        ("tool=absent-tool; $tool 2>/dev/null | grep x", "`absent-tool` was not found"),
        ("./gone.sh 2>/dev/null | grep x", "`./gone.sh` was not found"),
        ("src/a.py | grep x", "could not be started"),
        ("grep -rE 'old(' src | grep -v test_", "`grep` ended with exit status 2"),
        ("grep -rs x gone || true", "`grep` ended with exit status 2"),
        (CRASH, "absent_module"),
        (f"{CRASH} 2>&1 | grep old_client", "exit status 1"),
        (f"{CRASH} 2>/dev/null; true", "exit status 1"),
        (f"timeout 9 {CRASH} 2>/dev/null", "exit status 1"),
        ("cat gone 2>/dev/null | grep x", "`cat` ended with exit status 1"),
        ("grep x <(cat gone 2>/dev/null)", "`cat` ended with exit status 1"),
        ("find gone -exec grep x {} + 2>/dev/null", "`find`"),
        ("find src -type f -exec absent-tool {} \\;", "standard error"),
        ("ls src/* | xargs grep -E '(' | grep x", "standard error"),
        ("./broken.sh", "gone"),
        ("./broken.sh 2>/dev/null", "`./broken.sh`"),
        ("sh -c 'kill -9 $$' | grep x", "exit status 137"),
        ("timeout 0.01 sleep 9 | grep x", "exit status 124"),
        ("cd gone 2>/dev/null && grep -r x .", "`cd`"),
        ("false | grep x", "`false`"),
        ("(test -d gone || exit 2; grep -r x gone) | grep -v y", "exit status 2"),
        ("test -d gone && grep -r x gone", "before any of its programs ran"),
        ("test -d gone || exit 1; grep -r x gone", "before any of its programs ran"),
        ("test -d gone || { echo no folder >&2; exit 1; }", "no folder"),
        ("grep x <gone | sort", "gone"),
        ("cat src/big.txt | grep -q filler && echo found", "exit status 141"),
        ("echo usage; exit 2", "after it printed usage"),
    ],
)
def test_a_command_that_broke_gives_no_answer(listed, command, cause):
    found = listed(command)
    assert (found.status, cause in found.error) == ("error", True), found.error


@pytest.mark.parametrize(
    "command",
    [
        "test -d src || exit 2; grep -rn absent src",
        "grep -rn absent src 2>/dev/null | grep -v test_ | sort",
        "grep -rn old_client src | grep -v old",
        "grep -rn absent src || true",
        "cd src && LC_ALL=C grep -r absent .; exit",
        "find src -type f -exec grep absent {} +",
        "find src -type f | xargs grep absent",
        "find src -name '*.bak'",
        "cat src/big.txt | head -1 | grep absent",
        "./search.sh",
        "sh search.sh | sort",
        'for f in src/*; do [ ! -s "$f" ] && echo "$f"; done',
        "test -e gone && echo 'gone is there'",
        "if command -v absent-tool >/dev/null; then absent-tool; else grep -r absent src; fi",
        "set -eu; IFS=:; grep -r absent src || true",
    ],
)
def test_a_search_that_finds_nothing_is_clean(listed, command):
    found = listed(command)
    assert (found.status, found.error) == ("clean", None)


@pytest.mark.parametrize(
    "command",
    [
        "grep -r old_client src gone",
        "grep filler src/big.txt | head -1",
        "ls src/* | xargs -n1 grep old_client",
        "echo 'a.py: unused'; echo '1 error' >&2; exit 1",
        "sh -c 'exit 3' || echo 'a.py is invalid'",
        "WORD=old_client sh -c 'grep -r $WORD src'",
    ],
)
def test_a_violation_that_was_seen_counts(listed, command):
    found = listed(command)
    assert (found.status, found.count) == ("violations", 1), found.error


def test_a_time_out_shows_what_was_printed(listed):
    assert listed("echo a.py; sleep 30", 1).error == "it ran for over 1 s, after it printed a.py"
