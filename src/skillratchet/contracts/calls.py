"""Calls to an agent, grader, judge or proposer: their options, progress and stored form."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Literal

from pydantic import ConfigDict, Field

from skillratchet.base.arguments import check_pace, within
from skillratchet.base.model import Amount, Hash, Model, optional
from skillratchet.contracts.outputs import Output
from skillratchet.contracts.pool import EditState
from skillratchet.contracts.runs import Split

Role = Literal["agent", "grader", "judge", "proposer", "dispute"]
FINAL_TEST = "final test"
FINAL_TRANSFER = "final transfer"
"""The purpose of the sealed cases' calls under a further agent."""


def purpose_of(candidate_id: str, stage: str) -> str:
    """Each candidate runs its parent afresh, because the run that promoted that was lucky."""
    return f"{candidate_id} {stage}"


class Criterion(Model):
    """One check or rubric line, with its verdict."""

    text: str
    met: bool
    reason: str = ""
    share: float | None = optional(None)
    """In a case with `pass_at`: how much of a pass it earns."""


def is_a_pass(criteria: Sequence[Criterion]) -> bool:
    """Whether all are met, or else enough to earn a whole pass."""
    earned = sum(each.share or 0 for each in criteria if each.met)
    return all(each.met for each in criteria) or round(earned, 9) >= 1


class ChangedFile(Model):
    """A file that an agent added, changed or deleted in its folder."""

    path: str
    change: Literal["added", "changed", "deleted"]
    bytes: int = 0
    text: str | None = optional(None, "Absent for a binary file, or past the limits.")
    whole: bool = Field(True, description="Whether this is enough to make the change again.")
    executable: bool = False


class Reply(Model):
    """What the journal keeps of one call: the output without its secrets, and any grade."""

    output: str = ""
    error: str | None = Field(
        None, description="An infrastructure failure: never scored or reused."
    )
    retry: bool = Field(True, description="Whether trying again could help.")
    retry_after_s: float | None = None
    overran: bool = Field(False, description="It ran out of time or turns.")
    tokens: Amount | None = None
    cost: Amount | None = None
    duration_ms: Amount | None = None
    model: str | None = Field(None, description="As the provider reports it.")
    selected_skill: str | None = None
    tool_calls: Any = None
    log: str = Field("", description="The end of its standard error.")
    passed: bool | None = None
    score: float | None = None
    shown: dict[str, str] = Field({}, description="For a dispute: what a person is shown.")
    skills_used: list[str] | None = optional(None, "Absent if the agent does not say.")
    loaded_skill: bool | None = optional(None, "Whether the skill under test is one.")
    resources_loaded: list[str] | None = optional(None, "The files that it read.")
    observations: Any | None = optional()
    trajectory: Any | None = optional()
    earlier_turns: list[Any] | None = optional(None, "What was said before `output`.")
    denials: list[Any] | None = optional(None, "The tool calls that were not allowed.")
    models: list[str] | None = optional(None, "Every model, subagents' included.")
    truncated: bool | None = optional(None, "A limit on tokens cut the reply off.")
    refused: str | None = optional(None, "Why the provider turned this request down.")
    outage: bool | None = optional(None, "The error is the provider's, and should pass.")
    rejected_key: str | None = optional(None, "The kind of agent whose key was refused.")
    unknown_model: bool | None = optional(None, "The endpoint has no such model.")
    crashed: bool | None = optional(
        None, "The agent crashed. That fails the trial, unless the agent was broken."
    )
    values: dict[str, float] | None = optional(None, "Further metrics, by name.")
    files: list[ChangedFile] | None = optional()
    criteria: list[Criterion] | None = optional()
    feedback: str | None = optional(None, "The grader's reason.")
    user_calls: int | None = optional(None, "To a model that played the user. Caps count them.")
    undecided: bool | None = optional(None, "It failed as it could not be examined.")
    tool_call_count: int | None = optional(None, "The true one, where the list was cut.")
    altered: bool | None = optional(
        None, "Whether a grader would see less in this than the agent gave."
    )


class JournalEntry(Model):
    key: str = Field(description="Equal for calls that stand in for one another.")
    role: Role
    metered: bool = Field(description="Whether it counts as a call in budgets.")
    purpose: str
    case_id: str | None
    trial: int | None
    skill_fingerprint: str | None
    harness_fingerprint: str
    agent_fingerprint: str
    time: str
    attempt: int = Field(description="From 1; 0 where the harness overrules an earlier reply.")
    reply: Reply
    closes_file: Hash | None = optional(
        None, "On a full file's last line: the hash of the journal so far, without this key."
    )


class KeptCase(Model):
    """What a workspace keeps of a case that it ran, without any secrets."""

    id: str
    split: Split
    input: Any = Field(description="As the agent was given it.")
    expected: Any
    rubric: list[str]
    whole: bool = Field(description="Whether nothing was cut or removed.")
    rendered: bool = Field(description="Whether `input` is a prompt made from the case's own.")


class KeptCases(Model):
    cases: list[KeptCase]


class Listener:
    """Told how work is going. This one ignores it."""

    def progress(self, label: str, done: int, total: int, calls: int, cost: float) -> None:
        """The step `label` has `done` of at most `total` results. The spending is the command's."""

    def log(self, message: str) -> None:
        pass

    def note_step(self, label: str, total: int) -> None:
        """A step begins, before its first call. `total` is 0 if it has no known size."""

    def note_spending(self, calls: int, cost: float) -> None:
        """Calls are out or are waited for, and this much is spent."""

    def note_allowance(self, allowance: "Allowance") -> None:
        """Before each of an experiment's steps: the caps that bind this command."""

    def note_standing(self, standing: "SearchStanding") -> None:
        """Before each of a night's steps: the best version, and how the pool's edits move."""


@dataclass(frozen=True)
class Options:
    """How to make calls. The caps are for one invocation."""

    jobs: int | None = None
    scheduler: str | None = None
    max_calls: int | None = None
    max_cost: float | None = None
    max_minutes: float | None = None
    objective_file: Path | None = None
    listener: Listener | None = None


def check_caps(options: Options) -> None:
    check_pace(options.jobs)
    for cap in ("max_calls", "max_cost", "max_minutes"):
        within(f"--{cap.replace('_', '-')}", getattr(options, cap), 0, 1e12)


def interactive(options: Options | None) -> Options:
    """Checked, and with four jobs by default, for a command that a person waits for."""
    check_caps(options := options or Options())
    return replace(options, jobs=options.jobs or 4)


# What a command says of itself while it works, and what `view` returns. None of it is evidence.


class Allowance(Model):
    """The most that one command may spend: the tighter of its flag and the objective's cap."""

    calls: int | None = None
    cost: float | None = None
    seconds_left: float | None = None


class ProgressReading(Model):
    """How far a command has come, at one moment."""

    model_config = ConfigDict(extra="ignore", allow_inf_nan=False)

    label: str
    done: int
    total: int = Field(description="0 if the step has no known size.")
    calls: int
    cost: float
    max_calls: int | None
    max_cost: float | None
    elapsed_s: float
    quiet_s: float = Field(description="Since a call or a step last ended.")
    step_left_s: float | None
    cap_in_s: float | None = Field(description="Until the calls or the money run out.")
    allowed_s: float | None = Field(description="What `--max-minutes` leaves.")


class Pulse(Model):
    """What a command that makes calls keeps up to date, for `view`."""

    model_config = ConfigDict(extra="ignore", allow_inf_nan=False)

    pid: int = Field(gt=0, lt=2**31)
    process_started: float = Field(description="Tells the process from a later one with its id.")
    time: float = Field(ge=0, lt=1e11, description="When this was written, in Unix seconds.")
    reading: ProgressReading
    failure: str | None = Field(None, description="The error code that ended the command.")


class EditTrend(Model):
    id: str
    hypothesis: str
    state: EditState
    effect: float = Field(description="What it probably adds to the primary metric.")
    gains: list[float] = Field(
        description="That after each of its latest rounds, signed so that more is better."
    )
    rise: float | None = Field(description="How the latest round changed its gain, if it did.")


class SearchStanding(Model):
    """Where a search stands."""

    metric: str
    best_candidate_id: str | None
    first_score: float | None = Field(description="On validation cases, where the search began.")
    best_score: float | None
    rounds: int
    edits: list[EditTrend] = Field(description="Those of the latest rounds, the best first.")
    untested: int = Field(description="Edits in the pool that have had no round yet.")


class ViewResult(Output):
    url: str
    workspaces: list[str]
