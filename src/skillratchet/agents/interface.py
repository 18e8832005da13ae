"""The agent interface: what an agent is given, and what it gives back.

A task holds no expected answer, and nothing that tells the parent from the candidate but the skill
itself. An output holds no grade.
"""

import json
from abc import abstractmethod
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any, ClassVar, Protocol

from pydantic import BeforeValidator

from skillratchet.agents.command_files import resolved
from skillratchet.agents.mcp.servers import McpServer, without_plugin
from skillratchet.agents.process import Finished, Processes, Responder
from skillratchet.agents.registry import Configurable
from skillratchet.agents.sandbox.bubblewrap import Sandbox
from skillratchet.agents.sandbox.hiding import Hiding
from skillratchet.agents.transcript import ToolCall, Transcript, dialogue_of
from skillratchet.base.canonical import storable, well_formed
from skillratchet.base.json_text import numbers, text_of
from skillratchet.base.model import Amount, Model, Number
from skillratchet.contracts.calls import ChangedFile
from skillratchet.contracts.evaluation import Settings
from skillratchet.skill.installation import Conventions, Installation
from skillratchet.skill.secrets import without_values

_Text = Annotated[str, BeforeValidator(lambda v: well_formed(v) if isinstance(v, str) else v)]
_Json = Annotated[Any, BeforeValidator(storable)]


@dataclass(frozen=True, kw_only=True)
class AgentTask:
    request: dict[str, Any]
    """`input`, and for a case also `case_id`, `trial` and `skill_dir`.

    In a conversation of several turns, `input` is the latest message, and `messages` has them all.
    In a plug-in there is `plugin_root`, and with MCP servers there is `mcp_servers`.
    """
    folder: Path
    """The agent's working folder. It holds fresh copies of the skill and the case's files."""
    base: Path
    """Where the agent's own files are: the objective's folder."""
    timeout_s: float
    processes: Processes
    sandbox: Sandbox | None = None
    """If there is one, `run` confines every program to `folder`."""
    hiding: Hiding | None = None
    """If there is one, `run` keeps every program from reading the answers."""
    own_files: frozenset[str] = frozenset()
    """Paths that mean the copy in `folder`, even if `base` has a file of that name."""
    installation: Installation = field(default_factory=Installation)
    """The skills, and all else that was installed in `folder`."""
    wanted_skill: str | None = None
    """The skill that a user with this request would name, if the agent never offers it."""
    servers: Mapping[str, McpServer] = field(default_factory=dict)
    """The MCP servers for the agent to start, by name."""
    ask_user: Callable[[str], str | None] | None = None
    """Puts a question to the user in the middle of a turn. None is for no answer."""
    has_a_repository: bool = False
    """Whether its case's `setup` made `folder` a git repository, which it may then work on."""
    env: Mapping[str, str] = field(default_factory=dict)
    readable: Sequence[Path] = ()
    writable: Sequence[Path] = ()
    """These three go to every program that `run` starts."""

    @property
    def prompt(self) -> str:
        value = self.request["input"]
        return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)

    @property
    def messages(self) -> list[dict[str, str]]:
        """The conversation so far, as `role` and `content`. The last message is the prompt."""
        return self.request.get("messages") or [{"role": "user", "content": self.prompt}]

    @property
    def skill_dir(self) -> Path | None:
        """None when the agent is asked as a judge, a reviewer or a proposer."""
        return Path(self.request["skill_dir"]) if "skill_dir" in self.request else None

    def run(
        self,
        command: Sequence[str],
        stdin: str = "",
        env: Mapping[str, str] | None = None,
        *,
        readable: Sequence[Path] = (),
        writable: Sequence[Path] = (),
        respond: Responder | None = None,
    ) -> Finished:
        """Run a program in `folder`. A time-out or interrupt ends it and all that it started.

        A sandbox shows it the files and folders in `readable` and `writable` too, each at its
        own path. If the sandbox or the program in it cannot start, this raises a Refusal.
        """
        env = {**self.env, **(env or {})}
        command = self.confined(command, env, readable=readable, writable=writable)
        done = self.processes.run(command, stdin, self.folder, self.timeout_s, env, respond)
        return self.confinement.explained(done) if self.confinement else done

    @property
    def confinement(self) -> Sandbox | Hiding | None:
        return self.sandbox or self.hiding

    def confined(
        self,
        command: Sequence[str],
        env: Mapping[str, str] | None = None,
        *,
        readable: Sequence[Path] = (),
        writable: Sequence[Path] = (),
    ) -> Sequence[str]:
        """The command that runs this one inside the task's confinement."""
        if self.sandbox:
            readable, writable = [*self.readable, *readable], [*self.writable, *writable]
            return self.sandbox.confined(
                command, self.folder, self.base, env, readable=readable, writable=writable
            )
        return self.hiding.confined(command) if self.hiding else command

    def resolved(self, command: Sequence[str]) -> list[str]:
        """The command with each word that names one of the agent's own files made absolute."""
        return resolved(command, self.base, but=self.own_files)


class AgentOutput(Model):
    text: _Text = ""
    error: _Text | None = None
    """Why there is no answer. In a trial it is a crash, unless the next fields say otherwise."""
    retry: bool = True
    """False for a fault that only the user can mend, such as a bad key."""
    crashed: bool | None = None
    """Whether the error fails its trial. With False, the call is retried. None leaves it open."""
    broken_setup: bool = False
    """The model lacked some of its prompt or tools. If that lasts, it ends the command."""
    retry_after_s: float | None = None
    """How long the provider says to wait, as when a usage limit lifts."""
    outage: bool = False
    """With an `error`: the provider is down, busy or at a usage limit, so waiting should help."""
    rejected_key: str | None = None
    """With an `error`: the kind of agent whose key or login the provider turned down."""
    unknown_model: bool = False
    """With an `error`: the endpoint has no such model."""
    timed_out: bool = False
    """It ran out of time or turns, which fails the task."""
    refused: _Text | None = None
    """Why the provider turned down this very request, such as a filter. That fails the task."""
    truncated: bool = False
    """A limit on tokens or size cut the reply. It is graded as it is, and the command warns."""
    tokens: Amount | None = None
    cost: Amount | None = None
    duration_ms: Amount | None = None
    model: _Text | None = None
    """As the provider reports it."""
    models: list[_Text] | None = None
    """Every model that worked on it, subagents' included."""
    selected_skill: _Text | None = None
    skills_used: list[_Text] | None = None
    """Every skill that was loaded, in order. None if the agent does not say."""
    resources_loaded: list[_Text] | None = None
    """The files that it read, from its folder where they are inside that."""
    tool_calls: _Json = None
    """Best as a list of objects with `name` and `input`."""
    denials: Annotated[list[Any] | None, BeforeValidator(storable)] = None
    """The tool calls that were not allowed, in the same form."""
    observations: _Json = None
    """What its tools gave back."""
    trajectory: _Json = None
    """Its messages, tool calls and their results, in order."""
    earlier_turns: Annotated[list[Any] | None, BeforeValidator(storable)] = None
    """In a conversation: the messages between the first request and `text`."""
    values: dict[_Text, Number] | None = None
    """Further metrics of the trial, by name."""
    log: _Text = ""
    user_calls: int | None = None
    """The calls to a model that played the user. `cost` includes theirs."""
    loaded_skill: bool | None = None
    """Whether it used the skill under test. The worker sets this, and `files`."""
    files: list[ChangedFile] | None = None

    @property
    def skills(self) -> list[str]:
        """The skills that it is known to have used."""
        return self.skills_used or list(filter(None, [self.selected_skill]))

    @property
    def transcript(self) -> Transcript:
        """`tool_calls`, `observations` and `trajectory`, parsed."""
        return Transcript.parse(self.tool_calls, self.observations, self.trajectory)

    @property
    def dialogue(self) -> str:
        """`text`, after any earlier turns. Messages are indented, so none can pass for another."""
        return dialogue_of(self.earlier_turns, self.text)

    def with_calls(self, calls: Sequence[ToolCall]) -> "AgentOutput":
        """With those of a server's calls that the agent itself did not report."""
        own = self.transcript
        reported = {without_plugin(call.name) for call in own.calls}
        if not (more := [call for call in calls if call.name not in reported]):
            return self
        return self.model_copy(update=Transcript([*own.steps, *more]).to_fields())

    def without(self, secrets: Collection[str]) -> "AgentOutput":
        """A copy with these secrets taken out. A file that held one counts as not whole."""
        dumped = self.model_dump_json() if secrets else ""
        found = [text for secret in secrets if (text := json.dumps(secret)[1:-1]) in dumped]
        if not found:
            return self
        clean = AgentOutput.model_validate_json(without_values(dumped, found))
        files = [
            now if now == was else now.model_copy(update={"whole": False})
            for now, was in zip(clean.files or [], self.files or [], strict=True)
        ]
        return clean.model_copy(update={"files": files or None})


Send = Callable[[AgentTask], AgentOutput]
"""Takes one turn of a conversation, and gives the work and the usage of that turn alone."""


class Agent(Configurable, Protocol):
    """One kind of agent. One instance serves all of a command's calls, from several threads."""

    skills_folder: ClassVar[str] = "skills"
    """Where the skill is put, inside the task's folder."""
    has_tools: ClassVar[bool] = True
    """Whether it can read files by itself. If not, `verify` puts them into its request."""
    sees_skills: ClassVar[bool] = False
    """Whether an output with no `selected_skill` is sure to mean that no skill was used."""

    @classmethod
    def conventions(cls) -> Conventions:
        """Where it looks for skills, plug-ins and instructions."""
        return Conventions(cls.skills_folder)

    @abstractmethod
    def run(self, task: AgentTask) -> AgentOutput:
        """Do the task, within `task.timeout_s`. An exception counts as an `error`."""

    def conversation(self, task: AgentTask) -> AbstractContextManager[Send]:
        """Holds whatever must last from one turn to the next. `task` is the first turn's."""
        return nullcontext(self.run)

    def check_hiding(self, hiding: Hiding, base: Path) -> None:
        """Refuses unless a canary shows that its programs cannot read the hidden places."""
        if self.has_tools:
            hiding.check()

    def scripts(self, base: Path) -> Iterable[str]:
        """The programs that its settings name, from `base`. `init` freezes them."""
        return ()

    def secrets(self) -> Iterable[str]:
        """Keys of its own that are not in the environment. They are taken out of its outputs."""
        return ()

    def reports_cost(self) -> bool:
        """False if it is known beforehand that its calls carry no cost."""
        return True

    def read_only(self) -> Settings:
        """Its settings with no tool that writes. Raises ValueError if the user granted one."""
        return self.settings

    def close(self) -> None:
        """Let go of whatever was kept between calls."""
        return


def usage(**values: object) -> dict[str, Any]:
    """The values that are finite numbers and not negative."""
    return {name: value for name, value in numbers(**values).items() if value >= 0}


def output_of(value: object, log: str = "") -> AgentOutput:
    """What a user's program answered. An object with `output` is a full reply; all else is text."""
    fields = value if isinstance(value, dict) and "output" in value else {"output": value}
    text = fields["output"]
    outage = text_of(fields["outage"]) if fields.get("outage") else None
    return AgentOutput(
        text=text if isinstance(text, str) else json.dumps(text),
        error=outage and f"the agent reported an outage: {outage}",
        outage=bool(outage),
        model=text_of(fields.get("model")) or None,
        selected_skill=text_of(fields.get("selected_skill")) or None,
        skills_used=_names(fields.get("skills_used")),
        resources_loaded=_names(fields.get("resources_loaded")),
        tool_calls=fields.get("tool_calls"),
        observations=fields.get("observations"),
        trajectory=fields.get("trajectory"),
        truncated=fields.get("truncated") is True,
        log=log,
        **usage(**{name: fields.get(name) for name in ("tokens", "cost", "retry_after_s")}),
    )


def _names(value: object) -> list[str] | None:
    """One name may stand without a list."""
    if value is None:
        return None
    return list(filter(None, map(text_of, value if isinstance(value, list) else [value])))
