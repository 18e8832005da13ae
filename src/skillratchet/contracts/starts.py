"""What `start` gives back."""

from pydantic import Field

from skillratchet.contracts.model import Model
from skillratchet.contracts.outputs import WorkspaceOutput
from skillratchet.contracts.runs import Split


class Probe(Model):
    """The one trial that shows the agent, the skill and the grader working together."""

    case_id: str
    split: Split
    passed: bool
    reason: str | None = Field(description="Why it failed, if it is a train case.")
    loaded_skill: bool | None = Field(description="Null if the agent does not say.")
    seconds: float


class SuiteSize(Model):
    """A suite that would pass a true `gain` through validation 4 times in 5."""

    cases: int = Field(description="In all, if each new case is an independent task.")
    gain: float


class SuitePower(Model):
    """The numbers behind `can_prove`."""

    flip_rate: float = Field(description="Assumed: the share of verdicts that a rerun changes.")
    validation_units: int = Field(description="Families, and cases that have none.")
    test_units: int
    fewest_repairs: int | None = Field(
        description="Of units, with none broken, that pass the gate. Null if no count would."
    )
    detectable_gain: float | None = Field(description="Passes validation 4 times in 5.")
    model_labelled_cases: int
    more_cases: list[SuiteSize]


class NightCost(Model):
    """A night that tries about this many edits. The proposer's money and time are extra."""

    edits: int
    calls: int
    calls_per_edit: int
    cost: float | None = Field(description="At the probe's price. Null if it gave none.")
    minutes: float = Field(description="At the probe's pace, with `jobs` calls at a time.")
    jobs: int
    final_test_calls: int = Field(description="For `finalize`, afterwards.")


class StartResult(WorkspaceOutput):
    objective: str
    workspace: str
    case_file: str
    cases: int
    splits: dict[Split, int]
    probe: Probe
    calls: int
    cost: float
    can_prove: str = Field(description="A line for each kind of claim, and one on more cases.")
    power: SuitePower
    night: NightCost
    check_step: str = Field(description="The command that checks the live skill against this.")
    grow_steps: list[str] = Field(
        description="If more cases would help: the commands that add them, and carry on."
    )
    next_step: str = Field(description="A command for a POSIX shell, in the same folder.")
