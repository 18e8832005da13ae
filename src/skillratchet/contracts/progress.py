"""What a command says of itself while it works, and what `view` returns. None of it is evidence."""

from pydantic import ConfigDict, Field

from skillratchet.base.model import Model
from skillratchet.contracts.outputs import Output
from skillratchet.contracts.pool import EditState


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
