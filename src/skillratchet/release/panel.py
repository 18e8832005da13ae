"""Panelists: agents that are asked for an opinion, with no tool that can write."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

from skillratchet.agents.interface import AgentOutput
from skillratchet.agents.kinds import AGENTS
from skillratchet.base.errors import Refusal
from skillratchet.base.reasoning import without_reasoning
from skillratchet.contracts.calls import Listener, Options
from skillratchet.contracts.evaluation import Settings
from skillratchet.importers.documents import read_agent
from skillratchet.trials.call import Call, CallKey, UnusableOutputError, fingerprint_of
from skillratchet.trials.jobs import Job
from skillratchet.trials.retries import RetryPolicy
from skillratchet.trials.runner import Runner, open_runner
from skillratchet.trials.scheduler import Routine, make

T = TypeVar("T")
_POLICY = RetryPolicy(retries=2, backoff_s=0.25, longest_wait_s=120)


class NoAnswerError(Exception):
    """The agent failed, or kept replying in the wrong form."""


def open_panel(jobs: int, listener: Listener | None = None) -> AbstractContextManager[Runner]:
    """A runner for panelists' routines. It keeps no call, since the files may change."""
    return open_runner(Options(jobs=jobs, listener=listener), _POLICY)


@dataclass(frozen=True, kw_only=True)
class Panelist:
    """An agent that may only read."""

    agent: Settings
    base: Path
    timeout_s: float
    name: str
    has_tools: bool

    @staticmethod
    def of(path: Path, timeout_s: float) -> "Panelist":
        settings = read_agent(path)
        agent = AGENTS.create(settings)
        try:
            confined = agent.read_only()
        except ValueError as grant:
            raise Refusal("usage_error", f"{path}: {grant}. This agent may only read.") from None
        return Panelist(
            agent=confined,
            base=path.resolve().parent,
            timeout_s=timeout_s,
            name=f"{settings.kind} agent {getattr(settings, 'model', None) or path.name}",
            has_tools=agent.has_tools,
        )

    def ask(
        self, request: dict[str, Any], read: Callable[[str], T], folder: Path | None = None
    ) -> Routine[T]:
        """Ask for an answer, which `read` takes from the reply. Its ValueError means a retry."""
        answers: list[T] = []

        def review(output: AgentOutput) -> None:
            if output.timed_out:
                raise UnusableOutputError("it ran out of time", retry=False)
            try:
                answer = read(without_reasoning(output.text))
            except ValueError as fault:
                raise UnusableOutputError(f"its reply {fault}") from None
            if output.truncated:
                raise UnusableOutputError("its reply was cut off")
            answers.append(answer)

        key = CallKey(
            role="judge", purpose="opinion", agent_fingerprint=fingerprint_of(self.agent), slot=()
        )
        job = Job(
            agent=self.agent,
            request=request,
            timeout_s=self.timeout_s,
            base=self.base,
            folder=folder,
            is_prepared=True,
        )
        result = yield from make(Call(key, job, review))
        if not answers:
            raise NoAnswerError(result.output.error)
        return answers[0]
