"""What coding clients share: each runs headless, with the skill installed in its working folder."""

from abc import abstractmethod
from collections.abc import Iterable
from pathlib import Path
from typing import Any, ClassVar

from skillratchet.contracts.evaluation import ClientAgent
from skillratchet.evaluation.agents.interface import Agent, AgentOutput, AgentTask
from skillratchet.evaluation.commands import scripts_in
from skillratchet.formats.model_output import json_values

Events = list[dict[str, Any]]
_WIDENING = (
    "tools",
    "permission",
    "dangerous",
    "sandbox",
    "full-auto",
    "yolo",
    "approve",
    "add-dir",
    "mcp-config",
    "setting",
)


class CodingClient(Agent):
    settings: ClientAgent
    sees_skills = True
    read_only_flags: ClassVar[list[str]]

    @abstractmethod
    def home_folders(self) -> list[Path]:
        """The folders whose `skills` it loads in every project."""

    @abstractmethod
    def arguments(self, task: AgentTask, flags: list[str]) -> list[str]:
        """What follows the command. The prompt comes on stdin, and `flags` are the user's."""

    @abstractmethod
    def read(self, events: Events) -> AgentOutput | None:
        """None if what it printed holds no result."""

    def run(self, task: AgentTask) -> AgentOutput:
        settings = self.settings
        if task.skill_dir and (copy := self._personal_copy(task.skill_dir.name)):
            error = f"{copy} would shadow the skill under test; move it away"
            return AgentOutput(error=error, retry=False)
        flags = [*(["--model", settings.model] if settings.model else []), *settings.args]
        command = task.resolved(settings.command or [settings.kind])
        done = task.run([*command, *self.arguments(task, flags)], task.prompt)
        if done.status is None:
            return AgentOutput(timed_out=True, log=done.stderr)
        output = self.read(_events(done.stdout))
        if output is None or (done.status and not output.error and not output.timed_out):
            error = done.failure if done.status else f"{settings.kind} printed no result"
            output = AgentOutput(error=error)
        return output.model_copy(update={"log": done.stderr})

    def scripts(self, base: Path) -> Iterable[str]:
        return scripts_in(self.settings.command or [], base)

    def read_only(self) -> ClientAgent:
        settings = self.settings
        for word in (*(settings.command or [])[1:], *settings.args):
            is_flag, name = word.startswith(("--", "sandbox_")), word.split("=")[0].lower()
            if word == "-s" or (is_flag and any(part in name for part in _WIDENING)):
                raise ValueError(f"take out {word}")
        return settings.model_copy(update={"args": [*settings.args, *self.read_only_flags]})

    def _personal_copy(self, name: str) -> Path | None:
        """A skill of the same name in the home folder would be used, or mixed in, on both sides."""
        places = (folder / "skills" / name for folder in self.home_folders())
        return next((place for place in places if place.exists()), None)


def _events(printed: str) -> Events:
    listed = (value if isinstance(value, list) else [value] for value in json_values(printed))
    return [event for values in listed for event in values if isinstance(event, dict)]
