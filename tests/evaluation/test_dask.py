"""A real scheduler and two worker processes on loopback. One worker is killed mid-run."""

import json
import os
import subprocess
import sys
import time
from contextlib import ExitStack

from distributed import Client

from tests.nights import cases, results
from tests.support import CHECKOUT, write

LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_a_night_survives_the_loss_of_a_worker(make_world, tmp_path, example_plugin):
    world = make_world(trials=2)
    world.offer("a", "Know topic2 and topic3.")
    world.set(sleep=0.05)
    with ExitStack() as stack:

        def start(*command, **options):
            folder = tmp_path / f"machine-{len(os.listdir(tmp_path))}"
            folder.mkdir()
            environment = {
                **os.environ,
                "PYTHONPATH": os.pathsep.join([str(example_plugin), str(CHECKOUT / "src")]),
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
            stack.callback(process.wait)
            stack.callback(process.kill)
            return process

        found = tmp_path / "scheduler.json"
        start(
            "-m",
            "distributed.cli.dask_scheduler",
            *LOOPBACK,
            "--port",
            0,
            "--scheduler-file",
            found,
        )
        wait_until(lambda: found.exists() and found.read_text().endswith("}"))
        address = json.loads(found.read_text())["address"]
        workers = [
            start(
                "-m",
                "distributed.cli.dask_worker",
                address,
                *LOOPBACK,
                "--no-nanny",
                "--nthreads",
                2,
            )
            for _ in range(2)
        ]
        with Client(address, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        flags = world.args("run", *world.run_flags(), "--scheduler", address, "--jobs", 4)
        run = start(CHECKOUT / "optimize_skill.py", *flags, stdout=subprocess.PIPE)
        wait_until(lambda: world.calls() or run.poll() is not None)
        # From here on the workers can only have the agent's script if it was sent to them.
        write(world.root / "agent.py", "raise SystemExit('read from a shared disk')")
        wait_until(
            lambda: len(list(tmp_path.glob("machine-*/harness-*"))) == 2 or run.poll() is not None
        )
        assert run.poll() is None
        workers[0].kill()
        night = json.loads(run.communicate(timeout=120)[0])
        # The worker that is left has let go of the night's scripts.
        assert len(list(tmp_path.glob("machine-*/harness-*"))) == 1

        # A grader here reads the files that an agent wrote there.
        files = make_world(
            "files",
            rows=cases()[10:20],
            agent={"kind": "shell", "script": "echo about topic0 >said.txt"},
            grader={"kind": "file_equals", "path": "said.txt"},
        )
        result = files.begin().do("evaluate", "--scheduler", address)
        assert result["metrics"]["task_success_rate"] == 0.5
    assert results(night) == [("accepted", "validation")]
    assert len({entry["key"] for entry in world.journal() if not entry["reply"]["error"]}) == 200
    assert len(world.calls()) >= 200
    assert world.do("audit")["intact"]
