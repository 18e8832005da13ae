"""The executor that runs jobs on a Dask cluster, whose workers share no disk with us."""

import threading
import uuid
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from skillratchet.contracts.errors import Refusal
from skillratchet.evaluation.agents.interface import AgentOutput
from skillratchet.evaluation.executors import Deliver, Executor
from skillratchet.evaluation.jobs import Files, Job, Worker, discard, temporary_folder, unpack
from skillratchet.skill.folder import read_folder

try:
    from distributed import Client, WorkerPlugin, get_worker
except ImportError:
    raise Refusal(
        "usage_error", '--scheduler needs the `dask` extra: pip install ".[dask]".'
    ) from None

_CONNECT_S = 30


class _RemoteWorker(WorkerPlugin):  # type: ignore[misc]
    """One command's agents and scripts on one Dask worker. They go when the command ends."""

    def setup(self, worker: Any) -> None:
        self._worker, self._folders, self._lock = Worker(), ExitStack(), threading.Lock()
        self._bases: dict[frozenset[object], Path] = {}

    def teardown(self, worker: Any) -> None:
        self._worker.close()
        self._folders.close()

    def perform(self, job: Job) -> tuple[AgentOutput, Files]:
        """The output, and the files that the agent left if the job asks for them."""
        base = job.base if job.scripts is None else self._base(job.scripts)
        with temporary_folder("task-") as folder:
            output = self._worker.perform(replace(job, base=base, folder=folder, is_prepared=True))
            if output.error or not job.sends_folder_back:
                return output, {}
            try:
                return output, read_folder(folder).files()
            except (Refusal, OSError) as problem:
                error = f"its folder could not be sent back for grading ({problem})"
                return output.model_copy(update={"error": error, "retry": False}), {}

    def _base(self, scripts: Files) -> Path:
        """A copy of the frozen files, deep enough that `../` in a name stays inside it."""
        with self._lock:
            if (key := frozenset(scripts.items())) not in self._bases:
                root = self._folders.enter_context(temporary_folder("harness-"))
                base = root.joinpath(*"d" * max((name.count("..") for name in scripts), default=0))
                base.mkdir(parents=True, exist_ok=True)
                unpack({n: f for n, f in scripts.items() if not Path(n).is_absolute()}, base)
                self._bases[key] = base
            return self._bases[key]


def _perform(plugin: str, job: Job) -> tuple[AgentOutput, Files]:
    remote: _RemoteWorker = get_worker().plugins[plugin]
    return remote.perform(job)


def _received(job: Job, future: Any) -> AgentOutput:
    try:
        result: tuple[AgentOutput, Files] = future.result()
        output, files = result
        if job.folder and job.sends_folder_back:
            discard(job.folder)
            job.folder.mkdir()
            unpack(files, job.folder)
    except BaseException as error:  # a cancelled future raises outside Exception
        return AgentOutput(error=f"the cluster lost the call ({type(error).__name__}: {error})")
    return output


@contextmanager
def on_a_cluster(address: str, jobs: int | None) -> Iterator[Executor]:
    try:
        client = Client(address, timeout=_CONNECT_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise Refusal(
            "agent_unavailable", f"No Dask scheduler answers at {address} ({error})."
        ) from None
    plugin, running = f"skillratchet-{uuid.uuid4().hex}", set()

    def submit(job: Job, deliver: Deliver) -> None:
        def finished(future: Any) -> None:
            output = _received(job, future)
            running.discard(future)
            deliver(output)

        # Dask would merge equal jobs, and so collapse repeats, unless told that they are impure.
        future = client.submit(_perform, plugin, job, pure=False)
        running.add(future)
        future.add_done_callback(finished)

    with client:
        try:
            client.wait_for_workers(1, timeout=_CONNECT_S)
            client.register_plugin(_RemoteWorker(), name=plugin)
        except TimeoutError:
            raise Refusal(
                "agent_unavailable", f"The scheduler at {address} has no worker."
            ) from None
        try:
            yield Executor(submit, jobs or sum(client.nthreads().values()))
        finally:
            if client.status == "running":
                with suppress(OSError):  # the scheduler may be gone all the same
                    client.unregister_worker_plugin(plugin)
