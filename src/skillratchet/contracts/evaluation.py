"""The objective's `evaluation`: how the harness gets results."""

from typing import Annotated, Any, Literal

from pydantic import Field

from skillratchet.contracts.model import Amount, Count, Positive, Text, Written

Words = Annotated[list[str], Field(min_length=1)]


class CommandAgent(Written):
    """Gets a JSON request on stdin, and prints JSON or plain text."""

    kind: Literal["command"]
    command: Words


class PythonAgent(Written):
    """A function that takes the same request, as `agent.py:answer` or `module:answer`."""

    kind: Literal["python"]
    callable: str = Field(pattern=r"^.+:\w+$")


class EndpointAgent(Written):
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


class ClientAgent(Written):
    """Claude Code or Codex, with the skill installed as a project skill."""

    kind: Literal["claude", "codex"]
    model: Text | None = None
    command: Words | None = Field(None, description="Default: the client's name.")
    args: list[str] = []


Agent = Annotated[
    CommandAgent | PythonAgent | EndpointAgent | ClientAgent, Field(discriminator="kind")
]


class TextGrader(Written):
    kind: Literal["exact", "contains", "regex"]
    ignore_case: bool = False


class NumericGrader(Written):
    """The last number in the output, against the expected one."""

    kind: Literal["numeric"]
    tolerance: Amount = 0
    relative_tolerance: Amount = 0


class SchemaGrader(Written):
    kind: Literal["json_schema"]
    json_schema: dict[str, Any] | None = Field(
        None, alias="schema", description="Default: each case's `expected`."
    )


class CommandGrader(Written):
    kind: Literal["command"]
    command: Words


class JudgeGrader(Written):
    """A model answers yes or no to each criterion. A case passes when all are met."""

    kind: Literal["judge"]
    judge: Agent
    rubric: list[Text] = Field([], description="For every case, before its own `rubric`.")


class PairwiseGrader(Written):
    """With no right answer: each judge compares the two outputs, blind, in both orders."""

    kind: Literal["pairwise"]
    judges: list[Agent] = Field(min_length=1)
    question: Text


Grader = Annotated[
    TextGrader | NumericGrader | SchemaGrader | CommandGrader | JudgeGrader | PairwiseGrader,
    Field(discriminator="kind"),
]


class Evaluation(Written):
    """Paths and commands resolve from the objective's folder."""

    cases: Text
    agent: Agent
    grader: Grader
    trials: Annotated[Positive, Field(le=1000)] = 1
    timeout_s: float = Field(300, gt=0, le=86_400)
    retries: Annotated[Count, Field(le=20)] = 2
    backoff_s: Amount = Field(0.5, description="The first wait before a retry. It then doubles.")
    seed: Count = 0
    on_timeout: Literal["fail", "infrastructure"] = "fail"
    watch: list[Text] = Field([], description="Further files that the agent or grader relies on.")


class AgentFile(Written):
    """What `evaluate --transfer` reads."""

    agent: Agent
