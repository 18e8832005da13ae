"""One call's work, with all that it needs, and the worker that does it on any machine."""

import errno
import os
import shutil
import stat
import tempfile
import threading
import time
from collections.abc import Iterable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from skillratchet.agents.conversation import converse
from skillratchet.agents.interface import Agent, AgentOutput, AgentTask
from skillratchet.agents.kinds import AGENTS
from skillratchet.agents.mcp.servers import STAND_IN, Mocks, TrialServers, serving
from skillratchet.agents.process import Processes
from skillratchet.agents.sandbox.bubblewrap import Sandbox
from skillratchet.agents.sandbox.hiding import Hiding, grading_area
from skillratchet.base.errors import Refusal
from skillratchet.base.phrases import clip
from skillratchet.contracts.evaluation import Settings
from skillratchet.skill.installation import Installation, install
from skillratchet.skill.invocation import as_after_a_matching_file
from skillratchet.skill.target import Target
from skillratchet.skill.tree import File
from skillratchet.trials.blinding import Blindfold
from skillratchet.trials.case_setup import failure_of_setup, git_variables, hide_from_git
from skillratchet.trials.folder_changes import changes_in, stamps_of
from skillratchet.trials.simulated_user import SimulatedUser
from skillratchet.workspace.disk import put_file

Files = Mapping[str, File]


@dataclass(frozen=True)
class UserPart:
    """The agent that plays a case's `user`."""

    agent: Settings
    role: Mapping[str, Any]
    base: Path | None = None
    """Where its own files are, if that is not the job's `base`."""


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
    wanted_skill: str | None = None
    """The skill to invoke by name, if the agent would never offer it to its model."""
    setup: tuple[str, ...] = ()
    mocks: Mocks = field(default_factory=dict)
    turns: tuple[str, ...] = ()
    """The user's later messages, which are sent in order after the first reply."""
    user: UserPart | None = None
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

    @property
    def most_user_calls(self) -> int:
        return int(self.user.role["max_turns"]) if self.user else 0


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
        agent = self._agent(job.agent)
        with _working_folder(job) as folder:
            if job.copy_of:
                copy_folder(job.copy_of, folder, job.not_copied)
            unpack(job.files, folder)
            request = dict(job.request)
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
            if job.target:
                output = self._trial(job, job.target, agent, task)
            else:
                output = converse(agent, task, job.turns)
        return output.without({*secrets, *agent.secrets()})  # a token can be renewed meanwhile

    def _trial(self, job: Job, target: Target, agent: Agent, task: AgentTask) -> AgentOutput:
        """Set the folder up, install the target, hold the conversation, and see what changed."""
        folder, set_up = task.folder, None
        if job.setup:
            started, task = time.monotonic(), replace(task, env=git_variables(folder))
            if failure := failure_of_setup(task, job.setup):
                return failure
            left_s, history = job.timeout_s - (time.monotonic() - started), folder / ".git"
            task = replace(task, timeout_s=left_s, has_a_repository=history.is_dir())
            set_up = stamps_of(folder)
        installation, installed = _install(job, target, folder)
        if not agent.sees_skills:  # run with no skill, a program finds an empty folder
            (folder / installation.own).mkdir(parents=True, exist_ok=True)
        user = self._user(job, job.user, installation, folder) if job.user else None
        with serving(installation, job.mocks, folder.resolve()) as mcp:
            task = _equipped(replace(task, wanted_skill=job.wanted_skill), installation, mcp)
            output = converse(agent, task, job.turns, user).with_calls(mcp.calls())
        if user:
            output = user.charged_to(output)
        if output.error is not None:
            error = mcp.with_advice(output.error) if output.broken_setup else output.error
            return output.model_copy(update={"error": error})
        output = _with_skills_named(output, installation)
        given = installed if job.setup else {**job.files, **installed}
        loaded = not target.skills.keys().isdisjoint(output.skills)
        is_known = output.skills_used is not None or agent.sees_skills or job.asks_for_a_skill
        observed = {
            "files": (changes_in(folder, given, set_up) or None) if agent.has_tools else None,
            # Hooks, agents and instructions do their work with no skill being loaded.
            "loaded_skill": loaded if loaded or (is_known and target.kind == "skill") else None,
        }
        return output.model_copy(update=observed)

    def _user(
        self, job: Job, part: UserPart, installation: Installation, folder: Path
    ) -> SimulatedUser:
        """It works in an empty folder, and cannot look into the trials'."""
        hiding = job.hiding
        if hiding and job.folder and not job.is_prepared:
            hiding |= [folder.parent]

        def ask(prompt: str) -> AgentOutput:
            base, request = part.base or job.base, {"input": prompt}
            own = Job(agent=part.agent, request=request, timeout_s=job.timeout_s, base=base)
            return self.perform(replace(own, hiding=hiding))

        return SimulatedUser(part.role, ask, Blindfold.of(installation, job.files).reply)

    def _agent(self, settings: Settings) -> Agent:
        with self._lock:
            if (key := settings.to_bytes()) not in self._agents:
                self._agents[key] = AGENTS.create(settings)
            return self._agents[key]


def fill(job: Job, folder: Path) -> None:
    """Make the folder as the agent finds it, but for the case's `setup`."""
    unpack(job.files, folder)
    if job.target:
        _install(job, job.target, folder)


def _install(job: Job, target: Target, folder: Path) -> tuple[Installation, Files]:
    """Also gives the files as they were written."""
    conventions = AGENTS.load(job.agent.kind).conventions()
    installation = install(target, job.siblings, conventions)
    files = installation.files
    if installation.plugin and not conventions.plugin_folder:
        files = installation.with_plugin_root(str(folder.resolve() / installation.plugin))
    if skill := installation.skills.get(job.wanted_skill or ""):
        files = as_after_a_matching_file(files, skill, [*job.files, *_made_by_setup(job, folder)])
    if job.setup:  # it may have left a link where a file goes
        for path, file in files.items():
            put_file(folder, path, file)
        hide_from_git(folder, [*installation.skills.values(), *installation.beside_the_skills])
    else:
        unpack(files, folder)
    return installation, files


def _made_by_setup(job: Job, folder: Path) -> Iterable[str]:
    return stamps_of(folder) if job.setup else ()


def _equipped(task: AgentTask, installation: Installation, mcp: TrialServers) -> AgentTask:
    """The task, with all that tells an agent where its skills, plug-in and servers are."""
    request = {**task.request, "skill_dir": str(task.folder / installation.own)}
    task = replace(task, request=request, installation=installation, servers=mcp.servers)
    if installation.plugin:
        request["plugin_root"] = str(task.folder / installation.plugin)
        task = replace(task, env={**task.env, "CLAUDE_PLUGIN_ROOT": request["plugin_root"]})
    if mcp.servers and mcp.folder:
        request["mcp_servers"] = {name: each.to_json() for name, each in mcp.servers.items()}
        task = replace(task, readable=[STAND_IN], writable=[mcp.folder])
    return task


def _with_skills_named(output: AgentOutput, installation: Installation) -> AgentOutput:
    """A plug-in's skill keeps its folder, whose name may not be the skill's."""
    names = {os.path.basename(folder): name for name, folder in installation.skills.items()}
    used = output.skills_used and [names.get(skill, skill) for skill in output.skills_used]
    first = names.get(output.selected_skill or "", output.selected_skill)
    return output.model_copy(update={"skills_used": used, "selected_skill": first})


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
