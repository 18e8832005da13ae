"""Fail the Nth write, for every N: the workspace is as before or as after, and can go on."""

import errno
import itertools
import os
import shutil
import signal

import pytest

from skillratchet.workspace import ledger
from tests.support import GAIN, NOISE, cli_text, tree

pytestmark = pytest.mark.slow

WRITES = ("write", "fsync", "replace", "rename", "mkdir", "rmdir", "unlink", "ftruncate")


def break_at(number, patch, strike):
    """Call `strike` at the Nth system call that changes the disk. A write gets half way."""
    calls = itertools.count(1)

    def wrap(name, real):
        def call(*arguments, **keywords):
            if next(calls) == number:
                if name == "write":
                    real(arguments[0], arguments[1][: len(arguments[1]) // 2])
                strike()
            return real(*arguments, **keywords)

        return call

    for name in WRITES:
        patch.setattr(os, name, wrap(name, getattr(os, name)))


def with_a_full_disk(number, command):
    struck = []

    def strike():
        struck.append(True)
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with pytest.MonkeyPatch.context() as patch:
        break_at(number, patch, strike)
        status, out, err = cli_text(*command)
    assert status in (0, 2), out + err
    assert status == 0 or "No space left" in out
    return bool(struck), out


def with_a_kill(number, command):
    child = os.fork()
    if child == 0:
        try:
            break_at(number, pytest.MonkeyPatch(), lambda: os.kill(os.getpid(), signal.SIGKILL))
            cli_text(*command)
        finally:
            os._exit(0)
    return os.WIFSIGNALED(os.waitpid(child, 0)[1]), None


def history(lab):
    data = lab.ledger.read_bytes() if lab.ledger.exists() else b""
    return [record.event.kind for record in ledger.parse_ledger(data).records]


def prepare(lab, name):
    if name == "init":
        return lab.args("init", *lab.init_flags())
    lab.init()
    if name == "stage":
        return lab.args("stage", *lab.stage_flags())
    if name in ("accept", "reject"):
        report = lab.report(lab.stage(), GAIN if name == "accept" else NOISE)
        return lab.args("decide", "--candidate-id", "c0001", *report)
    if name == "withdraw":
        return lab.args("withdraw", "--candidate-id", lab.stage()["candidate_id"])
    lab.attempt()
    report = lab.final_report(GAIN if name == "pass" else NOISE)
    return lab.args("finalize", "--output", lab.root / "out", *report)


def outcome(lab):
    """What a user can see, less times and the hashes that depend on them."""
    assert lab.do("audit", "--repair")["intact"]
    copies = [tree(lab.workspace / name) for name in ("snapshots", "candidates")]
    return lab.state(), history(lab), copies, tree(lab.root / "out")


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize("fault", [with_a_full_disk, with_a_kill])
@pytest.mark.parametrize("name", ["init", "stage", "accept", "reject", "withdraw", "pass", "fail"])
def test_every_write_can_fail(lab, tmp_path_factory, name, fault):
    command, before = prepare(lab, name), history(lab)
    saved = shutil.copytree(lab.root, tmp_path_factory.mktemp("saved") / "root")
    assert cli_text(*command)[0] == 0
    expected, committed = outcome(lab), set()
    for number in itertools.count(1):
        shutil.rmtree(lab.root)
        shutil.copytree(saved, lab.root)
        struck, out = fault(number, command)
        if not struck:
            break
        now = history(lab)
        assert now in (before, expected[1])
        committed.add(now != before)
        if now:
            assert lab.do("audit")["intact"]
            lab.do("status")
        if out and now != before:
            assert '"ok": true' in out or "is recorded" in out
        assert tree(lab.root / "out") in ({}, expected[3])
        if now == before or (lab.workspace / ".export-pending").exists():
            assert cli_text(*command)[0] == 0
        assert outcome(lab) == expected
        if name in ("pass", "fail"):
            assert '"spent"' in (lab.root / "test-custody.jsonl").read_text()
    assert committed == {False, True}


def test_the_next_writer_finishes_the_copies(improved):
    shutil.rmtree(improved.workspace / "snapshots/best")
    shutil.copytree(
        improved.workspace / "snapshots/baseline", improved.workspace / "snapshots/best"
    )
    with improved.ledger.open("ab") as stream:
        stream.write(b'{"data":{"cand')
    assert len(improved.do("audit")["leftovers"]) == 2
    improved.stage()
    audit = improved.do("audit")
    assert (audit["intact"], audit["leftovers"], audit["events"]) == (True, [], 4)


def test_a_last_line_that_lost_only_its_ending_is_kept(improved):
    improved.ledger.write_bytes(improved.ledger.read_bytes().rstrip())
    improved.stage()
    assert improved.state()["accepted_candidates"] == 1
    assert improved.do("audit")["intact"]
