"""What an agent is given, and what it gives back.

A task holds no expected answer, and nothing that tells the parent from the candidate but the skill
itself. An output holds no grade.
"""

import json
from abc import abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, ClassVar, Protocol

from pydantic import BeforeValidator

from skillratchet.contracts.canonical import well_formed
from skillratchet.contracts.evaluation import Settings
from skillratchet.contracts.model import Amount, Model
from skillratchet.evaluation.commands import resolved
from skillratchet.evaluation.process import Finished, Processes
from skillratchet.evaluation.registry import Configurable
from skillratchet.importers.interface import numbers, text_of


@dataclass(frozen=True, kw_only=True)
class AgentTask:
    request: dict[str, Any]
    """`input`, and for a case also `case_id`, `trial` and `skill_dir`."""
    folder: Path
    """The agent's working folder. It holds fresh copies of the skill and the case's files."""
    base: Path
    """Where the agent's own files are: the objective's folder."""
    timeout_s: float
    processes: Processes
    routing: bool = False
    """Whether the case asks which skill was selected."""

    @property
    def prompt(self) -> str:
        value = self.request["input"]
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    @property
    def skill_dir(self) -> Path | None:
        """None when the agent is asked as a judge, a reviewer or a proposer."""
        return Path(self.request["skill_dir"]) if "skill_dir" in self.request else None

    def run(
        self, command: Sequence[str], stdin: str = "", env: Mapping[str, str] | None = None
    ) -> Finished:
        """Run a program in `folder`. A time-out or interrupt ends it and all that it started."""
        return self.processes.run(command, stdin, self.folder, self.timeout_s, env)

    def resolved(self, command: Sequence[str]) -> list[str]:
        """The command with each word that names one of the agent's own files made absolute."""
        return resolved(command, self.base)


def _storable(value: Any) -> Any:
    return json.loads(json.dumps(value), parse_constant=str)


_Text = Annotated[str, BeforeValidator(lambda v: well_formed(v) if isinstance(v, str) else v)]


class AgentOutput(Model):
    text: _Text = ""
    error: _Text | None = None
    """An infrastructure failure. It is retried, and never scored."""
    retry: bool = True
    """Whether trying again could help."""
    retry_after_s: float | None = None
    timed_out: bool = False
    """It ran out of time or turns, which fails the task."""
    tokens: Amount | None = None
    cost: Amount | None = None
    duration_ms: Amount | None = None
    model: str | None = None
    """As the provider reports it."""
    selected_skill: str | None = None
    tool_calls: Annotated[Any, BeforeValidator(_storable)] = None
    log: _Text = ""


class Agent(Configurable, Protocol):
    """One kind of agent. One instance serves all of a command's calls, from several threads."""

    skills_folder: ClassVar[str] = "skills"
    """Where the skill is put, inside the task's folder."""
    has_tools: ClassVar[bool] = True
    """Whether it can read files by itself. If not, `verify` puts them into its request."""
    sees_skills: ClassVar[bool] = False
    """Whether an output with no `selected_skill` is sure to mean that no skill was used."""

    @abstractmethod
    def run(self, task: AgentTask) -> AgentOutput:
        """Do the task, within `task.timeout_s`. An exception is an infrastructure failure."""

    def scripts(self, base: Path) -> Iterable[str]:
        """The programs that its settings name, from `base`. `init` freezes them."""
        return ()

    def read_only(self) -> Settings:
        """Its settings with no tool that writes. Raises ValueError if the user granted one."""
        return self.settings

    def close(self) -> None:
        """Let go of whatever was kept between calls."""
        return


def usage(**values: object) -> dict[str, Any]:
    return {name: value for name, value in numbers(**values).items() if value >= 0}


def output_of(value: object, log: str = "") -> AgentOutput:
    """What a user's program answered. An object with `output` is a full reply; all else is text."""
    fields = value if isinstance(value, dict) and "output" in value else {"output": value}
    text = fields["output"]
    return AgentOutput(
        text=text if isinstance(text, str) else json.dumps(text),
        model=text_of(fields.get("model")) or None,
        selected_skill=text_of(fields.get("selected_skill")) or None,
        tool_calls=fields.get("tool_calls"),
        log=log,
        **usage(tokens=fields.get("tokens"), cost=fields.get("cost")),
    )
