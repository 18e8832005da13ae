"""The progress display, on a clock that the test moves, and on a real terminal."""

import io
import json
import os
import pty
import subprocess
import sys
import time

import pytest
from rich.console import Console

from skillratchet import Experiment, Listener, Options, verify
from skillratchet.report.terminal.progress_panel import Display, progress_display
from tests.nights import cases, completion, endpoint
from tests.support import CHECKOUT, cli_text, write


class Watch:
    def __init__(self, width=100, **caps):
        self.now, self.stream = 0.0, io.StringIO()
        self.console = Console(file=self.stream, width=width)
        self.display = Display(self.console, lambda: self.now, Options(**caps))

    def result(self, after, done, calls, label="step", total=100):
        self.now += after
        self.display.progress(label, done, total, calls, calls / 100)

    def bar(self):
        with self.console.capture() as drawn:
            self.console.print(self.display.bar())
        return drawn.get().rstrip()


def test_time_left_follows_the_speed_and_counts_down():
    watch = Watch()
    watch.display.note_step("step", 10)
    watch.now = 7
    assert watch.bar().endswith("0/10  0 calls, 7 s so far")
    watch.result(3, 1, 2, total=10)
    assert watch.bar().endswith("1/10  2 calls, costing $0.02, about 90 s left")
    watch.now += 4
    assert watch.bar().endswith("about 86 s left")
    watch.now += 106
    assert watch.bar().endswith("about 8 min left")


@pytest.mark.parametrize("cached", [range(1, 91), range(2, 92)])
def test_cached_results_say_nothing_of_the_speed(cached):
    watch, calls = Watch(), 0
    watch.display.note_step("step", 100)
    for done in range(1, 93):
        calls += done not in cached
        watch.result(0 if done in cached else 10, done, calls)
        assert ("left" in watch.bar()) == bool(calls)
    assert watch.bar().endswith("about 80 s left")


def test_results_of_parallel_calls_all_count():
    watch = Watch()
    for done in range(1, 9):
        watch.result(8 * (done == 1), done, calls=8)
    assert watch.bar().endswith("about 92 s left")


def test_one_call_may_give_many_results():
    watch = Watch()
    watch.result(0, 0, calls=0)
    watch.result(20, 25, calls=1)
    assert watch.bar().endswith("about 60 s left")


@pytest.mark.parametrize(
    ("caps", "said"),
    [
        ({"max_calls": 5}, "about 30 s to the cap"),
        ({"max_calls": 9, "max_cost": 0.04}, "about 20 s to the cap"),
        ({"max_calls": 5, "max_minutes": 0.5}, "at most 10 s left"),
        ({"max_calls": 500}, "about 16 min left"),
    ],
)
def test_time_left_ends_at_the_first_cap(caps, said):
    watch = Watch(**caps)
    watch.display.note_step("step", 100)
    watch.result(10, 1, calls=1)
    watch.result(10, 2, calls=2)
    assert watch.bar().endswith(said)


def test_each_step_has_its_own_speed():
    watch = Watch()
    watch.result(500, 1, calls=1, label="slow", total=1)
    watch.result(2, 1, calls=2, label="quick", total=11)
    assert watch.bar().endswith("about 20 s left")


def test_the_cap_on_time_bounds_it():
    watch = Watch(max_minutes=5)
    assert watch.bar().endswith("at most 5 min left")
    watch.result(60, 1, 1)
    assert watch.bar().endswith("at most 4 min left")
    watch.result(60, 80, 80)
    assert watch.bar().endswith("about 30 s left")


@pytest.mark.parametrize("width", [20, 60, 80, 200])
def test_the_bar_is_one_line_and_a_label_stays_text(width):
    watch = Watch(width=width)
    watch.result(10, 1, 1, label="[bold]\x1b[2J\n" + "long/" * 20)
    [line] = watch.bar().splitlines()
    assert (len(line) <= width, "\x1b" in line) == (True, False)
    assert line.endswith("about 16 min left") or width == 20


def test_a_log_gets_a_line_every_half_minute():
    watch = Watch()
    watch.display.note_step("train", 4)
    for watch.now in range(65):
        if watch.now == 40:
            watch.result(0, 1, 1, "train", 4)
        watch.display.log_if_due()
    assert watch.stream.getvalue().splitlines() == [
        "train: 0 of 4, 0 calls, 30 s so far.",
        "train: 1 of 4, 1 call, costing $0.01, about 2 min left.",
    ]


def test_a_log_is_written_while_the_work_is_blocked(monkeypatch):
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setattr(sys, "stderr", stream := io.StringIO())
    now = 0
    with progress_display(clock=lambda: now) as display:
        display.note_step("proposing", 0)
        now = 31
        for _ in range(2000):
            if stream.getvalue():
                break
            time.sleep(0.01)
    assert stream.getvalue() == "proposing: 0 calls, 31 s so far.\n"


def test_a_listener_of_the_released_form_hears_what_it_did(make_world):
    heard = []

    class Released(Listener):
        def progress(self, label, done, total, calls, cost):
            heard.append((label, done, total, calls))

    world = make_world(rows=cases()[10:12]).begin()
    Experiment(world.workspace, options=Options(listener=Released())).evaluate()
    assert heard == [("validation", 1, 2, 1), ("validation", 2, 2, 2)]


def test_a_terminal_shows_the_bar_while_the_first_call_is_out(make_world):
    world = make_world(rows=cases()[10:11])
    gate = world.root / "gate"
    os.mkfifo(gate)
    write(world.root / "agent.py", f"def answer(request):\n    return open({str(gate)!r}).read()\n")
    command = [sys.executable, CHECKOUT / "optimize_skill.py", *world.begin().args("evaluate")]
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=theirs, env=environment) as child:
        os.close(theirs)
        drawn = b""
        while b"0/1  0 calls" not in drawn:
            drawn += os.read(ours, 4096)
        gate.write_text("about topic0")
        assert json.loads(child.stdout.read())["calls"] == 1
    os.close(ours)


def test_verify_reports_its_steps_and_an_outage(tmp_path):
    task = write(tmp_path / "task.md", "- [ ] `notes.md` greets the reader\n")
    write(tmp_path / "notes.md", "Hello\n")
    verdict = completion('{"verdict": "UNCLEAR", "evidence": "Who reads it?"}')
    replies, steps = [(503, {"Retry-After": "0.01"}, "Busy")] * 2, []

    class Steps(Listener):
        def progress(self, label, done, total, calls, cost):
            steps.append((label, done, total))

    with endpoint(lambda request: replies.pop() if replies else verdict) as (url, _):
        agent = write(tmp_path / "agent.json", {"kind": "openai", "model": "m", "base_url": url})
        _, _, err = cli_text("verify", task, "--root", tmp_path, "--agent", agent)
        verify(task, tmp_path, agent=agent, listener=Steps())
    assert "The provider is down, busy or at a limit" in err
    assert steps == [("verifying", 1, 1)]
