"""Agents named in a flag: a coding client, `CLIENT:MODEL`, `openai:MODEL`, or a file."""

import os
import shutil
from dataclasses import dataclass
from pathlib import Path, PurePath

from skillratchet.agents.command_files import module_file, resolved
from skillratchet.base.errors import Refusal
from skillratchet.base.model import parse
from skillratchet.base.phrases import clip
from skillratchet.contracts.clients import agent_forms, clients
from skillratchet.contracts.evaluation import (
    Agent,
    AgentFile,
    ClientAgent,
    CommandAgent,
    CommandGrader,
    EndpointAgent,
    PythonAgent,
    Settings,
    SuiteCommand,
)
from skillratchet.importers.documents import read_agent

FORMS = f"{agent_forms()}, or a JSON or YAML file"


@dataclass(frozen=True)
class NamedAgent:
    name: str
    """As it was given, for messages."""
    settings: Agent
    folder: Path
    """Where the words of its command resolve from: its file's folder, or else the current one."""

    @property
    def is_a_model(self) -> bool:
        """Whether it can be asked anything, as a judge or a writer is."""
        return isinstance(self.settings, ClientAgent | EndpointAgent)

    def seen_from(self, folder: Path) -> Agent:
        """Its settings for an objective in `folder`, naming the same files."""
        settings = self.settings
        if folder.resolve() == self.folder.resolve():
            return settings
        if isinstance(settings, PythonAgent):
            target, _, function = settings.callable.rpartition(":")
            [target] = module_file(target, self.folder) or [target]
            rebased = f"{self._rebased(target, folder)}:{function}"
            return settings.model_copy(update={"callable": rebased})
        if isinstance(settings, CommandAgent | ClientAgent) and (words := settings.command):
            # `python -m agent` finds its module only from the agent's own folder.
            if words[1:2] == ["-m"] and (file := module_file("".join(words[2:3]), self.folder)):
                words = [words[0], *file, *words[3:]]
            words = [self._rebased(word, folder) for word in words]
            return settings.model_copy(update={"command": words})
        return settings

    def _rebased(self, word: str, folder: Path) -> str:
        if os.path.isabs(word) or not os.path.isfile(self.folder / word):
            return word
        path = os.path.relpath(self.folder.resolve() / word, folder.resolve())
        return path if "/" in path or "/" not in word else f"./{path}"

    def require_installed(self) -> None:
        """Refuse, before any call, an agent whose program or key is not there."""
        settings = self.settings
        if isinstance(settings, EndpointAgent):
            has_address = settings.base_url or os.environ.get("OPENAI_BASE_URL")
            if not has_address and not os.environ.get(settings.api_key_env):
                raise Refusal(
                    "agent_unavailable",
                    f"{self.name} has no key. Set {settings.api_key_env}, or OPENAI_BASE_URL for "
                    "a server that needs none.",
                    missing_secret=settings.api_key_env,
                )
        elif isinstance(settings, CommandAgent | ClientAgent):
            program = resolved(settings.command or [settings.kind], self.folder)[0]
            if not shutil.which(program):
                package = clients()[program].npm_package if program in clients() else None
                mend = f"Install it with `npm install -g {package}`" if package else "Install it"
                raise Refusal(
                    "agent_unavailable",
                    f"`{clip(program)}` is not a program on PATH. {mend}, or name another agent.",
                )


def name_of_agent(settings: Settings) -> str:
    """Its model, or its program and script. Other arguments may be secrets, so none is given."""
    if isinstance(settings, ClientAgent):
        client = clients()[settings.kind].title
        return f"{client} ({settings.model})" if settings.model else client
    if isinstance(settings, EndpointAgent):
        return settings.model
    if isinstance(settings, PythonAgent):
        return PurePath(settings.callable).name
    if not isinstance(settings, CommandAgent | CommandGrader | SuiteCommand):
        return settings.kind
    program, *rest = map(PurePath, settings.command[:2])
    scripts = [word for word in rest if word.suffix in (".py", ".js", ".mjs", ".ts", ".sh", ".rb")]
    return " ".join(word.name for word in (program, *scripts))


def agent_named(name: str | os.PathLike[str], flag: str = "--agent") -> NamedAgent:
    text = os.fspath(name).strip()
    kind, colon, model = (part.strip() for part in text.partition(":"))
    if kind.lower() in (*clients(), "openai") and not isinstance(name, os.PathLike):
        if not model and (colon or kind.lower() == "openai"):
            raise Refusal("usage_error", f"{flag} {text} names no model. Write {kind}:MODEL.")
        written = {"kind": kind.lower(), **({"model": model} if model else {})}
        settings = parse(AgentFile, {"agent": written}, flag, "usage_error").agent
        return NamedAgent(text, settings, Path.cwd())
    path = Path(os.path.expanduser(text))
    if not os.path.isfile(path):
        raise Refusal("usage_error", f"{flag} {clip(text)!r} is no agent. Give {FORMS}.")
    return NamedAgent(text, read_agent(path), path.absolute().parent)
