"""The base class of coding clients, which run headless with the skill installed in their folder.

Each call gets a configuration folder of its own. That holds the user's login and provider settings
and nothing else of theirs, and takes whatever the client would leave in their home folder.
"""

import os
import re
import shlex
import time
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import ClassVar

from skillratchet.agents.clients.client_events import Events, Fields, events_in, lasting
from skillratchet.agents.clients.invocations import INTERPRETERS
from skillratchet.agents.clients.skill_use import texts_of
from skillratchet.agents.command_files import scripts_in
from skillratchet.agents.interface import Agent, AgentOutput, AgentTask, Send
from skillratchet.agents.process import Responder
from skillratchet.agents.sandbox.hiding import Hiding
from skillratchet.contracts.clients import ClientSpec
from skillratchet.contracts.evaluation import ClientAgent
from skillratchet.skill.installation import Conventions
from skillratchet.skill.invocation import is_for_users_only
from skillratchet.skill.redaction import secrets_among
from skillratchet.skill.tree import ENTRY_POINT

SecretFiles = dict[Path, Callable[[str], object]]
"""Files, each with the function that parses it."""
_SCRATCH = "tmp"
_EXPLAINING_A_FAILURE = ("error", "timed_out", "refused", "truncated")
_WIDENING = re.compile(
    r"-s.*|(sandbox_|approval|mcp_servers|hooks|permissions|projects|notify).*"
    r"|--.*(tools|permission|dangerous|sandbox|full-auto|yolo|approve|add-dir|mcp-config|setting"
    r"|plugin|trust|allow|policy|extension|include-dir|mcp-server|approval|autopilot).*"
    r"|-[ey]|--(auto|agent|attach|command|dir|mode)",
    re.IGNORECASE,
)
"""Flags and settings that, in one client or another, grant more than reading."""
_BAD_FLAG = re.compile(r"^error: .*(option|argument|value).*", re.MULTILINE)
_NAME = re.compile(r"^name:\s*['\"]?([^'\"\s]+)", re.MULTILINE)


@dataclass(frozen=True)
class PreviousTurn:
    events: Events
    ended_at: float


@dataclass(frozen=True, kw_only=True)
class ClientCall:
    """One start of a client."""

    task: AgentTask
    """This turn's request, with the whole conversation's time-out."""
    folder: Path
    """The task's folder without links, as the client will name it."""
    private: Path
    """A folder for its configuration, which is removed when the conversation ends."""
    flags: list[str]
    """The user's flags."""
    skills: dict[str, Path]
    """Each installed skill's folder, by every name that it answers to."""
    installed: dict[Path, str]
    """The text of each skill as it was installed, since the agent may change it."""
    unreadable: Sequence[Path] = ()
    """What the client's own sandbox must hide, where ours does not."""
    previous: PreviousTurn | None = None
    """If there is one, the client must resume that turn's session."""

    @property
    def is_conversation(self) -> bool:
        """Whether it is one of several turns, so that the client must save its session."""
        return "messages" in self.task.request

    @property
    def is_trial(self) -> bool:
        """If not, it asks for an opinion: the client only reads, and obeys nothing it finds."""
        return _is_trial(self.task)

    @property
    def script_folders(self) -> list[Path]:
        """Those whose scripts a trial may run: the skills', the plug-in's and any linked one's."""
        installation = self.task.installation
        scripts = (self.folder / path for path in installation.beside_the_skills)
        linked = {path.parent for path in scripts if path.suffix in INTERPRETERS} - {self.folder}
        plugin = [self.folder / installation.plugin] if installation.plugin else []
        return sorted({*self.skills.values(), *(plugin or linked)})

    @property
    def wanted_skill(self) -> Path | None:
        """In a first turn: the skill to invoke by name, if the client would never offer it."""
        return None if self.previous else self.skills.get(self.task.wanted_skill or "")

    @property
    def invoked_skill(self) -> Path | None:
        """The one that the prompt names as `/name`, or else that a user would have had to name."""
        named = re.match(r"/(\S+)", self.task.prompt)
        if named and named[1] in self.skills:
            return self.skills[named[1]]
        skill = self.wanted_skill
        return skill if skill and is_for_users_only(self.installed[skill]) else None

    def has_flag(self, *names: str) -> bool:
        return _has_flag(self.flags, names)


@dataclass(frozen=True, kw_only=True)
class Launch:
    """How to start a client."""

    arguments: list[str]
    """What follows the command."""
    prompt: str
    env: dict[str, str]
    readable: list[Path] = field(default_factory=list)
    """What it needs from outside a sandbox."""
    writable: list[Path] = field(default_factory=list)
    respond: Responder | None = None
    """For a client that asks questions while it works."""


class CodingClient(Agent):
    """A subclass sets `spec` and `sessions_folder`, and defines the three abstract methods."""

    settings: ClientAgent
    spec: ClassVar[ClientSpec]
    sessions_folder: ClassVar[str]
    """Where in a call's private folder it saves a session. Only that lasts to the next turn."""
    plugin_folder: ClassVar[str | None] = None
    """Where a plug-in goes as it is, if the client loads plug-ins by itself."""
    sees_skills = True

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        cls.skills_folder = cls.spec.skills_folder

    @classmethod
    def conventions(cls) -> Conventions:
        return Conventions(cls.skills_folder, cls.plugin_folder, cls.spec.instruction_files)

    @abstractmethod
    def secret_files(self) -> SecretFiles:
        """The user's files that hold its keys. A trial can read them, and so print them."""

    @abstractmethod
    def prepared(self, call: ClientCall) -> AbstractContextManager[Launch]:
        """Fills the call's private folder, and says how to start the client."""

    @abstractmethod
    def read(
        self, call: ClientCall, events: Events, *, in_time: bool
    ) -> tuple[Fields, Fields | None]:
        """What it did in this turn, and how that ended, or None if its events do not say."""

    def stopped_as_asked(self, call: ClientCall, events: Events) -> bool:
        """Whether its exit status tells of no failure, as when `stop_after_turns` ended it."""
        return False

    def hides_by_itself(self, hiding: Hiding, base: Path) -> bool:
        """Whether its own sandbox keeps the answers from it, in place of ours."""
        return False

    def startup_failure(self, stderr: str) -> Fields | None:
        """Why it ended before it printed any event, if the cause is in its set-up."""
        misuse = _BAD_FLAG.search(stderr)
        return lasting(f"{self.spec.name}: {misuse[0]}") if misuse else None

    def logged_failure(self, log: str) -> Fields | None:
        """A fault of its set-up that only its standard error tells, even if it worked on."""
        return None

    def run(self, task: AgentTask) -> AgentOutput:
        with self.conversation(task) as send:
            return send(task)

    @contextmanager
    def conversation(self, task: AgentTask) -> Iterator[Send]:
        """The client is started once a turn, and resumes the session that it saved."""
        folder, unreadable = task.folder.resolve(), list[Path]()
        if task.hiding and self.hides_by_itself(task.hiding, task.base):
            unreadable, task = task.hiding.present(), replace(task, hiding=None)
        skills = _skills_of(task, folder, self.skills_folder) if _is_trial(task) else {}
        flags = self.settings.args
        if self.settings.model and not _has_flag(flags, ["--model", "-m"]):
            flags = ["--model", self.settings.model, *flags]
        with TemporaryDirectory(
            prefix="client-", dir=folder.parent, ignore_cleanup_errors=True
        ) as private:
            call = ClientCall(
                task=task,
                folder=folder,
                private=Path(private),
                flags=flags,
                skills=skills,
                installed=texts_of(skills.values()),
                unreadable=unreadable,
            )

            def send(turn: AgentTask) -> AgentOutput:
                nonlocal call
                if call.previous:
                    _empty(call.private, but=[_SCRATCH, self.sessions_folder])
                call = replace(call, task=replace(task, request=turn.request))
                output, events = self._take_turn(call, turn.timeout_s)
                call = replace(call, previous=PreviousTurn(events, time.time()))
                return output

            yield send

    def _take_turn(self, call: ClientCall, timeout_s: float) -> tuple[AgentOutput, Events]:
        command = call.task.resolved(self.settings.command or [self.spec.name])
        (scratch := call.private / _SCRATCH).mkdir(exist_ok=True)
        # Git must not take the folder for a part of some repository around it.
        env = {"TMPDIR": str(scratch), "GIT_CEILING_DIRECTORIES": str(call.folder.parent)}
        with self.prepared(call) as launch:
            done = replace(call.task, timeout_s=timeout_s).run(
                [*command, *launch.arguments],
                launch.prompt,
                env | launch.env,
                readable=launch.readable,
                writable=[call.private, *launch.writable],
                respond=launch.respond,
            )
        events = events_in(done.stdout)
        work, ending = self.read(call, events, in_time=done.status is not None)
        ending = self.logged_failure(done.stderr) or ending
        has_failed = done.status and not self.stopped_as_asked(call, events)
        if done.status is None:
            ending = ending or {"timed_out": True}
        elif has_failed and not any((ending or {}).get(key) for key in _EXPLAINING_A_FAILURE):
            ending = None if done.stdout else self.startup_failure(done.stderr)
            ending = ending or {"error": done.failure}
        ending = ending or {"error": f"{self.spec.name} printed no result"}
        if done.cut:
            ending["truncated"] = True
        return AgentOutput(**work, **ending, log=done.stderr), events

    def reports_cost(self) -> bool:
        return self.spec.reports_cost

    def scripts(self, base: Path) -> Iterable[str]:
        return scripts_in(self.settings.command or [], base)

    def secrets(self) -> Iterable[str]:
        """A file that cannot be read here is reported when the client is started."""
        for path, parse in self.secret_files().items():
            with suppress(OSError, ValueError):
                yield from secrets_among(parse(path.read_text("utf-8-sig")))

    def read_only(self) -> ClientAgent:
        """A call that is no trial only reads, unless the user's flags say otherwise."""
        for word in (*(self.settings.command or [])[1:], *self.settings.args):
            name = re.sub(r"^(--config=|-c=?)", "", word).partition("=")[0].strip()
            if (word.startswith("-") or "=" in word) and _WIDENING.fullmatch(name):
                raise ValueError(f"take out {word}")
        return self.settings


def _is_trial(task: AgentTask) -> bool:
    return task.skill_dir is not None or "case_id" in task.request


def _has_flag(words: Sequence[str], names: Sequence[str]) -> bool:
    """A short flag may be joined to its value."""
    return any(
        word.partition("=")[0] == name or (len(name) == 2 and word.startswith(name))
        for word in words
        for name in names
    )


def _skills_of(task: AgentTask, folder: Path, skills_folder: str) -> dict[str, Path]:
    """Those that were installed, and any that the case's own files bring."""
    installed = (folder / place / ENTRY_POINT for place in task.installation.skills.values())
    brought = (folder / skills_folder).glob(f"*/{ENTRY_POINT}")
    entries = sorted({*brought, *filter(os.path.isfile, installed)})
    titled = ((_NAME.search(entry.read_text("utf-8", "replace")), entry) for entry in entries)
    aliases = {found[1]: entry.parent for found, entry in titled if found}
    skills = aliases | {entry.parent.name: entry.parent for entry in entries}
    if task.installation.plugin:
        root, plugin = folder / task.installation.plugin, task.installation.plugin_name
        skills |= {f"{plugin}:{n}": p for n, p in skills.items() if p.is_relative_to(root)}
    return skills


def files_named_in(values: Iterable[object]) -> list[Path]:
    """The files that some settings name in full, alone or as a word of a command."""
    words = []
    for value in values:
        if isinstance(value, str):
            with suppress(ValueError):
                words += [value, *shlex.split(value)]
    places = (os.path.expandvars(os.path.expanduser(word)) for word in words)
    return [Path(place) for place in places if os.path.isabs(place) and os.path.isfile(place)]


def _empty(folder: Path, but: Sequence[str]) -> None:
    """Keep only some of a folder's folders, so that no turn changes the next one's settings."""
    with TemporaryDirectory(dir=folder.parent, ignore_cleanup_errors=True) as trash:
        old = folder.rename(Path(trash, "old"))
        folder.mkdir(mode=0o700)
        for name in but:
            # The agent may have put in a link, which could lead to the user's own sessions.
            if (kept := old / name).is_dir() and kept.resolve() == kept:
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                kept.rename(folder / name)
