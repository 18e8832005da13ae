"""Two experiments in one process share nothing, not even an interrupt."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from skillratchet import Experiment, Listener, Options
from tests.nights import cases


class Interrupting(Listener):
    def progress(self, *figures):
        raise KeyboardInterrupt


def test_an_interrupt_ends_only_its_own_experiments_agents(make_world, tmp_path):
    script = 'cd "$1"; touch started; until test -e go; do sleep 0.02; done; echo about topic0'
    agent = {"kind": "command", "command": ["sh", "-c", script, "sh", str(tmp_path)]}
    patient = make_world("patient", rows=cases()[10:11], agent=agent, retries=0, timeout_s=60)
    hasty = make_world("hasty", rows=cases()[10:11])
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(Experiment(patient.begin().workspace).evaluate)
        while not (tmp_path / "started").exists() and not waiting.done():
            time.sleep(0.01)
        try:
            with pytest.raises(KeyboardInterrupt):
                Experiment(
                    hasty.begin().workspace, options=Options(listener=Interrupting())
                ).evaluate()
        finally:
            (tmp_path / "go").touch()
        assert waiting.result().metrics["task_success_rate"] == 1


def test_two_nights_run_side_by_side(make_world):
    worlds = [make_world(name, rows=cases()[10:40]).begin() for name in ("one", "other")]
    worlds[0].offer("a", "Know topic2 and topic3.")
    worlds[1].offer("a", "Know topic4.")
    with ThreadPoolExecutor() as pool:
        nights = list(
            pool.map(lambda w: Experiment(w.workspace).run(candidates=w.root / "ideas"), worlds)
        )
    assert [(night.calls, night.candidates[0].gain) for night in nights] == [
        (60, 1 / 3),
        (60, 1 / 6),
    ]
    assert all(world.do("audit")["intact"] for world in worlds)
