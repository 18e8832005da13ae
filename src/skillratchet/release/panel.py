"""Asking an agent for an opinion, with no tool that can write."""

import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

from skillratchet.contracts.errors import Refusal
from skillratchet.contracts.evaluation import Agent, ClientAgent, EndpointAgent
from skillratchet.evaluation.cache import without_secrets
from skillratchet.evaluation.executors import executor
from skillratchet.evaluation.graders.computed import object_in
from skillratchet.evaluation.jobs import Job, perform
from skillratchet.importers.documents import read_agent

T = TypeVar("T")
R = TypeVar("R")
_TRIES = 3
_BACKOFF_S, _LONGEST_WAIT_S = 0.25, 120
_INSPECTING = (
    "grep",
    "ls",
    "cat",
    "head",
    "sed -n",
    "wc",
    "diff",
    "cmp",
    "git diff",
    "git log",
    "git show",
    "git status",
)
_READ_ONLY = {
    "claude": [
        *("--tools", "Read,Grep,Glob,Bash"),
        *(
            "--allowedTools",
            ",".join(["Read", "Grep", "Glob", *(f"Bash({c} *)" for c in _INSPECTING)]),
        ),
        *("--disallowedTools", "Edit,Write,MultiEdit,NotebookEdit"),
        *("--permission-mode", "dontAsk", "--strict-mcp-config"),
        # The tree under review must not bring its own permissions or hooks.
        *("--setting-sources", "user"),
    ],
    "codex": ["--sandbox", "read-only"],
}
_WIDENING = (
    "tools",
    "permission",
    "dangerous",
    "sandbox",
    "full-auto",
    "yolo",
    "approve",
    "add-dir",
    "mcp-config",
    "setting",
)


class NoAnswerError(Exception):
    """The agent failed, or kept replying in the wrong form."""


def _confined(agent: Agent, source: Path) -> Agent:
    if not isinstance(agent, ClientAgent):
        return agent
    for word in (*(agent.command or [])[1:], *agent.args):
        is_flag = word.startswith(("--", "sandbox_"))
        if word == "-s" or (
            is_flag and any(part in word.split("=")[0].lower() for part in _WIDENING)
        ):
            raise Refusal("usage_error", f"{source}: take out {word}. This agent may only read.")
    return agent.model_copy(update={"args": [*agent.args, *_READ_ONLY[agent.kind]]})


@dataclass
class Panelist:
    agent: Agent
    base: Path
    timeout_s: float
    name: str
    costs: list[float] = field(default_factory=list)
    """One for each call."""
    dismissed: threading.Event = field(default_factory=threading.Event)

    @staticmethod
    def of(path: Path, timeout_s: float) -> "Panelist":
        agent = read_agent(path)
        name = f"{agent.kind} agent {getattr(agent, 'model', None) or path.name}"
        return Panelist(_confined(agent, path), path.resolve().parent, timeout_s, name)

    @property
    def has_tools(self) -> bool:
        return not isinstance(self.agent, EndpointAgent)

    def ask(
        self,
        request: dict[str, Any],
        read: Callable[[dict[str, Any]], T],
        folder: Path | None = None,
    ) -> T:
        """`read` raises ValueError for a reply that cannot be used."""
        job, cause = (
            Job(self.agent, request, self.timeout_s, self.base, folder=folder),
            "interrupted",
        )
        for attempt in range(1, _TRIES + 1):
            if self.dismissed.is_set():
                break
            reply = perform(job)
            self.costs.append(reply.cost or 0)
            if reply.overran:
                raise NoAnswerError("it ran out of time")
            try:
                if reply.error is None:
                    return read(object_in(reply.output))
            except ValueError as fault:
                cause = f"its reply {fault}"
                continue
            cause, wait = reply.error, max(_BACKOFF_S * attempt, reply.retry_after_s or 0)
            if not reply.retry or wait > _LONGEST_WAIT_S:
                break
            time.sleep(wait * (attempt < _TRIES))
        raise NoAnswerError(without_secrets(cause))


def in_parallel(
    work: Callable[[T], R], items: Iterable[T], jobs: int, panel: Iterable[Panelist]
) -> list[R]:
    """An interrupt ends the programs that are running, and starts no more."""
    pool = ThreadPoolExecutor(jobs)
    with executor(jobs, None):
        try:
            return list(pool.map(work, items))
        except BaseException:
            for panelist in panel:
                panelist.dismissed.set()
            raise
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
