"""Pool nights that a release left half finished. The archive has the calls that it went on to make.

`init` was killed in its first round. `start` has that command's own objective and grader, and
got Ctrl-C while its bundle was at the gate. `judge` came from `start --judge`, and was killed.
"""

import json
import shutil

import pytest

from tests.support import CHECKOUT, cli, cli_text, write

NIGHTS = sorted(CHECKOUT.glob("tests/fixtures/nights/pool-*.zip"))
WORKSPACE = ("--workspace", "ws")


def printed(*arguments):
    status, out, err = cli_text(*arguments, *WORKSPACE)
    assert status == 0, out + err
    return json.loads(out)


@pytest.mark.parametrize("name", ["init", "start", "judge"])
@pytest.mark.parametrize("archive", NIGHTS, ids=lambda path: path.stem)
def test_a_released_pool_night_resumes_with_no_call_repeated(tmp_path, monkeypatch, archive, name):
    shutil.unpack_archive(archive, tmp_path)
    released = json.loads((tmp_path / "expected.json").read_text())[name]
    journal, ledger = (tmp_path / name / "ws" / file for file in ("calls.jsonl", "ledger.jsonl"))
    paid, lines = journal.read_bytes(), ledger.read_bytes()
    monkeypatch.chdir(tmp_path / name)
    monkeypatch.setenv("CALLS", str(made := write(tmp_path / "calls", "")))
    assert cli("audit", *WORKSPACE)["intact"]

    night = printed("run", "--candidates", "ideas", "--jobs", 1, "--max-calls", 400)
    assert night["best_fingerprint"] == released["best_fingerprint"]
    assert printed("finalize", "--output", "shipped")["passed"]

    assert journal.read_bytes().startswith(paid)
    assert ledger.read_bytes().startswith(lines)
    calls = [json.loads(line) for line in journal.read_bytes().splitlines()]
    assert sorted(call["key"] for call in calls) == released["keys"]
    new = [call["case_id"] for call in calls[paid.count(b"\n") :] if call["role"] == "agent"]
    assert sorted(made.read_text().split()) == sorted(new)
    assert cli("audit", *WORKSPACE)["intact"]
