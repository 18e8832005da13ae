"""What coding clients share: each runs headless, with the skill installed in its folder."""

import json
import os
import re
import shlex
import tempfile
import tomllib
from abc import abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path

from skillratchet.agents.command_files import scripts_in
from skillratchet.agents.interface import Agent, AgentOutput, AgentTask
from skillratchet.agents.provider_failures import lasting
from skillratchet.agents.sandbox.hiding import Hiding
from skillratchet.agents.transcript import Events, Fields, events_in
from skillratchet.contracts.evaluation import ClientAgent
from skillratchet.skill.redaction import secrets_among
from skillratchet.skill.tree import ENTRY_POINT

# The keys and tokens in a coding client's own files. A trial can read them, and so print them.


def secrets_of(client: str) -> Iterator[str]:
    """A file that cannot be read here is reported when the client is started."""
    for path, parse in _files(client):
        with suppress(OSError, ValueError):
            yield from secrets_among(parse(path.read_text("utf-8-sig")))


def _files(client: str) -> list[tuple[Path, Callable[[str], object]]]:
    if client == "codex":
        folder = Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex")
        configs = [(path, tomllib.loads) for path in folder.glob("*config.toml")]
        return [(folder / "auth.json", json.loads), (folder / ".env", _variables), *configs]
    chosen = os.environ.get("CLAUDE_CONFIG_DIR")
    folder = Path(chosen or Path.home() / ".claude")
    login = Path(os.environ.get("CLAUDE_SECURESTORAGE_CONFIG_DIR") or folder)
    state = Path(chosen or Path.home(), ".claude.json")
    return [
        (path, json.loads)
        for path in (folder / "settings.json", login / ".credentials.json", state)
    ]


def _variables(text: str) -> dict[str, str]:
    pairs = (line.partition("=") for line in text.splitlines())
    return {name: value.partition(" #")[0].strip().strip("'\"") for name, _, value in pairs}


# What coding clients share: each runs headless, with the skill installed in its working folder.
#
# Each call gets a configuration folder of its own. That holds the user's login and provider
# settings and nothing else of theirs, and takes whatever the client would leave in their home
# folder.

_WIDENING = re.compile(
    r"-s.*|(sandbox_|approval|mcp_servers|hooks|permissions|projects|notify).*"
    r"|--.*(tools|permission|dangerous|sandbox|full-auto|yolo|approve|add-dir|mcp-config|setting"
    r"|plugin|trust).*",
    re.IGNORECASE,
)
_BAD_FLAG = re.compile(r"^error: .*(option|argument|value).*", re.MULTILINE)
_NAME = re.compile(r"^name:\s*['\"]?([^'\"\s]+)", re.MULTILINE)


@dataclass(frozen=True, kw_only=True)
class ClientCall:
    task: AgentTask
    folder: Path
    """The task's folder without links, as the client will name it."""
    private: Path
    """A folder that goes when the call ends."""
    flags: list[str]
    """The user's."""
    skills: dict[str, Path]
    """Each installed skill's folder, by every name that it answers to."""
    unreadable: Sequence[Path] = ()
    """What the client's own sandbox must hide, where ours does not."""

    @property
    def is_trial(self) -> bool:
        """If not, it is asked for an opinion: it only reads, and obeys nothing that it finds."""
        return _is_trial(self.task)

    def has_flag(self, *names: str) -> bool:
        return _has_flag(self.flags, names)


@dataclass(frozen=True, kw_only=True)
class Launch:
    arguments: list[str]
    """What follows the command."""
    prompt: str
    env: dict[str, str]
    readable: list[Path] = field(default_factory=list)
    """What it needs from outside a sandbox."""
    writable: list[Path] = field(default_factory=list)


class CodingClient(Agent):
    settings: ClientAgent
    sees_skills = True

    @abstractmethod
    def prepared(self, call: ClientCall) -> AbstractContextManager[Launch]:
        """Fills the call's private folder, and says how to start the client."""

    @abstractmethod
    def read(
        self, call: ClientCall, events: Events, *, in_time: bool
    ) -> tuple[Fields, Fields | None]:
        """What it did, and how it ended. The second is None if its events do not say."""

    def stopped_as_asked(self, call: ClientCall, events: Events) -> bool:
        """Whether `stop_after_turns` ended it. Its exit status then tells of no failure."""
        return False

    def hides_by_itself(self, hiding: Hiding, base: Path) -> bool:
        """Whether its own sandbox keeps the answers from it, in place of ours."""
        return False

    def startup_failure(self, stderr: str) -> Fields | None:
        """Why it ended before it printed any event, if the cause is in its set-up."""
        misuse = _BAD_FLAG.search(stderr)
        return lasting(f"{self.settings.kind}: {misuse[0]}") if misuse else None

    def run(self, task: AgentTask) -> AgentOutput:
        settings, folder, unreadable = self.settings, task.folder.resolve(), list[Path]()
        if task.hiding and self.hides_by_itself(task.hiding, task.base):
            unreadable, task = task.hiding.present(), replace(task, hiding=None)
        command = task.resolved(settings.command or [settings.kind])
        with tempfile.TemporaryDirectory(
            prefix="client-", dir=folder.parent, ignore_cleanup_errors=True
        ) as name:
            skills = _skills_in(folder / self.skills_folder) if _is_trial(task) else {}
            call = ClientCall(
                task=task,
                folder=folder,
                private=Path(name),
                flags=self._flags(),
                skills=skills,
                unreadable=unreadable,
            )
            (scratch := call.private / "tmp").mkdir()
            # Git must not take the folder for a part of some repository around it.
            env = {"TMPDIR": str(scratch), "GIT_CEILING_DIRECTORIES": str(folder.parent)}
            with self.prepared(call) as launch:
                done = task.run(
                    [*command, *launch.arguments],
                    launch.prompt,
                    env | launch.env,
                    readable=launch.readable,
                    writable=[call.private, *launch.writable],
                )
            events = events_in(done.stdout)
            work, ending = self.read(call, events, in_time=done.status is not None)
            has_failed = done.status and not self.stopped_as_asked(call, events)
        if done.status is None:
            ending = ending or {"timed_out": True}
        elif has_failed and not _explains_failure(ending):
            ending = None if done.stdout else self.startup_failure(done.stderr)
            ending = ending or {"error": done.failure}
        ending = ending or {"error": f"{settings.kind} printed no result"}
        if done.cut:
            ending["truncated"] = True
        return AgentOutput(**work, **ending, log=done.stderr)

    def scripts(self, base: Path) -> Iterable[str]:
        return scripts_in(self.settings.command or [], base)

    def secrets(self) -> Iterable[str]:
        return secrets_of(self.settings.kind)

    def read_only(self) -> ClientAgent:
        """A call that is no trial only reads, unless the user's flags say otherwise."""
        for word in (*(self.settings.command or [])[1:], *self.settings.args):
            name = re.sub(r"^(--config=|-c=?)", "", word).partition("=")[0].strip()
            if (word.startswith("-") or "=" in word) and _WIDENING.fullmatch(name):
                raise ValueError(f"take out {word}")
        return self.settings

    def _flags(self) -> list[str]:
        model, args = self.settings.model, self.settings.args
        return (
            ["--model", model, *args] if model and not _has_flag(args, ["--model", "-m"]) else args
        )


def _is_trial(task: AgentTask) -> bool:
    return task.skill_dir is not None or "case_id" in task.request


def _has_flag(words: Sequence[str], names: Sequence[str]) -> bool:
    """A short flag may be joined to its value."""
    return any(
        word.partition("=")[0] == name or (len(name) == 2 and word.startswith(name))
        for word in words
        for name in names
    )


def _explains_failure(ending: Fields | None) -> bool:
    return any((ending or {}).get(key) for key in ("error", "timed_out", "refused", "truncated"))


def _skills_in(folder: Path) -> dict[str, Path]:
    entries = sorted(folder.glob(f"*/{ENTRY_POINT}"))
    titled = ((_NAME.search(entry.read_text("utf-8", "replace")), entry) for entry in entries)
    aliases = {found[1]: entry.parent for found, entry in titled if found}
    return aliases | {entry.parent.name: entry.parent for entry in entries}


def files_named_in(values: Iterable[object]) -> list[Path]:
    """The files that some settings name in full, alone or as a word of a command."""
    words = []
    for value in values:
        if isinstance(value, str):
            with suppress(ValueError):
                words += [value, *shlex.split(value)]
    places = (os.path.expandvars(os.path.expanduser(word)) for word in words)
    return [Path(place) for place in places if os.path.isabs(place) and os.path.isfile(place)]
