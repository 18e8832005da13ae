"""The executor that runs jobs on a Dask cluster, whose workers share no disk with us."""

import os
import pickle
import stat
import threading
import time
import uuid
from collections.abc import Container, Iterator
from concurrent.futures import CancelledError
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

from skillratchet.agents.interface import AgentOutput
from skillratchet.base import limits
from skillratchet.base.canonical import well_formed
from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import join_truncated
from skillratchet.skill.folder import read_regular
from skillratchet.skill.tree import File
from skillratchet.trials.executors import Deliver, Executor
from skillratchet.trials.jobs import (
    Files,
    Job,
    Worker,
    discard,
    new_folder,
    temporary_folder,
    unpack,
)

try:
    from distributed import Client, WorkerPlugin, get_worker
except ImportError:
    raise Refusal(
        "usage_error", '--scheduler needs the `dask` extra: pip install ".[dask]".'
    ) from None

_MOST_BYTES = 512 * limits.MIB

_PATIENCE_S: float = 30
"""The wait for the scheduler to answer, and for a worker to join or to be restarted."""
_LEAVING_S = 5
_GONE = "has gone"


@contextmanager
def on_a_cluster(address: str, jobs: int | None) -> Iterator[Executor]:
    try:
        client = Client(address, timeout=_PATIENCE_S, set_as_default=False)
    except (OSError, ValueError) as error:
        raise Refusal(
            "agent_unavailable", f"No Dask scheduler answers at {address} ({error})."
        ) from None
    with closing(_Cluster(client, address)) as cluster:
        cluster.open()
        yield Executor(cluster.submit, jobs or sum(client.nthreads().values()) or 1)


@dataclass(frozen=True)
class Shipment:
    """A trial's folder as a value that can go to another machine, whatever an agent left in it."""

    folders: list[str] = field(default_factory=list)
    files: dict[str, File] = field(default_factory=dict)
    links: dict[str, str] = field(default_factory=dict)
    left_out: list[str] = field(default_factory=list)
    """Pipes and sockets, what cannot be read, and the largest files if all do not fit."""

    @staticmethod
    def of(root: Path, but: Container[str] = ()) -> "Shipment":
        """Packs a folder. No link is followed, and the paths in `but` stay behind."""
        shipment, sizes = Shipment(folders=[""]), list[tuple[int, str]]()
        for folder in shipment.folders:  # which grows meanwhile
            try:
                sizes += shipment._list(root, folder, but)
            except OSError:
                shipment.left_out.append(folder)
        room = _MOST_BYTES
        for size, name in sorted(sizes):
            file = None
            with suppress(OSError):
                file = read_regular(str(root / name), os.O_NOFOLLOW) if size <= room else None
            if file is None:
                shipment.left_out.append(name)
            else:
                shipment.files[name], room = file, room - size
        return shipment

    def unpack(self, root: Path) -> None:
        """Links come last, so that nothing is written through one."""
        for name in self.folders:
            (root / name).mkdir(exist_ok=True)
        unpack(self.files, root)
        for name, target in self.links.items():
            (root / name).symlink_to(target)

    def _list(self, root: Path, folder: str, but: Container[str]) -> list[tuple[int, str]]:
        """Notes what a folder holds, and gives its files with their sizes."""
        sizes = []
        for name in (os.path.join(folder, name) for name in os.listdir(root / folder)):
            if name in but:
                continue
            status = os.lstat(root / name)
            if stat.S_ISDIR(status.st_mode):
                self.folders.append(name)
            elif stat.S_ISLNK(status.st_mode):
                self.links[name] = _portable(root / name, root)
            elif stat.S_ISREG(status.st_mode):
                sizes.append((status.st_size, name))
            else:
                self.left_out.append(name)
        return sizes


def _portable(link: Path, root: Path) -> str:
    """A link's target. One that names a place in the folder in full is made relative."""
    target = os.readlink(link)
    for home in (root, root.resolve()):
        if Path(target).is_relative_to(home):
            return os.path.relpath(root / Path(target).relative_to(home), link.parent)
    return target


class _RemoteWorker(WorkerPlugin):  # type: ignore[misc]
    """One command's agents and scripts on one Dask worker. They go when the command ends."""

    def setup(self, worker: Any) -> None:
        self._worker, self._folders, self._lock = Worker(), ExitStack(), threading.Lock()
        self._bases: dict[frozenset[object], Path] = {}

    def teardown(self, worker: Any) -> None:
        self._worker.close()
        self._folders.close()

    def perform(self, job: Job, given: Shipment) -> tuple[AgentOutput, Shipment | None]:
        """The output, and the folder as the agent left it if the job asks for that."""
        base = job.base if job.scripts is None else self._base(job.scripts)
        with new_folder(is_for_grading=bool(given.folders)) as folder:
            given.unpack(folder)
            output = self._worker.perform(replace(job, base=base, folder=folder, is_prepared=True))
            if output.error or not job.sends_folder_back:
                return output, None
            left = Shipment.of(folder)
        if left.left_out:
            note = well_formed(f"Not sent back for grading: {join_truncated(left.left_out)}.")
            output = output.model_copy(update={"log": f"{output.log}\n{note}".lstrip()})
        return output, left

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


def _perform(plugin: str, job: Job, given: Shipment) -> bytes:
    remote: _RemoteWorker = get_worker().plugins[plugin]
    return pickle.dumps(remote.perform(job, given))


class _Cluster:
    """Dask's client. Each job waits on a thread, and one more thread watches the cluster."""

    def __init__(self, client: Any, address: str) -> None:
        self._client, self._address = client, address
        self._plugin = f"skillratchet-{uuid.uuid4().hex}"
        self._waiting: dict[object, Deliver] = {}
        self._lost: Refusal | None = None
        self._closed = threading.Event()

    def open(self) -> None:
        try:
            self._client.wait_for_workers(1, timeout=_PATIENCE_S)
            self._client.register_plugin(_RemoteWorker(), name=self._plugin)
        except TimeoutError:
            raise self._unavailable("has no worker") from None
        except OSError:
            raise self._unavailable(_GONE) from None
        except Exception as error:  # Dask passes on only the text of a worker's error
            raise Refusal(
                "agent_unavailable",
                f"A worker of {self._address} cannot load skillratchet ({error}). Install this "
                "version of it on each worker. The scheduler does not need it.",
            ) from None
        threading.Thread(target=self._watch, daemon=True).start()

    def submit(self, job: Job, deliver: Deliver) -> None:
        self._waiting[ticket := object()] = deliver
        threading.Thread(
            target=lambda: self._deliver(ticket, self._lost or self._result(job)), daemon=True
        ).start()

    def close(self) -> None:
        """A worker or scheduler that hangs is not waited for long."""

        def leave() -> None:
            with suppress(Exception), self._client:  # any part of it may be gone
                if self._client.status == "running":
                    self._client.unregister_worker_plugin(self._plugin)

        self._closed.set()
        leaving = threading.Thread(target=leave, daemon=True)
        leaving.start()
        leaving.join(_LEAVING_S)

    def _result(self, job: Job) -> AgentOutput | Refusal:
        try:
            given = Shipment.of(job.copy_of, job.not_copied) if job.copy_of else Shipment()
            call = pickle.dumps(partial(_perform, self._plugin, replace(job, copy_of=None), given))
            # The scheduler unpickles each task, and may lack this package. So it is shown bytes and
            # a lambda, which travels by value. Unless impure, equal jobs would be merged into one.
            future = self._client.submit(lambda call: pickle.loads(call)(), call, pure=False)
            result: tuple[AgentOutput, Shipment | None] = pickle.loads(future.result())
            output, left = result
            if job.folder and left and not self._closed.is_set():
                discard(job.folder)
                left.unpack(job.folder)
        except BaseException as error:  # a cancelled future raises outside Exception
            if self._client.status != "running":
                return self._unavailable(_GONE)
            cause = f"the cluster lost the call ({type(error).__name__}: {error})"
            return AgentOutput(error=cause, outage=isinstance(error, CancelledError), crashed=False)
        return output

    def _deliver(self, ticket: object, result: AgentOutput | Refusal) -> None:
        if deliver := self._waiting.pop(ticket, None):
            deliver(result)

    def _watch(self) -> None:
        """Ends the waiting jobs once the cluster is lost, since Dask would keep them for ever."""
        last_well = time.monotonic()
        while not self._lost and not self._closed.wait(1):
            try:
                threads = self._client.nthreads(callback_timeout=_LEAVING_S)
                fault = None if threads else "has had no worker"
            except Exception:
                fault = "has not answered"
            if fault is None:
                last_well = time.monotonic()
            elif time.monotonic() - last_well >= _PATIENCE_S:
                self._lost = self._unavailable(f"{fault} for {_PATIENCE_S:g} s")
                for ticket in list(self._waiting):
                    self._deliver(ticket, self._lost)

    def _unavailable(self, fault: str) -> Refusal:
        return Refusal(
            "agent_unavailable",
            f"The Dask scheduler at {self._address} {fault}. Finished calls are kept: mend the "
            "cluster, and run the same command again.",
        )
