"""Cases and their trials as a person reads them, and what `show` returns."""

from typing import Any

from pydantic import Field

from skillratchet.base.model import Model
from skillratchet.contracts.calls import ChangedFile, Criterion
from skillratchet.contracts.outputs import WorkspaceOutput
from skillratchet.contracts.runs import Split


class ShownTrial(Model):
    """One attempt at a case, with its grade."""

    trial: int = Field(1, description="Its number within its run.")
    run: str = Field("", description="The run that it came from, such as `c0002 validation`.")
    arm: str | None = Field(None, description="Its side, in a run that had two.")
    passed: bool | None = Field(description="Null if it has no verdict. `error` then says why.")
    score: float | None = None
    output: str | None = Field(description="Null where imported results did not hold it.")
    criteria: list[Criterion] = Field([], description="A grader with one verdict gives one.")
    feedback: str = Field("", description="What the grader said beside its criteria.")
    files: list[ChangedFile] = []
    tool_calls: list[Any] = Field([], description="As the agent reported them.")
    tool_call_count: int | None = Field(None, description="Null if the agent does not say.")
    denials: list[Any] = Field([], description="The tool calls that were not allowed.")
    skills_used: list[str] | None = Field(None, description="Null if the agent does not say.")
    error: str | None = None
    timed_out: bool = False
    log: str = Field("", description="The end of the agent's standard error.")
    notes: list[str] = Field([], description="What else a reader must know, in sentences.")
    tokens: float | None = None
    cost: float | None = None
    duration_ms: float | None = None


class ShownCase(Model):
    id: str
    split: Split | None = None
    input: Any = Field(description="As the agent was given it. Null if its text is not at hand.")
    expected: Any = None
    rubric: list[str] = []
    trials: list[ShownTrial]
    hidden_passes: int = Field(0, description="Passing trials that `--failures` left out.")

    @property
    def passes(self) -> int:
        return self.hidden_passes + sum(bool(trial.passed) for trial in self.trials)

    @property
    def attempts(self) -> int:
        return self.hidden_passes + len(self.trials)


class ShowResult(WorkspaceOutput):
    version: str = Field(description="`baseline` or a candidate's id.")
    fingerprint: str
    split: Split | None = Field(description="Null if the cases that were named are of both.")
    summary: str
    cases: list[ShownCase] = Field(description="Those that fail most come first.")
    in_full: bool = Field(description="Whether cases were named, so a terminal shows more.")
    next_step: str | None = Field(description="If nothing has run, or no edit could pass the gate.")
    edit_steps: list[str] = Field(
        description="If the best version failed: the commands that copy it, and try your edit."
    )
