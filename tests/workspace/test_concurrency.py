import json
import subprocess
import sys

from skillratchet.base import limits
from skillratchet.workspace.disk import locked
from tests.support import CHECKOUT, GAIN, NOISE


def together(commands):
    processes = [
        subprocess.Popen(
            [sys.executable, CHECKOUT / "optimize_skill.py", *map(str, command)],
            stdout=subprocess.PIPE,
        )
        for command in commands
    ]
    return [json.loads(process.communicate()[0]) for process in processes]


def refusals(results):
    return [result["error"]["code"] for result in results if not result["ok"]]


def test_eight_processes_stage_at_once(started):
    results = together([started.args("stage", *started.stage_flags()) for _ in range(8)])
    assert sorted(result["candidate_id"] for result in results) == [f"c000{n}" for n in range(1, 9)]
    assert started.do("audit")["intact"]


def test_of_two_deciding_one_candidate_one_wins(started):
    staged = started.stage()
    reports = [started.report(staged, counts) for counts in (GAIN, NOISE)]
    results = together([started.args("decide", "--candidate-id", "c0001", *r) for r in reports])
    assert refusals(results) == ["candidate_already_decided"]
    assert started.do("audit")["decisions_recomputed"] == 1


def test_of_two_experiments_spending_one_test_one_wins(improved):
    other = improved.neighbour()
    other.init()
    other.attempt()
    commands = [
        lab.args("finalize", "--output", lab.path(), *lab.final_report())
        for lab in (improved, other)
    ]
    assert refusals(together(commands)) == ["test_already_used"]


def test_of_two_starting_in_one_folder_one_wins(lab):
    assert refusals(together([lab.args("init", *lab.init_flags())] * 2)) == ["workspace_exists"]


def test_a_writer_gives_up_waiting_and_readers_never_wait(started, monkeypatch):
    monkeypatch.setattr(limits, "LOCK_WAIT_S", 0.05)
    with locked(started.workspace / ".lock"):
        started.refused("workspace_busy", "stage", *started.stage_flags())
        assert started.state()["status"] == "optimizing"
        assert started.do("audit")["intact"]
