"""The `python` agent: a function of the user's.

It lives in a process of its own, so that a model loads once and a hang can be ended.
"""

import json
import queue
import subprocess
import sys
import tempfile
import threading
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from skillratchet.agents.command_files import module_file
from skillratchet.agents.interface import Agent, AgentOutput, AgentTask, Send, output_of
from skillratchet.agents.process import Finished
from skillratchet.contracts.evaluation import PythonAgent

LOAD_TIMEOUT_S = 600.0
"""Loading does not count against a call's time-out. It may take this long, or that if longer."""
_SCRIPT = Path(__file__).with_name("python_host.py")
_POLL_S = 0.1


class _Host:
    """A running `python_host`.

    A thread of its own tends its pipes, so a child that keeps one open cannot hold us up.
    """

    def __init__(self, task: AgentTask, target: str, load_timeout_s: float) -> None:
        command = [sys.executable, "-P", str(_SCRIPT), str(task.base), target, str(load_timeout_s)]
        confined = task.confined(command, readable=[_SCRIPT])
        with ExitStack() as stack:
            self._log = stack.enter_context(tempfile.TemporaryFile(buffering=0))
            self._running = task.processes.start(
                confined,
                {},
                self._log,
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                cwd=task.base,
            )
            stack.pop_all()
        self.confinement = task.confinement
        self._requests: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._replies: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        threading.Thread(target=self._relay, daemon=True).start()

    @property
    def is_alive(self) -> bool:
        return self._running.process.poll() is None

    def ask(self, task: AgentTask) -> AgentOutput:
        self._requests.put(json.dumps([str(task.folder), task.request]).encode() + b"\n")
        answer, log = self.reply(task.timeout_s), self.take_log()
        if "value" in answer:
            return output_of(answer["value"], log)
        return AgentOutput(error=answer.get("error"), timed_out="timed_out" in answer, log=log)

    def reply(self, timeout_s: float) -> dict[str, Any]:
        """Gives `value`, `error` or `timed_out`. After the last two, the process may be gone."""
        running, deadline, line = self._running, time.monotonic() + timeout_s, None
        while line is None and not running.ended.is_set() and time.monotonic() < deadline:
            with suppress(queue.Empty):
                line = self._replies.get(timeout=_POLL_S)
        if line:
            answer = dict(json.loads(line))
            if self.confinement and (hint := self.confinement.hint(answer.get("error", ""))):
                answer["error"] += f" ({hint})"
            return answer
        if line is not None:  # it is on its way out, and its own exit status says more than ours
            with suppress(subprocess.TimeoutExpired):
                running.process.wait(1)
        is_late = line is None and self.is_alive
        running.stop()
        if is_late or running.overran:
            return {"timed_out": True}
        ended = Finished(running.process.returncode, "", running.log())
        ended = self.confinement.explained(ended) if self.confinement else ended
        return {"error": ended.failure}

    def take_log(self) -> str:
        text = self._running.log()
        self._log.seek(0)
        self._log.truncate()
        return text

    def close(self) -> None:
        self._running.stop()
        self._requests.put(b"")
        self._log.close()

    def _relay(self) -> None:
        given, printed = self._running.process.stdin, self._running.process.stdout
        assert given and printed
        with suppress(OSError), given, printed:
            while (line := printed.readline()).endswith(b"\n"):
                self._replies.put(line)
                if not (request := self._requests.get()):
                    break
                given.write(request)
                given.flush()
        self._replies.put(b"")


class PythonFunction(Agent):
    settings: PythonAgent

    def __init__(self, settings: PythonAgent) -> None:
        self.settings = settings
        self._idle: dict[tuple[Path, bool], list[_Host]] = defaultdict(list)
        """By folder, and by whether they are confined. A judge is not, and a trial is."""
        self._hung: dict[Path, AgentOutput] = {}
        """A load that hung is not waited for again by the same command."""

    def run(self, task: AgentTask) -> AgentOutput:
        with self.conversation(task) as send:
            return send(task)

    @contextmanager
    def conversation(self, task: AgentTask) -> Iterator[Send]:
        """One process takes all of the turns, and has loaded the function before the first."""
        host = self._idle_host(task) or self._new_host(task)
        if isinstance(host, AgentOutput):
            yield lambda _: host
            return
        with ExitStack() as stack:
            stack.callback(host.close)
            yield host.ask
            if host.is_alive and not task.sandbox:  # a confined one sees only this trial's folder
                self._idle[task.base, bool(task.hiding)].append(host)
                stack.pop_all()

    def _idle_host(self, task: AgentTask) -> _Host | None:
        """A process keeps the view that it started with, so one with another view is ended."""
        with suppress(IndexError):
            while not task.sandbox:
                host = self._idle[task.base, bool(task.hiding)].pop()
                if host.is_alive and host.confinement == task.hiding:
                    return host
                host.close()
        return None

    def _new_host(self, task: AgentTask) -> _Host | AgentOutput:
        """One that has loaded the function, or else the failure."""
        if hung := self._hung.get(task.base):
            return hung
        target, limit_s = self.settings.callable, max(LOAD_TIMEOUT_S, task.timeout_s)
        with ExitStack() as stack:
            host = _Host(task, target, limit_s)
            stack.callback(host.close)
            if not (failure := host.reply(limit_s)):
                stack.pop_all()
                return host
            log = host.take_log()
        if "error" in failure:
            error = f"{target} did not load ({failure['error']})"
            return AgentOutput(error=error, crashed=False, log=log)
        error = (
            f"{target} did not load: importing it hung, printed without end or took over "
            f"{limit_s:g} s. If it needs longer, raise `evaluation.timeout_s` above that"
        )
        self._hung[task.base] = AgentOutput(error=error, retry=False, log=log)
        return self._hung[task.base]

    def scripts(self, base: Path) -> Iterable[str]:
        place = self.settings.callable.rpartition(":")[0]
        return [place] if place.endswith(".py") else module_file(place, base)

    def close(self) -> None:
        while self._idle:
            for host in self._idle.popitem()[1]:
                host.close()
