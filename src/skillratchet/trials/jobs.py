"""One call's work, with all that it needs, and the worker that does it on any machine."""

import errno
import os
import shutil
import stat
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import Any

from skillratchet.agents.conversation import converse
from skillratchet.agents.interface import Agent, AgentOutput, AgentTask
from skillratchet.agents.kinds import AGENTS
from skillratchet.agents.process import Processes
from skillratchet.agents.sandbox.bubblewrap import Sandbox
from skillratchet.agents.sandbox.hiding import Hiding, grading_area
from skillratchet.base import limits
from skillratchet.base.canonical import well_formed
from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import clip
from skillratchet.contracts.calls import ChangedFile
from skillratchet.contracts.evaluation import Settings
from skillratchet.skill.folder import read_regular
from skillratchet.skill.legacy_text import as_text
from skillratchet.skill.target import Component, Target
from skillratchet.skill.tree import File
from skillratchet.workspace.disk import cleared_place, put_file

_MOST_BYTES_READ = 4 * limits.KEPT_CHARACTERS
_MOST_BYTES_LEFT = 100 * limits.MIB
_MOST_ENTRIES = 50_000
_NOT_OPENED = frozenset({".git", ".venv", "node_modules"})
_CACHES = frozenset({"__pycache__", ".pytest_cache"})
_MORE = "(more files)"

Files = Mapping[str, File]


@dataclass(frozen=True, kw_only=True)
class Job:
    agent: Settings
    request: dict[str, Any]
    timeout_s: float
    base: Path
    """Where the agent's own files are."""
    scripts: Files | None = None
    """The frozen ones among those, for a worker that shares no disk."""
    target: Target | None = None
    """What is under test. A judge, a grader and a proposer have none."""
    files: Files = field(default_factory=dict)
    siblings: Mapping[str, Files] = field(default_factory=dict)
    """Other skills to install beside it, by name."""
    turns: tuple[str, ...] = ()
    """The user's later messages, which are sent in order after the first reply."""
    asks_for_a_skill: bool = False
    """Whether its case fails unless a skill is named, so that naming none means using none."""
    sandbox: Sandbox | None = None
    hiding: Hiding | None = None
    folder: Path | None = None
    """Where to work, if the caller wants the folder afterwards. Each attempt makes it afresh,"""
    is_prepared: bool = False
    """unless the caller has filled it already."""
    sends_folder_back: bool = False
    """Whether a worker on another machine must copy what the agent left to `folder`."""
    copy_of: Path | None = None
    """For a grader or judge: the trial's folder, of which its own starts as a copy."""
    not_copied: frozenset[str] = frozenset()
    """The paths in `copy_of` that it must not see."""
    own_files: frozenset[str] = frozenset()
    """Words of its command that mean the file in its folder, and not the one in `base`."""


class Worker:
    """Does one command's jobs, from any number of threads. Closing it ends what it started."""

    def __init__(self) -> None:
        self._processes = Processes()
        self._agents: dict[bytes, Agent] = {}
        self._lock = threading.Lock()

    def perform(self, job: Job) -> AgentOutput:
        """Never raises: whatever goes wrong around an agent is the output's `error`."""
        started = time.perf_counter()
        try:
            output = self._run(job)
        except Refusal as refusal:
            output = AgentOutput(error=refusal.message, retry=False)
        except OSError as error:
            missing = isinstance(error, FileNotFoundError | PermissionError)
            cause = f"{error.filename or ''}: {error.strerror}" if error.strerror else repr(error)
            output = AgentOutput(error=cause, retry=not missing, crashed=False)
        except Exception as error:
            output = AgentOutput(error=f"{type(error).__name__}: {clip(str(error))}")
        duration_ms = round(1000 * (time.perf_counter() - started), 1)
        return output.model_copy(update={"duration_ms": duration_ms})

    def close(self) -> None:
        self._processes.close()
        for agent in list(self._agents.values()):
            agent.close()

    def _run(self, job: Job) -> AgentOutput:
        agent, request = self._agent(job.agent), dict(job.request)
        with _working_folder(job) as folder:
            if job.copy_of:
                copy_folder(job.copy_of, folder, job.not_copied)
            given = fill(job, folder)
            if job.target:
                place = folder / agent.skills_folder / job.target.lead.name
                request["skill_dir"] = str(place)
                if not agent.sees_skills:  # run with no skill, a program finds an empty folder
                    place.mkdir(parents=True, exist_ok=True)
            if "workdir" in request:
                request["workdir"] = str(folder)
            task = AgentTask(
                request=request,
                folder=folder,
                base=job.base,
                timeout_s=job.timeout_s,
                processes=self._processes,
                sandbox=job.sandbox,
                hiding=job.hiding,
                own_files=job.own_files,
            )
            secrets = set(agent.secrets())
            output = converse(agent, task, job.turns)
            if job.target and output.error is None:
                loaded = not job.target.skill_names.isdisjoint(output.skills)
                is_known = loaded or output.skills_used is not None
                is_known |= agent.sees_skills or job.asks_for_a_skill
                observed = {
                    "files": (changes_in(folder, given) or None) if agent.has_tools else None,
                    "loaded_skill": loaded if is_known else None,
                }
                output = output.model_copy(update=observed)
        return output.without({*secrets, *agent.secrets()})  # a token can be renewed meanwhile

    def _agent(self, settings: Settings) -> Agent:
        with self._lock:
            if (key := settings.to_bytes()) not in self._agents:
                self._agents[key] = AGENTS.create(settings)
            return self._agents[key]


def fill(job: Job, folder: Path) -> Files:
    """Put in the case's files and the skills, and give all that was put there."""
    files = dict(job.files)
    if job.target:
        place, own = AGENTS.load(job.agent.kind).skills_folder, job.target.components
        siblings = (
            Component("skill", name, skill)
            for name, skill in job.siblings.items()
            if name not in job.target.skill_names
        )
        for component in (*siblings, *own):
            files |= component.installed(place)
    unpack(files, folder)
    return files


def copy_folder(source: Path, folder: Path, but: Iterable[str] = ()) -> None:
    """Links stay links. A pipe, or a file that cannot be read, is left out."""
    unwanted = {source / path for path in but}

    def skipped(parent: str, names: list[str]) -> list[str]:
        return [name for name in names if Path(parent, name) in unwanted]

    def copy(file: str, place: str) -> None:
        if stat.S_ISREG(os.lstat(file).st_mode):
            shutil.copy2(file, place)

    try:
        shutil.copytree(
            source, folder, symlinks=True, ignore=skipped, copy_function=copy, dirs_exist_ok=True
        )
    except shutil.Error as error:
        # Any other failure, such as a full disk, must not pass for work that was not done.
        for _, _, cause in error.args[0]:
            if os.strerror(errno.EACCES) not in cause:
                raise OSError(cause) from None


@contextmanager
def _working_folder(job: Job) -> Iterator[Path]:
    if job.folder is None:
        with new_folder(is_for_grading=bool(job.copy_of)) as folder:
            yield folder
        return
    if not job.is_prepared:
        discard(job.folder)
        job.folder.mkdir()
    yield job.folder


def new_folder(*, is_for_grading: bool) -> AbstractContextManager[Path]:
    """A grader's may hold hidden files, so it lies where the trials beside it cannot look."""
    return temporary_folder("task-", grading_area() if is_for_grading else None)


@contextmanager
def temporary_folder(prefix: str, inside: Path | None = None) -> Iterator[Path]:
    folder = tempfile.TemporaryDirectory(prefix=prefix, dir=inside, ignore_cleanup_errors=True)
    try:
        yield Path(folder.name)
    finally:
        with suppress(RecursionError):  # an agent can nest folders too deep for `rmtree`
            folder.cleanup()


def seclude(folder: Path) -> None:
    """Move a trial's folder to where no other trial can look, and leave a link in its place."""
    place = grading_area() / folder.name
    if not place.exists():
        try:
            folder.rename(place)
        except OSError:  # on another disk
            copy_folder(folder, place)
            discard(folder)
        folder.symlink_to(place)


def discard(folder: Path) -> None:
    """Remove a folder, even if an agent made parts of it read-only."""
    if folder.is_symlink() and (target := folder.readlink()).parent == grading_area():
        discard(target)
    if os.path.lexists(folder):
        with suppress(OSError), temporary_folder("old-", folder.parent) as trash:
            folder.rename(trash / "folder")


def unpack(files: Files, folder: Path) -> None:
    for parent in {os.path.dirname(name) for name in files}:
        (folder / parent).mkdir(parents=True, exist_ok=True)
    for name, (content, executable) in files.items():
        with open(path := os.path.join(folder, name), "wb") as stream:
            stream.write(content)
        os.chmod(path, 0o755 if executable else 0o644)


# What an agent changed in its folder, within limits, and making those changes again.


def changes_in(folder: Path, before: Mapping[str, File]) -> list[ChangedFile]:
    """How the folder differs from the files `before`. No link is followed and no pipe is read."""
    found = dict(islice(_entries(str(folder)), _MOST_ENTRIES))
    gone = [path for path in before if not os.path.lexists(folder / path)]
    changes, room = list[ChangedFile](), limits.KEPT_CHARACTERS_OF_FILES
    for path in sorted([*found, *gone], key=lambda path: (path.count("/"), path)):
        change = (
            _change(path, found[path], before.get(path), room)
            if path in found
            else ChangedFile(path=path, change="deleted")
        )
        if change is None:
            continue
        if len(changes) == limits.KEPT_FILES - 1:
            break
        changes.append(change)
        room -= len(change.text or "")
    else:
        if len(found) < _MOST_ENTRIES:
            return changes
    return [*changes, ChangedFile(path=_MORE, change="added", whole=False)]


def _entries(folder: str) -> Iterator[tuple[str, os.DirEntry[str]]]:
    """Everything but folders, and those folders that are empty or not opened, with a last `/`."""
    waiting: list[tuple[str, os.DirEntry[str] | None]] = [("", None)]
    while waiting:
        prefix, parent = waiting.pop()
        listed = []
        if parent is None or parent.name not in _NOT_OPENED:
            with suppress(OSError), os.scandir(parent or folder) as listing:
                listed = list(islice(listing, _MOST_ENTRIES))
        if parent and not listed:
            yield prefix, parent
        for entry in listed:
            if not entry.is_dir(follow_symlinks=False):
                yield prefix + entry.name, entry
            elif entry.name not in _CACHES:
                waiting.append((f"{prefix}{entry.name}/", entry))


def _change(path: str, entry: os.DirEntry[str], old: File | None, room: int) -> ChangedFile | None:
    change = ChangedFile(path=well_formed(path), change="changed" if old else "added", whole=False)
    if path.endswith("/"):
        is_empty = entry.name not in _NOT_OPENED and os.access(entry, os.R_OK)
        return change.model_copy(update={"whole": is_empty and change.path == path})
    size, file = 0, None
    with suppress(OSError):
        size = entry.stat(follow_symlinks=False).st_size
        may_be_same = old is not None and size == len(old.content)
        if entry.is_file(follow_symlinks=False) and (may_be_same or size <= _MOST_BYTES_READ):
            file = read_regular(entry.path, getattr(os, "O_NOFOLLOW", 0))
    if file is None:
        return change.model_copy(update={"bytes": size})
    if file == old:
        return None
    text = None
    if size <= _MOST_BYTES_READ:
        text = as_text(file.content) if size else ""
    kept = None if text is None else text[: min(room, limits.KEPT_CHARACTERS)]
    whole = kept is not None and kept.encode() == file.content and change.path == path
    return change.model_copy(
        update={"bytes": size, "text": kept, "whole": whole, "executable": file.executable}
    )


def files_left(changes: Sequence[ChangedFile], folder: Path) -> dict[str, File]:
    """What was added or changed. Only what `changes` do not hold whole is read from `folder`."""
    files, room = {}, _MOST_BYTES_LEFT
    for change in changes:
        if change.whole and change.text is not None:
            files[change.path] = File(change.text.encode(), change.executable)
        elif 0 < change.bytes <= room:
            with suppress(OSError):
                if file := read_regular(str(folder / change.path), getattr(os, "O_NOFOLLOW", 0)):
                    files[change.path], room = file, room - change.bytes
    return files


def apply_changes(changes: Sequence[ChangedFile], folder: Path) -> None:
    """Makes the changes again in a folder as the agent found it. Each must be whole."""
    for change in sorted(changes, key=lambda change: change.change != "deleted"):
        if change.change == "deleted":
            cleared_place(folder, change.path)
        elif change.path.endswith("/"):
            cleared_place(folder, change.path).mkdir()
        else:
            put_file(folder, change.path, File((change.text or "").encode(), change.executable))
