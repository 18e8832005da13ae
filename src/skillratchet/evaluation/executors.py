"""Where jobs run: on threads here, or on a Dask cluster."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from skillratchet.contracts.calls import Reply
from skillratchet.contracts.errors import Refusal
from skillratchet.evaluation import process
from skillratchet.evaluation.agents.python_callable import close_hosts
from skillratchet.evaluation.jobs import Job, perform

Done = Callable[[Reply], None]
_CONNECT_S = 30


@dataclass(frozen=True)
class Executor:
    submit: Callable[[Job, Done], None]
    """Starts a job, and calls back exactly once, from any thread."""
    jobs: int
    remote: bool = False


@contextmanager
def executor(jobs: int | None, scheduler: str | None) -> Iterator[Executor]:
    try:
        if scheduler is None:
            yield Executor(_on_a_thread, jobs or 1)
        else:
            with _cluster(scheduler, jobs) as remote:
                yield remote
    except (KeyboardInterrupt, SystemExit, OSError):
        # Any other ending has waited for its calls, and another experiment's may be running.
        process.stop_all()
        raise
    finally:
        close_hosts()


def _on_a_thread(job: Job, done: Done) -> None:
    def work() -> None:
        try:
            done(perform(job))
        except Exception as error:
            done(Reply(error=f"{type(error).__name__}: {error}"))

    # A daemon, so that Ctrl-C does not wait for an endpoint that hangs.
    threading.Thread(target=work, daemon=True).start()


@contextmanager
def _cluster(address: str, jobs: int | None) -> Iterator[Executor]:
    try:
        from distributed import Client
    except ImportError:
        raise Refusal(
            "usage_error", '--scheduler needs the `dask` extra: pip install ".[dask]".'
        ) from None
    try:
        client = Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise Refusal(
            "agent_unavailable", f"No Dask scheduler answers at {address} ({error})."
        ) from None
    running = set()

    def submit(job: Job, done: Done) -> None:
        def finished(future: Any) -> None:
            try:
                reply = future.result()
            except BaseException as error:  # a cancelled future raises outside Exception
                reply = Reply(error=f"the cluster lost the call ({type(error).__name__}: {error})")
            running.discard(future)
            done(reply)

        # Dask would merge equal jobs, and so collapse repeats, unless told that they are impure.
        future = client.submit(perform, job, pure=False)
        running.add(future)
        future.add_done_callback(finished)

    with client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_S)
        except TimeoutError:
            raise Refusal(
                "agent_unavailable", f"The scheduler at {address} has no worker."
            ) from None
        yield Executor(submit, jobs or sum(client.nthreads().values()), remote=True)
