"""A Python function. It lives in a process of its own, so a model loads once and a hang can end."""

import json
import os
import subprocess
import sys
import tempfile
import threading
from collections import defaultdict
from contextlib import suppress
from pathlib import Path
from typing import Any

from skillratchet.contracts.calls import Reply
from skillratchet.contracts.evaluation import PythonAgent
from skillratchet.evaluation import process
from skillratchet.evaluation.agents.interface import AgentTask, reply_of

_LOAD_TIMEOUT_S = 1800


class _Host:
    def __init__(self, base: Path, target: str) -> None:
        self.log = tempfile.TemporaryFile()  # noqa: SIM115 - closed by `close`
        script = Path(__file__).with_name("python_host.py")
        self.process = process.start(
            [sys.executable, "-P", str(script), str(base), target],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self.log,
            cwd=base,
        )

    def exchange(self, message: object, timeout_s: float) -> dict[str, Any]:
        """Gives `value`, `error` or `overran`. After the last two, the process may be gone."""
        assert self.process.stdin and self.process.stdout
        overran = threading.Event()

        def give_up() -> None:
            overran.set()
            process.stop(self.process)

        timer = threading.Timer(timeout_s, give_up)
        timer.daemon = True
        timer.start()
        with suppress(OSError):
            self.process.stdin.write(
                b"" if message is None else json.dumps(message).encode() + b"\n"
            )
            self.process.stdin.flush()
        line = self.process.stdout.readline()
        timer.cancel()
        if line.endswith(b"\n"):
            return dict(json.loads(line))
        process.stop(self.process)
        ended = process.Finished(self.process.returncode, "", process.tail(self.log))
        return {"overran": True} if overran.is_set() else {"error": ended.failure}

    def take_log(self) -> str:
        text = process.tail(self.log)
        self.log.seek(0)
        self.log.truncate()
        return text

    def close(self) -> None:
        process.stop(self.process)
        for stream in (self.process.stdin, self.process.stdout, self.log):
            with suppress(OSError):
                stream and stream.close()


_idle: dict[tuple[Path, str, int], list[_Host]] = defaultdict(list)


def call(agent: PythonAgent, task: AgentTask) -> Reply:
    idle = _idle[task.base, agent.callable, os.getpid()]
    try:
        host, answer = idle.pop(), {}
    except IndexError:
        host = _Host(task.base, agent.callable)
        answer = host.exchange(None, _LOAD_TIMEOUT_S)
    if answer:
        answer = {"error": f"{agent.callable} did not load ({answer.get('error', 'timed out')})"}
    else:
        answer = host.exchange([str(task.folder), task.request], task.timeout_s)
    log = host.take_log()
    idle.append(host) if host.process.poll() is None else host.close()
    if "value" in answer:
        return reply_of(answer["value"], log)
    return Reply(error=answer.get("error"), overran="overran" in answer, log=log)


def close_hosts() -> None:
    while _idle:
        for host in _idle.popitem()[1]:
            host.close()
