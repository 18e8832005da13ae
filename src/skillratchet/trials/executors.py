"""What the scheduler hands jobs to, and the executor that runs them on this machine."""

import threading
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from functools import partial

from skillratchet.agents.interface import AgentOutput
from skillratchet.base.errors import Refusal
from skillratchet.trials.call import Call
from skillratchet.trials.crashes import Witnesses
from skillratchet.trials.jobs import Job, Worker

Deliver = Callable[[AgentOutput | Refusal], None]
"""A refusal says that the executor can run no job any more, which ends the command."""


@dataclass(frozen=True)
class Executor:
    submit: Callable[[Job, Deliver], None]
    """Starts a job, and calls back exactly once, from any thread."""
    jobs: int
    answered: dict[str, Call] = field(default_factory=dict)
    """Each agent's latest call that was answered, by fingerprint. It can test for an outage."""
    witnesses: Witnesses = field(default_factory=Witnesses)


@contextmanager
def on_threads(jobs: int) -> Iterator[Executor]:
    with closing(Worker()) as worker:
        yield Executor(partial(_on_a_thread, worker), jobs)


def _on_a_thread(worker: Worker, job: Job, deliver: Deliver) -> None:
    # A daemon, so that Ctrl-C does not wait for an endpoint that hangs.
    threading.Thread(target=lambda: deliver(worker.perform(job)), daemon=True).start()
