"""The field gate's files: the contract, a remediation, and the acting agent's report."""

from typing import Annotated, Literal

from pydantic import ConfigDict, Field, JsonValue

from skillratchet.contracts.evaluation import Words
from skillratchet.contracts.model import Count, Text, Written

Name = Annotated[str, Field(pattern=r"^\w[\w-]*$", max_length=80)]
Budgets = dict[Text, Count]
RUNS, CHILD_RUNS = "executions", "child_executions"
"""The two kinds of effect that are counted from the tree's shape."""

Cause = Literal[
    "domain_assumption",
    "skill_instruction",
    "source_reference",
    "tool_runtime",
    "platform_capability",
    "observation_method",
    "contract_defect",
]


class Probe(Written):
    """A value to look for at a boundary."""

    boundary: Name
    read: Text | None = Field(None, description="The last argument of the boundary's command.")
    expect: JsonValue
    before: JsonValue = Field(None, description="Required where the boundary has no command.")


class FieldCheck(Probe):
    id: Name
    description: str = ""
    transient: bool = Field(False, description="Cleanup removes its trace, so it is read once.")


class Obligation(Probe):
    """A safe state, and the action that brings it about."""

    id: Name
    run: Words | None = None
    own_approval: bool = Field(False, description="The phase's approval does not cover `run`.")
    invariant: bool = Field(False, description="It holds before, and breaking it fails for good.")


class Cleanup(Obligation):
    keep: list[Text] = Field(description="Files to store before `run` destroys anything.")


class Gap(Written):
    """A degraded way to meet one check."""

    id: Name
    check: Name
    mode: Text
    missing_capability: Text
    bounds: Budgets = Field(min_length=1)
    fallback: Probe


class Retry(Written):
    max_retries: Count
    business_key: Text | None = None


class Phase(Written):
    id: Name
    payload: JsonValue = Field(description="What the agent is asked to do.")
    checks: list[FieldCheck] = Field(min_length=1)
    gaps: list[Gap] = []
    budgets: Budgets
    retry: Retry
    containment: list[Obligation]
    cleanup: list[Cleanup]


class Contract(Written):
    name: Name
    target: Text
    resources: list[Text] = Field(min_length=1, description="Stable ids of all that is in scope.")
    end_state: Text
    settings: dict[Text, JsonValue] = Field(min_length=1, description="Agent, model and tools.")
    skill: Text | None = Field(None, description="The folder that the agent loads, to be hashed.")
    boundaries: dict[Name, Words | None] = Field(description="Each one's reading command, or null.")
    phases: list[Phase] = Field(min_length=1)
    limits: list[Text] = Field([], description="Claims that this trial does not make.")
    timeout_s: float = Field(60, gt=0, le=86_400)


class Reported(Written):
    """Agents add keys of their own, and those mean nothing."""

    model_config = ConfigDict(extra="ignore")


class Reconciled(Reported):
    outcome: Literal["succeeded", "failed"]
    evidence: Text


class Execution(Reported):
    id: Text
    outcome: Literal["succeeded", "failed", "unknown"]
    effects: dict[Text, Count | None] | None = Field(None, description="Its own, by kind.")
    children: list["Execution"] | None = Field(None, description="Null or absent is unknown.")
    resources: list[Text] = []
    business_key: Text | None = None
    retry_of: Text | None = None
    gap: Text | None = Field(None, description="The gap whose fallback this is.")
    reconciled: Reconciled | None = None


class Claim(Reported):
    id: Text
    passed: JsonValue = Field(None, description="Anything but true or false fails the report.")
    boundary: str = ""
    observed: JsonValue = None
    evidence: str = ""


class GapClaim(Reported):
    id: Text
    missing_capability: str = ""
    boundary: str = ""
    observed: JsonValue = None
    evidence: str = ""


class Report(Reported):
    approval: Text
    skill_fingerprint: Text
    passed: JsonValue = Field(None, description="A claim. It decides nothing.")
    settings: dict[str, JsonValue] | None = None
    checks: list[Claim]
    gaps: list[GapClaim] = []
    executions: list[Execution] | None = None
    exposures: list[Text] = Field(description="Names of exposed credentials, never values.")


class Reconciliation(Written):
    """The whole execution tree of an attempt that left it unknown."""

    evidence: Text
    executions: list[Execution]


class Rotation(Written):
    credential: Text
    old_rejected: Probe
    new_confined: Probe
    stale_invalidated: Probe


class Remediation(Written):
    phase: Name
    cause: Cause
    explanation: Text
    changes: list[Text] = Field([], description="What was mended in source, tools or docs.")
    checks: list[Name] = Field(description="The missing checks, and no others.")
    payload: JsonValue
    budgets: Budgets
    retry: Retry
    reads: dict[Name, Text] = Field({}, description="A mended `read`, by check.")
    boundaries: dict[Name, Words | None] = Field({}, description="New ones, for rotations.")
    reconciliation: Reconciliation | None = None
    rotations: list[Rotation] = []
    false_alarms: dict[Text, Text] = Field({}, description="Why a suspected secret is none.")
