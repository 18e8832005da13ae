"""What `verify` reads, stores and returns."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from skillratchet.base.model import WHOLE, Hash, Model, Text, Written
from skillratchet.contracts.events import QuestionLogged
from skillratchet.contracts.outputs import Output

Verdict = Literal["PASS", "FAIL", "UNCLEAR"]


class TaskProject(Written):
    """Other tools keep their own keys in the same file."""

    model_config = ConfigDict(extra="ignore")

    match_paths: list[Text] = Field(min_length=1)
    prefix: Text
    number_digits: Annotated[int, Field(ge=0, le=20), WHOLE] = 3
    task_dir: str = "."
    task_filename_template: Text = "task-{prefix_lower}-{nnn}.md"
    prefix_in_filename: Text | None = None
    project_root: Text | None = Field(None, description="Default: the path that matched.")


class Enumeration(Model):
    command: str
    status: Literal["clean", "violations", "error"]
    exit: Literal[0, 1, 2] = Field(description="The gate's: clean, violations or error.")
    count: int
    violations: list[str] = Field(description="The first 200 lines.")
    error: str | None


class Opinion(Model):
    """A verifier's. One that could not be had is UNCLEAR."""

    verdict: Verdict
    evidence: str
    question: str | None = None


class Citation(Model):
    path: str
    line: int | None
    quote: str
    why: str
    stands: bool = Field(description="Whether it bore our spot check.")
    note: str


class Refutation(Model):
    citations: list[Citation]
    error: str | None


class Inquiry(Model):
    """All that was found out about one criterion."""

    text: str
    line: int
    enumeration: Enumeration | None
    verifier: Opinion | None
    refuter: Refutation | None


class Verifying(Model):
    task: str
    task_sha256: Hash
    criteria: list[str] = Field(description="A key for every criterion in the task, in order.")
    inquiries: dict[str, Inquiry]
    left_out: list[str]
    agents: list[str]
    calls: int
    cost: float


class CriterionResult(Inquiry):
    verdict: Verdict
    evidence: str
    root_cause: str | None
    confirmed: bool = Field(description="A pass that a refuter failed to overturn.")
    ticked: bool = Field(False, description="By this command.")
    question: str | None = Field(None, description="The id of its logged question.")


class Triviality(Model):
    trivial: bool
    reason: str
    files_changed: int | None = None
    lines_changed: int | None = None


class VerifyResult(Output):
    task: str
    root: str
    passed: bool
    criteria: list[CriterionResult]
    skipped: int = Field(description="Ticked criteria that were not looked at again.")
    change: Triviality
    calls: int
    cost: float
    skill_fingerprint: str | None
    meets_requirement: bool | None = Field(description="With a workspace.")
    head: str | None


class QuestionsResult(Output):
    questions: list[QuestionLogged]
    log: str
