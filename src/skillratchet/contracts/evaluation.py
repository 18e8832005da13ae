"""The objective's `evaluation`: the cases, and the settings of the agent and the grader.

The kinds that a release defined are checked here. Any other kind has an open form, which its own
code checks before it is used. So reading or auditing a workspace needs no plug-in.
"""

import re
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    ConfigDict,
    Discriminator,
    Field,
    JsonValue,
    Tag,
    model_validator,
)

from skillratchet.base.model import (
    BUILT_IN,
    OPEN_FORM,
    WHOLE,
    Amount,
    Count,
    Number,
    Positive,
    Text,
    Written,
    optional,
)
from skillratchet.base.phrases import one_of
from skillratchet.contracts.clients import clients

Words = Annotated[list[str], Field(min_length=1)]
if TYPE_CHECKING:
    _ClientName = str
else:
    _ClientName = Literal[tuple(clients())]
_CLIENTS = one_of(spec.title for spec in clients().values())
_PROGRAMS = one_of(f"`{name}`" for name in clients())
_CAN_STOP = " or ".join(spec.title for spec in clients().values() if spec.can_stop_after_turns)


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
    """A program of yours. It gets a JSON request on stdin, and prints plain text or a reply."""

    kind: Literal["command"]
    command: Words = Field(description="The program and its arguments.")


class PythonAgent(Settings):
    """A Python function of yours. It takes the request as a dict, and returns text or a reply."""

    kind: Literal["python"]
    callable: str = Field(
        pattern=r"^.+:\w+$", description="The function, as `agent.py:answer` or `module:answer`."
    )


class EndpointAgent(Settings):
    """An OpenAI-compatible chat endpoint. The skill is its system message."""

    kind: Literal["openai"]
    model: Text = Field(description="The model's name.")
    base_url: str | None = Field(
        None,
        pattern=r"^https?://[^@]*$",
        description="The endpoint. If unset, it is `OPENAI_BASE_URL`, or else OpenAI's.",
    )
    api_key_env: Text = Field(
        "OPENAI_API_KEY",
        description="The environment variable that holds the key. The key is never stored.",
    )
    include: list[Text] = Field(
        ["SKILL.md", "references/**"],
        description="Patterns for the skill's files that make up the system message.",
    )
    temperature: Amount | None = Field(None, description="Sent with each request.")
    max_tokens: Positive | None = Field(None, description="The most tokens in a reply.")
    settings: dict[str, Any] = Field({}, description="Further fields of the request.")
    input_price: Amount | None = Field(None, description="The price of a million input tokens.")
    output_price: Amount | None = Field(None, description="The price of a million output tokens.")
    cached_input_price: Amount | None = optional(
        None, "The price of a million cached input tokens, if it is not `input_price`."
    )
    max_completion_tokens: Positive | None = optional(
        None, "What a reasoning model takes in place of `max_tokens`."
    )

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
    __doc__ = f"{_CLIENTS}, with the skill installed as a project skill."

    kind: _ClientName
    model: Text | None = Field(
        None, description="Passed as `--model`. If unset, the client's own settings choose."
    )
    command: Words | None = Field(None, description=f"What to run in place of {_PROGRAMS}.")
    args: list[str] = Field(
        [], description="More flags for the client. They win over the tool's own choices."
    )
    stop_after_turns: Positive | None = optional(
        None,
        f"{_CAN_STOP} only. End a trial after this many turns, and grade it as it stands, with "
        "an empty reply. It is for cases that ask only which skill is used.",
    )

    always_hashed = ("model", "command", "args")

    @model_validator(mode="after")
    def _client_can_stop(self) -> Self:
        if self.stop_after_turns and not clients()[self.kind].can_stop_after_turns:
            raise ValueError(f"only {_CAN_STOP} can stop after some turns")
        return self


def _kinds_in(union: Any) -> list[str]:
    models = get_args(get_args(union)[0])
    return [kind for model in models for kind in get_args(model.model_fields["kind"].annotation)]


def _any_kind_outside(union: Any) -> Any:
    return Field(json_schema_extra={"not": {"enum": [*_kinds_in(union)]}})


def _built_in_or_open(union: Any) -> Discriminator:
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

    kind: str = _any_kind_outside(_BuiltInAgent)


Agent = Annotated[
    Annotated[_BuiltInAgent, Tag(BUILT_IN)] | Annotated[OtherAgent, Tag(OPEN_FORM)],
    _built_in_or_open(_BuiltInAgent),
]


class TextGrader(Settings):
    """Compares the output with `expected`. For `exact`, the trimmed output must equal it, as JSON
    if it is not a string. For `contains`, the output must hold it, or each item of a list. For
    `regex`, it must match somewhere."""

    kind: Literal["exact", "contains", "regex"]
    ignore_case: bool = Field(False, description="Whether to ignore letter case.")
    whole_words: bool = optional(
        False, "For `contains`: a match inside a longer word or number does not count."
    )


class NumericGrader(Settings):
    """The number that the output gives as its answer, or else its last, must be
    `expected`, within either tolerance."""

    kind: Literal["numeric"]
    tolerance: Amount = Field(0, description="How far off it may be.")
    relative_tolerance: Amount = Field(0, description="The same, as a share of `expected`.")


class SchemaGrader(Settings):
    """The output must be JSON that fits a JSON Schema."""

    kind: Literal["json_schema"]
    json_schema: dict[str, Any] | None = Field(
        None, alias="schema", description="The schema. If unset, it is each case's `expected`."
    )


class CommandGrader(Settings):
    """A program of yours gets the trial as JSON on stdin, and runs in a copy of its folder."""

    kind: Literal["command"]
    command: Words = Field(description="The program and its arguments.")
    verdict: Literal["printed", "exit_status"] = optional(
        "printed", "Whether it prints its verdict, or gives it as its exit status."
    )


class StatusCommand(Settings):
    """What a `command` grader with `verdict: exit_status` calls. No objective names it."""

    kind: Literal["(exit status)"] = "(exit status)"
    command: Words


def _inside_the_folder(path: str) -> str:
    path = path.strip().replace("\\", "/")
    if path.startswith("/") or path[1:3] == ":/" or ".." in path.split("/") or "\0" in path:
        raise ValueError(f"write {path!r} relative to the trial's folder, without `..`")
    return path


def _compiling(pattern: str) -> str:
    try:
        re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise ValueError(f"{pattern!r} is not a regular expression ({error})") from None
    return pattern


_TrialPath = Annotated[Text, AfterValidator(_inside_the_folder)]
_Pattern = Annotated[str, AfterValidator(_compiling)]
_PATH_OR_PATTERN = "A path in the trial's folder. With `*` or `**`, any file that matches will do."


class FileExistsGrader(Settings):
    """The agent must leave a file or folder at `path`."""

    kind: Literal["file_exists"]
    path: _TrialPath = Field(description=_PATH_OR_PATTERN)
    new: bool = optional(False, "Whether only a file that the agent created counts.")


class FileContainsGrader(Settings):
    """The text file at `path`, of up to 32 MiB, must hold `expected`, or each item of a list."""

    kind: Literal["file_contains"]
    path: _TrialPath = Field(description=_PATH_OR_PATTERN)
    regex: bool = optional(False, "Whether `expected` is a regular expression.")
    expected: JsonValue = Field(
        None, description="What to look for. If unset, it is each case's `expected`."
    )
    ignore_case: bool = Field(False, description="Whether to ignore letter case.")


class ToolUsedGrader(Settings):
    """The agent must call a tool."""

    kind: Literal["tool_used"]
    name: Text = Field(description="The tool's name.")
    input: Text | None = Field(None, description="Text that the call's input must hold.")


class CallPattern(Written):
    """A kind of tool call. With no key, it is any call."""

    name: _Pattern | None = Field(
        None, description="Matches the tool's name, or another client's name for the same tool."
    )
    input: _Pattern | None = Field(None, description="Matches its arguments, as JSON.")
    args: dict[str, _Pattern] = Field({}, description="Each matches the argument of that name.")
    outside: dict[str, Any] | None = Field(
        None, description="A JSON Schema that its arguments do not fit."
    )


class ToolCallsGrader(Settings):
    """The agent must make one kind of call some number of times, or several kinds in order."""

    kind: Literal["tool_calls"]
    calls: list[CallPattern] = Field(min_length=1, description="The kinds of call.")
    min: Count = Field(1, description="The fewest calls of one kind.")
    max: Count | None = Field(None, description="The most calls of one kind.")
    by_first_use: bool = Field(
        False, description="Whether the order is that of each kind's first call."
    )


class TraceGrader(Settings):
    """A regular expression, in `expected`, must match the record of the agent's work."""

    kind: Literal["trace"]
    of: Literal["messages", "new_files", "mcp_calls"] = Field(
        "messages", description="What the record lists, with one on each line."
    )


class UsageGrader(Settings):
    """The agent must keep within these limits, as far as it reports them."""

    kind: Literal["usage"]
    tool_calls: Count | None = Field(None, description="The most tool calls.")
    tokens: Amount | None = Field(None, description="The most tokens.")
    cost: Amount | None = Field(None, description="The highest cost.")
    duration_ms: Amount | None = Field(None, description="The most milliseconds.")


class ExpressionGrader(Settings):
    """A Python expression in `expected`, such as `len(output) > 10`, must be true. It sees
    `output`, `tool_calls`, `duration_ms` and `re`, and can reach no file or module."""

    kind: Literal["expression"]


class PromptfooGrader(Settings):
    """Your own promptfoo checks the reply against one of its assertions."""

    kind: Literal["promptfoo"]
    command: Words = Field(
        description="promptfoo's program, and then the script that the assertion names, if any."
    )
    assertion: dict[str, Any] = Field(description="The assertion, as promptfoo writes it.")
    vars: dict[str, Any] = Field({}, description="The test's variables.")


class PromptfooCommand(Settings):
    """What a `promptfoo` grader calls. No objective names it."""

    kind: Literal["(promptfoo)"] = "(promptfoo)"
    command: Words


class SkillUsedGrader(Settings):
    """The agent must use a skill."""

    kind: Literal["skill_used"]
    name: Text = Field(description="The skill's name.")


class JudgeGrader(Settings):
    """A model answers yes or no to each criterion. A case passes when all are met."""

    kind: Literal["judge"]
    judge: Agent = Field(description="The agent that judges.")
    rubric: list[Text] = Field(
        [], description="Criteria for every case, asked before the case's own `rubric`."
    )


class PairwiseGrader(Settings):
    """With no right answer: each judge compares the two outputs, blind, in both orders."""

    kind: Literal["pairwise"]
    judges: list[Agent] = Field(min_length=1, description="The agents that judge.")
    question: Text = Field(description="What they are asked about the two outputs.")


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
    | ToolCallsGrader
    | TraceGrader
    | UsageGrader
    | ExpressionGrader
    | PromptfooGrader
    | SkillUsedGrader,
    Field(discriminator="kind"),
]


class OtherGrader(OpenSettings):
    """A grader of another kind, such as a plug-in's, with whatever keys that kind takes."""

    kind: str = _any_kind_outside(_BuiltInGrader)


Grader = Annotated[
    Annotated[_BuiltInGrader, Tag(BUILT_IN)] | Annotated[OtherGrader, Tag(OPEN_FORM)],
    _built_in_or_open(_BuiltInGrader),
]


class CaseCheck(Written):
    """One of a case's `checks`. People write the grader's settings beside the other keys."""

    OWN_KEYS: ClassVar = ("expected", "negate", "label", "weight", "with_skill_only")

    check: Grader
    expected: JsonValue = Field(None, description="The answer for this check alone.")
    negate: bool = Field(False, description="Whether the check is met when its grader fails.")
    label: Text | None = Field(None, description="The name to show it by.")
    weight: Amount = Field(1, description="What it counts for, in a case with `pass_at`.")
    with_skill_only: bool = Field(
        False, description="Whether to leave it out where one side has no skill."
    )


class SuiteCommand(Settings):
    """An evaluator that runs and grades the cases itself. Its results go through an importer."""

    kind: Literal["(suite)"] = "(suite)"
    command: Words = Field(
        description="The evaluator and its arguments. `{skill_dir}`, `{cases}` and `{output}` "
        "are filled in."
    )
    arm: Text | None = Field(None, description="Which arm to read, in results that have several.")
    scorer: Text | None = Field(
        None, description="Which scorer to read, in results that have several."
    )
    id_column: Text | None = Field(None, description="A table's column of case ids.")
    pass_column: Text | None = Field(None, description="A table's column of verdicts or scores.")
    pass_at: Number | None = Field(None, description="Scores of this or more pass.")

    @model_validator(mode="after")
    def _has_placeholders(self) -> Self:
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

    cases: Text = Field(
        description="A case file in which each case has a `split`. If none has, all are "
        "validation cases."
    )
    agent: Agent | None = optional(
        None, "What runs the cases. It is required unless there is a `suite`."
    )
    grader: Grader | None = optional(
        None, "What grades them. It may be left out if every case has `checks` or `should_trigger`."
    )
    user: Agent | None = optional(
        None, "What plays the `user` of a case. If unset, it is the judge's model or the agent's."
    )
    trials: Annotated[int, Field(ge=1, le=1000), WHOLE] = Field(
        1, description="How often each case runs on each side."
    )
    timeout_s: float = Field(
        300,
        gt=0,
        le=86_400,
        description="The seconds allowed for one call. All that the call started is then killed.",
    )
    retries: Annotated[int, Field(ge=0, le=20), WHOLE] = Field(
        2, description="How often a call is retried after an infrastructure failure."
    )
    backoff_s: Amount = Field(
        0.5,
        description="The seconds before the first retry. The wait then doubles, and holds back "
        "all calls.",
    )
    seed: Count = Field(0, description="Fixes the order of the cases and the sides.")
    on_timeout: Literal["fail", "infrastructure"] = Field(
        "fail",
        description="`fail` fails a trial that runs out of time, since retrying slow runs would "
        "bias the result. `infrastructure` retries it.",
    )
    watch: list[Text] = Field(
        [], description="Further files to freeze, such as a module that the agent imports."
    )
    skills: list[Text] = optional(
        [],
        "Other skills to install beside this one. Each entry is a skill's folder, or a folder "
        "of skills.",
    )
    sandbox: Literal["answers", "bubblewrap", "none"] = optional(
        "answers",
        "`answers` hides cases, answers and workspaces from trials and proposers. `bubblewrap` "
        "also confines each trial to its folder. `none` hides nothing, and every claim says so.",
    )
    max_outage_s: Amount = optional(900, "The seconds to wait for a provider that is down or busy.")
    manifest: Text | None = optional(
        None, "A split manifest that gives the cases their splits, so that their file need not."
    )
    case_scripts: bool = optional(
        False,
        "Look for the scripts in a case's `checks` beside the case file and in its skill, and "
        "not beside the objective.",
    )
    skip_near_misses: bool = optional(
        False,
        "Leave out the cases with `should_trigger: false`, which an `openai` agent cannot run.",
    )
    left_out: list[Text] = optional(
        [], "The ids of cases that are not run. `start` lists here those that a decoy passes."
    )
    not_ours: list[Text] = optional(
        [],
        "The ids of cases that are no part of the experiment, and need no split. `start` lists "
        "here those that are for other skills, or that cannot be run.",
    )
    withheld: list[Text] = optional(
        [],
        "Patterns for further files of the skill that hold answers. Like `evals/` and the cases' "
        "own files, they are left out of the agent's copy and the proposer's.",
    )
    suite: SuiteCommand | None = optional(
        None, "Your own evaluator, in place of `agent` and `grader`."
    )

    @model_validator(mode="after")
    def _has_agent_or_suite(self) -> Self:
        if not self.suite and not self.agent:
            raise ValueError("`agent` is missing. Give one, or a `suite` in its place")
        beside = {
            "agent": self.agent,
            "grader": self.grader,
            "user": self.user,
            "skills": self.skills,
            "sandbox": self.sandbox == "bubblewrap",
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
