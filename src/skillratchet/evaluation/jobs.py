"""One call, with all that it needs, so that it can run here or on another machine."""

import atexit
import tempfile
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from skillratchet.contracts.calls import Reply
from skillratchet.contracts.errors import clip
from skillratchet.contracts.evaluation import (
    Agent,
    ClientAgent,
    CommandAgent,
    EndpointAgent,
    PythonAgent,
)
from skillratchet.evaluation.agents import clients, command, endpoint, python_callable
from skillratchet.evaluation.agents.interface import AgentTask
from skillratchet.skill.tree import File
from skillratchet.workspace.disk import remove

Files = Mapping[str, File]


@dataclass(frozen=True)
class Job:
    agent: Agent
    request: dict[str, Any]
    timeout_s: float
    base: Path | Files
    """The objective's folder or, for a worker that shares no disk, the frozen files from it."""
    skill: tuple[str, Files] | None = None
    """The skill's name and files."""
    files: Files = field(default_factory=dict)
    routing: bool = False
    folder: Path | None = None
    """Where to work, in place of a fresh folder."""


def unpack(files: Files, folder: Path) -> None:
    for name, (content, executable) in files.items():
        path = folder / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        path.chmod(0o755 if executable else 0o644)


def perform(job: Job) -> Reply:
    """Never raises: whatever goes wrong around an agent is an infrastructure failure."""
    started = time.perf_counter()
    try:
        base = job.base if isinstance(job.base, Path) else _shipped(job.base)
        with tempfile.TemporaryDirectory(prefix="task-", ignore_cleanup_errors=True) as name:
            folder, request = job.folder or Path(name), dict(job.request)
            unpack(job.files, folder)
            if job.skill:
                place = folder / clients.SKILLS.get(job.agent.kind, "skills") / job.skill[0]
                unpack(job.skill[1], place)
                request["skill_dir"] = str(place)
            reply = _ask(job.agent, AgentTask(request, folder, base, job.timeout_s, job.routing))
    except OSError as error:
        missing = isinstance(error, FileNotFoundError | PermissionError)
        reply = Reply(error=f"{error.filename or ''}: {error.strerror}", retry=not missing)
    except (ValueError, TypeError, LookupError, AttributeError) as error:
        reply = Reply(error=f"its output is malformed ({clip(str(error))})")
    return reply.model_copy(
        update={"duration_ms": round(1000 * (time.perf_counter() - started), 1)}
    )


def _ask(agent: Agent, task: AgentTask) -> Reply:
    match agent:
        case CommandAgent():
            return command.call(agent, task)
        case PythonAgent():
            return python_callable.call(agent, task)
        case EndpointAgent():
            return endpoint.call(agent, task)
        case ClientAgent():
            return clients.call(agent, task)


_unpacked: dict[tuple[tuple[str, File], ...], Path] = {}
_unpacking = threading.Lock()


def _shipped(files: Files) -> Path:
    """A worker's own copy of the frozen files, deep enough that `../` in a name stays inside it."""
    key = tuple(sorted(files.items()))
    with _unpacking:
        if key not in _unpacked:
            root = Path(tempfile.mkdtemp(prefix="harness-"))
            atexit.register(remove, root)
            folder = root.joinpath(*"d" * max((name.count("..") for name in files), default=0))
            folder.mkdir(parents=True, exist_ok=True)
            unpack({n: f for n, f in files.items() if not Path(n).is_absolute()}, folder)
            _unpacked[key] = folder
        return _unpacked[key]
