"""Nothing that an agent starts outlives its time-out, our own end or the terminal."""

import json
import os
import pty
import signal
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress

import psutil
import pytest

from skillratchet.agents import process, python_callable
from skillratchet.agents.process import Processes
from skillratchet.contracts.evaluation import AgentFile
from skillratchet.trials.jobs import Job, Worker
from tests.nights import AGENT, cases
from tests.support import write

STRAYS = """
import os, subprocess, sys, time
from pathlib import Path

def daemon():
    if (child := os.fork()) == 0:
        os.setsid()
        if os.fork() == 0:
            note(os.getpid())
            time.sleep(120)
        os._exit(0)
    os.waitpid(child, 0)

def session():
    note(subprocess.Popen(["sleep", "120"], start_new_session=True).pid)

def session_with_no_environment():
    note(subprocess.Popen(["/bin/sleep", "120"], start_new_session=True, env={}).pid)

def group_with_no_environment():
    note(subprocess.Popen(["/bin/sleep", "120"], process_group=0, env={}).pid)

NOTE = Path(__file__).with_name("pid")

def note(pid):
    NOTE.with_suffix(".new").write_text(str(pid))
    NOTE.with_suffix(".new").rename(NOTE)

def answer(request):
    stray, then = request["input"].split()
    globals()[stray]()
    while not NOTE.exists():
        time.sleep(0.01)
    if then == "crash":
        os._exit(7)
    time.sleep(120 if then == "hang" else 0)
    return "done"

if __name__ == "__main__":
    import json
    print(answer(json.load(sys.stdin)))
"""
COMMAND = {"kind": "command", "command": [sys.executable, "agent.py"]}
PYTHON = {"kind": "python", "callable": "agent.py:answer"}


def eventually(condition):
    deadline = time.monotonic() + 60
    while not (found := condition()) and time.monotonic() < deadline:
        time.sleep(0.02)
    return found


def is_gone(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE
    return True


@pytest.fixture
def worker():
    with closing(Worker()) as worker:
        yield worker


@pytest.fixture
def ask(worker, tmp_path):
    def call(agent, code, text="", timeout_s=100):
        write(tmp_path / "agent.py", code)
        settings = AgentFile.model_validate({"agent": agent}).agent
        job = Job(agent=settings, request={"input": text}, timeout_s=timeout_s, base=tmp_path)
        return worker.perform(job)

    return call


@pytest.mark.parametrize("stray", ["daemon", "session", "group_with_no_environment"])
def test_what_a_program_leaves_behind_ends_with_it(ask, tmp_path, stray):
    assert ask(COMMAND, STRAYS, f"{stray} answer").text == "done"
    assert eventually(lambda: is_gone((tmp_path / "pid").read_text()))


def test_a_service_can_be_left_running(tmp_path):
    write(tmp_path / "agent.py", STRAYS)
    with closing(Processes(spares_daemons=True)) as processes:
        processes.run(COMMAND["command"], '{"input": "daemon answer"}', tmp_path, 100)
    service = psutil.Process(int((tmp_path / "pid").read_text()))
    with pytest.raises(psutil.TimeoutExpired):
        service.wait(0.1)
    assert not is_gone(service.pid)
    service.kill()


def test_a_daemon_that_is_only_just_starting_ends_too(tmp_path):
    script = f"'{sys.executable}' -Sc 'import os, time; os.setsid(); time.sleep(120)' & echo $!"
    with closing(Processes()) as processes:
        pids = [processes.run(["sh", "-c", script], "", tmp_path, 100).stdout for _ in range(10)]
    assert eventually(lambda: all(map(is_gone, pids)))


def test_a_time_out_ends_a_daemon_that_holds_the_hosts_pipes(ask, tmp_path):
    assert ask(PYTHON, STRAYS, "daemon hang", timeout_s=1).timed_out
    assert eventually(lambda: is_gone((tmp_path / "pid").read_text()))


def test_a_crash_is_an_error_though_a_daemon_holds_the_hosts_pipes(ask, tmp_path):
    assert ask(PYTHON, STRAYS, "daemon crash").error == "exit status 7"
    assert eventually(lambda: is_gone((tmp_path / "pid").read_text()))


@pytest.mark.parametrize("agent", [COMMAND, PYTHON], ids=["command", "python"])
def test_closing_the_worker_ends_calls_in_flight_and_nothing_else(ask, worker, tmp_path, agent):
    call = threading.Thread(target=ask, args=(agent, STRAYS, "session_with_no_environment hang"))
    call.start()
    assert eventually((tmp_path / "pid").exists)
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as bystander:
        worker.close()
        call.join(60)
        assert not call.is_alive()
        assert eventually(lambda: is_gone((tmp_path / "pid").read_text()))
    assert bystander.returncode == 0


def test_calls_leave_no_process_or_open_file(ask, worker):
    us = psutil.Process()
    children, files = set(us.children()), us.num_fds()
    for agent in (COMMAND, PYTHON, {"kind": "command", "command": ["no-such-program"]}):
        ask(agent, "def answer(request): return 'done'")
    worker.close()
    assert set(us.children()) <= children
    assert eventually(lambda: us.num_fds() <= files)


def test_a_fork_that_returns_does_not_answer_the_next_call(ask):
    code = (
        "import os\ndef answer(request):\n    os.fork() and os.wait()\n    return request['input']"
    )
    assert [ask(PYTHON, code, text).text for text in "ab"] == ["a", "b"]


def test_loading_may_take_longer_than_a_call(ask):
    code = "import time\ntime.sleep(1.5)\ndef answer(request): return 'loaded'"
    assert ask(PYTHON, code, timeout_s=1).text == "loaded"


def test_a_hang_on_import_is_an_error_that_is_waited_for_once(ask, monkeypatch, tmp_path):
    monkeypatch.setattr(python_callable, "LOAD_TIMEOUT_S", 2)
    code = "import time\nprint('x', file=open('loads', 'a'), flush=True)\ntime.sleep(120)"
    for output in [ask(PYTHON, code, timeout_s=1) for _ in range(2)]:
        assert (output.retry, output.timed_out) == (False, False)
        assert "agent.py:answer did not load: importing it hung" in output.error
        assert 'agent.py", line 3' in output.log
    assert (tmp_path / "loads").read_text() == "x\n"


@pytest.mark.parametrize(
    ("agent", "stream"), [(COMMAND, "stdout"), (COMMAND, "stderr"), (PYTHON, "stdout")]
)
def test_a_program_that_prints_without_end_is_stopped(ask, monkeypatch, agent, stream):
    monkeypatch.setattr(process, "MOST_PRINTED", 2**20)
    code = (
        f"import sys\ndef answer(request):\n    while True: print('more', file=sys.{stream})\n"
        "if __name__ == '__main__': answer(None)"
    )
    output = ask(agent, code)
    assert output.timed_out
    assert output.log.endswith("It was stopped for printing 1 MiB.")


@pytest.mark.parametrize(("lines", "cut"), [(250, False), (251, True)])
def test_long_output_keeps_whole_lines_from_both_ends_and_says_so(ask, monkeypatch, lines, cut):
    monkeypatch.setattr(process, "MOST_KEPT", 250 * len("line 000\n"))
    output = ask(COMMAND, f"for n in range({lines}): print(f'line {{n:03}}')")
    kept, printed = output.text.splitlines(), [f"line {n:03}" for n in range(lines)]
    assert (output.truncated, kept != printed) == (cut, cut)
    assert (kept[:100], kept[-100:]) == (printed[:100], printed[-100:])
    assert set(kept) <= set(printed)


HELD = """
whole = answer
def answer(request):
    home = Path(os.environ["WORLD"])
    if (home / "calls.log").exists():
        (home / "new").write_text(str(os.getpid()))
        (home / "new").rename(home / "pid")
        while not (home / "go").exists():
            time.sleep(0.02)
    return whole(request)
"""
PROGRAM = "from skillratchet.cli import main; main()"


@pytest.fixture
def night(make_world):
    """Starts the real program, and waits until its second call is in flight."""
    world = make_world(rows=cases()[15:25])
    write(world.root / "agent.py", AGENT + HELD)
    world.offer("a", "Know topic2.")
    started = []

    def start(hangup="SIG_DFL", before="", **streams):
        code = (
            "import fcntl, signal, termios; signal.signal(signal.SIGQUIT, signal.SIG_DFL); "
            f"signal.signal(signal.SIGHUP, signal.{hangup}); {before}{PROGRAM}"
        )
        words = [sys.executable, "-c", code, *world.args("run", *world.run_flags(), "--jobs", 1)]
        streams = streams or {"stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
        started.append(subprocess.Popen(list(map(str, words)), start_new_session=True, **streams))
        assert eventually((world.root / "pid").exists)
        return started[0], world

    yield start
    for program in started:
        program.kill()
        program.communicate()


def charged(world):
    events = map(json.loads, world.ledger.read_text().splitlines())
    return sum(event["data"].get("calls", 0) for event in events if "cost" in event["data"])


def agent_is_gone(world):
    return eventually(lambda: is_gone((world.root / "pid").read_text()))


def test_signals_stop_a_night_in_good_order(night):
    program, world = night()
    program.send_signal(signal.SIGQUIT)
    program.send_signal(signal.SIGTERM)
    assert json.loads(program.communicate(timeout=60)[0])["error"]["code"] == "interrupted"
    assert (program.returncode, charged(world), agent_is_gone(world)) == (130, 1, True)


def test_agents_end_after_we_are_killed(night):
    program, world = night()
    os.killpg(program.pid, signal.SIGKILL)
    assert agent_is_gone(world)


@pytest.mark.parametrize(("hangup", "status", "calls"), [("SIG_DFL", 130, 1), ("SIG_IGN", 0, 20)])
def test_a_closed_terminal_stops_a_night_unless_hangups_are_ignored(night, hangup, status, calls):
    window, terminal = pty.openpty()
    adopt = "fcntl.ioctl(0, termios.TIOCSCTTY, 0); "
    program, world = night(hangup, adopt, stdin=terminal, stdout=terminal, stderr=terminal)
    os.close(terminal)
    os.close(window)
    if hangup == "SIG_IGN":
        (world.root / "go").touch()
    assert (program.wait(60), charged(world), agent_is_gone(world)) == (status, calls, True)
