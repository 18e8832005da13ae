"""A real scheduler and worker processes on loopback. The scheduler cannot import this package."""

import json
import os
import signal
import subprocess
import sys
import threading
import time
from contextlib import ExitStack

import pytest
from distributed import Client

from skillratchet.trials import cluster
from skillratchet.trials.cluster import Shipment
from tests.nights import cases, results
from tests.pools import AUTO, fates, offer_topics, pool_world, rewriting, text_of, topics
from tests.support import CHECKOUT, write

pytestmark = pytest.mark.slow

LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
ODD_THINGS = "mkfifo pipe; mkdir .git; ln -s gone broken; ln -s / root; ln -s $PWD/.git/x said.txt"


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Machines(ExitStack):
    def __init__(self, root, plugin):
        super().__init__()
        self.root, self.paths = root, [plugin, CHECKOUT / "src"]

    def start(self, *command, has_package=True, **options):
        folder = self.root / f"machine-{len(os.listdir(self.root))}"
        folder.mkdir()
        if not has_package:
            write(folder / "skillratchet.py", "raise ImportError('No module named skillratchet')")
        environment = {
            **os.environ,
            "PYTHONPATH": os.pathsep.join(map(str, self.paths if has_package else [folder])),
            "TMPDIR": str(folder),
            "DASK_TEMPORARY_DIRECTORY": str(folder),
        }
        process = subprocess.Popen(
            [sys.executable, *map(str, command)],
            cwd=folder,
            env=environment,
            stderr=subprocess.DEVNULL,
            **options,
        )
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def start_cluster(self, workers, **options):
        found = self.root / "scheduler.json"
        flags = *LOOPBACK, "--port", 0, "--scheduler-file", found
        self.scheduler = self.start(
            "-m", "distributed.cli.dask_scheduler", *flags, has_package=False
        )
        wait_until(lambda: found.exists() and found.read_text().endswith("}"))
        address = json.loads(found.read_text())["address"]
        flags = address, *LOOPBACK, "--no-nanny", "--nthreads", 2
        self.workers = [
            self.start("-m", "distributed.cli.dask_worker", *flags, **options)
            for _ in range(workers)
        ]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(workers, timeout=120)
        return address


@pytest.fixture
def machines(tmp_path, example_plugin):
    with Machines(tmp_path, example_plugin) as started:
        yield started


def test_a_night_survives_the_loss_of_a_worker(make_world, tmp_path, machines):
    world = make_world(trials=2)
    world.offer("a", "Know topic2 and topic3.")
    world.set(sleep=0.05)
    address = machines.start_cluster(2)
    flags = world.args("run", *world.run_flags(), "--scheduler", address, "--jobs", 4)
    run = machines.start(CHECKOUT / "optimize_skill.py", *flags, stdout=subprocess.PIPE)
    wait_until(lambda: world.calls() or run.poll() is not None)
    # From here on the workers can only have the agent's script if it was sent to them.
    write(world.root / "agent.py", "raise SystemExit('read from a shared disk')")
    wait_until(
        lambda: len(list(tmp_path.glob("machine-*/harness-*"))) == 2 or run.poll() is not None
    )
    assert run.poll() is None
    machines.workers[0].kill()
    night = json.loads(run.communicate(timeout=120)[0])
    # The worker that is left has let go of the night's scripts.
    assert len(list(tmp_path.glob("machine-*/harness-*"))) == 1

    # A grader here reads the files that an agent wrote there.
    files = make_world(
        "files",
        rows=cases()[10:20],
        agent={"kind": "shell", "script": f"{ODD_THINGS}; echo about topic0 >said.txt"},
        grader={"kind": "file_equals", "path": "said.txt"},
    )
    result = files.begin().do("evaluate", "--scheduler", address)
    assert result["metrics"]["task_success_rate"] == 0.5

    # A grader program there gets them too, with the case's hidden file.
    check = 'test -d .git && test -L broken && grep -q "$(cat said.txt)" wanted.txt'
    program = make_world(
        "program",
        rows=[{**row, "hidden_files": ["wanted.txt"]} for row in cases()[10:12]],
        agent={"kind": "shell", "script": f"{ODD_THINGS}; echo about topic0 >said.txt"},
        grader={"kind": "command", "command": ["sh", "-c", check], "verdict": "exit_status"},
    )
    write(program.root / "wanted.txt", "about topic0")
    result = program.begin().do("evaluate", "--scheduler", address)
    assert result["metrics"]["task_success_rate"] == 1
    assert results(night) == [("accepted", "validation")]
    assert len({entry["key"] for entry in world.journal() if not entry["reply"]["error"]}) == 200
    assert len(world.calls()) >= 200
    assert world.do("audit")["intact"]


@pytest.mark.parametrize(
    ("victim", "blow", "fault"),
    [
        ("worker", signal.SIGKILL, "has had no worker"),
        ("scheduler", signal.SIGKILL, "has gone"),
        ("scheduler", signal.SIGSTOP, "has not answered"),
    ],
)
def test_a_night_ends_resumably_with_its_cluster(world, machines, monkeypatch, victim, blow, fault):
    world.offer("a", "Know topic2 and topic3.")
    world.set(sleep=0.05)
    address = machines.start_cluster(1)

    def strike():
        wait_until(lambda: len(world.calls()) > 6)
        monkeypatch.setattr(cluster, "_PATIENCE_S", 2)
        monkeypatch.setattr(cluster, "_LEAVING_S", 1)
        (machines.workers[0] if victim == "worker" else machines.scheduler).send_signal(blow)

    threading.Thread(target=strike, daemon=True).start()
    error = world.run("--scheduler", address, status=4)["error"]
    assert (error["code"], fault in error["message"]) == ("agent_unavailable", True)
    kept = sum(not entry["reply"]["error"] for entry in world.journal())
    world.set()
    night = world.run()
    assert (results(night), night["calls"]) == ([("accepted", "validation")], 100 - kept)
    assert kept


def test_a_worker_without_the_package_is_named_as_the_cause(world, machines):
    address = machines.start_cluster(1, has_package=False)
    error = world.begin().do("evaluate", "--scheduler", address, status=4)["error"]
    assert "Install this version of it on each worker" in error["message"]


def test_a_folder_travels_without_its_pipes_and_what_does_not_fit(tmp_path, monkeypatch):
    monkeypatch.setattr(cluster, "_MOST_BYTES", 20)
    here, there = tmp_path / "here", tmp_path / "there"
    for name, size in {"a/large": 15, "a/A": 1, "a/a": 2, "node_modules/z": 9}.items():
        write(here / name, "x" * size)
    subprocess.run(
        ["sh", "-c", f"{ODD_THINGS}; echo >said.txt; chmod +x a/a"], cwd=here, check=True
    )
    shipment = Shipment.of(here)
    shipment.unpack(there)
    assert sorted(shipment.left_out) == ["a/large", "pipe"]
    assert sorted(shipment.files) == [".git/x", "a/A", "a/a", "node_modules/z"]
    assert shipment.links == {"broken": "gone", "root": "/", "said.txt": ".git/x"}
    assert ((there / "said.txt").read_text(), os.access(there / "a/a", os.X_OK)) == ("\n", True)


def test_a_pool_runs_on_a_cluster(make_world, machines):
    world = pool_world(make_world, rows=cases())
    offer_topics(world, 2, 3)
    night = world.run("--scheduler", machines.start_cluster(1), "--jobs", 4)
    assert (set(fates(night).values()), world.do("audit")["intact"]) == ({"promoted"}, True)


def test_a_race_runs_on_a_cluster(make_world, machines):
    world, good = pool_world(make_world, AUTO, rows=topics(train=4)), rewriting(*range(2, 10))
    flags = "--scheduler", machines.start_cluster(1), "--jobs", 4
    world.night({"rewrites": [rewriting(forgets=True), good]}, flags=flags)
    assert (good["text"] in text_of(world, "best"), world.do("audit")["intact"]) == (True, True)
