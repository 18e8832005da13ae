"""The objective's `evaluation`: the cases, and the settings of the agent and the grader.

The kinds that a release defined are checked here. Any other kind has an open form, which its own
code checks before it is used. So reading or auditing a workspace needs no plug-in.
"""

from typing import Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    ConfigDict,
    Discriminator,
    Field,
    JsonValue,
    Tag,
    model_validator,
)

from skillratchet.contracts.model import (
    BUILT_IN,
    OPEN_FORM,
    Amount,
    Count,
    Number,
    Positive,
    Text,
    Written,
)

Words = Annotated[list[str], Field(min_length=1)]


def _default(value: object, description: str) -> Any:
    """A later key. It is left out at its default, so that an objective keeps its fingerprint."""
    return Field(value, description=description, exclude_if=lambda found: found == value)


class Settings(Written):
    """What an objective says about one agent or grader."""

    kind: str
    always_hashed: ClassVar[tuple[str, ...]] = ()
    """The fields whose defaults release 0.1.0 put into call keys. Never add to it."""

    def identity(self) -> dict[str, Any]:
        """What call keys cover. A field left at its default is no part of it, so that adding an
        optional field makes no paid call run again."""
        pinned = self.model_dump(mode="json", include={"kind", *self.always_hashed})
        return self.model_dump(mode="json", exclude_defaults=True) | pinned


class CommandAgent(Settings):
    """Gets a JSON request on stdin, and prints JSON or plain text."""

    kind: Literal["command"]
    command: Words


class PythonAgent(Settings):
    """A function that takes the same request, as `agent.py:answer` or `module:answer`."""

    kind: Literal["python"]
    callable: str = Field(pattern=r"^.+:\w+$")


class EndpointAgent(Settings):
    """An OpenAI-compatible chat endpoint. The skill is its system message."""

    kind: Literal["openai"]
    model: Text
    base_url: str | None = Field(None, pattern=r"^https?://[^@]*$")
    api_key_env: Text = "OPENAI_API_KEY"
    include: list[Text] = Field(["SKILL.md", "references/**"], description="The files to send.")
    temperature: Amount | None = None
    max_tokens: Positive | None = None
    settings: dict[str, Any] = Field({}, description="Further fields of the request.")
    input_price: Amount | None = Field(None, description="Per million tokens.")
    output_price: Amount | None = None
    cached_input_price: Amount | None = _default(None, "Default: `input_price`.")
    max_completion_tokens: Positive | None = _default(None, "A reasoning model's `max_tokens`.")

    always_hashed = (
        "base_url",
        "api_key_env",
        "include",
        "temperature",
        "max_tokens",
        "settings",
        "input_price",
        "output_price",
    )


class ClientAgent(Settings):
    """Claude Code or Codex, with the skill installed as a project skill."""

    kind: Literal["claude", "codex"]
    model: Text | None = None
    command: Words | None = Field(None, description="Default: the client's name.")
    args: list[str] = []
    stop_after_turns: Positive | None = _default(None, "Grade a trial as it stands by then.")

    always_hashed = ("model", "command", "args")

    @model_validator(mode="after")
    def _can_stop(self) -> Self:
        if self.stop_after_turns and self.kind != "claude":
            raise ValueError("only Claude Code can stop after some turns")
        return self


def _kinds_in(union: Any) -> list[str]:
    models = get_args(get_args(union)[0])
    return [kind for model in models for kind in get_args(model.model_fields["kind"].annotation)]


def _other_than(union: Any) -> Any:
    return Field(json_schema_extra={"not": {"enum": [*_kinds_in(union)]}})


def _form_for(union: Any) -> Discriminator:
    """A missing or malformed `kind` goes to the built-in form, which says what is wrong with it."""
    kinds = _kinds_in(union)

    def form(value: Any) -> str:
        kind = value.get("kind") if isinstance(value, dict) else getattr(value, "kind", None)
        return OPEN_FORM if isinstance(kind, str) and kind not in kinds else BUILT_IN

    return Discriminator(form)


class OpenSettings(Settings):
    model_config = ConfigDict(extra="allow")
    __pydantic_extra__: dict[str, JsonValue]


_BuiltInAgent = Annotated[
    CommandAgent | PythonAgent | EndpointAgent | ClientAgent, Field(discriminator="kind")
]


class OtherAgent(OpenSettings):
    """An agent of another kind, such as a plug-in's, with whatever keys that kind takes."""

    kind: str = _other_than(_BuiltInAgent)


Agent = Annotated[
    Annotated[_BuiltInAgent, Tag(BUILT_IN)] | Annotated[OtherAgent, Tag(OPEN_FORM)],
    _form_for(_BuiltInAgent),
]


class TextGrader(Settings):
    kind: Literal["exact", "contains", "regex"]
    ignore_case: bool = False
    whole_words: bool = _default(False, "For `contains`: not inside a longer word or number.")


class NumericGrader(Settings):
    """The last number in the output, against the expected one."""

    kind: Literal["numeric"]
    tolerance: Amount = 0
    relative_tolerance: Amount = 0


class SchemaGrader(Settings):
    kind: Literal["json_schema"]
    json_schema: dict[str, Any] | None = Field(
        None, alias="schema", description="Default: each case's `expected`."
    )


class CommandGrader(Settings):
    """Gets the trial as JSON on stdin, and runs in a copy of its folder."""

    kind: Literal["command"]
    command: Words
    verdict: Literal["printed", "exit_status"] = _default("printed", "Where its verdict is.")


class StatusCommand(Settings):
    """What such a grader calls, with `verdict: exit_status`. No objective names it."""

    kind: Literal["(exit status)"] = "(exit status)"
    command: Words


def _inside_the_folder(path: str) -> str:
    path = path.strip().replace("\\", "/")
    if path.startswith("/") or path[1:3] == ":/" or ".." in path.split("/") or "\0" in path:
        raise ValueError(f"write {path!r} relative to the trial's folder, without `..`")
    if "*" in path:
        raise ValueError(f"{path!r} is a pattern. Name one file, or use a `command` check")
    return path


_TrialPath = Annotated[Text, AfterValidator(_inside_the_folder)]


class FileExistsGrader(Settings):
    kind: Literal["file_exists"]
    path: _TrialPath


class FileContainsGrader(Settings):
    kind: Literal["file_contains"]
    path: _TrialPath
    expected: JsonValue = Field(None, description="Default: each case's `expected`.")
    ignore_case: bool = False


class ToolUsedGrader(Settings):
    kind: Literal["tool_used"]
    name: Text
    input: Text | None = Field(None, description="Text that the call's input must hold.")


class SkillUsedGrader(Settings):
    kind: Literal["skill_used"]
    name: Text


class JudgeGrader(Settings):
    """A model answers yes or no to each criterion. A case passes when all are met."""

    kind: Literal["judge"]
    judge: Agent
    rubric: list[Text] = Field([], description="For every case, before its own `rubric`.")


class PairwiseGrader(Settings):
    """With no right answer: each judge compares the two outputs, blind, in both orders."""

    kind: Literal["pairwise"]
    judges: list[Agent] = Field(min_length=1)
    question: Text


_BuiltInGrader = Annotated[
    TextGrader
    | NumericGrader
    | SchemaGrader
    | CommandGrader
    | JudgeGrader
    | PairwiseGrader
    | FileExistsGrader
    | FileContainsGrader
    | ToolUsedGrader
    | SkillUsedGrader,
    Field(discriminator="kind"),
]


class OtherGrader(OpenSettings):
    """A grader of another kind, such as a plug-in's, with whatever keys that kind takes."""

    kind: str = _other_than(_BuiltInGrader)


Grader = Annotated[
    Annotated[_BuiltInGrader, Tag(BUILT_IN)] | Annotated[OtherGrader, Tag(OPEN_FORM)],
    _form_for(_BuiltInGrader),
]


class CaseCheck(Written):
    """One of a case's `checks`. People write the grader's settings beside the other keys."""

    OWN_KEYS: ClassVar = ("expected", "negate", "label")

    check: Grader
    expected: JsonValue = None
    negate: bool = False
    label: Text | None = None


class SuiteCommand(Settings):
    """An evaluator that runs and grades the cases itself. Its results go through an importer."""

    kind: Literal["(suite)"] = "(suite)"
    command: Words = Field(description="`{skill_dir}`, `{cases}` and `{output}` are filled in.")
    arm: Text | None = Field(None, description="These five are as the flags of `compare`.")
    scorer: Text | None = None
    id_column: Text | None = None
    pass_column: Text | None = None
    pass_at: Number | None = None

    @model_validator(mode="after")
    def _connected(self) -> Self:
        for name in ("{skill_dir}", "{output}"):
            if not any(name in word for word in self.command):
                raise ValueError(f"its `command` must have {name} in it")
        return self

    @property
    def takes_cases(self) -> bool:
        """Whether it is told which cases are wanted. If not, it runs them all each time."""
        return any("{cases}" in word for word in self.command)


class Evaluation(Written):
    """Paths and commands resolve from the objective's folder."""

    cases: Text
    agent: Agent | None = _default(None, "Required, unless there is a `suite`.")
    grader: Grader | None = _default(None, "It may be left out if every case has `checks`.")
    trials: Annotated[Positive, Field(le=1000)] = 1
    timeout_s: float = Field(300, gt=0, le=86_400)
    retries: Annotated[Count, Field(le=20)] = 2
    backoff_s: Amount = Field(0.5, description="The first wait before a retry. It then doubles.")
    seed: Count = 0
    on_timeout: Literal["fail", "infrastructure"] = "fail"
    watch: list[Text] = Field([], description="Further files that the agent or grader relies on.")
    skills: list[Text] = _default([], "Folders of other skills to install beside this one.")
    sandbox: Literal["none", "bubblewrap"] = _default("none", "What confines each trial.")
    max_outage_s: Amount = _default(900, "How long to wait for a provider that is down or busy.")
    manifest: Text | None = _default(None, "A split manifest, which gives each case its split.")
    case_scripts: bool = _default(False, "Find the checks' scripts where the cases' files are.")
    skip_near_misses: bool = _default(False, "Leave out the cases with `should_trigger: false`.")
    withheld: list[Text] = _default([], "Files of the skill that hold answers, as `evals/` does.")
    suite: SuiteCommand | None = _default(None, "In place of `agent` and `grader`.")

    @model_validator(mode="after")
    def _coherent(self) -> Self:
        if not self.suite and not self.agent:
            raise ValueError("`agent` is missing. Give one, or a `suite` in its place")
        beside = {
            "agent": self.agent,
            "grader": self.grader,
            "skills": self.skills,
            "sandbox": self.sandbox != "none",
        }
        if self.suite and (key := next(filter(beside.get, beside), None)):
            raise ValueError(f"a `suite` runs and grades the cases itself, so it takes no `{key}`")
        return self

    @property
    def agent_or_suite(self) -> Settings:
        called = self.agent or self.suite
        assert called
        return called


class AgentFile(Written):
    """What `evaluate --transfer` reads."""

    agent: Agent
